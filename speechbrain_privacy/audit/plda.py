"""A two-covariance PLDA speaker verifier."""

import numpy as np
from scipy.linalg import eigh

_COVARIANCE_FLOOR = 1e-4


def compute_group_means(rows: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return the mean of ``rows`` for each zero-based index in ``groups``."""
    sums = np.zeros((groups.max() + 1, rows.shape[1]))
    np.add.at(sums, groups, rows)
    return sums / np.bincount(groups)[:, None]


class PLDA:
    """A verifier fitted to [files, features] ``vectors`` of ``speakers``."""

    def __init__(self, vectors: np.ndarray, speakers: np.ndarray) -> None:
        self.mean, self.scale = vectors.mean(0), vectors.std(0) + 1e-9
        vectors = (vectors - self.mean) / self.scale
        _, indices = np.unique(speakers, return_inverse=True)
        counts = np.bincount(indices)
        means = compute_group_means(vectors, indices)
        residuals = vectors - means[indices]
        within_covariance = (
            residuals.T @ residuals / max(len(vectors) - len(counts), 1)
        )
        within_covariance += _COVARIANCE_FLOOR * np.eye(len(within_covariance))
        # A speaker's mean over few files still has within-speaker variance.
        between_covariance = means.T @ means / len(means)
        between_covariance -= within_covariance * np.mean(1 / counts)
        eigenvalues, self.basis = eigh(between_covariance, within_covariance)
        self.eigenvalues = eigenvalues.clip(min=0)

    def score_pairs(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Return [left, right] log-likelihood ratios, up to a constant."""
        x = (left - self.mean) / self.scale @ self.basis
        y = (right - self.mean) / self.scale @ self.basis
        cross_weights = self.eigenvalues / (2 * self.eigenvalues + 1)
        gains = 0.5 * cross_weights * self.eigenvalues / (self.eigenvalues + 1)
        cross_terms = (x * cross_weights) @ y.T
        return cross_terms - (x**2 @ gains)[:, None] - y**2 @ gains
