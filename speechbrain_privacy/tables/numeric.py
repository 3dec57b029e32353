"""Parse the numbers, clock times and ages in a table's cells."""

import math
import re
from collections.abc import Sequence

from speechbrain_privacy.tables.rows import Row
from speechbrain_privacy.utils.errors import CorpusError

_GROUPED_NUMBER = re.compile(r"[1-9]\d{0,2},\d{3}")
_DECIMAL_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
# [days] [hours:]minutes:seconds. A timecode is exact only at frame 0.
_CLOCK_TIME = re.compile(
    r"(?:(\d+) days?[,.]? )?(?:(\d+):(?=[0-5]?\d:))?(\d+):([0-5]?\d(?:\.\d*)?)"
    r"(?(2)(?:[:;]00)?)"
)
_SECONDS_PER_CLOCK_FIELD = (86400, 3600, 60, 1)
_TIMECODE = re.compile(r"\d+:\d\d:\d\d[:;]\d+")
_AGE = re.compile(r"(\d+(\.\d+)?) *(y|yrs?|years?)?")
_MAX_AGE = 125


def parse_number_columns(rows: Sequence[Row], *names: str) -> list[list[float]]:
    """Return the columns ``names`` of each row as floats; NaN if empty.

    All cells must use the same decimal mark, either a point or a comma.
    """
    comma_cells, has_points = [], False
    for row in rows:
        for name in names:
            cell = row[name]
            if cell.rfind(",") > cell.rfind("."):
                comma_cells.append((row, cell))
            elif "." in cell:
                has_points = True
    if comma_cells:
        row, cell = comma_cells[0]
        is_grouped = all(_GROUPED_NUMBER.fullmatch(c) for _, c in comma_cells)
        if has_points or (is_grouped and row.layout.separator == ","):
            raise CorpusError(
                f"{row.location}: the comma in {cell!r} may mark decimals or "
                "thousands; write all numbers with a decimal point and no comma"
            )
    mark = "," if comma_cells else "."
    return [[_parse_cell(row, name, mark) for name in names] for row in rows]


def parse_number(text: str, decimal_mark: str = ".") -> float:
    """Return ``text`` as a float (a clock time in seconds); NaN if invalid.

    Example
    -------
    >>> list(map(parse_number, ["5e-05", "1:30", "0 days 00:00:06", "1_5"]))
    [5e-05, 90.0, 6.0, nan]
    """
    thousands_mark = "." if decimal_mark == "," else ","
    if ":" not in text:
        text = re.sub(rf"[{thousands_mark}\s'](?=\d{{3}}(\D|$))", "", text)
    text = text.replace(decimal_mark, ".").replace("\N{MINUS SIGN}", "-")
    if _DECIMAL_NUMBER.fullmatch(text):
        return float(text)
    if match := _CLOCK_TIME.fullmatch(text):
        fields = zip(match.groups("0"), _SECONDS_PER_CLOCK_FIELD, strict=True)
        return sum(float(field) * seconds for field, seconds in fields)
    return math.nan


def parse_age(cell: str) -> float | None:
    """Return ``cell`` as an age in years, or None if it is not a valid age."""
    match = _AGE.fullmatch(cell.lower().replace(",", "."))
    return float(match[1]) if match and float(match[1]) <= _MAX_AGE else None


def _parse_cell(row: Row, name: str, decimal_mark: str) -> float:
    if not (cell := row[name]):
        return math.nan
    if math.isfinite(value := parse_number(cell, decimal_mark)):
        return value
    if _TIMECODE.fullmatch(cell):
        raise CorpusError(
            f"{row.location}: {name} {cell!r} is a timecode with frames, and "
            "the frame rate is unknown; export the times in seconds"
        )
    raise CorpusError(f"{row.location}: {name} must be a number, got {cell!r}")
