"""Noise calibration meets the privacy budget."""

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.stats import norm

from speechbrain_privacy.dp.accounting import get_epsilon, get_noise_multipliers


def create_calibrated_history(epsilon, delta, sample_rate):
    """Return the history of 3 statistics and 128 steps under the budget."""
    noise = get_noise_multipliers(epsilon, delta, sample_rate, 128)
    return [(noise.statistic, 1, 3), (noise.step, sample_rate, 128)]


def compute_reference_epsilon(history, delta):
    """Compose discretised privacy loss distributions, without Opacus."""
    bin_width, bin_count = 0.002, 1 << 17
    spectrum = np.ones(bin_count // 2 + 1, complex)
    for sigma, rate, step_count in history:
        x = np.linspace(-12 * sigma, 12 * sigma + 1, 200001)
        mass = (1 - rate) * norm.pdf(x, 0, sigma) + rate * norm.pdf(x, 1, sigma)
        loss = np.log(1 - rate + rate * np.exp((2 * x - 1) / (2 * sigma**2)))
        bin_indices = np.rint(loss / bin_width).astype(int) % bin_count
        histogram = np.bincount(bin_indices, mass / mass.sum(), bin_count)
        spectrum *= np.fft.rfft(histogram) ** step_count
    mass = np.fft.irfft(spectrum)[: bin_count // 2]
    loss = np.arange(bin_count // 2) * bin_width

    def compute_excess_delta(epsilon):
        return mass @ -np.expm1(np.minimum(epsilon - loss, 0)) - delta

    return brentq(compute_excess_delta, 0, 100)


@pytest.mark.parametrize("epsilon, sample_rate", [(1, 0.5), (8, 0.5), (8, 0.2)])
def test_epsilon_matches_independent_accountant(epsilon, sample_rate):
    history = create_calibrated_history(epsilon, 1e-5, sample_rate)
    assert 0.99 * epsilon < get_epsilon(history, 1e-5) <= epsilon
    assert 0.85 * epsilon < compute_reference_epsilon(history, 1e-5) <= epsilon


@pytest.mark.parametrize("epsilon", [0.2, 1000])
@pytest.mark.parametrize("delta", [1e-9, 0.01])
def test_calibration_meets_extreme_budgets(epsilon, delta):
    history = create_calibrated_history(epsilon, delta, 0.5)
    assert 0.98 * epsilon < get_epsilon(history, delta) <= epsilon
