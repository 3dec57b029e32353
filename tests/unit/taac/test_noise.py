"""FNE masks the mean, covariance and count of a file's codes."""

import numpy as np
import pytest
import torch

from speechbrain_privacy.taac.noise import FNE


@pytest.fixture
def fne():
    return FNE(0.2, 0.6, half_windows=2, window_noise=0.5)


def sample_output_lengths(fne, codes, strength, sample_count):
    return {len(fne(codes, strength)) for _ in range(sample_count)}


@pytest.mark.parametrize(
    "window_count, strength, expected_std",
    [
        (1, 10, 0.2),
        (1, 25, 0.5),
        (3, 10, 0.4),
        (200, 10, 0.596),
        (200, 5, 0.298),
    ],
)
def test_offset_persists_in_mean_over_windows(
    fne, window_count, strength, expected_std
):
    codes = torch.full((window_count, 20), 0.5)
    means = torch.cat([fne(codes, strength).mean(0) for _ in range(200)])
    assert means.std().item() == pytest.approx(expected_std, rel=0.08)
    assert means.mean().item() == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize("scale", [0.0, 0.3, 2.0])
def test_output_has_identity_covariance(fne, scale):
    torch.manual_seed(0)
    codes = torch.randn(120, 5) @ torch.randn(5, 5) * scale
    covariance = fne(codes, 10).T.cov().float()
    assert torch.allclose(covariance, torch.eye(5), atol=0.03)


def test_output_preserves_trend_across_windows(fne):
    released = fne(torch.linspace(-2, 2, 500)[:, None], 10)[:, 0]
    assert np.corrcoef(np.arange(len(released)), released)[0, 1] > 0.65


@pytest.mark.parametrize("strength, expected", [(10, (12, 12)), (25, (5, 19))])
def test_short_file_length_is_jittered_only_at_high_strength(
    fne, strength, expected
):
    lengths = sample_output_lengths(fne, torch.randn(12, 2), strength, 500)
    assert (min(lengths), max(lengths)) == expected


def test_length_is_jittered_beyond_20_windows(fne):
    assert sample_output_lengths(fne, torch.zeros(20, 2), 10, 300) == {20}
    lengths = sample_output_lengths(fne, torch.zeros(120, 2), 10, 300)
    assert lengths <= set(range(100, 141))
    assert len(lengths) > 30
