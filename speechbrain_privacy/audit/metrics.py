"""Equal error rates with confidence intervals, and identification accuracy."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import comb

_BIN_COUNT = 400
_RESAMPLE_COUNT = 500


class TrialScores(NamedTuple):
    """[enrolment, test] similarity scores, and the speakers on each axis."""

    scores: np.ndarray
    enrolled_speakers: np.ndarray
    test_speakers: np.ndarray


def compute_eer(groups: Sequence[TrialScores]) -> float:
    """Return the equal error rate of ``groups``, without an interval."""
    return float(_bootstrap_error_rates(groups, resample_count=0)[0, 0])


def compute_verification_metrics(
    groups: Sequence[TrialScores],
) -> dict[str, float]:
    """Return the verification metrics of ``groups``.

    ``low`` and ``high`` bound the 95% interval of ``eer``, from a bootstrap
    over speakers. ``far``, ``frr`` and the balanced ``accuracy`` are at the
    threshold nearest to the EER.
    """
    eer, far, frr = _bootstrap_error_rates(groups, _RESAMPLE_COUNT)
    low, high = np.nanquantile(eer[1:], [0.025, 0.975])
    return {
        "eer": float(eer[0]),
        "low": float(low),
        "high": float(high),
        "accuracy": float(1 - (far[0] + frr[0]) / 2),
        "far": float(far[0]),
        "frr": float(frr[0]),
    }


def compute_identification_accuracy(
    groups: Sequence[TrialScores], candidate_count: int
) -> float:
    """Return the top-1 accuracy among ``candidate_count`` random speakers.

    Each enrolled speaker must have one row of scores. Ties break at random.
    """
    accuracies = []
    for scores, enrolled_speakers, test_speakers in groups:
        is_target = enrolled_speakers[:, None] == test_speakers
        target_scores = scores[is_target.argmax(0), np.arange(scores.shape[1])]
        lower_counts = (scores < target_scores).sum(0)
        tie_counts = (scores == target_scores).sum(0)
        # Count the sets in which the target ranks first, over all tied ranks.
        win_counts = comb(lower_counts + tie_counts, candidate_count)
        win_counts -= comb(lower_counts, candidate_count)
        set_count = comb(len(scores) - 1, candidate_count - 1)
        probabilities = win_counts / tie_counts / set_count
        accuracies += [probabilities[mask].mean() for mask in is_target]
    return float(np.mean(accuracies))


def _bootstrap_error_rates(
    groups: Sequence[TrialScores], resample_count: int
) -> np.ndarray:
    """Return EER, FAR and FRR as [3, 1 + resamples]; column 0 is the estimate.

    Separately trained attackers scored ``groups``, so each has its own
    threshold. The average weights them by their speaker counts.
    """
    rng = np.random.default_rng(0)
    rates, speaker_counts = [], []
    for histograms in map(_compute_histograms, groups):
        count = len(histograms)
        draws = rng.multinomial(
            count, np.full(count, 1 / count), resample_count
        )
        weights = np.vstack([np.ones(count), draws])
        rates.append(_compute_error_rates(histograms, weights))
        speaker_counts.append(count)
    return np.average(rates, axis=0, weights=speaker_counts)


def _compute_histograms(trials: TrialScores) -> np.ndarray:
    """Return score counts as [speaker, speaker, bin]. Ties share a bin."""
    speakers = np.union1d(trials.enrolled_speakers, trials.test_speakers)
    rows = np.searchsorted(speakers, trials.enrolled_speakers)
    columns = np.searchsorted(speakers, trials.test_speakers)
    edges = np.quantile(trials.scores, np.linspace(0, 1, _BIN_COUNT + 1)[1:-1])
    cells = (rows[:, None] * len(speakers) + columns) * _BIN_COUNT
    cells += np.searchsorted(edges, trials.scores)
    counts = np.bincount(cells.ravel(), None, len(speakers) ** 2 * _BIN_COUNT)
    return counts.reshape(len(speakers), -1, _BIN_COUNT).astype(float)


def _compute_error_rates(counts: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return EER, FAR and FRR for each row of speaker ``weights``."""
    diagonal = np.einsum("iib->ib", counts)
    pairs = (weights[:, :, None] * weights[:, None]).reshape(len(weights), -1)
    targets = weights @ diagonal
    nontargets = pairs @ counts.reshape(-1, _BIN_COUNT) - weights**2 @ diagonal
    with np.errstate(invalid="ignore"):  # A resample may have a single speaker.
        frr, true_rejection_rate = (
            np.pad(bins.cumsum(1), ((0, 0), (1, 0))) / bins.sum(1)[:, None]
            for bins in (targets, nontargets)
        )
    far = 1 - true_rejection_rate
    eer = [np.interp(0, x, y) for x, y in zip(frr - far, frr, strict=True)]
    nearest = np.arange(len(far)), np.abs(far - frr).argmin(1)
    return np.array([eer, far[nearest], frr[nearest]])
