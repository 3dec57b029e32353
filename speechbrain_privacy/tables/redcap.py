"""Join a REDCap export's repeating instruments to their participants' rows."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import zip_longest

from speechbrain_privacy.tables.rows import Row

# Each field's header in a raw export, and in a labelled export.
_INSTANCE_HEADERS = ("redcap_repeat_instance", "Repeat Instance")
_EVENT_HEADERS = ("redcap_event_name", "Event Name")


def fill_repeated_rows(audio_rows: Sequence[Row], rows: Sequence[Row]) -> None:
    """Copy the non-repeating fields of ``rows`` into ``audio_rows``.

    REDCap writes those fields, such as a diagnosis, once per participant and
    event, in a row with no repeat instance. A column that is non-empty in any
    repeated audio row belongs to the instrument, and is not copied.
    """
    headers = audio_rows[0].raw_cells if audio_rows else {}
    if headers.keys().isdisjoint(_INSTANCE_HEADERS):
        return
    repeated = [row for row in audio_rows if _get_cell(row, _INSTANCE_HEADERS)]
    instrument_indices = {
        index for row in repeated for index, c in enumerate(row.cells) if c
    }
    base_rows = defaultdict(list)
    for row in rows:
        if not _get_cell(row, _INSTANCE_HEADERS):
            base_rows[_get_event_key(row)].append(row)
    for row in repeated:
        matches = base_rows[_get_event_key(row)]
        if len(matches) == 1 and matches[0].layout is row.layout:
            pairs = zip_longest(row.cells, matches[0].cells, fillvalue="")
            row.cells = tuple(
                cell if index in instrument_indices else base_cell
                for index, (cell, base_cell) in enumerate(pairs)
            )


def _get_event_key(row: Row) -> tuple[str, str]:
    return row["speaker"], _get_cell(row, _EVENT_HEADERS)


def _get_cell(row: Row, headers: tuple[str, str]) -> str:
    return row.raw_cells.get(headers[0]) or row.raw_cells.get(headers[1], "")
