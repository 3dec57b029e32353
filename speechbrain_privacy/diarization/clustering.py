"""Assign cells of speech to speakers, and estimate the number of speakers.

A cluster is split in two while the split's evidence exceeds a threshold.
"""

import math
from typing import NamedTuple

import numpy as np

MAX_SPEAKERS = 8
MIN_SPEAKER_SECONDS = 2.0
_WINDOW_RADIUS = 2  # In cells. Windows are less noisy, and seed the search.
_COMPONENT_COUNT, _ITERATION_COUNT = 4, 4
_SWITCH_PENALTY, _PAUSE_SWITCH_PENALTY = 0.5, 0.03
_MAX_SWITCH_COUNT = 10
# Each row is a sufficient condition, on the features of _compute_evidence.
_EVIDENCE_WEIGHTS = np.array(
    [[-2.15, -1, -1.8, 0.7, 1.6], [0.4, -1, -0.6, 0, 0]]
)
_EXTRA_SPEAKER_EVIDENCE = 0.5


class Cells(NamedTuple):
    """Consecutive short pieces of speech, with times in seconds."""

    embeddings: np.ndarray
    """[cells, size] unit vectors."""
    starts: np.ndarray
    ends: np.ndarray

    @property
    def durations(self) -> np.ndarray:
        """The seconds in each cell."""
        return self.ends - self.starts

    @property
    def follows_pause(self) -> np.ndarray:
        """Whether each cell is the first of a run."""
        return np.r_[True, self.starts[1:] > self.ends[:-1]]


class _Split(NamedTuple):
    evidence: float
    indices: np.ndarray
    """The cells of the second half."""


def cluster_cells(
    cells: Cells, speaker_count: int | None = None, min_evidence: float = 0.0
) -> np.ndarray:
    """Return the speaker index of each of ``cells``.

    There are fewer than ``speaker_count`` only if there is too little speech.
    Without it, a second speaker needs ``min_evidence``.
    """
    labels = np.zeros(len(cells.starts), int)
    splits: dict[int, _Split] = {}
    for new_label in range(1, speaker_count or MAX_SPEAKERS):
        for label in set(range(new_label)) - splits.keys():
            splits[label] = _find_split(cells, np.flatnonzero(labels == label))
        label = max(splits, key=lambda key: splits[key].evidence)
        # Few interviews have a third person, so that needs more evidence.
        limit = _EXTRA_SPEAKER_EVIDENCE if new_label > 1 else min_evidence
        if splits[label].evidence <= (-math.inf if speaker_count else limit):
            break
        labels[splits.pop(label).indices] = new_label
    return labels


def compute_centroids(cells: Cells, labels: np.ndarray) -> np.ndarray:
    """Return the direction of the mean embedding for each of ``labels``."""
    members = labels == np.arange(labels.max() + 1)[:, None]
    return normalize_rows(members.astype(np.float32) @ cells.embeddings)


def normalize_rows(vectors: np.ndarray) -> np.ndarray:
    """Return ``vectors`` with unit norm."""
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-12)


def _find_split(all_cells: Cells, indices: np.ndarray) -> _Split:
    """Return the best split of the cells at ``indices``, from several seeds."""
    cells = all_cells
    if len(indices) < len(all_cells.starts):
        cells = Cells(*(values[indices] for values in all_cells))
    penalties = np.where(
        cells.follows_pause, _PAUSE_SWITCH_PENALTY, _SWITCH_PENALTY
    )
    best_score, best_mask = -math.inf, None
    for mask in _list_seeds(cells):
        for _ in range(_ITERATION_COUNT):
            first, second = normalize_rows(_sum_halves(cells, mask))
            mask = _decode_path(cells.embeddings @ (second - first), penalties)
        seconds = np.bincount(mask, cells.durations, minlength=2)
        if seconds.min() < MIN_SPEAKER_SECONDS:
            continue
        sums, is_switch = _sum_halves(cells, mask), np.diff(mask)
        score = np.linalg.norm(sums, axis=1).sum() - penalties[1:] @ is_switch
        if score > best_score:
            best_score, best_mask = score, mask
    if best_mask is None:
        return _Split(-math.inf, indices[:0])
    return _Split(_compute_evidence(cells, best_mask), indices[best_mask])


def _compute_evidence(cells: Cells, mask: np.ndarray) -> float:
    """Return a score that is positive if ``mask`` separates two people.

    A change of emotion can move a voice as far as a change of speaker, but two
    people alternate more often. Only very dissimilar halves need not alternate.
    The weights were chosen on validation speakers.
    """
    sums = _sum_halves(cells, mask)
    cosine = normalize_rows(sums).prod(0).sum()
    inverse_duration_sum = (1 / np.bincount(mask, cells.durations)).sum()
    counts = np.bincount(mask)
    projections = cells.embeddings @ (sums[1] / counts[1] - sums[0] / counts[0])
    means = np.bincount(mask, projections) / counts
    pooled_std = (projections - means[mask.astype(int)]).std()
    separation = (means[1] - means[0] + 1e-9) / (pooled_std + 1e-9)
    switch_count = min(np.diff(mask).sum(), _MAX_SWITCH_COUNT)
    features = (
        1,
        cosine,
        inverse_duration_sum,
        math.log(switch_count),
        math.log(separation),
    )
    return float((_EVIDENCE_WEIGHTS @ features).max())


def _sum_halves(cells: Cells, mask: np.ndarray) -> np.ndarray:
    return np.array([~mask, mask], np.float32) @ cells.embeddings


def _list_seeds(cells: Cells) -> list[np.ndarray]:
    """Return masks that halve the cells along their principal components."""
    run_indices = np.cumsum(cells.follows_pause)
    windows = cells.embeddings.copy()
    for shift in range(1, _WINDOW_RADIUS + 1):
        mask = (run_indices[shift:] == run_indices[:-shift])[:, None]
        later, earlier = windows[shift:], windows[:-shift]
        np.add(later, cells.embeddings[:-shift], out=later, where=mask)
        np.add(earlier, cells.embeddings[shift:], out=earlier, where=mask)
    windows = normalize_rows(windows)
    windows -= windows.mean(0)
    axes = np.linalg.eigh(windows.T @ windows)[1][
        :, : -_COMPONENT_COUNT - 1 : -1
    ]
    scores = (windows @ axes).T
    diagonals = scores[0] + scores[1], scores[0] - scores[1]
    return [row > 0 for row in (*scores, *diagonals)]


def _decode_path(gains: np.ndarray, penalties: np.ndarray) -> np.ndarray:
    """Return the Viterbi mask of two states; ``gains`` favor the second."""
    difference, differences = 0.0, []
    for gain, penalty in zip(gains.tolist(), penalties.tolist(), strict=True):
        difference = gain + min(max(difference, -penalty), penalty)
        differences.append(difference)
    # A cell has the next cell's state, unless its difference > the penalty.
    difference_array = np.array(differences)
    is_decided = np.abs(difference_array) > np.r_[penalties[1:], -1]
    decided = np.flatnonzero(is_decided)
    next_decided = decided[decided.searchsorted(np.arange(len(differences)))]
    return difference_array[next_decided] > 0
