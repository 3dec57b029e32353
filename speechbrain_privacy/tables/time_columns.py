"""Header aliases and units of the columns that contain times."""

from collections.abc import Sequence

from speechbrain_privacy.tables.normalization import normalize_header
from speechbrain_privacy.tables.numeric import parse_number_columns
from speechbrain_privacy.tables.rows import Row

_SECOND_UNITS = ("", "s", "sec", "secs", "seconds", "in seconds", "ss.msec")
_CLOCK_UNITS = ("mm:ss", "hh:mm:ss", "hh:mm:ss.ms")
_MILLISECOND_UNITS = ("ms", "msec", "milliseconds")


def add_unit_suffixes(*names: str) -> list[str]:
    """Return ``names`` without a unit, and then with each unit as a suffix."""
    units = _SECOND_UNITS + _CLOCK_UNITS + _MILLISECOND_UNITS
    return [f"{name} {unit}".strip() for unit in units for name in names]


START_HEADERS = add_unit_suffixes("start_time", "begin", "begin_time", "start")
END_HEADERS = add_unit_suffixes("end_time", "stop_time", "stop", "end")


def is_in_milliseconds(header: str) -> bool:
    """Return whether the unit in ``header`` is milliseconds."""
    key = normalize_header(header)
    return key.endswith(_MILLISECOND_UNITS) and "ssms" not in key


def parse_seconds(rows: Sequence[Row], *names: str) -> list[list[float]]:
    """Return the columns ``names`` of each row in seconds; NaN if empty."""
    table = parse_number_columns(rows, *names)
    for row, values in zip(rows, table, strict=True):
        for index, name in enumerate(names):
            if is_in_milliseconds(row.headers.get(name, "")):
                values[index] /= 1000
    return table
