"""Resolve the segments and the channel that a study table's row selects."""

import json
import math
import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from speechbrain_privacy.audio import (
    is_audio_file,
    read_duration,
    read_sample_rate,
)
from speechbrain_privacy.audio.segments import (
    Segments,
    Selection,
    merge_segments,
    validate_segment_bounds,
)
from speechbrain_privacy.tables.normalization import normalize_header
from speechbrain_privacy.tables.numeric import parse_number
from speechbrain_privacy.tables.rows import Row, group_by_layout
from speechbrain_privacy.tables.study_table import SELECT_ALL, resolve_path
from speechbrain_privacy.tables.time_columns import parse_seconds
from speechbrain_privacy.tables.transcripts import loading
from speechbrain_privacy.utils.errors import CorpusError, PrivacyError

_QUALIFIERS = (
    "(t|time|seg|segment|speech|turn|clip|audio|utterance|participant|patient"
    "|speaker|interview|in|samples?|frames?|mins?|minutes|s|secs?|seconds|ms)*"
)
# A bare "onset" is excluded: in a clinical table it means disease onset.
_TIME_HEADER = re.compile(
    f"(?!onset$){_QUALIFIERS}(start|begin|onset|offset|from|end|stop)"
    f"{_QUALIFIERS}|[tx](min|max)"
)
_MAX_HEADER_BYTES = 1024  # A smaller audio file may contain only a header.


class RowSelector:
    """Resolves each row's selection, and validates it against the other rows.

    ``rows`` come from ``read_rows``, with paths relative to ``directory``.
    """

    def __init__(self, rows: Sequence[Row], directory: Path) -> None:
        self._directory = directory
        for group in group_by_layout(rows):
            _validate_unused_columns(group)
        timed_rows = [row for row in rows if _has_times(row)]
        times = parse_seconds(timed_rows, "start", "end", "offset", "duration")
        self._times = dict(zip(map(id, timed_rows), times, strict=True))
        # Reversed, so that the first row of each selection mode is retained.
        self._first_rows = {
            _get_selection_mode(row): row for row in reversed(rows)
        }

    def select_speech(self, row: Row, file: Path) -> Selection:
        """Return the segments and channel of ``file`` that ``row`` selects."""
        self._validate_blank_cells(row)
        channel = None
        if _is_restriction(row["channel"]):
            channel = loading.parse_channel(row["channel"])
        if row.get("inline_segments"):
            spans = json.loads(row["segments"])
            return Selection(merge_segments(spans), channel, is_attributed=True)
        if row["segments"] and _has_times(row):
            raise CorpusError("specify start and end, or segments, not both")
        if _is_restriction(row["segments"]):
            transcript = _find_file(row["segments"], self._directory)
            speaker = row["segments_speaker"] or None
            return loading.read_selection(
                transcript, file, speaker, channel, row["speaker"]
            )
        if row["segments_speaker"]:
            raise CorpusError("segments_speaker requires a file in segments")
        if not _has_times(row):
            return Selection(None, channel, bool(channel or row["segments"]))
        segments = self._resolve_times(row, file, channel)
        return Selection(segments, channel, is_attributed=True)

    def find_files(self, rows: Sequence[Row]) -> list[tuple[Path, Selection]]:
        """Return each row's file and selection, or raise all errors as one."""
        results, errors = [], []
        for row in rows:
            try:
                file = _find_file(row["path"], self._directory)
                is_small = file.stat().st_size < _MAX_HEADER_BYTES
                if is_small and is_audio_file(file):
                    read_duration(file)
                results.append((file, self.select_speech(row, file)))
            except PrivacyError as error:
                errors.append(f"{row.location}: {error}")
        if len(errors) > 1:
            errors.insert(0, f"{len(errors)} rows are invalid:")
        if errors:
            raise CorpusError("\n  ".join(errors))
        return results

    def _validate_blank_cells(self, row: Row) -> None:
        """Raise if ``row`` omits a selection that comparable rows specify."""
        has_segments, has_channel = _get_selection_mode(row)
        if has_segments or row["segments"] or row.get("unit"):
            return
        for (by_segments, by_channel), other_row in self._first_rows.items():
            if by_segments and (by_channel or not has_channel):
                names = ["segments", "start", "offset", "end", "transcript"]
                hint = "start=0 or segments=all to use the entire file"
            elif by_channel and not row["channel"]:
                names, hint = ["channel"], "channel=all to mix the channels"
            else:
                continue
            # A key that is absent from a JSON entry does not count as blank.
            for name in names:
                if other_row[name] and name in row.headers:
                    raise CorpusError(
                        f"{row.headers[name]!r} selects no speech in this row, "
                        f"unlike in {other_row.location}, so another speaker "
                        f"could be scored; fill in the cell, or set {hint}"
                    )

    def _resolve_times(
        self, row: Row, file: Path, channel: int | None
    ) -> Segments | None:
        start, end, offset, duration = self._times[id(row)]
        if math.isnan(start):
            start = offset
        elif offset and not math.isnan(offset):
            raise CorpusError("specify start or offset, not both")
        if math.isnan(start):
            raise CorpusError("end requires start")
        file_seconds = _read_duration(file, file.stat().st_mtime_ns, channel)
        is_in_samples = bool(row.get("unit"))
        # SpeechBrain manifests have start and stop in samples, but duration in
        # seconds.
        if file_seconds and (is_in_samples or end - start > 1000 * duration):
            sample_rate = read_sample_rate(file)
            start, end = start / sample_rate, end / sample_rate
        elif math.isnan(end) and not row.get("open_end"):
            end = start + duration
            if math.isnan(end) and start and not is_in_samples:
                raise CorpusError("start requires end or duration")
        if math.isnan(end):
            if not start or not file_seconds:
                return None
            end = file_seconds
        validate_segment_bounds([(start, end)], file_seconds, file)
        return merge_segments([(start, end)])


