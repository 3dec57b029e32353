"""Equal error rates and identification accuracy."""

import numpy as np
import pytest
from scipy.stats import norm

from speechbrain_privacy.audit.metrics import (
    TrialScores,
    compute_eer,
    compute_identification_accuracy,
    compute_verification_metrics,
)


@pytest.mark.parametrize("separation", [0, 1, 3])
def test_eer_matches_formula_for_normal_scores(separation):
    speakers = np.repeat(np.arange(20), 30)
    scores = np.random.default_rng(0).normal(size=(600, 600))
    scores += separation * (speakers[:, None] == speakers)
    groups = [TrialScores(scores, speakers, speakers)]
    metrics = compute_verification_metrics(groups)
    assert metrics["eer"] == pytest.approx(norm.cdf(-separation / 2), abs=0.006)
    assert metrics["low"] < metrics["eer"] < metrics["high"]
    assert metrics["accuracy"] == pytest.approx(1 - metrics["eer"], abs=0.005)
    assert compute_eer(groups) == metrics["eer"]


def test_eer_is_chance_for_constant_scores():
    trials = TrialScores(np.zeros((6, 6)), np.arange(6), np.arange(6))
    assert compute_verification_metrics([trials])["eer"] == 0.5


@pytest.mark.parametrize(
    ("noise_scale", "separation", "expected"),
    [(1, 0, 0.25), (0, 0, 0.25), (1, 99, 1)],
)
def test_identification_accuracy_follows_score_separation(
    noise_scale, separation, expected
):
    enrolled_speakers = np.arange(12)
    test_speakers = np.tile(enrolled_speakers, 500)
    scores = noise_scale * np.random.default_rng(0).normal(size=(12, 6000))
    scores += separation * (enrolled_speakers[:, None] == test_speakers)
    trials = TrialScores(scores, enrolled_speakers, test_speakers)
    accuracy = compute_identification_accuracy([trials], candidate_count=4)
    assert accuracy == pytest.approx(expected, abs=0.015)
