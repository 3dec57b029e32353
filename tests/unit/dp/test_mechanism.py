"""Clipping, sampling and noise in the Gaussian mechanism."""

import numpy as np
import pytest
import torch

from speechbrain_privacy.dp.accounting import NoiseMultipliers
from speechbrain_privacy.dp.mechanism import (
    GaussianMechanism,
    PrivacyUnits,
    clip_and_sum,
)
from speechbrain_privacy.learning.task import compute_class_weights


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("unit_sizes", [[1, 1, 1, 1], [80, 1, 7, 30]])
def test_clip_and_sum_bounds_contribution_of_one_unit(seed, unit_sizes):
    torch.manual_seed(seed)
    errors = 10.0 ** (seed - 1) * torch.randn(sum(unit_sizes), 3)
    inputs = torch.randn(sum(unit_sizes), 9)
    sizes = torch.tensor(unit_sizes)
    split = unit_sizes[0]
    total = clip_and_sum(errors, inputs, sizes, 0.5)
    without_unit = clip_and_sum(errors[split:], inputs[split:], sizes[1:], 0.5)
    gradient = errors[:split].T @ inputs[:split] / split
    expected = gradient * min(0.5 / gradient.norm(), 1)
    assert torch.allclose(total - without_unit, expected, atol=1e-5)


def test_bound_scales_balance_classes_after_clipping():
    targets = torch.eye(2)[[0] * 30 + [1] * 10]
    units = PrivacyUnits(torch.ones(40, 1), targets, torch.ones(40).long())
    scales = units.compute_bound_scales(compute_class_weights(targets.sum(0)))
    mechanism = GaussianMechanism(NoiseMultipliers(1e-9, 1e-9))
    gradient = mechanism.release_gradient(
        targets, units.rows, units.sizes, 0.01, 1.0, scales
    )
    assert gradient.flatten().tolist() == pytest.approx([0.1, 0.1], rel=1e-3)


def test_bound_scale_of_mixed_unit_uses_largest_class_weight():
    targets = torch.eye(2)[[0] * 30 + [1] * 10]
    units = PrivacyUnits(torch.ones(40, 1), targets, torch.tensor([29, 11]))
    scales = units.compute_bound_scales(torch.tensor([1.0, 4.0]))
    assert scales.tolist() == [0.25, 1]


def test_sample_batch_selects_complete_units_at_sample_rate():
    sizes = torch.tensor([3, 1, 5] * 2000)
    unit_indices = torch.repeat_interleave(sizes)
    batch = PrivacyUnits(unit_indices, unit_indices, sizes).sample_batch(0.3)
    assert torch.equal(batch.rows.unique(return_counts=True)[1], batch.sizes)
    assert len(batch.sizes) / len(sizes) == pytest.approx(0.3, abs=0.03)


def test_sample_batch_ignores_torch_seed():
    rows = torch.arange(200)
    units = PrivacyUnits(rows, rows, torch.ones(200).long())
    samples = []
    for _ in range(2):
        torch.manual_seed(0)
        samples.append(units.sample_batch(0.5).rows.tolist())
    assert samples[0] != samples[1]


def test_release_sum_adds_unseeded_noise_of_accounted_scale():
    mechanism = GaussianMechanism(NoiseMultipliers(1.0, 3.0))
    rows, sizes = torch.zeros(1, 50000), torch.ones(1).long()
    totals = []
    for _ in range(2):
        torch.manual_seed(0)
        totals.append(mechanism.release_sum(rows, sizes, 2.0))
    assert totals[0].std() == pytest.approx(6, rel=0.02)
    assert abs(np.corrcoef(*totals)[0, 1]) < 0.03
    assert mechanism.accountant.history == [(3.0, 1.0, 2)]