def _is_restriction(cell: str) -> bool:
    return cell.lower() not in ("", SELECT_ALL)


def _has_times(row: Row) -> bool:
    return bool(row["start"] or row["end"] or row["offset"])


def _get_selection_mode(row: Row) -> tuple[bool, bool]:
    """Return whether ``row`` selects by segments or times, and by channel."""
    by_segments = _is_restriction(row["segments"]) or _has_times(row)
    return by_segments, _is_restriction(row["channel"])


def _validate_unused_columns(rows: Sequence[Row]) -> None:
    """Raise if an unrecognized column contains times or transcript paths."""
    headers = rows[0].headers
    has_timed_rows = any(map(_has_times, rows))
    has_transcripts = any(row["segments"] for row in rows)
    for header in rows[0].raw_cells:
        key = normalize_header(header)
        is_time = not has_timed_rows and bool(_TIME_HEADER.fullmatch(key))
        if key == "onset" and "start" not in headers:
            is_time = "duration" in headers or "offset" in headers
        if header in headers.values() or (has_transcripts and not is_time):
            continue
        for row in rows:
            cell = row.raw_cells[header]
            if is_time and parse_number(cell.replace(",", ".")) >= 0:
                kind, expected_header = "time", "start or end, in seconds"
            elif cell.lower().endswith(loading.ANNOTATION_SUFFIXES):
                kind, expected_header = "transcript", "segments"
            else:
                continue
            raise CorpusError(
                f"{row.location}: the column {header!r} contains a {kind} "
                f"({cell}); if it selects the speech, rename it to "
                f"{expected_header}; otherwise remove it"
            )


@lru_cache(maxsize=1024)
def _read_duration(file: Path, mtime_ns: int, channel: int | None) -> float:
    """Return the duration of ``file``; ``mtime_ns`` is only a cache key."""
    return read_duration(file, channel)


def _find_file(cell: str, directory: Path) -> Path:
    if not (file := resolve_path(cell, directory)).is_file():
        raise CorpusError(f"no such file: {file}")
    if not file.stat().st_size:
        raise CorpusError(f"{file} is empty")
    return file
