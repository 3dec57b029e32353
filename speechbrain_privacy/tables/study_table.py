"""Read and validate a study table, or a SpeechBrain manifest."""

import json
import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

from speechbrain_privacy.tables import reader, time_columns
from speechbrain_privacy.tables.normalization import (
    is_missing,
    is_spreadsheet_error,
    normalize_header,
    normalize_name,
    normalize_nfc,
)
from speechbrain_privacy.tables.redcap import fill_repeated_rows
from speechbrain_privacy.tables.rows import ColumnLayout, Row, group_by_layout
from speechbrain_privacy.tables.sheets import read_text
from speechbrain_privacy.tables.transcripts.loading import TRANSCRIPT_SUFFIXES
from speechbrain_privacy.utils.errors import CorpusError

SELECT_ALL = "all"
"""The ``segments`` or ``channel`` value that selects the entire recording."""
_PATH_ALIASES = ["wav", "file", "file_path", "filename", "audio", "audio_path"]
_COLUMNS = {
    "path": [*_PATH_ALIASES, "audio_filepath"],
    "speaker": ["speaker_id", "spk_id", "spk", "participant", "participant_id"],
    "label": ["target", "class", "emotion", "emo", "score"],
    "split": ["partition", "set", "subset"],
    "start": time_columns.START_HEADERS,
    "end": time_columns.END_HEADERS,
    "offset": time_columns.add_unit_suffixes("offset"),
    "duration": time_columns.add_unit_suffixes("duration", "length"),
    "segments": [],
    "transcript": ["transcript_path", "transcript_file"],
    "segments_speaker": ["turns_speaker", "transcript_speaker"],
    "channel": ["audio_channel", "participant_channel", "speaker_channel"],
    "sex": ["gender"],
    "age": ["age_years", "age_in_years"],
    "sentence": [],
}
_SPAN_COLUMNS = ("start", "end", "offset", "segments")
_SELECTION_COLUMNS = {*_SPAN_COLUMNS, "duration", "channel"}
_TIMED_SUFFIXES = tuple(set(TRANSCRIPT_SUFFIXES) - {".txt"})
_DATA_ROOT_VARIABLE = re.compile(r"^(\$data_\w+|\{data_\w+\})")


def read_rows(
    path: Path, require_label: bool = True, label_column: str | None = None
) -> list[Row]:
    """Return the rows of a table or JSON manifest that have an audio path.

    ``label_column`` is the header of the labels, if it is not a standard one.
    Unless ``require_label`` is True, the label column may be absent.
    """
    label = label_column or "label"
    columns = {**_COLUMNS, "label": [], label: []} if label_column else _COLUMNS
    if path.suffix.lower() == ".json":
        rows = _read_json(path, columns)
        if label_column and not any(label in row.headers for row in rows):
            raise reader.SchemaError(f"{path}: no entry has the key {label}")
    else:
        required = ["path", "speaker"] + ([label] if require_label else [])
        rows = reader.read_table(path, columns, required, nullable=required)
    for group in group_by_layout(rows):
        _validate_path_columns(group)
        if require_label and not label_column:
            _validate_label_columns(group[0], path)
    audio_rows = [row for row in rows if _has_recording(row)]
    fill_repeated_rows(audio_rows, rows)
    for row in audio_rows:
        row["speaker"] = normalize_nfc(row["speaker"])
        if is_missing(row["speaker"]):
            raise CorpusError(f"{row.location}: speaker is missing")
        if label_column:
            row["label"] = row[label_column]
        _normalize_selection(row)
    _validate_speaker_columns(audio_rows, path)
    return audio_rows


def validate_speaker_ids(rows: Iterable[Row]) -> None:
    """Raise if two speaker IDs in ``rows`` are equal after normalization."""
    spellings: dict[str, str] = {}
    for row in rows:
        speaker = row["speaker"]
        key = normalize_name(speaker).removesuffix(".0")
        if spellings.setdefault(key, speaker) != speaker:
            raise CorpusError(
                f"{row.location}: the speakers {spellings[key]!r} and "
                f"{speaker!r} differ only in case, a decimal zero or invisible "
                "characters; if they are one speaker, use one spelling"
            )


def parse_path(cell: str) -> PurePosixPath:
    """Return ``cell`` as a POSIX path, with ``$data_root`` replaced by "."."""
    return PurePosixPath(_DATA_ROOT_VARIABLE.sub(".", cell).replace("\\", "/"))


def resolve_path(cell: str, directory: Path) -> Path:
    """Return the file that ``cell`` refers to, relative to ``directory``."""
    path = Path(parse_path(cell))
    is_in_home = cell.startswith("~/")
    candidates = [directory / (path.expanduser() if is_in_home else path)]
    if PureWindowsPath(cell).drive:
        # The path is from another machine, so try each of its suffixes.
        parts = PureWindowsPath(cell).parts[1:]
        candidates += [Path(directory, *parts[i:]) for i in range(len(parts))]
    if not cell.isascii():
        # macOS writes file names in NFD, and spreadsheets write NFC.
        for form in ("NFC", "NFD"):
            candidates.append(
                directory / unicodedata.normalize(form, str(path))
            )
    return next(filter(Path.is_file, candidates), candidates[0])


