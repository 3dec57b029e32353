"""Overlap weights, and the sampler that follows them."""

import numpy as np
import pytest
import torch

from speechbrain_privacy.learning.adjustment import (
    WeightedSampler,
    compute_adjustment,
)

COUNT = 400
LABELS = np.arange(COUNT) % 2
SITES = LABELS ^ (np.arange(COUNT) % 20 < 2)  # They follow 90% of the labels.


def adjust_rows(labels, adjust_for="auto", is_regression=False, **columns):
    columns = {
        "speaker": np.arange(COUNT).astype(str),
        "label": labels,
    } | columns
    rows = {
        f"{index:03}": {
            key: values[index].tolist() for key, values in columns.items()
        }
        for index in range(COUNT)
    }
    adjustment = compute_adjustment(adjust_for, rows, is_regression)
    return adjustment.names, np.array(list(adjustment.weights.values()))


def compute_correlation(x, y, weights=None):
    covariance = np.cov(x, y, aweights=weights)
    return covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1])


def test_weights_remove_association_and_keep_prevalence():
    ages = np.random.default_rng(0).normal(35 + 12 * LABELS, 10)
    names, weights = adjust_rows(LABELS, site=SITES, age=ages)
    assert names == ["site", "age"]
    for values in (SITES, ages):
        assert compute_correlation(LABELS, values) > 0.4
        assert abs(compute_correlation(LABELS, values, weights)) < 0.05
    assert np.average(LABELS, weights=weights) == pytest.approx(0.5, abs=1e-3)


def test_weights_reduce_association_with_regression_target():
    targets = np.random.default_rng(0).normal(SITES, 1)
    _, weights = adjust_rows(targets, is_regression=True, site=SITES)
    assert compute_correlation(targets, SITES) > 0.4
    assert abs(compute_correlation(targets, SITES, weights)) < 0.1


def test_site_that_lacks_a_class_keeps_its_weight():
    sites = np.arange(COUNT) // 200
    labels = np.arange(COUNT) % (2 + sites)
    _, weights = adjust_rows(labels, site=sites)
    assert weights[sites == 0].mean() > 0.5


@pytest.mark.parametrize(
    ("adjust_for", "columns"),
    [
        ("auto", {"site": np.arange(COUNT) // 2 % 3}),
        ("auto", {"site": LABELS + 5}),
        ("auto", {"age": LABELS}),
        (["age"], {"site": SITES}),
        ([], {"site": SITES}),
    ],
    ids=["independent", "no overlap", "label copy", "unlisted", "disabled"],
)
def test_training_is_not_adjusted(adjust_for, columns):
    names, weights = adjust_rows(LABELS, adjust_for, **columns)
    assert not names and not len(weights)


def test_background_replaces_missing_site_column():
    backgrounds = np.random.default_rng(0).normal(size=(COUNT, 9))
    backgrounds[:, 3] += 0.7 * LABELS  # The voice, which forms no cluster.
    assert not adjust_rows(LABELS, background=backgrounds)[0]
    backgrounds[:, 1] += 8 * SITES
    names, weights = adjust_rows(LABELS, background=backgrounds)
    assert names == ["background"]
    assert abs(compute_correlation(LABELS, SITES, weights)) < 0.05
    assert adjust_rows(LABELS, background=backgrounds, room=SITES)[0] == [
        "room"
    ]


def test_sampler_draws_in_proportion_to_weights():
    weights = torch.tensor([0.0, 1.0, 3.0, 0.0])
    assert sorted(WeightedSampler(weights, 8)) == [1] * 2 + [2] * 6
