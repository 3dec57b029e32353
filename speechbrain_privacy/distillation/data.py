"""Load, augment and sample the training windows for distillation.

Channel simulation is slow, so augmented copies stay in a replay buffer. Each
time that one is sampled, it gets a new crop, time stretch and frequency warp.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

from speechbrain_privacy.audio import SAMPLE_RATE
from speechbrain_privacy.audio.augmentation import (
    AugmenterFactory,
    augment_blocks,
)
from speechbrain_privacy.corpora.recordings import Recording
from speechbrain_privacy.features.whisper import compute_log_mel
from speechbrain_privacy.features.windowing import extract_speech_windows
from speechbrain_privacy.utils.errors import CorpusError

_MIN_FRAMES, _MAX_FRAMES = 48, 504  # Mel frames, of 10 ms.
_CLEAN_PROBABILITY, _PERTURB_PROBABILITY = 0.25, 0.7
_MAX_STRETCH, _MAX_WARP, _MAX_RIPPLE = 0.2, 0.12, 0.06
_DYNAMIC_RANGE = 2  # 80 dB, in the units of Whisper's input.


class LabeledWindow(NamedTuple):
    """A window of speech, and the label of its recording."""

    samples: np.ndarray
    label: str


class DistillationBatch(NamedTuple):
    """Log-mel input for the teacher and for the student, with labels."""

    clean: torch.Tensor
    """[batch, time, bins]"""
    degraded: torch.Tensor
    """[copies, batch, time, bins]"""
    labels: torch.Tensor


def read_windows(
    corpora: Mapping[str, Sequence[Recording]],
    detector: str,
    worker_count: int,
    quiet: bool,
) -> list[list[LabeledWindow]]:
    """Return the speech windows of each of ``corpora``."""
    read = partial(_read_file_windows, detector=detector)
    corpus_windows = []
    for name, recordings in corpora.items():
        dataset: Any = recordings
        # With no batch size, collate_fn maps each item, in a worker process.
        loader = DataLoader(
            dataset, batch_size=None, num_workers=worker_count, collate_fn=read
        )
        progress = tqdm(loader, name, unit="file", disable=quiet)
        corpus_windows.append([w for windows in progress for w in windows])
    if not any(corpus_windows):
        raise CorpusError("the training recordings contain no speech")
    return corpus_windows


def _read_file_windows(recording: Any, detector: str) -> list[LabeledWindow]:
    source = recording.open_audio()
    windows = extract_speech_windows(source.read_clear_blocks(), 2.0, detector)
    max_samples = _MAX_FRAMES * SAMPLE_RATE // 100
    label = str(recording.target)
    return [
        LabeledWindow(window.samples[:max_samples].astype(np.float16), label)
        for window in windows
    ]


class AugmentedWindowDataset(Dataset):
    """An epoch of ``size`` random windows, each with ``copy_count`` copies.

    A list in ``corpus_windows`` is sampled in proportion to the square root of
    its length. Without ``create_augmenter``, all copies are clean.
    """

    def __init__(
        self,
        corpus_windows: list[list[LabeledWindow]],
        create_augmenter: AugmenterFactory | None,
        mel_bins: int,
        size: int,
        copy_count: int,
    ) -> None:
        self.corpus_windows = corpus_windows
        self.create_augmenter = create_augmenter
        self.mel_bins, self.size, self.copy_count = mel_bins, size, copy_count
        self.weights = torch.tensor(list(map(len, corpus_windows))).sqrt()
        self.labels = sorted({w.label for w in chain(*corpus_windows)})

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, _: int) -> tuple[torch.Tensor, int, int]:
        """Return padded [time, 1 + copies, bins], its length and its label."""
        windows = self.corpus_windows[self.weights.multinomial(1)]
        samples, label = windows[torch.randint(len(windows), ())]
        audio = samples.astype(np.float32)
        mels = [self._compute_mel(audio)] * (1 + self.copy_count)
        for index in range(1, len(mels)):
            if self.create_augmenter and torch.rand(()) > _CLEAN_PROBABILITY:
                seed = int(torch.randint(2**32, ()))
                (copy,) = augment_blocks([audio], self.create_augmenter, seed)
                mels[index] = self._compute_mel(copy)
        length = min(map(len, mels))
        stacked = torch.stack([mel[:length] for mel in mels], 1).half()
        padded = F.pad(stacked, (0, 0, 0, 0, 0, _MAX_FRAMES - length))
        return padded, length, self.labels.index(label)

    def _compute_mel(self, audio: np.ndarray) -> torch.Tensor:
        window = torch.from_numpy(audio / max(float(np.abs(audio).max()), 1e-9))
        return compute_log_mel(window, self.mel_bins)


class ReplayBuffer:
    """Holds the last ``size`` dataset items on ``device``."""

    def __init__(
        self, size: int, copy_count: int, mel_bins: int, device: str
    ) -> None:
        shape = size, _MAX_FRAMES, 1 + copy_count, mel_bins
        self.mels = torch.zeros(shape, dtype=torch.half, device=device)
        self.lengths = torch.zeros(size)
        self.labels = torch.zeros(size, dtype=torch.long)
        self.added_count = 0

    def add_batch(
        self, mels: torch.Tensor, lengths: torch.Tensor, labels: torch.Tensor
    ) -> None:
        """Overwrite the oldest items with a collated batch."""
        indices = (self.added_count + torch.arange(len(mels))) % len(self.mels)
        self.mels[indices] = mels.to(self.mels)
        self.lengths[indices] = lengths.to(self.lengths)
        self.labels[indices] = labels
        self.added_count += len(mels)

    def sample_batch(self, size: int, stride: int) -> DistillationBatch:
        """Return ``size`` random crops, whose length ``stride`` divides."""
        is_filled = self.lengths > 0
        max_length = float(self.lengths[is_filled.float().multinomial(1)])
        length = int(max_length * torch.empty(()).uniform_(0.7, 1))
        length = max(length, _MIN_FRAMES) // stride * stride
        min_length = min(length * (1 - _MAX_STRETCH), max_length)
        indices = (self.lengths >= min_length).float().multinomial(size, True)
        is_perturbed = torch.rand(size, 1) < _PERTURB_PROBABILITY
        lengths = self.lengths[indices, None]
        speeds = 1 + is_perturbed * _sample_uniform(_MAX_STRETCH, size, 1)
        speeds = speeds.minimum(lengths / length)
        starts = torch.rand(size, 1) * (lengths - speeds * length)
        times = (starts + speeds * torch.arange(length)).long()
        crops = self.mels[indices[:, None], times.clamp(0, _MAX_FRAMES - 1)]
        mels = _perturb_spectra(crops.float(), is_perturbed)
        labels = self.labels[indices].to(mels.device)
        return DistillationBatch(mels[0], mels[1:], labels)


def _sample_uniform(limit: float, *shape: int) -> torch.Tensor:
    return torch.empty(shape).uniform_(-limit, limit)


def _perturb_spectra(mels: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    """Warp the frequency axis of the rows in ``mask``; equalize their copies.

    Maps [batch, time, 1 + copies, bins] to [1 + copies, batch, time, bins].
    """
    size, _, version_count, bins = mels.shape
    scales = 1 + mask * _sample_uniform(_MAX_WARP, size, 1)
    indices = torch.arange(bins, device=mels.device)
    positions = (indices * scales.to(mels)).clamp(max=bins - 1)
    weights = (1 - (positions[:, None] - indices[:, None]).abs()).clamp(min=0)
    knots = _sample_uniform(_MAX_RIPPLE, size, version_count - 1, 6)
    knots *= mask[..., None]
    ripples = F.interpolate(knots.to(mels), bins, mode="linear")
    warped = mels.movedim(2, 0) @ weights
    warped[1:] += ripples.movedim(1, 0)[:, :, None]
    return warped.maximum(warped.amax((2, 3), keepdim=True) - _DYNAMIC_RANGE)
