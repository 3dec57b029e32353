"""95% confidence intervals that keep their coverage with few speakers."""

import math

import numpy as np
from scipy.optimize import brentq
from scipy.special import betaincinv, ndtri, stdtrit

_ALPHA = 0.05
_QUANTILE = 1 - _ALPHA / 2
_NORMAL_QUANTILE = float(ndtri(_QUANTILE))
_EPSILON = 1e-9


def _get_t_quantile(speaker_count: int) -> float:
    """Return the 97.5% t quantile for a mean of ``speaker_count`` values."""
    return float(stdtrit(max(speaker_count - 1, 1), _QUANTILE))


def _compute_margin(bootstrap_error: float, speaker_count: int) -> float:
    # A bootstrap variance has the divisor n, where n - 1 is unbiased.
    error = bootstrap_error * math.sqrt(speaker_count / (speaker_count - 1))
    return _get_t_quantile(speaker_count) * error


def compute_exact_interval(proportion: float, count: float) -> list[float]:
    """Return the Clopper-Pearson interval; ``count`` may be fractional.

    Example
    -------
    >>> [round(limit, 3) for limit in compute_exact_interval(0, 11)]
    [0.0, 0.285]
    """
    successes, failures = proportion * count, (1 - proportion) * count
    low = betaincinv(successes, failures + 1, _ALPHA / 2) if successes else 0
    high = betaincinv(successes + 1, failures, _QUANTILE) if failures else 1
    return [float(low), float(high)]


def compute_proportion_interval(
    proportion: float, variance: float, speaker_count: int
) -> list[float]:
    """Return the exact interval at the effective sample size of ``variance``.

    This is the Korn-Graubard interval, except that the correction for few
    degrees of freedom stops at one observation for each speaker.
    """
    if proportion in (0, 1):
        return compute_exact_interval(proportion, speaker_count)
    if variance < _EPSILON**2:
        return [proportion, proportion]
    count = proportion * (1 - proportion) / variance
    correction = (_NORMAL_QUANTILE / _get_t_quantile(speaker_count)) ** 2
    count = max(count * correction, min(count, speaker_count))
    return compute_exact_interval(proportion, count)


def compute_auc_interval(
    auc: float,
    variance: float,
    positives: np.ndarray,
    negatives: np.ndarray,
    speaker_count: int,
) -> list[float]:
    """Return Newcombe's score interval, widened to a larger ``variance``.

    Arguments
    ---------
    auc, variance : float
        The AUC, or its mean over classes, and its bootstrap variance.
    positives, negatives : np.ndarray
        For each class in that mean, the number of independent observations in
        it and outside it.
    speaker_count : int
        The number of speakers that were resampled.
    """
    if auc == 0.5 and variance < _EPSILON**2:  # The scores are constant.
        return [auc, auc]

    def compute_model_variance(area: float) -> float:
        """Return the Hanley-McNeil variance, at the mean class size."""
        shape = (1 - area) / (2 - area) + area / (1 + area)
        factors = 1 + ((positives + negatives) / 2 - 1) * shape
        variances = area * (1 - area) * factors / (positives * negatives)
        return float(variances.mean() / len(variances))

    auc = min(max(auc, 0.0), 1.0)
    clipped_auc = min(max(auc, _EPSILON), 1 - _EPSILON)
    margin = _compute_margin(math.sqrt(variance), speaker_count)
    scale = max(
        margin**2 / compute_model_variance(clipped_auc), _NORMAL_QUANTILE**2
    )

    def compute_residual(area: float) -> float:
        return (area - clipped_auc) ** 2 - scale * compute_model_variance(area)

    return [
        0.0 if auc < _EPSILON else brentq(compute_residual, 0, clipped_auc),
        1.0 if auc > 1 - _EPSILON else brentq(compute_residual, clipped_auc, 1),
    ]


def compute_ece_interval(
    gaps: np.ndarray,
    resampled_gaps: np.ndarray,
    calibrated_variances: np.ndarray,
    speaker_count: int,
) -> list[float]:
    """Return an interval for the ECE, which is the L1 norm of the true gaps.

    Noise only raises the expected norm, so percentiles of resampled ECEs lie
    too high. By the triangle inequality, the excess is at most the norm of the
    noise, which gives the lower limit. The upper limit is that of the gaps'
    signed sum.

    Arguments
    ---------
    gaps : np.ndarray
        [bins]: confidence minus accuracy, times the bin's fraction of the rows.
    resampled_gaps : np.ndarray
        [resamples, bins]: the same for each bootstrap resample.
    calibrated_variances : np.ndarray
        [bins]: the gaps' variances under perfect calibration. The bootstrap
        estimates zero variance for a bin that contains no error.
    speaker_count : int
        The number of speakers that were resampled.
    """
    noise = resampled_gaps - gaps
    missing_variances = (calibrated_variances - noise.var(0)).clip(min=0)
    noise += np.random.default_rng(0).normal(
        0, np.sqrt(missing_variances), noise.shape
    )
    ece = np.abs(gaps).sum()
    low = ece - np.quantile(np.abs(noise).sum(1), _QUANTILE)
    high = ece + _compute_margin((noise @ np.sign(gaps)).std(), speaker_count)
    return [max(float(low), 0.0), min(float(high), 1.0)]


def compute_regression_interval(
    name: str, value: float, resampled: np.ndarray, speaker_count: int
) -> list[float]:
    """Return a t interval, on Fisher's z if ``name`` is "ccc", else on logs."""
    if np.ptp(resampled) < _EPSILON:
        return [value, value]
    if name == "ccc":
        values = np.r_[value, resampled].clip(_EPSILON - 1, 1 - _EPSILON)
        transformed, inverse = np.arctanh(values), np.tanh
        error = transformed[1:].std()
    else:
        transformed, inverse = np.log([value]), np.exp
        error = resampled.std() / value
    margin = _compute_margin(error, speaker_count)
    return inverse(transformed[0] + np.array([-margin, margin])).tolist()
