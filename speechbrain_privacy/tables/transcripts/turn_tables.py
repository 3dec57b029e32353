"""Read speaker turns from a table with a header."""

import re
from collections.abc import Collection, Sequence
from itertools import compress
from pathlib import Path

from speechbrain_privacy.tables import time_columns
from speechbrain_privacy.tables.normalization import (
    normalize_header,
    normalize_name,
)
from speechbrain_privacy.tables.reader import read_table
from speechbrain_privacy.tables.rows import Row
from speechbrain_privacy.tables.transcripts import speaker_names, turns
from speechbrain_privacy.utils.errors import CorpusError

_SPEAKER_HEADERS = ["speaker", "speaker_id", "speaker_name", "speaker_label"]
_COLUMNS = {
    "start": time_columns.START_HEADERS
    + time_columns.add_unit_suffixes("onset"),
    "end": time_columns.END_HEADERS + time_columns.add_unit_suffixes("offset"),
    "duration": time_columns.add_unit_suffixes("duration", "dur"),
    "speaker": [*_SPEAKER_HEADERS, "spk_id", "spk", "who", "role", "talker"],
    "text": ["value", "transcript", "utterance", "content", "words", "word"],
    # These three identify DAIC-WOZ and E-DAIC transcripts.
    "stop_time": [],
    "end_time": [],
    "confidence": [],
}
_SPEAKER_KEYS = {normalize_header(alias) for alias in _COLUMNS["speaker"]}
_COMMENT_HEADER = re.compile(r"notes?|comments?")
_INDEX_HEADER = re.compile(r"(turn|segment|row|line)?(index|no)")
_RECORDING_HEADER = re.compile(
    r"(audio|media|wav)?(file|path|audio|media|wav|uri|recording|record|session"
    r"|interview|visit|meeting|conversation)(name|path|id)?"
)
_PARTICIPANT_HEADER = re.compile(r"(participant|subject|patient)(id)?")
_FRACTIONAL_NUMBER = re.compile(r"[\d:]*[.,:]\d*[1-9]\d*")
_MAX_MEAN_NAME_WORDS = 8


def read_turn_table(
    path: Path, audio: Path, speaker: str
) -> tuple[list[Row], list[turns.Turn]]:
    """Return the rows of ``path`` that describe ``audio``, and their turns."""
    rows = read_table(path, _COLUMNS, ["start"])
    if not rows:
        return [], []
    headers = rows[0].headers
    recording_headers = _find_recording_headers(rows, path, audio)
    for header in recording_headers:
        rows = turns.select_recording(rows, header, path, audio)
    end = "end" if "end" in headers or "duration" not in headers else "duration"
    for row in rows:
        row.require_cells([end])
    time_headers = headers["start"], headers[end]
    if len(set(map(time_columns.is_in_milliseconds, time_headers))) > 1:
        raise CorpusError(f"{path}: start and {end} have different units")
    speakers = _find_speakers(rows, speaker, path, recording_headers)
    texts = [row["text"] for row in rows]
    return rows, turns.make_turns(rows, speakers, end, texts)


def _find_recording_headers(
    rows: Sequence[Row], path: Path, audio: Path
) -> list[str]:
    """Return the headers of the columns that identify each row's recording.

    If any such column contains ``audio``, only those that do are returned.
    """
    headers = rows[0].headers
    matching, non_matching, ambiguous = [], [], []
    for header in rows[0].raw_cells:
        key = normalize_header(header)
        if header in headers.values() or key in _SPEAKER_KEYS:
            continue
        cells = {row.raw_cells[header] for row in rows}
        is_recording = bool(_RECORDING_HEADER.fullmatch(key))
        if _PARTICIPANT_HEADER.fullmatch(key) and "speaker" in headers:
            # Several IDs for one speaker name indicate several interviews.
            pairs = {(row["speaker"], row.raw_cells[header]) for row in rows}
            is_recording = len(pairs) > len({row["speaker"] for row in rows})
        is_path = "file" in key or key == "path"
        matches = [cell for cell in cells if turns.score_match(cell, audio)[0]]
        if any(is_recording or audio.suffix in cell for cell in matches):
            matching.append(header)
        elif is_recording and (len(cells) > 1 or is_path):
            non_matching.append(header)
        elif (
            matches
            and "speaker" in headers
            and not _PARTICIPANT_HEADER.fullmatch(key)
            and 1 < len(cells) < len(rows)
            and not audio.stem.isdecimal()
        ):
            ambiguous.append(header)
    if ambiguous and not matching:
        raise CorpusError(
            f"{path}: the column {ambiguous[0]!r} contains {audio.stem!r}; if "
            "it identifies recordings, rename it to file; otherwise remove it"
        )
    return matching or non_matching


