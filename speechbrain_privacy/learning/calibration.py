"""Calibrate a model's scores and threshold on held-out speakers."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax

from speechbrain_privacy.features.store import Example
from speechbrain_privacy.formats.results import Result
from speechbrain_privacy.learning import rank_statistics
from speechbrain_privacy.learning.task import Task

DEFAULT_SENSITIVITY = 0.8
# A positive minimum gain preserves the ranking of the scores.
_MIN_LOGIT_GAIN = 0.25
_MIN_REGRESSION_GAIN = 0.05
# The expected t**2 with no signal. Cross-validation counts each pair of
# speakers twice, which doubles it.
_NULL_T_SQUARED = 2
_LOG_EPSILON = 1e-300


def calibrate_task(
    task: Task,
    held_out: Sequence[tuple[Example, Result]],
    sensitivity: float | Literal["auto"] | None,
) -> Task:
    """Return ``task`` with a fitted gain, shift and threshold.

    ``held_out`` pairs each example with its out-of-fold prediction, and every
    speaker has equal weight. Weak evidence shrinks the predictions towards the
    class priors or the mean. ``sensitivity`` is the target recall of the
    positive class; with None, the threshold is unchanged.
    """
    examples = [example for example, _ in held_out]
    if len({example.target for example in examples}) < 2:
        return task
    speakers = [example.speaker for example in examples]
    targets = task.encode_targets([e.target for e in examples]).double().numpy()
    scores = np.array([list(result.scores.values()) for _, result in held_out])
    outputs = convert_to_outputs(task, scores)
    return fit_calibration(task, outputs, targets, speakers, sensitivity)


def convert_to_outputs(task: Task, scores: np.ndarray) -> np.ndarray:
    """Convert ``Result.scores`` rows to centred logits or standard scores."""
    if not task.labels:
        return (scores - task.mean) / task.std
    logits = np.log(scores + _LOG_EPSILON)
    return logits - logits.mean(1, keepdims=True)


def fit_calibration(
    task: Task,
    scores: np.ndarray,
    targets: np.ndarray,
    speakers: Sequence[str],
    sensitivity: float | Literal["auto"] | None,
) -> Task:
    """Run ``calibrate_task`` on ``convert_to_outputs`` and encoded targets."""
    t_value = rank_statistics.compute_t_statistic(scores, targets, speakers)
    has_signal = t_value > math.sqrt(_NULL_T_SQUARED)
    shrinkage = 1 - _NULL_T_SQUARED / t_value**2 if has_signal else 0.0
    _, weights = rank_statistics.compute_speaker_weights(speakers)
    fit_scaling = _fit_platt_scaling if task.labels else _fit_linear_scaling
    gain, shift = fit_scaling(scores, targets, weights, shrinkage)
    task = replace(task, gain=float(gain), shift=float(shift))
    if sensitivity is None or len(task.labels) != 2:
        return task
    probabilities = expit(gain * (scores[:, 1] - scores[:, 0]) + shift)
    groups = defaultdict(list)
    for index, speaker in enumerate(speakers):
        groups[speaker, targets[index, 1] > 0].append(probabilities[index])
    is_positive = np.array([label for _, label in groups])
    means = np.array([np.mean(group) for group in groups.values()])
    if sensitivity == "auto":
        # A threshold at the prevalence weights both classes' errors equally.
        threshold = find_threshold(DEFAULT_SENSITIVITY, means, is_positive)
        threshold = min(threshold, float(is_positive.mean()))
    else:
        threshold = find_threshold(sensitivity, means, is_positive)
    return replace(task, threshold=threshold)


def find_threshold(
    sensitivity: float, probabilities: np.ndarray, is_positive: np.ndarray
) -> float:
    """Return the highest threshold that reaches ``sensitivity`` on new data.

    Example
    -------
    >>> probabilities = np.array([0.1, 0.2, 0.4, 0.6, 0.8, 0.9])
    >>> round(find_threshold(0.6, probabilities, probabilities > 0.3), 2)
    0.5
    """
    positives = np.sort(probabilities[is_positive])
    rank = math.floor((len(positives) + 1) * (1 - sensitivity) + 1e-9)
    upper_bound = positives[min(max(rank, 1), len(positives)) - 1]
    lower_bound = probabilities[probabilities < upper_bound].max(initial=0)
    return float(upper_bound + lower_bound) / 2


def _fit_linear_scaling(
    scores: np.ndarray, targets: np.ndarray, weights: np.ndarray, factor: float
) -> tuple[float, float]:
    """Return the least-squares gain, multiplied by ``factor``, and a shift."""
    x, y = scores[:, 0], targets[:, 0]
    matrix = np.cov(x, y, aweights=weights, ddof=0) + 1e-12
    (x_variance, covariance), (_, y_variance) = matrix
    min_gain = _MIN_REGRESSION_GAIN * (y_variance / x_variance) ** 0.5
    gain = max(factor * covariance / x_variance, min_gain)
    gain = min(gain, 1 / _MIN_REGRESSION_GAIN)
    return gain, np.average(y - gain * x, weights=weights)


def _fit_platt_scaling(
    logits: np.ndarray, targets: np.ndarray, weights: np.ndarray, factor: float
) -> tuple[float, float]:
    """Return the maximum-likelihood gain, times ``factor``, and a shift.

    Two classes keep their priors. More are balanced, and the shift is 0.
    """
    class_count = targets.shape[1]
    support = weights @ targets
    if class_count > 2:
        weights = weights / (targets @ support) * support[support > 0].mean()
    # Platt's target smoothing avoids overconfidence on a few separable rows.
    smoothing = 1 / (targets @ support + 2)[:, None]
    off_targets = (1 - targets) * smoothing / (class_count - 1)
    soft_targets = targets * (1 - smoothing) + off_targets
    scale = 2 * math.sqrt(logits.var(0).mean()) or 1.0
    shift_mask = np.array([0.0, 1.0]) if class_count == 2 else 0.0

    def compute_loss(gain: float, shift: float) -> float:
        log_probs = log_softmax(gain * logits / scale + shift * shift_mask, 1)
        return -np.average((soft_targets * log_probs).sum(1), weights=weights)

    best_gain = minimize(lambda x: compute_loss(*x), np.zeros(2)).x[0]
    gain = max(factor * best_gain, _MIN_LOGIT_GAIN)
    shift = minimize(lambda x: compute_loss(gain, *x), np.zeros(1)).x[0]
    return gain / scale, shift
