"""Read and write the cells of a CSV file or an Excel workbook, as text."""

import csv
import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TextIO

from speechbrain_privacy.utils.errors import CorpusError
from speechbrain_privacy.utils.files import (
    PRIVATE_FILE_MODE,
    Pathlike,
    Readable,
    atomic_write,
)

Cell = str | float
Line = tuple[str, tuple[str, ...]]
"""A row's location (file and line number), and its stripped cells."""
MAX_TITLE_ROWS = 100
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
_MAX_BYTES = 256 << 20
_MAX_ROWS = 1 << 20  # Excel's row limit.
_MAX_CELLS = 20_000_000
_MAX_INTERNED_STRINGS = 1 << 16
_FORMULA_PREFIX = re.compile(r"'*(?:\s*[=+@-]|[\t\r])")
_NEGATIVE_NUMBER = re.compile(r"-\d+([.,]\d+)?")
_ILLEGAL_CHARS = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff]")


class Sheet(NamedTuple):
    """The non-empty rows of a worksheet, or of text split by ``separator``."""

    name: str
    separator: str
    lines: Iterator[Line]


def read_text(file: Readable) -> str:
    """Return the contents of ``file``, decoded as UTF-8."""
    with _open_text(file) as stream:
        return stream.read()


def read_sheets(file: Readable) -> Iterator[Sheet]:
    """Yield each visible worksheet; for text, one sheet per separator."""
    if file.suffix.lower() in WORKBOOK_SUFFIXES:
        yield from _read_workbook(file)
        return
    for separator in ",;\t":
        lines = _clean_rows(f"{file}, line", _read_csv(file, separator))
        yield Sheet("", separator, lines)


def trim_cells(cells: Sequence[str]) -> Sequence[str]:
    """Return ``cells`` without trailing empty cells."""
    length = len(cells)
    while length and not cells[length - 1]:
        length -= 1
    return cells[:length]


def write_sheet(
    path: Pathlike, rows: Sequence[Sequence[Cell]], overwrite: bool
) -> None:
    """Write ``rows`` as CSV or a workbook, preventing formula injection."""
    sanitize = partial(_ILLEGAL_CHARS.sub, "\N{REPLACEMENT CHARACTER}")
    rows = [[sanitize(c) if isinstance(c, str) else c for c in r] for r in rows]
    with atomic_write(path, overwrite, PRIVATE_FILE_MODE) as stream:
        if Path(path).suffix.lower() in WORKBOOK_SUFFIXES:
            _write_workbook(rows, stream)
            return
        buffer = io.StringIO()
        csv.writer(buffer).writerows(map(_escape_formula, row) for row in rows)
        text = buffer.getvalue()
        # Excel decodes a CSV file as UTF-8 only if it has a byte-order mark.
        stream.write(text.encode("ascii" if text.isascii() else "utf-8-sig"))


def unescape_formula(cell: str) -> str:
    """Return ``cell`` without the apostrophe that ``write_sheet`` prepends.

    Example
    -------
    >>> _escape_formula("=1"), unescape_formula("'=1"), _escape_formula("-3")
    ("'=1", '=1', '-3')
    """
    return cell.removeprefix("'") if _FORMULA_PREFIX.match(cell) else cell


def _escape_formula(cell: Cell) -> Cell:
    if isinstance(cell, str) and _FORMULA_PREFIX.match(cell):
        return cell if _NEGATIVE_NUMBER.fullmatch(cell) else f"'{cell}"
    return cell


@contextmanager
def _open_text(file: Readable) -> Iterator[TextIO]:
    with file.open("rb") as stream:
        _validate_size(stream.seek(0, io.SEEK_END), file)
        stream.seek(0)
        try:
            yield io.TextIOWrapper(stream, "utf-8-sig")
        except UnicodeDecodeError:
            raise CorpusError(
                f"{file}: not UTF-8 text; save it as CSV UTF-8, or as .xlsx"
            ) from None


def _validate_size(byte_count: int, file: Readable) -> None:
    if byte_count > _MAX_BYTES:
        raise CorpusError(
            f"{file}: exceeds the limit of {_MAX_BYTES >> 20} MiB, uncompressed"
        )


