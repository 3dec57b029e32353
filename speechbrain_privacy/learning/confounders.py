"""Read confounders from manifest rows, and test whether they predict labels."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import orth
from scipy.special import chdtrc
from scipy.stats import rankdata

from speechbrain_privacy.learning.conditions import cluster_backgrounds
from speechbrain_privacy.learning.rank_statistics import compute_speaker_weights
from speechbrain_privacy.learning.task import has_speaker_level_labels
from speechbrain_privacy.tables.confounder_columns import (
    BACKGROUND,
    CONDITION_COLUMNS,
    DEMOGRAPHIC_COLUMNS,
    AdjustFor,
)
from speechbrain_privacy.tables.normalization import (
    normalize_label,
    normalize_sex,
)
from speechbrain_privacy.tables.numeric import parse_number

Row = Mapping[str, Any]
"""The manifest entry of one recording."""
AGE_BAND_YEARS = 5
SIGNIFICANCE_LEVEL = 0.05
MIN_RELATIVE_OVERLAP = 0.06
"""Below this fraction of the overlap without confounding, no comparison within
a confounder is possible. With two sites, it is 1.5% of the people."""
_QUANTILE_BIN_COUNT = 4
_MIN_CONTINUOUS_VALUES = 13  # A numeric column with fewer is categorical.
_POLYNOMIAL_DEGREE = 3


class Confounder(NamedTuple):
    """One column of the rows, encoded for regression and for matching."""

    name: str
    design: np.ndarray
    """[rows, any] regressors."""
    strata: np.ndarray
    """Each row's stratum index. Rows with a missing value share one."""


def list_confounder_names(
    adjust_for: AdjustFor, rows: Sequence[Row]
) -> list[str]:
    """Return ``adjust_for``, with "auto" resolved for ``rows``."""
    if adjust_for != "auto":
        return list(adjust_for)
    names = [n for n in CONDITION_COLUMNS if any(n in row for row in rows)]
    pairs = {(row["speaker"], row["label"]) for row in rows}
    # A speaker with several labels is their own control for the background.
    if not names and has_speaker_level_labels(len(pairs), len(dict(pairs))):
        names = [BACKGROUND]
    return [*names, *DEMOGRAPHIC_COLUMNS]


def encode_confounders(
    names: Iterable[str], rows: Sequence[Row]
) -> list[Confounder]:
    """Return the columns ``names`` that vary, except a copy of the label."""
    confounders = []
    for name in names:
        values = [row.get(name) for row in rows]
        if name == BACKGROUND:
            if not rows or None in values:
                continue
            design = cluster_backgrounds(np.array(values))
            confounder = Confounder(name, design, design.argmax(1))
        elif _is_label_copy(name, rows):
            continue
        else:
            confounder = _encode_column(name, values)
        if np.ptp(confounder.design, axis=0).any():
            confounders.append(confounder)
    return confounders


def encode_classes(rows: Sequence[Row], is_regression: bool) -> np.ndarray:
    """Return one-hot [rows, classes]. Regression targets become quartiles."""
    labels = [row["label"] for row in rows]
    if not is_regression:
        return _encode_one_hot(list(map(str, labels)))
    values = np.array(labels, float)
    is_discrete = len(set(values)) <= _QUANTILE_BIN_COUNT
    return _encode_one_hot(values if is_discrete else _bin_quantiles(values))


def get_speaker_weights(rows: Sequence[Row]) -> np.ndarray:
    """Return a weight for each of ``rows``; a speaker's weights sum to 1."""
    return compute_speaker_weights([row["speaker"] for row in rows])[1]


def compute_association(
    design: np.ndarray, classes: np.ndarray, weights: np.ndarray
) -> float:
    """Return the score test's p-value for ``design`` predicting ``classes``.

    For a categorical ``design``, this is Pearson's chi-squared test.
    """
    design_basis, class_basis = (
        orth(np.sqrt(weights)[:, None] * (x - np.average(x, 0, weights)), 1e-8)
        for x in (design, classes)
    )
    products = design_basis.T @ class_basis
    if not products.size:
        return 1.0
    return float(chdtrc(products.size, weights.sum() * (products**2).sum()))


def _is_label_copy(name: str, rows: Sequence[Row]) -> bool:
    """Return whether the column ``name`` is empty, or equals the label."""
    normalize = normalize_sex if name == "sex" else normalize_label
    return all(
        normalize(str(row["label"])) == normalize(str(row[name]))
        for row in rows
        if name in row
    )


def _encode_column(name: str, values: Sequence[Any]) -> Confounder:
    """Encode ``values``, in which None is missing."""
    is_known = np.array([value is not None for value in values])
    texts, strata = np.unique(
        ["" if value is None else str(value) for value in values],
        return_inverse=True,
    )
    numbers = np.array(list(map(parse_number, texts)))[strata[is_known]]
    is_continuous = name == "age" or (
        name not in CONDITION_COLUMNS
        and np.isfinite(numbers).all()
        and len(set(numbers)) >= _MIN_CONTINUOUS_VALUES
    )
    if is_continuous:
        quantiles = (rankdata(numbers) - 0.5) / len(numbers)
        degrees = np.arange(1, _POLYNOMIAL_DEGREE + 1)
        known_design = 2 * np.cos(np.pi * quantiles[:, None] * degrees)
        strata = np.full(len(values), -1)
        strata[is_known] = (
            numbers // AGE_BAND_YEARS
            if name == "age"
            else _bin_quantiles(numbers)
        )
    elif name in DEMOGRAPHIC_COLUMNS:
        known_design = _encode_one_hot(strata[is_known])
    else:  # A blank is a further category.
        return Confounder(name, _encode_one_hot(strata), strata)
    design = np.zeros((len(values), known_design.shape[1]))
    design[is_known] = known_design - known_design.mean(0)
    return Confounder(name, design.round(12), strata)


def _bin_quantiles(values: np.ndarray) -> np.ndarray:
    quantiles = (rankdata(values) - 0.5) / len(values)
    return (quantiles * _QUANTILE_BIN_COUNT).astype(int)


def _encode_one_hot(values: Any) -> np.ndarray:
    categories, indices = np.unique(values, return_inverse=True)
    return (indices[:, None] == np.arange(len(categories))).astype(float)
