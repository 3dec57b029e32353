"""Scoring back ends that link files to speakers, trained on other speakers."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from scipy.spatial.distance import cdist
from sklearn.covariance import ledoit_wolf
from sklearn.linear_model import RidgeCV
from torch import nn

from speechbrain_privacy.audit.plda import PLDA, compute_group_means
from speechbrain_privacy.learning.ridge import solve_ridge
from speechbrain_privacy.utils import plugins

_MOMENT_DIMENSIONS = 8  # Only the leading dimensions get higher-order moments.
_SIZE_COLUMN_COUNT = 2
_RIDGE_PENALTIES = np.logspace(-2, 5, 15)
_VOICE_WEIGHT = 0.2
_NEURAL_STEP_COUNT = 150
_NEURAL_BATCH_SIZE = 48


class Views(NamedTuple):
    """An attacker's features, with one row for each sample.

    Arguments
    ---------
    mean : np.ndarray
        [samples, features]: the mean of the method's output.
    detail : np.ndarray
        [samples, statistics]: its higher-order moments, followed by ``sizes``.
    speaker, sex : np.ndarray
        [samples]: the speaker ID and the sex.
    side : np.ndarray
        [samples]: 0 for an enrolment sample, and 1 for a test sample. With
        clear enrolment, side 0 holds each candidate's expected output.
    voice : np.ndarray
        [samples, features]: the candidate's clear features on side 0. It has
        no columns with protected enrolment.
    """

    mean: np.ndarray
    detail: np.ndarray
    speaker: np.ndarray
    sex: np.ndarray
    side: np.ndarray
    voice: np.ndarray

    def select_rows(self, mask: np.ndarray) -> Views:
        """Return the samples where ``mask`` is true."""
        return Views(*(column[mask] for column in self))

    def concatenate(self, other: Views) -> Views:
        """Return these samples followed by those of ``other``."""
        return Views(*map(np.concatenate, zip(self, other, strict=True)))

    @property
    def sizes(self) -> np.ndarray:
        """The logarithms of the window count and of the file size."""
        return self.detail[:, -_SIZE_COLUMN_COUNT:]


def pool_statistics(
    outputs: Sequence[np.ndarray], file_sizes: Sequence[float]
) -> tuple[np.ndarray, np.ndarray]:
    """Return a sample's ``mean`` and ``detail`` from its files' ``outputs``."""
    log_sizes = np.log([list(map(len, outputs)), file_sizes]).mean(1)
    rows = np.concatenate(outputs)
    # Single-row files have no moments of their own, so they are pooled first.
    groups = [rows] if len(rows) == len(outputs) else outputs
    moments = np.mean([_compute_moments(group) for group in groups], axis=0)
    return rows.mean(0), np.concatenate([moments, log_sizes])


def _compute_moments(rows: np.ndarray) -> np.ndarray:
    """Return the covariance, skewness, kurtosis and lag-1 autocorrelation."""
    rows = rows[:, :_MOMENT_DIMENSIONS]
    centered = rows - rows.mean(0)
    covariance = centered.T @ centered / max(len(rows) - 1, 1)
    z = centered / np.sqrt(covariance.diagonal() + 1e-6)
    squares = z * z
    products = [squares * z, squares * squares, z * np.roll(z, 1, 0)]
    triangle = covariance[np.tri(len(covariance), dtype=bool)]
    return np.concatenate([triangle, np.mean(products, axis=1).ravel()])


def score_gaussian(
    train: Views, trial: Views, use_voice: bool = False, use_sizes: bool = False
) -> np.ndarray:
    """Regress files on the enrolment, and score the residual's likelihood."""
    train_rows, trial_rows = (
        _center_rows(np.hstack([v.mean, v.sizes]) if use_sizes else v.mean, v)
        for v in (train, trial)
    )
    scale = train_rows[train.side == 1].std(0) + 1e-6
    train_rows, trial_rows = train_rows / scale, trial_rows / scale
    inputs, files = _split_sides(train_rows, train)
    trial_inputs, trial_files = _split_sides(trial_rows, trial)
    if use_voice and train.voice.size:
        voices, trial_voices = (
            _center_rows(v.voice, v) for v in (train, trial)
        )
        gain = _VOICE_WEIGHT * inputs.std() / voices.std()
        inputs = np.hstack([inputs, gain * voices[train.side == 0]])
        trial_voices = gain * trial_voices[trial.side == 0]
        trial_inputs = np.hstack([trial_inputs, trial_voices])
    _, speaker_indices = np.unique(train.speaker, return_inverse=True)
    input_speakers, file_speakers = _split_sides(speaker_indices, train)
    inputs = compute_group_means(inputs, input_speakers)
    targets = compute_group_means(files, file_speakers)
    # Adjacent rows may share a speaker, which would bias cross-validation.
    search = RidgeCV(_RIDGE_PENALTIES, fit_intercept=False)
    penalty = search.fit(inputs[::2], targets[::2]).alpha_
    gram = torch.from_numpy(inputs.T @ inputs).double()
    moments = torch.from_numpy(inputs.T @ targets).double()
    weight = solve_ridge(gram, moments, penalty).numpy()

    whitening = _fit_whitening(files - (inputs @ weight)[file_speakers])
    prior_distances = np.square(trial_files @ _fit_whitening(files)).sum(1)
    expected_rows = trial_inputs @ weight @ whitening
    return prior_distances - cdist(
        expected_rows, trial_files @ whitening, "sqeuclidean"
    )


def _fit_whitening(rows: np.ndarray) -> np.ndarray:
    covariance = ledoit_wolf(rows)[0] + 1e-4 * np.eye(rows.shape[1])
    return np.linalg.cholesky(np.linalg.inv(covariance))