def _clean_rows(
    location_prefix: str, rows: Iterable[tuple[int, Sequence[str]]]
) -> Iterator[Line]:
    """Strip the cells of ``rows``, drop empty rows, and enforce size limits."""
    interned: dict[str, str] = {}  # Equal cells share one string object.
    row_count = cell_count = 0
    for line_number, row in rows:
        if len(interned) > _MAX_INTERNED_STRINGS:
            interned.clear()
        cells = [cell.strip() for cell in row]
        if not any(cells):
            continue
        location = f"{location_prefix} {line_number}"
        row_count += 1
        cell_count += len(cells)
        if row_count > _MAX_ROWS or cell_count > _MAX_CELLS:
            raise CorpusError(
                f"{location}: the table exceeds the limit of {_MAX_ROWS:,} "
                f"rows or {_MAX_CELLS:,} cells; remove unused rows or columns"
            )
        yield location, tuple([interned.setdefault(c, c) for c in cells])


def _read_csv(
    file: Readable, separator: str
) -> Iterator[tuple[int, list[str]]]:
    parse = partial(csv.reader, delimiter=separator, skipinitialspace=True)
    with _open_text(file) as stream:
        try:
            if separator == "\t":
                # TSV is written unquoted, so a stray quote must not join lines.
                rows = (next(parse([line])) for line in stream)
                yield from enumerate(rows, start=1)
            else:
                reader = parse(stream)
                yield from ((reader.line_num, cells) for cells in reader)
        except csv.Error as error:
            raise CorpusError(f"{file}: not a CSV file ({error})") from None


def _read_workbook(file: Readable) -> list[Sheet]:
    import openpyxl

    sheets = []
    with file.open("rb") as stream, warnings.catch_warnings(action="ignore"):
        try:
            members = zipfile.ZipFile(stream).infolist()
            _validate_size(sum(member.file_size for member in members), file)
            workbook = openpyxl.open(stream, read_only=True, data_only=True)
            for sheet in workbook.worksheets:
                if sheet.sheet_state == "visible":
                    prefix = f"{file}, sheet {sheet.title!r}, row"
                    lines = list(_clean_rows(prefix, _read_worksheet(sheet)))
                    sheets.append(Sheet(sheet.title, "", iter(lines)))
        except CorpusError:
            raise
        except Exception as error:  # openpyxl's errors share no base class.
            raise CorpusError(
                f"{file}: not an Excel workbook, or encrypted ({error})"
            ) from None
    return sheets


def _read_worksheet(sheet: Any) -> Iterator[tuple[int, Sequence[str]]]:
    """Yield the numbered rows of ``sheet``, as wide as its first rows' values.

    Formatting alone can extend every row to Excel's 16,384th column.
    """
    sheet.reset_dimensions()  # Some programs write incorrect dimensions.
    non_empty_rows = (row for row in sheet.values if row.count(None) < len(row))
    width = 1
    for row in islice(non_empty_rows, 2 * MAX_TITLE_ROWS):
        if row[width:].count(None) < len(row) - width:
            width = max(i for i, v in enumerate(row, start=1) if v is not None)
    for row_number, row in enumerate(sheet.iter_rows(max_col=width), start=1):
        yield row_number, trim_cells([_format_cell(cell) for cell in row])


def _format_cell(cell: Any) -> str:
    """Return ``cell`` as Excel displays it, including leading zeros."""
    value = cell.value
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if type(value) is int and re.fullmatch("0+", cell.number_format or ""):
        return str(value).zfill(len(cell.number_format))
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return "" if value is None else str(value)


def _write_workbook(rows: Sequence[Sequence[Cell]], stream: BinaryIO) -> None:
    import xlsxwriter

    # Without in_memory, xlsxwriter copies private cells to temporary files.
    with xlsxwriter.Workbook(stream, {"in_memory": True}) as workbook:
        sheet = workbook.add_worksheet()
        for row_index, row in enumerate(rows):
            for column_index, cell in enumerate(row):
                if not isinstance(cell, str):
                    sheet.write_number(row_index, column_index, cell)
                elif cell:
                    sheet.write_string(row_index, column_index, cell)
        sheet.freeze_panes(1, 0)
        sheet.autofit()
