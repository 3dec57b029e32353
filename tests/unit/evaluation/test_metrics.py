"""Metrics without speech, and the coverage of confidence intervals."""

import numpy as np
import pytest
from scipy.special import expit, ndtri
from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score
from support.predictions import (
    BINARY,
    REGRESSION,
    create_results,
    create_targets,
)

from speechbrain_privacy.evaluation import metrics
from speechbrain_privacy.formats.results import (
    NO_SPEECH,
    Result,
)


def compute_intervals(task, outputs, values, speakers=None):
    return metrics.compute_intervals(
        task,
        create_results(task, outputs),
        create_targets(task, values),
        range(len(values)) if speakers is None else speakers,
    )


@pytest.mark.parametrize(
    ("task", "names"),
    [(BINARY, ["auc", "ece"]), (REGRESSION, ["mae", "rmse", "ccc"])],
)
def test_no_speech_is_excluded_from_score_metrics(task, names):
    values = np.arange(40) % 2
    results = create_results(task, np.random.default_rng(0).normal(values - 2))
    targets = create_targets(task, values)
    silent_result = Result(NO_SPEECH, dict.fromkeys(task.labels, 0.5), 0, False)
    expected = metrics.compute_metrics(task, results, targets)
    actual = metrics.compute_metrics(
        task, results + [silent_result] * 15, targets + targets[1:2] * 15
    )
    for name in names:
        assert actual[name] == pytest.approx(expected[name])


@pytest.mark.parametrize("auc", [0.75, 0.95])
def test_auc_interval_keeps_coverage_with_8_positives(auc):
    rng, labels = np.random.default_rng(0), np.arange(40) < 8
    covered_count = 0
    for _ in range(100):
        scores = rng.normal(np.sqrt(2) * ndtri(auc) * labels)
        low, high = compute_intervals(BINARY, scores, labels)["auc"]
        assert low <= roc_auc_score(labels, scores) <= high < low + 0.5
        covered_count += low <= auc <= high
    assert covered_count >= 93


def test_auc_interval_does_not_narrow_with_repeated_clips():
    labels = np.arange(40) < 8
    scores = np.random.default_rng(0).normal(2 * labels)
    repeated = (x.repeat(10) for x in (scores, labels, np.arange(40)))
    assert compute_intervals(BINARY, *repeated)["auc"] == pytest.approx(
        compute_intervals(BINARY, scores, labels)["auc"]
    )


def test_ece_interval_starts_at_zero_only_for_calibrated_model():
    rng = np.random.default_rng(0)
    for _ in range(10):
        logits = rng.normal(0, 1.5, 200)
        labels = rng.random(200) < expit(logits)
        low, high = compute_intervals(BINARY, logits, labels)["ece"]
        assert low == 0 < high < 0.16
        assert compute_intervals(BINARY, 6 * logits, labels)["ece"][0] > 0.03


@pytest.mark.parametrize("visit_count", [1, 4])
def test_proportion_intervals_are_exact_at_zero_of_eleven(visit_count):
    labels = np.tile(np.arange(67) < 11, visit_count)
    speakers = np.tile(np.arange(67), visit_count)
    logits = np.full(len(labels), -1)
    intervals = compute_intervals(BINARY, logits, labels, speakers)
    sensitivity_interval = binomtest(0, 11).proportion_ci()
    specificity_interval = binomtest(56, 56).proportion_ci()
    assert intervals["sensitivity"] == pytest.approx(sensitivity_interval)
    assert intervals["specificity"] == pytest.approx(specificity_interval)
    assert "ppv" not in intervals
