"""Test a model against chance, optionally adjusted for a baseline."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from speechbrain_privacy.evaluation import baselines
from speechbrain_privacy.evaluation.permutation import compute_p_value
from speechbrain_privacy.evaluation.units import (
    EvaluationUnit,
    get_scores,
    select_units_with_speech,
)
from speechbrain_privacy.formats.results import (
    BETTER_THAN_CHANCE,
    NO_BETTER_THAN_CHANCE,
    TOO_FEW_SPEAKERS,
)
from speechbrain_privacy.learning.task import Task

MIN_CLASS_SPEAKERS = 5  # In each of two classes; twice as many for regression.
MIN_DEGREES_OF_FREEDOM = 5
SINGLE_SPLIT_ALPHA = 0.025
# Each fold's model is trained on the other folds' test speakers, which up to
# doubles the statistic's null variance: P(Z > 1.96 * sqrt(2)) is 0.0028.
POOLED_FOLDS_ALPHA = 0.0025


class SignificanceTest(NamedTuple):
    """The outcome of a permutation test."""

    verdict: str
    p_value: float | None = None
    """None if there are too few speakers to run the test."""


def compute_significance(
    task: Task,
    units: Sequence[EvaluationUnit],
    predictor: str,
    baseline: str | None = None,
) -> str:
    """Return the verdict of ``run_significance_test``."""
    return run_significance_test(task, units, predictor, baseline).verdict


def run_significance_test(
    task: Task,
    units: Sequence[EvaluationUnit],
    predictor: str,
    baseline: str | None = None,
    strata: np.ndarray | None = None,
) -> SignificanceTest:
    """Run the permutation test on ``predictor``'s scores.

    ``units`` without speech are excluded. With a ``baseline``, its covariates
    and scores are regressed out before the test. So are ``strata``, which has
    an index for each unit with speech.
    """
    if not (units := select_units_with_speech(units)):
        return SignificanceTest(TOO_FEW_SPEAKERS)
    speakers = [unit.speaker for unit in units]
    targets = task.encode_targets([unit.target for unit in units]).numpy()
    if task.labels:
        counts = (len(set(np.compress(mask, speakers))) for mask in targets.T)
        speaker_count = sorted(counts)[-2]
    else:
        speaker_count = len(set(speakers)) // 2
    if speaker_count < MIN_CLASS_SPEAKERS:
        return SignificanceTest(TOO_FEW_SPEAKERS)
    covariates = None
    if baseline:
        baseline_scores = get_scores(units, baseline)
        if task.labels:  # Probabilities sum to 1, so one column is redundant.
            baseline_scores = baseline_scores[:, 1:]
        inputs = baselines.build_inputs(baseline, units)
        covariates = np.c_[inputs, baseline_scores]
    elif strata is not None:
        covariates = strata[:, None] == np.unique(strata)[1:]
    if covariates is not None:
        sample_size = len({(unit.speaker, unit.target) for unit in units})
        if sample_size - 1 - covariates.shape[1] < MIN_DEGREES_OF_FREEDOM:
            return SignificanceTest(TOO_FEW_SPEAKERS)
    is_pooled = len({unit.fold for unit in units}) > 1
    alpha = POOLED_FOLDS_ALPHA if is_pooled else SINGLE_SPLIT_ALPHA
    scores = get_scores(units, predictor)
    p_value = compute_p_value(scores, targets, speakers, covariates)
    if p_value <= alpha:
        return SignificanceTest(BETTER_THAN_CHANCE, p_value)
    # If perfect predictions also give p > alpha, the test is underpowered.
    if baseline or compute_p_value(targets, targets, speakers) <= alpha:
        return SignificanceTest(NO_BETTER_THAN_CHANCE, p_value)
    return SignificanceTest(TOO_FEW_SPEAKERS, p_value)