def _normalize_selection(row: Row) -> None:
    """Replace missing values in the selection columns of ``row`` with ""."""
    for name in _SELECTION_COLUMNS & row.headers.keys():
        if name == "end" and row[name] == "NaT":
            row["open_end"] = "NaT"  # audformat's value for the end of a file.
        if is_missing(row[name]):
            row[name] = ""
    # In many manifests, this column is the text, or the path of untimed text.
    transcript = row["transcript"]
    if transcript == SELECT_ALL or transcript.lower().endswith(_TIMED_SUFFIXES):
        row["segments"] = row["segments"] or transcript


def _has_recording(row: Row) -> bool:
    """Return whether ``row`` has a path; raise if it requires one."""
    if not is_missing(path := row["path"]):
        return True
    has_formula_error = is_spreadsheet_error(path) and path != "#N/A"
    has_span = not all(is_missing(row[name]) for name in _SPAN_COLUMNS)
    if has_formula_error or has_span:
        raise CorpusError(f"{row.location}: path is missing")
    return False


def _find_headers(row: Row, aliases: Sequence[str]) -> list[str]:
    keys = {normalize_header(alias) for alias in aliases}
    return [title for title in row.raw_cells if normalize_header(title) in keys]


def _validate_label_columns(row: Row, path: Path) -> None:
    if len(headers := _find_headers(row, ["label", *_COLUMNS["label"]])) > 1:
        raise CorpusError(
            f"{path}: there are two label columns, {headers[0]!r} and "
            f"{headers[1]!r}; choose one with --label_column"
        )


def _validate_path_columns(rows: Sequence[Row]) -> None:
    """Raise if two aliases of the path column refer to different files."""
    path_header = rows[0].headers.get("path", "path")
    if normalize_header(path_header) == "path":
        return
    for header in _find_headers(rows[0], _COLUMNS["path"]):
        if header == path_header:
            continue
        for row in rows:
            path = parse_path(row.raw_cells[header])
            if path.suffix and path.stem != parse_path(row["path"]).stem:
                raise CorpusError(
                    f"{row.location}: {path_header!r} and {header!r} refer to "
                    "different files; rename the audio column to path"
                )


def _validate_speaker_columns(rows: Sequence[Row], path: Path) -> None:
    """Raise if two speaker ID columns do not map one-to-one."""
    headers = set()
    for group in group_by_layout(rows):
        headers.update(_find_headers(group[0], _COLUMNS["speaker"]))
    for header in sorted(headers):
        id_pairs = {
            (row["speaker"], normalize_nfc(row.raw_cells[header]))
            for row in rows
            if row.raw_cells.get(header)
        }
        id_columns = zip(*id_pairs, strict=True)
        if any(len(set(ids)) < len(id_pairs) for ids in id_columns):
            raise CorpusError(
                f"{path}: the speaker columns {rows[0].headers['speaker']!r} "
                f"and {header!r} disagree; rename one. For the speaker's name "
                "in a transcript, use segments_speaker"
            )


def _read_json(path: Path, columns: reader.ColumnAliases) -> list[Row]:
    text = read_text(path)
    layouts: dict[tuple[str, ...], ColumnLayout] = {}
    rows = []
    try:
        # Numbers are parsed as strings, to preserve numeric speaker IDs.
        entries = json.loads(text, parse_int=str, parse_float=str)
        for key, fields in entries.items():
            location = f"{path}, {key!r}"
            if (header := tuple(fields.keys())) not in layouts:
                indices = reader.find_columns(header, columns, location)
                layouts[header] = ColumnLayout(header, indices)
            rows.append(_parse_entry(location, fields, layouts[header]))
    except CorpusError:
        raise
    except (ValueError, AttributeError, RecursionError) as error:
        raise reader.SchemaError(
            f"{path}: not a JSON object with one object per recording ({error})"
        ) from None
    if rows and not any("path" in row.headers for row in rows):
        raise reader.SchemaError(f"{path}: no entry has the key wav or path")
    return rows


def _parse_entry(
    location: str, fields: dict[str, Any], layout: ColumnLayout
) -> Row:
    row = Row(location, tuple(map(_format_value, fields.values())), layout)
    if isinstance(wav := fields.get(row.headers.get("path", "")), dict):
        row.update(path=_format_value(wav.get("file")), unit="samples")
        start = _format_value(wav.get("start")) or "0"
        stop = _format_value(wav.get("stop")) or start
        # SpeechBrain reads to the end if stop is absent or equals start.
        if start != "0" or stop != start:
            row.update(start=start, end="" if stop == start else stop)
    # A workspace's manifest stores the segments as a list, not as a path.
    if isinstance(spans := fields.get(row.headers.get("segments", "")), list):
        row.update(segments=json.dumps(spans), inline_segments="true")
    return row


def _format_value(value: Any) -> str:
    return "" if value is None else str(value).strip()