def score_distance(train: Views, trial: Views) -> np.ndarray:
    """Score the distance between means, a strong attack on isotropic noise."""
    return -cdist(*_split_sides(trial.mean, trial))


def score_duration(train: Views, trial: Views) -> np.ndarray:
    """Score only the distance between window counts and file sizes."""
    return -cdist(*_split_sides(_center_rows(trial.sizes, trial), trial))


def score_plda(
    train: Views,
    trial: Views,
    use_sizes: bool = False,
    use_moments: bool = False,
) -> np.ndarray:
    """Sum PLDA scores of the means and, optionally, the sizes and moments."""

    def score_features(
        get_features: Callable[[Views], np.ndarray],
    ) -> np.ndarray:
        model = PLDA(_center_rows(get_features(train), train), train.speaker)
        rows = _center_rows(get_features(trial), trial)
        return model.score_pairs(*_split_sides(rows, trial))

    scores = score_features(lambda views: views.mean)
    if use_sizes:
        scores += score_features(lambda views: views.sizes)
    if use_moments:
        scores += score_features(lambda v: v.detail[:, :-_SIZE_COLUMN_COUNT])
    return scores


def score_neural(train: Views, trial: Views) -> np.ndarray:
    """Score distances in an embedding that is trained to match the sides."""
    train_rows, trial_rows = (
        _center_rows(np.hstack([v.mean, v.detail]), v) for v in (train, trial)
    )
    scale = train_rows.std(0) + 1e-3
    train_inputs, trial_inputs = (
        torch.from_numpy(rows / scale).float().clamp(-6, 6)
        for rows in (train_rows, trial_rows)
    )
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.default_generator.manual_seed(0)
        network = _SpeakerEmbedding(train_rows.shape[1], train.mean.shape[1])
        optimizer = torch.optim.AdamW(
            network.parameters(), 3e-3, weight_decay=1.0
        )
        for speakers, side_indices in _sample_pair_batches(train):
            embeddings = [network(train_inputs[rows]) for rows in side_indices]
            scores = -torch.cdist(*embeddings).square()
            matches = torch.from_numpy(speakers[:, None] == speakers).float()
            optimizer.zero_grad()
            F.cross_entropy(scores, matches / matches.sum(1, True)).backward()
            optimizer.step()
    trial_embeddings = network.eval()(trial_inputs).detach().numpy()
    return -cdist(*_split_sides(trial_embeddings, trial))


def _sample_pair_batches(
    views: Views,
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield random speakers, and a random row index of each on both sides."""
    _, speaker_indices = np.unique(views.speaker, return_inverse=True)
    group_indices = 2 * speaker_indices + views.side
    order = np.argsort(group_indices, kind="stable")
    counts = np.bincount(group_indices)
    starts = counts.cumsum() - counts
    rng = np.random.default_rng(0)
    for _ in range(_NEURAL_STEP_COUNT):
        speakers = rng.integers(len(counts) // 2, size=_NEURAL_BATCH_SIZE)
        draws = rng.integers(1 << 30, size=_NEURAL_BATCH_SIZE)
        groups = np.array([2 * speakers, 2 * speakers + 1])
        offsets = np.array([draws, np.roll(draws, 1)]) % counts[groups]
        yield speakers, order[starts[groups] + offsets]


class _SpeakerEmbedding(nn.Module):
    """An MLP, beside a diagonal scaling that initially passes only the mean."""

    def __init__(self, input_size: int, mean_size: int) -> None:
        super().__init__()
        is_mean = torch.arange(input_size) < mean_size
        self.gains = nn.Parameter(is_mean / mean_size**0.5)
        self.layers = nn.Sequential(
            nn.Dropout(0.2),
            nn.Linear(input_size, 128),
            nn.GELU(),
            nn.Linear(128, 32),
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.cat([x * self.gains, 0.3 * self.layers(x)], dim=1)


Attacker = Callable[[Views, Views], np.ndarray]
"""Maps training and trial samples to [side 0, side 1] similarity scores."""
ATTACKERS: dict[str, Attacker] = {
    "distance": score_distance,
    "duration": score_duration,
    "Gaussian": score_gaussian,
    "Gaussian with voice": partial(score_gaussian, use_voice=True),
    "Gaussian with duration": partial(score_gaussian, use_sizes=True),
    "PLDA": score_plda,
    "PLDA with duration": partial(score_plda, use_sizes=True),
    "pooled": partial(score_plda, use_sizes=True, use_moments=True),
    "neural": score_neural,
}
UNTRAINED_ATTACKERS = ("distance", "duration")
SIZE_AWARE_ATTACKERS = (
    "duration",
    "Gaussian with duration",
    "PLDA with duration",
    "pooled",
    "neural",
)


def load_attackers() -> dict[str, Attacker]:
    """Return the attackers of installed plugins, and the built-in ones."""
    plugin_attackers = {
        name: plugins.resolve_component("attacker", {}, name)
        for name in plugins.list_entry_points("attacker")
    }
    return plugin_attackers | ATTACKERS


def _center_rows(rows: np.ndarray, views: Views) -> np.ndarray:
    """Subtract the mean of each sex and side; neither identifies a speaker."""
    centered = rows.astype(float)
    for sex in np.unique(views.sex):
        for side in (0, 1):
            mask = (views.sex == sex) & (views.side == side)
            centered[mask] -= centered[mask].sum(0) / max(mask.sum(), 1)
    return centered


def _split_sides(rows: np.ndarray, views: Views) -> tuple[np.ndarray, ...]:
    return rows[views.side == 0], rows[views.side == 1]