def _find_speakers(
    rows: list[Row], speaker: str, path: Path, recording_headers: list[str]
) -> list[str]:
    """Return each row's speaker; raise if the speaker column is ambiguous."""
    headers = rows[0].headers
    columns = {h: [r.raw_cells[h] for r in rows] for h in rows[0].raw_cells}

    def has_speaker(names: Collection[str]) -> bool:
        return normalize_name(speaker) in map(normalize_name, names)

    speaker_columns = [
        cells
        for header, cells in columns.items()
        if normalize_header(header) in _SPEAKER_KEYS and any(cells)
    ]
    if speaker_columns:
        return max(speaker_columns, key=has_speaker)
    prefixes = [speaker_names.parse_prefix(row["text"]) for row in rows]
    if (
        prefixes[0]
        or has_speaker(prefixes)
        or any(map(speaker_names.is_role, prefixes))
        or 2 * prefixes.count("") <= len(rows)
    ):
        return speaker_names.assign_speakers([row["text"] for row in rows])
    used_headers = [headers[name] for name in headers if name != "text"]
    for header in used_headers + recording_headers:
        columns.pop(header, None)
    if names := _read_per_speaker_columns(columns, speaker):
        return names
    candidates = []
    for header, cells in columns.items():
        is_role = speaker_names.is_role(header) and any(cells)
        is_single_speaker = has_speaker([header]) and all(cells)
        has_names = _has_names(header, cells, header == headers.get("text"))
        if has_names or (is_role and not is_single_speaker):
            candidates.append(header)
    if not candidates:
        return [""] * len(rows)
    names = columns[candidates[0]]
    if len(candidates) == 1 and has_speaker(names):
        return names
    examples = ", ".join(list(dict.fromkeys(filter(None, names)))[:3])
    raise CorpusError(
        f"{path}: the column {candidates[0]!r} may contain speaker names "
        f"({examples}); if so, rename it to speaker and select the participant "
        "with --speaker; otherwise remove it"
    )


def _read_per_speaker_columns(
    columns: dict[str, list[str]], speaker: str
) -> list[str]:
    """Return each row's speaker if ``columns`` are one per speaker (ELAN)."""
    sparse_columns = {
        header: cells
        for header, cells in columns.items()
        if any(cells) and not all(cells)
        if not _COMMENT_HEADER.fullmatch(normalize_header(header))
        if not all(map(_FRACTIONAL_NUMBER.fullmatch, filter(None, cells)))
    }
    # The cells of a single column, such as "participant", may be the names.
    if len(sparse_columns) < 2:
        return []
    key = normalize_name(speaker)
    speakers = []
    for cells in zip(*sparse_columns.values(), strict=True):
        names = list(compress(sparse_columns, cells))
        matches = [name for name in names if normalize_name(name) == key]
        speakers.append(speaker_names.NAME_SEPARATOR.join(matches or names))
    return speakers


def _has_names(header: str, cells: list[str], is_text: bool) -> bool:
    """Return whether the non-empty ``cells`` resemble speaker names."""
    if not (cells := list(filter(None, cells))):
        return False
    key = normalize_header(header)
    names = [normalize_name(cell) for cell in cells]
    unique_count = len(set(names))
    if is_text or _COMMENT_HEADER.fullmatch(key):
        role_count = sum(map(speaker_names.is_role, names))
        is_repetitive = 1 < unique_count <= len(cells) / 3
        return is_repetitive or 2 * role_count >= len(cells)
    is_row_number = unique_count == len(cells) and all(map(str.isdigit, cells))
    word_count = sum(len(cell.split()) for cell in cells)
    return not (
        _INDEX_HEADER.fullmatch(key)
        or _RECORDING_HEADER.fullmatch(key)
        or any(map(_FRACTIONAL_NUMBER.fullmatch, cells))
        or word_count > _MAX_MEAN_NAME_WORDS * len(cells)
        or (is_row_number and (len(cells) > 3 or key == "column1"))
    )
