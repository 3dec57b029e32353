"""Locate the header of a CSV file or workbook, and read the rows below it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice

from speechbrain_privacy.tables import sheets
from speechbrain_privacy.tables.normalization import normalize_header
from speechbrain_privacy.tables.rows import ColumnLayout, Row
from speechbrain_privacy.utils.errors import CorpusError
from speechbrain_privacy.utils.files import Pathlike, Readable, to_readable

ColumnAliases = Mapping[str, Sequence[str]]
"""For each column name, its alternative headers in order of precedence."""
_QUALTRICS_IMPORT_ID = re.compile(r"""\{["']ImportId["']""")


class SchemaError(CorpusError):
    """A file lacks the required columns or keys, so it has another schema."""


def read_table(
    path: Pathlike | Readable,
    columns: ColumnAliases,
    required: Sequence[str],
    nullable: Sequence[str] = (),
) -> list[Row]:
    """Return the rows below the first line that has the ``required`` columns.

    The separator may be a comma, semicolon or tab. Header matching ignores
    case, spaces and punctuation. Cells are strings; empty rows are dropped.

    Arguments
    ---------
    path : str or Path
        A UTF-8 text file, or an ``.xlsx`` workbook.
    columns : mapping
        The columns to read, and their aliases. An absent column is empty.
    required : sequence of str
        The columns that must be in the header, and non-empty in every row.
    nullable : sequence of str
        The ``required`` columns whose cells may be empty.

    Returns
    -------
    list of Row
    """
    file = to_readable(path)
    non_nullable = [name for name in required if name not in nullable]
    tables: dict[str, list[Row]] = {}
    min_missing = list(required)
    for sheet in sheets.read_sheets(file):
        for _, header in islice(sheet.lines, sheets.MAX_TITLE_ROWS):
            indices = find_columns(header, columns, file)
            if missing := [name for name in required if indices[name] is None]:
                min_missing = min(min_missing, missing, key=len)
                continue
            rows = _read_rows(sheet, header, indices)
            tables[sheet.name] = [r.require_cells(non_nullable) for r in rows]
            if sheet.separator:
                return tables[sheet.name]
            break
    if len(tables) > 1:
        raise CorpusError(
            f"{file}: the sheets {' and '.join(map(repr, tables))} each have "
            "the required columns; delete or hide all but one"
        )
    if not tables:
        expected = [_describe_column(name, columns) for name in min_missing]
        raise SchemaError(f"{file}: no header with {' and '.join(expected)}")
    return tables.popitem()[1]


def find_columns(
    header: Sequence[str], columns: ColumnAliases, location: object
) -> dict[str, int | None]:
    """Return the index in ``header`` of each column, or None if absent."""
    keys = [normalize_header(cell) for cell in header]
    indices: dict[str, int | None] = dict.fromkeys(columns)
    for name, aliases in columns.items():
        candidates = map(normalize_header, [name, *aliases])
        if key := next((key for key in candidates if key in keys), ""):
            if keys.count(key) > 1:
                raise CorpusError(f"{location}: there are two {name} columns")
            indices[name] = keys.index(key)
    return indices


def _describe_column(name: str, columns: ColumnAliases) -> str:
    # An alias that contains a space is another alias followed by a unit.
    aliases = ", ".join(a for a in columns[name] if a != name and " " not in a)
    return f"the column {name}" + (f" (or {aliases})" if aliases else "")


def _read_rows(
    sheet: sheets.Sheet, header: Sequence[str], indices: dict[str, int | None]
) -> Iterator[Row]:
    layout = ColumnLayout(sheets.trim_cells(header), indices, sheet.separator)
    for location, cells in _skip_extra_headers(sheet.lines, header):
        row = Row(location, sheets.trim_cells(cells), layout)
        if sheet.separator:
            _validate_quoting(row, len(header))
        while len(layout.header_indices) < len(row.cells):
            layout.add_column()
        yield row


def _skip_extra_headers(
    lines: Iterator[sheets.Line], header: Sequence[str]
) -> Iterator[sheets.Line]:
    """Drop repeats of ``header``, and Qualtrics' question and ID rows."""
    if leading_rows := list(islice(lines, 2)):
        # Qualtrics writes "Start Date" below the header "StartDate".
        repeat_count = sum(
            normalize_header(title) == normalize_header(cell) != ""
            for title, cell in zip(header, leading_rows[0][1], strict=False)
        )
        if any(map(_QUALTRICS_IMPORT_ID.match, leading_rows[-1][1])):
            leading_rows = []
        elif repeat_count > 1:
            leading_rows = leading_rows[1:]
    return (line for line in chain(leading_rows, lines) if line[1] != header)


def _validate_quoting(row: Row, column_count: int) -> None:
    """Raise if ``row`` has an unquoted separator or an unclosed quote."""
    separator = row.layout.separator
    if len(row.cells) > column_count:
        raise CorpusError(
            f"{row.location}: more cells than the header has; quote any cell "
            f"that contains {separator!r}"
        )
    multiline_cells = (cell for cell in row.cells if "\n" in cell)
    lines = (line for cell in multiline_cells for line in cell.split("\n")[1:])
    if any(line.count(separator) >= column_count - 1 for line in lines):
        raise CorpusError(f"{row.location}: an earlier quote is never closed")
