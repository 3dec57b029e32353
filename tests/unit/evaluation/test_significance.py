"""The permutation test, and the significance verdicts."""

import numpy as np
import pytest
from scipy.stats import mannwhitneyu
from support.predictions import (
    BINARY,
    REGRESSION,
    create_units,
)

from speechbrain_privacy.evaluation.permutation import compute_p_value
from speechbrain_privacy.evaluation.significance import compute_significance
from speechbrain_privacy.formats.results import (
    BETTER_THAN_CHANCE,
    NO_BETTER_THAN_CHANCE,
    TOO_FEW_SPEAKERS,
)


@pytest.mark.parametrize("shift", [0, 0.7, 1.5])
@pytest.mark.parametrize(("count", "positive_count"), [(100, 5), (20, 10)])
def test_p_value_matches_exact_mann_whitney(count, positive_count, shift):
    labels = np.arange(count) < positive_count
    scores = np.random.default_rng(1).normal(shift * labels)
    expected = mannwhitneyu(
        scores[labels], scores[~labels], alternative="greater", method="exact"
    ).pvalue
    arguments = scores[:, None], labels[:, None], range(count)
    p_value = compute_p_value(*arguments)
    assert p_value == pytest.approx(expected, abs=0.02 * expected**0.5 + 1e-4)
    assert p_value == compute_p_value(*arguments)


def test_p_value_counts_speakers_not_recordings():
    rng, labels = np.random.default_rng(0), np.arange(12) % 2
    scores, speakers = rng.normal(labels), np.arange(12)
    single_p_value, repeated_p_value = (
        compute_p_value(
            scores.repeat(count)[:, None],
            labels.repeat(count)[:, None],
            speakers.repeat(count),
        )
        for count in (1, 20)
    )
    assert repeated_p_value == pytest.approx(single_p_value)
    assert single_p_value > 0.001


@pytest.mark.parametrize("fold_count", [1, 5])
@pytest.mark.parametrize("task", [BINARY, REGRESSION])
def test_perfect_model_is_significant_with_5_positives_of_100(task, fold_count):
    labels = np.arange(100) < 5
    scores = np.random.default_rng(0).random(100) + labels
    units = create_units(task, labels, None, fold_count, clear=scores)
    assert compute_significance(task, units, "clear") == BETTER_THAN_CHANCE


def test_adjusted_test_is_significant_with_5_positives_of_100():
    rng, labels = np.random.default_rng(0), np.arange(100) < 5
    units = create_units(
        BINARY,
        labels,
        clear=rng.random(100) + labels,
        age_and_sex=rng.normal(size=100),
    )
    assert (
        compute_significance(BINARY, units, "clear", "age_and_sex")
        == BETTER_THAN_CHANCE
    )


@pytest.mark.parametrize(
    ("speaker_count", "sign", "expected"),
    [
        (5, 1, TOO_FEW_SPEAKERS),
        (6, 1, BETTER_THAN_CHANCE),
        (6, -1, NO_BETTER_THAN_CHANCE),
    ],
)
def test_verdict_is_too_few_speakers_if_alpha_is_unreachable(
    speaker_count, sign, expected
):
    labels = np.arange(10 * speaker_count) % 2
    speakers = np.arange(speaker_count).repeat(10)
    units = create_units(BINARY, labels, speakers, clear=sign * labels)
    assert compute_significance(BINARY, units, "clear") == expected


@pytest.mark.parametrize(("count", "positive_count"), [(30, 15), (70, 11)])
def test_pooled_folds_control_false_positive_rate(count, positive_count):
    """Many features are the worst case for pooled cross-validation."""
    rng, pass_count = np.random.default_rng(0), 0
    folds, features = np.arange(count) % 5, rng.normal(size=(count, 200))
    kernel = features @ features.T * (folds[:, None] != folds) / 200
    for _ in range(200):
        labels = rng.permutation(count) < positive_count
        scores = kernel @ (labels - labels.mean())
        units = create_units(BINARY, labels, None, 5, clear=scores)
        pass_count += (
            compute_significance(BINARY, units, "clear") == BETTER_THAN_CHANCE
        )
    assert pass_count <= 0.04 * 200
