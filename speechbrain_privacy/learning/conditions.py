"""Cluster recordings by the spectrum of their background noise.

The noise also depends on the voice and the gain, but continuously. A room or a
microphone shifts it by a constant, so only well-separated clusters are kept.
"""

import numpy as np
from scipy.special import entr, expit

_MAX_DEPTH = 3
_MIN_CLUSTER_SIZE = 5
_MIN_CLUSTER_FRACTION = 0.05
_MIN_SEPARATION = 3.0  # The Mahalanobis distance between two cluster means.
_EM_STEP_COUNT = 40
_VARIANCE_FLOOR = 1e-2


def cluster_backgrounds(backgrounds: np.ndarray) -> np.ndarray:
    """Return [recordings, clusters] membership probabilities.

    Each row of ``backgrounds`` is from ``get_background_features``.

    Example
    -------
    >>> rows = np.random.default_rng(0).normal(size=(80, 9))
    >>> cluster_backgrounds(rows).shape
    (80, 1)
    >>> rows[:30, 1] += 8
    >>> sorted(cluster_backgrounds(rows).sum(0).round().tolist())
    [30.0, 50.0]
    """
    spectra = backgrounds[:, 1:]  # The first column is the duration.
    shapes = (spectra - spectra.mean(1, keepdims=True))[:, 1:]
    min_size = max(_MIN_CLUSTER_SIZE, _MIN_CLUSTER_FRACTION * len(shapes))

    def split_cluster(memberships: np.ndarray, depth: int) -> list[np.ndarray]:
        mask = memberships > 0.5
        if depth == _MAX_DEPTH or mask.sum() < 2 * min_size:
            return [memberships]
        if (boundary := _fit_boundary(shapes[mask], min_size)) is None:
            return [memberships]
        probabilities = expit(shapes @ boundary[:-1] + boundary[-1])
        return [
            cluster
            for side in (probabilities, 1 - probabilities)
            for cluster in split_cluster(memberships * side, depth + 1)
        ]

    return np.column_stack(split_cluster(np.ones(len(shapes)), 0))


def _fit_boundary(rows: np.ndarray, min_size: float) -> np.ndarray | None:
    """Return the logit's weights and bias for two clusters, if they exist.

    This is EM for two Gaussians with a shared covariance, started from a split
    on each principal axis. The best fit must beat one Gaussian by the BIC.
    """
    count, size = rows.shape
    centre = rows.mean(0)
    rows = rows - centre
    covariance = rows.T @ rows / count + _VARIANCE_FLOOR * np.eye(size)
    precision = np.linalg.inv(covariance)
    # Each column is one start's posterior probability of the second cluster.
    posteriors = (rows @ np.linalg.eigh(covariance)[1] > 0).astype(float)
    for _ in range(_EM_STEP_COUNT):
        priors = posteriors.mean(0).clip(1e-6, 1 - 1e-6)
        variances = priors * (1 - priors)
        differences = rows.T @ posteriors / (count * variances)
        # Sherman-Morrison gives the within-cluster precision from the total.
        directions = precision @ differences
        explained = variances * (differences * directions).sum(0)
        residuals = np.maximum(1 - explained, 1e-9)
        weights = directions / residuals
        squared_distances = (differences * weights).sum(0)
        biases = np.log(priors / (1 - priors))
        biases -= (0.5 - priors) * squared_distances
        posteriors = expit(rows @ weights + biases)
    # Each start's log-likelihood, less that of one Gaussian. At the M-step's
    # covariance it depends only on the determinant and on the entropies.
    entropies = (entr(posteriors) + entr(1 - posteriors)).sum(0)
    prior_entropies = entr(priors) + entr(1 - priors)
    gains = entropies - count * (np.log(residuals) / 2 + prior_entropies)
    is_valid = (
        (2 * gains > (size + 1) * np.log(count))
        & (squared_distances >= _MIN_SEPARATION**2)
        & (count * np.minimum(priors, 1 - priors) >= min_size)
    )
    if not is_valid.any():
        return None
    best = np.where(is_valid, gains, -np.inf).argmax()
    return np.r_[weights[:, best], biases[best] - centre @ weights[:, best]]
