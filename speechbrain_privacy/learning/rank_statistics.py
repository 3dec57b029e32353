"""Speaker-level rank statistics between scores and targets."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.stats import rankdata


def compute_speaker_weights(
    speakers: Sequence[str],
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's speaker index, and 1 / that speaker's row count."""
    _, speaker_indices, row_counts = np.unique(
        speakers, return_inverse=True, return_counts=True
    )
    return speaker_indices, 1 / row_counts[speaker_indices]


def compute_t_statistic(
    scores: np.ndarray, targets: np.ndarray, speakers: Sequence[str]
) -> float:
    """Return Student's t for the rank covariance of ``scores`` and ``targets``.

    Both have shape [rows, outputs]. ``speakers`` has one ID per row, and each
    speaker is one observation.

    Example
    -------
    >>> targets, speakers = np.c_[[0, 1] * 5], list("abcdefghij")
    >>> compute_t_statistic(targets + np.c_[:10] / 20, targets, speakers) > 3
    True
    """
    speaker_indices, weights = compute_speaker_weights(speakers)
    sqrt_weights = np.sqrt(weights)[:, None]

    def compute_centred_ranks(values: np.ndarray) -> np.ndarray:
        ranks = sqrt_weights * rankdata(values, axis=0) / len(values)
        return ranks - sqrt_weights @ np.linalg.lstsq(sqrt_weights, ranks)[0]

    products = compute_centred_ranks(scores) * compute_centred_ranks(targets)
    speaker_sums = np.bincount(speaker_indices, products.sum(1)).round(12)
    if len(speaker_sums) < 2 or not speaker_sums.any():
        return 0.0
    std = speaker_sums.std(ddof=1) + 1e-12
    return float(speaker_sums.mean() * math.sqrt(len(speaker_sums)) / std)
