"""A permutation test over speakers of the association of scores and targets."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import orth
from scipy.stats import rankdata

from speechbrain_privacy.learning.rank_statistics import compute_speaker_weights

# Scores and targets are each shuffled this many times. Every pairing of two
# shuffles is a permutation, and those 40,000 are pairwise independent.
SHUFFLE_COUNT = 200
_TOLERANCE = 1e-9  # Rounding error must not break a tie.


def compute_p_value(
    scores: np.ndarray,
    targets: np.ndarray,
    speakers: Sequence[str],
    covariates: np.ndarray | None = None,
) -> float:
    """Return the one-sided p-value for ``scores`` rising with ``targets``.

    The statistic is the covariance of their ranks, with equal weight for each
    speaker. It is the sum of a between-speaker and a within-speaker term. The
    null distribution permutes the speakers in the first, and flips each
    speaker's sign in the second. With one row for each speaker and two classes,
    this is the Mann-Whitney test. The permutations are seeded.

    Arguments
    ---------
    scores, targets : np.ndarray
        [rows, outputs]: a model's scores, and one-hot classes or numbers.
    speakers : sequence of str
        The speaker of each row.
    covariates : np.ndarray, optional
        [rows, any]. They are regressed out of both ranks before the test.

    Example
    -------
    >>> targets, speakers = np.c_[[0, 1] * 5], list("abcdefghij")
    >>> round(compute_p_value(targets, targets, speakers), 3)  # 1 of 252.
    0.004
    """
    speaker_indices, weights = compute_speaker_weights(speakers)
    speaker_count = speaker_indices.max() + 1
    root_weights = np.sqrt(weights)[:, None]

    def sum_by_speaker(rows: np.ndarray) -> np.ndarray:
        sums = np.zeros((speaker_count, rows.shape[1]))
        np.add.at(sums, speaker_indices, rows)
        return sums

    design = np.ones_like(root_weights)
    if covariates is not None:
        design = np.c_[design, covariates]
    basis = orth(root_weights * design)
    ranks = (
        root_weights * rankdata(values, axis=0) / len(values)
        for values in (scores, targets)
    )
    score_residuals, target_residuals = (
        values - basis @ (basis.T @ values) for values in ranks
    )
    score_means, target_means, basis_means = (
        sum_by_speaker(root_weights * values)
        for values in (score_residuals, target_residuals, basis)
    )
    totals = sum_by_speaker(score_residuals * target_residuals).sum(1)
    within_terms = totals - (score_means * target_means).sum(1)
    # Residuals lie in a subspace, but their permutations do not. Without this
    # scale, the null variance would be too small by the lost dimensions.
    degrees_of_freedom = max(speaker_count - np.square(basis_means).sum(), 1)
    score_means *= np.sqrt((speaker_count - 1) / degrees_of_freedom)

    rng = np.random.default_rng(0)
    identity = np.tile(np.arange(speaker_count), (SHUFFLE_COUNT, 1))
    score_order, target_order = (
        rng.permuted(identity, axis=1) for _ in range(2)
    )
    signs = rng.choice([-1.0, 1.0], (2, SHUFFLE_COUNT, speaker_count))
    null_values = (signs[0] * within_terms) @ signs[1].T
    for score, target in zip(score_means.T, target_means.T, strict=True):
        null_values += score[score_order] @ target[target_order].T
    extreme_count = np.count_nonzero(null_values >= totals.sum() - _TOLERANCE)
    return float((extreme_count + 1) / (null_values.size + 1))
