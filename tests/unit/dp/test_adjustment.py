"""The noisy table of confounders, and the weights that follow from it."""

import pytest
import torch

from speechbrain_privacy.dp.adjustment import COUNT_BOUND, PrivateAdjustment

LABELS = torch.arange(1000) % 2
TARGETS = torch.eye(2)[LABELS]


def test_counts_have_fixed_layout_and_bounded_norm():
    rows = [{}, {"age": 99.0, "sex": "m", "site": "a", "device": "b"}]
    counts = PrivateAdjustment("auto", rows).encode_counts(TARGETS[:2])
    assert counts.norm(dim=1).tolist() == pytest.approx([0, COUNT_BOUND])
    empty = PrivateAdjustment("auto", [{}]).encode_counts(TARGETS[:1])
    assert empty.shape[1] == counts.shape[1]


def test_weights_follow_only_the_released_counts():
    is_old = (LABELS == 1) ^ (torch.arange(1000) % 10 < 2)
    rows = [{"age": 70 if value else 20} for value in is_old]
    adjustment = PrivateAdjustment("auto", rows)
    counts = adjustment.encode_counts(TARGETS).sum(0)
    names, weights = adjustment.compute_weights(counts, 5.0, TARGETS)
    assert names == ["age"] and 0 < weights.min() < weights.max() == 1
    controls, patients = weights[is_old] @ TARGETS[is_old]
    assert patients / controls == pytest.approx(1, abs=0.1)
    assert not adjustment.compute_weights(counts, 500.0, TARGETS)[0]


def test_column_that_determines_label_is_not_adjusted_for():
    rows = [{"sex": "fm"[label]} for label in LABELS]
    adjustment = PrivateAdjustment("auto", rows)
    counts = adjustment.encode_counts(TARGETS).sum(0) + 8
    names, weights = adjustment.compute_weights(counts, 5.0, TARGETS)
    assert not names and (weights == 1).all()
