"""Read a table with a processor's own columns, and a column of file names."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from speechbrain_privacy.audio.decoding import AUDIO_SUFFIXES
from speechbrain_privacy.pipelines.path_matching import match_files
from speechbrain_privacy.tables import sheets
from speechbrain_privacy.tables.rows import ColumnLayout
from speechbrain_privacy.tables.sheets import Cell
from speechbrain_privacy.utils.errors import CorpusError
from speechbrain_privacy.utils.files import Pathlike

_MAX_INTEGER_DIGITS = 15  # A spreadsheet rounds a longer integer.


class ProcessorTable(NamedTuple):
    """A table's cells, without the column that names the files."""

    headers: list[str]
    rows_by_name: dict[str, list[list[Cell]]]
    """The rows of each file, which may be several, as with one per turn."""
    unmatched_rows: list[tuple[str, str]]
    """The location and the file name of each row that matches no file."""


class _KeyColumn(NamedTuple):
    rank: tuple[int, int, int]
    lines: Sequence[sheets.Line]
    column_index: int
    names: list[str | None]
    """The file that each of ``lines`` refers to."""


def read_processor_table(
    path: Pathlike, file_names: Sequence[str]
) -> ProcessorTable | None:
    """Return the rows of ``path`` for ``file_names``; None if it has none.

    The key is the column that matches the most files, with any directory, and
    with any audio suffix or none.
    """
    columns = sorted(
        _list_key_columns(Path(path), file_names),
        key=lambda column: column.rank,
        reverse=True,
    )
    if not columns:
        return None
    rank, lines, key_index, names = columns[0]
    # Without a full name, the number of matches is no evidence.
    rivals = [
        c
        for c in columns
        if c.rank == rank or c.rank[::2] == (0, rank[2]) == rank[::2]
    ]
    if any(column.names != names for column in rivals):
        raise CorpusError(
            f"{path}: several columns or sheets could name the files, and "
            "they disagree; delete all but one"
        )
    has_header = names[0] is None
    width = max(len(sheets.trim_cells(cells)) for _, cells in lines)
    header = [*(lines[0][1] if has_header else ()), *[""] * width][:width]
    headers = list(ColumnLayout(header).header_indices)
    del headers[key_index]
    table = ProcessorTable(headers, defaultdict(list), [])
    pairs = list(zip(lines, names, strict=True))
    for (location, cells), name in pairs[1:] if has_header else pairs:
        row = [*cells, *[""] * width][:width]
        key = row.pop(key_index)
        if name is None:
            table.unmatched_rows.append((location, key))
        else:
            table.rows_by_name[name].append(list(map(_parse_cell, row)))
    return table


def _list_key_columns(
    path: Path, file_names: Sequence[str]
) -> Iterator[_KeyColumn]:
    """Yield each column, under each separator, that matches any file."""
    for sheet in sheets.read_sheets(path):
        lines = list(sheet.lines)
        columns = list(zip_longest(*(row for _, row in lines), fillvalue=""))
        for index, cells in enumerate(columns):
            # The stem of a.mp3.wav is a.mp3.
            stem_matches = match_files({f"{c}.wav" for c in cells}, file_names)
            stems = (
                c if f"{c}.wav" in stem_matches else _remove_audio_suffix(c)
                for c in cells
            )
            wav_names = [f"{stem}.wav" for stem in stems]
            matches = match_files(set(wav_names), file_names)
            if not matches:
                continue
            names = list(map(matches.get, wav_names))
            # A number can equal a stem by chance, but not a full name.
            full_names = {
                name
                for name, cell in zip(names, cells, strict=True)
                if name and cell.lower().endswith(tuple(AUDIO_SUFFIXES))
            }
            rank = len(full_names), len(matches), len(columns)
            yield _KeyColumn(rank, lines, index, names)


def _remove_audio_suffix(cell: str) -> str:
    name = sheets.unescape_formula(cell)
    suffix = PurePosixPath(name).suffix
    return (
        name.removesuffix(suffix) if suffix.lower() in AUDIO_SUFFIXES else name
    )


def _parse_cell(text: str) -> Cell:
    """Return ``text`` as a number if that loses nothing, as 007 would."""
    try:
        number = float(text)
    except ValueError:
        return sheets.unescape_formula(text)
    if not math.isfinite(number):
        return text
    if text == str(int(number)) and len(text) <= _MAX_INTEGER_DIGITS:
        return int(number)
    return number if text == repr(number) else text
