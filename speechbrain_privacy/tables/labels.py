"""Parse a study table's labels, and drop the rows whose label is missing."""

import logging
import math
import re
from collections.abc import Collection, Sequence

from speechbrain_privacy.tables import numeric
from speechbrain_privacy.tables.normalization import is_missing, normalize_label
from speechbrain_privacy.tables.rows import Row
from speechbrain_privacy.utils.errors import CorpusError

logger = logging.getLogger(__name__)
_SENTINEL = re.compile(r"[-\u2212]?(99+[78]?|7{3,}|8{3,})|[-\u2212](9|77|88)")


def parse_labels(
    rows: Sequence[Row],
    regression: bool,
    skip_speakers: Collection[str],
    drop_sentinels: bool,
) -> tuple[list[Row], Sequence[str | float]]:
    """Return the ``rows`` that have a label, and their targets.

    Arguments
    ---------
    rows : sequence of Row
        A non-empty study table.
    regression : bool
        Whether to parse the labels as numbers.
    skip_speakers : collection of str
        The speakers whose rows log no warning.
    drop_sentinels : bool
        Whether a missing-value code such as -99 drops the row or raises.
        Detecting such a code depends on the labels of the other rows.
    """
    labels = {row["label"] for row in rows if not is_missing(row["label"])}
    sentinels, ambiguous_labels = _find_sentinels(labels)
    labelled_rows = []
    for row in rows:
        label, warning = row["label"], ""
        if label not in labels:
            warning = "label is missing, so the row is dropped"
        elif label in sentinels:
            cause = f"the label {label} is a missing-value code"
            if not drop_sentinels:
                raise CorpusError(f"{row.location}: {cause}; empty the cell")
            warning = f"{cause}, so the row is dropped"
        else:
            labelled_rows.append(row)
            if label in ambiguous_labels:
                warning = (
                    f"the label {label} is used as a value; if it is a "
                    "missing-value code, empty the cell"
                )
        if warning and row["speaker"] not in skip_speakers:
            logger.warning("%s: %s", row.location, warning)
    if not labelled_rows:
        raise CorpusError(f"{rows[0].location}: label is missing in every row")
    if regression:
        table = numeric.parse_number_columns(labelled_rows, "label")
        return labelled_rows, [value for (value,) in table]
    return labelled_rows, [normalize_label(r["label"]) for r in labelled_rows]


def is_sentinel(label: str) -> bool:
    """Return whether ``label`` is a common missing-value code, such as -99."""
    return bool(_SENTINEL.fullmatch(normalize_label(label)))


def _find_sentinels(labels: set[str]) -> tuple[set[str], set[str]]:
    """Return the codes far outside the range of ``labels``, and the rest.

    The second set has only codes that are outside the range, but close to it.
    """
    values = {x: numeric.parse_number(x.replace(",", ".")) for x in labels}
    codes = set(filter(is_sentinel, labels))
    if len(labels - codes) < 2:
        return set(), set()
    numbers = [values[x] for x in labels - codes if not math.isnan(values[x])]
    low, high = min(numbers, default=0.0), max(numbers, default=0.0)
    sentinels = {
        code
        for code in codes
        if values[code] < 0 <= low or abs(values[code]) > 2 * max(-low, high)
    }
    outliers = {code for code in codes if not low <= values[code] <= high}
    return sentinels, outliers - sentinels
