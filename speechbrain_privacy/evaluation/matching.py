"""Metrics that compare only speakers in the same stratum of the confounders."""

from collections.abc import Sequence
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from speechbrain_privacy.evaluation import intervals, metrics
from speechbrain_privacy.evaluation.significance import run_significance_test
from speechbrain_privacy.evaluation.units import (
    MIN_SUBGROUP_SPEAKERS,
    EvaluationUnit,
    get_scores,
    select_units_with_speech,
)
from speechbrain_privacy.evaluation.verdict import BACKGROUND_BASELINE
from speechbrain_privacy.formats.results import TOO_FEW_SPEAKERS
from speechbrain_privacy.learning import confounders
from speechbrain_privacy.learning.confounders import Confounder, Row
from speechbrain_privacy.learning.task import Task
from speechbrain_privacy.tables.confounder_columns import (
    BACKGROUND,
    CONDITION_COLUMNS,
    AdjustFor,
)

_PREDICTORS = ("clear", "protected", "age_and_sex", BACKGROUND_BASELINE)
_MAX_WEIGHTS_PER_BATCH = 2_000_000


def summarize_matching(
    task: Task, units: Sequence[EvaluationUnit], adjust_for: AdjustFor
) -> dict[str, Any]:
    """Return ``matched`` and ``within_conditions``, where they apply.

    The first matches on the standard confounders and on ``adjust_for``. The
    second matches on the site, room and device, if one predicts the label.
    """
    if not (units := select_units_with_speech(units)):
        return {}
    rows = list(map(_merge_rows, units))
    names = confounders.list_confounder_names("auto", rows)
    names += confounders.list_confounder_names(adjust_for, rows)
    classes = confounders.encode_classes(rows, not task.labels)
    weights = confounders.get_speaker_weights(rows)

    def predicts_label(column: Confounder) -> bool:
        p_value = confounders.compute_association(
            column.design, classes, weights
        )
        return p_value < confounders.SIGNIFICANCE_LEVEL

    columns = [
        column
        for column in confounders.encode_confounders(dict.fromkeys(names), rows)
        if column.name != BACKGROUND or predicts_label(column)
    ]
    if not columns or classes.shape[1] < 2:
        return {}
    results = {"matched": _score_strata(task, units, columns)}
    conditions = [c for c in columns if c.name in CONDITION_COLUMNS]
    if any(map(predicts_label, conditions)):
        strata = _combine_strata(conditions)
        test = {"verdict": TOO_FEW_SPEAKERS, "p_value": None}
        overlap = _compute_relative_overlap(classes, strata, weights)
        if overlap >= confounders.MIN_RELATIVE_OVERLAP:
            mask = _find_matched_units(units, strata)
            matched_units = list(compress(units, mask))
            predictor = next(iter(units[0].predictions))
            test = run_significance_test(
                task, matched_units, predictor, strata=strata[mask]
            )._asdict()
        results["within_conditions"] = (
            _score_strata(task, units, conditions) | test
        )
    return results


def _merge_rows(unit: EvaluationUnit) -> Row:
    """Return each column's first value, and the mean background."""
    row = {key: value for r in reversed(unit.rows) for key, value in r.items()}
    if backgrounds := [r[BACKGROUND] for r in unit.rows if BACKGROUND in r]:
        row[BACKGROUND] = np.mean(backgrounds, axis=0).tolist()
    return row


def _combine_strata(columns: Sequence[Confounder]) -> np.ndarray:
    """Return an index for each combination of the strata of ``columns``."""
    table = np.column_stack([column.strata for column in columns])
    return np.unique(table, axis=0, return_inverse=True)[1].ravel()


def _find_matched_units(
    units: Sequence[EvaluationUnit], strata: np.ndarray
) -> np.ndarray:
    """Return a mask of the ``units`` whose stratum has another label."""
    pairs = set(zip(strata, (unit.target for unit in units), strict=True))
    return np.bincount([stratum for stratum, _ in pairs])[strata] > 1


def _compute_relative_overlap(
    classes: np.ndarray, strata: np.ndarray, weights: np.ndarray
) -> float:
    """Return the labels' Gini impurity in the strata, over that in total."""
    counts = np.zeros((strata.max() + 1, classes.shape[1]))
    np.add.at(counts, strata, weights[:, None] * classes)
    within, total = (
        (table.sum(1) - (table**2).sum(1) / table.sum(1)).sum()
        for table in (counts, counts.sum(0, keepdims=True))
    )
    return within / total


