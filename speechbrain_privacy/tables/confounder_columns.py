"""Find the columns of a study table that may confound its labels."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from speechbrain_privacy.tables.normalization import (
    is_missing,
    normalize_header,
    normalize_label,
)

AdjustFor = Sequence[str] | Literal["auto"]
"""The names of confounders. "auto" selects the standard columns."""
_CONDITION_ALIASES = {
    "site": [
        "site_id",
        "hospital",
        "clinic",
        "centre",
        "center",
        "redcap_data_access_group",
    ],
    "room": [],
    "device": ["microphone"],
}
CONDITION_COLUMNS = tuple(_CONDITION_ALIASES)
DEMOGRAPHIC_COLUMNS = ("age", "sex")
BACKGROUND = "background"
"""The confounder that is measured from the audio, and is not a column."""
RESERVED_NAMES = (
    "speaker",
    "label",
    "wav",
    "path",
    "segments",
    "channel",
    "row",
)
"""Manifest keys that cannot be confounders."""


def list_extra_names(adjust_for: AdjustFor) -> list[str]:
    """Return the names in ``adjust_for`` that "auto" does not cover."""
    standard_names = (*CONDITION_COLUMNS, *DEMOGRAPHIC_COLUMNS, BACKGROUND)
    names = [] if adjust_for == "auto" else adjust_for
    return [name for name in names if name not in standard_names]


def read_confounder_cells(
    cells: Mapping[str, Any], extra_names: Iterable[str] = ()
) -> dict[str, str]:
    """Return the values of the condition columns and of ``extra_names``.

    ``cells`` is a table's row, by header. Missing values are omitted.

    Example
    -------
    >>> read_confounder_cells({"Hospital": "North", "Room": "NA", "BMI": 21})
    {'site': 'north'}
    """
    texts = {
        normalize_header(header): "" if cell is None else str(cell).strip()
        for header, cell in cells.items()
    }
    values = {}
    for name in (*CONDITION_COLUMNS, *extra_names):
        keys = map(normalize_header, [name, *_CONDITION_ALIASES.get(name, ())])
        text = next((texts[key] for key in keys if key in texts), "")
        if not is_missing(text):
            values[name] = normalize_label(text)
    return values