def _score_strata(
    task: Task, units: Sequence[EvaluationUnit], columns: Sequence[Confounder]
) -> dict[str, Any]:
    """Return each predictor's matched metric, and who could be matched."""
    strata = _combine_strata(columns)
    mask = _find_matched_units(units, strata)
    speaker_count = len({unit.speaker for unit in units})
    predictors = [name for name in _PREDICTORS if name in units[0].predictions]
    units = list(compress(units, mask))
    speakers, indices = np.unique(
        [u.speaker for u in units], return_inverse=True
    )
    results: dict[str, Any] = {
        "matched_on": [column.name for column in columns],
        "speakers": len(speakers),
        "unmatched_speakers": speaker_count - len(speakers),
        "intervals": {},
    } | {name: {} for name in predictors}
    if len(speakers) < MIN_SUBGROUP_SPEAKERS:
        return results
    groups = [
        np.flatnonzero(strata[mask] == s) for s in np.unique(strata[mask])
    ]
    targets = task.encode_targets([unit.target for unit in units]).numpy()
    draws = metrics.draw_bootstrap_counts(len(speakers))
    draws = np.vstack([np.ones(len(speakers)), draws])  # Row 0 is the estimate.
    batch_count = len(draws) * len(units) // _MAX_WEIGHTS_PER_BATCH + 1
    compute_metric = _compute_aucs if task.labels else _compute_correlations
    for name in predictors:
        score_batch = partial(
            compute_metric, get_scores(units, name), targets, groups
        )
        batches = np.array_split(draws, min(batch_count, len(draws)))
        values = np.concatenate([score_batch(b[:, indices]) for b in batches])
        if not np.isfinite(value := float(values[0])):
            continue
        resampled = values[1:][np.isfinite(values[1:])]
        if task.labels:
            sizes = _count_matched_pairs(targets, groups, indices)
            interval = intervals.compute_auc_interval(
                value, resampled.var(), sizes, sizes, len(speakers)
            )
        else:
            interval = intervals.compute_regression_interval(
                "ccc", value, resampled, len(speakers)
            )
        metric = "auc" if task.labels else "correlation"
        results[name] = {metric: value}
        results["intervals"][name] = {metric: interval}
    return results


def _count_matched_pairs(
    targets: np.ndarray, groups: Sequence[np.ndarray], speakers: np.ndarray
) -> np.ndarray:
    """Return, by class, the size of two equal samples that are as precise."""
    sizes = np.zeros(targets.shape[1])
    for rows in groups:
        for index, mask in enumerate(targets[rows].T > 0):
            positives, negatives = mask.sum(), (~mask).sum()
            sizes[index] += 2 * positives * negatives / len(rows)
    # A speaker's recordings with the same label are a single observation.
    pair_count = len(set(zip(speakers, targets.argmax(1), strict=True)))
    sizes = sizes[sizes > 0] * pair_count / len(speakers)
    return np.maximum(sizes[-1:] if len(sizes) == 2 else sizes, 1)


@np.errstate(invalid="ignore", divide="ignore")
def _compute_aucs(
    scores: np.ndarray,
    targets: np.ndarray,
    groups: Sequence[np.ndarray],
    weights: np.ndarray,
) -> np.ndarray:
    """Return van Elteren's stratified AUC for each row of ``weights``."""
    class_count = targets.shape[1]
    totals, sizes = np.zeros((2, len(weights), class_count))
    for rows in groups:
        row_weights = weights[:, rows]
        for index in range(class_count == 2, class_count):
            mask = targets[rows, index] > 0
            size = (
                (row_weights @ mask)
                * (row_weights @ ~mask)
                / row_weights.sum(1)
            )
            aucs = metrics.compute_weighted_aucs(
                scores[rows, index], mask, row_weights
            )
            totals[:, index] += np.nan_to_num(size * aucs)
            sizes[:, index] += np.nan_to_num(size)
    return np.nansum(totals / sizes, axis=1) / (sizes > 0).sum(1)


@np.errstate(invalid="ignore", divide="ignore")
def _compute_correlations(
    scores: np.ndarray,
    targets: np.ndarray,
    groups: Sequence[np.ndarray],
    weights: np.ndarray,
) -> np.ndarray:
    """Return the within-stratum correlation for each row of ``weights``."""
    scatter = np.zeros((len(weights), 2, 2))
    for rows in groups:
        row_weights = weights[:, rows]
        values = np.c_[scores[rows], targets[rows]]
        means = row_weights @ values / row_weights.sum(1, keepdims=True)
        errors = np.nan_to_num(values - means[:, None])
        scatter += (row_weights[..., None] * errors).mT @ errors
    return scatter[:, 0, 1] / np.sqrt(scatter[:, 0, 0] * scatter[:, 1, 1])
