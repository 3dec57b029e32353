"""The noise interface, and FNE, the noise for the wide code."""

import math
from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
import torch
from torch import nn

from speechbrain_privacy.formats.noise_strength import (
    DEFAULT_STRENGTH,
    MAX_STRENGTH,
    MIN_STRENGTH,
)
from speechbrain_privacy.learning.randomness import RandomSource, system_normal
from speechbrain_privacy.utils.errors import PrivacyError

_MAX_SIMULATED_WINDOWS = 100
# Length jitter, at DEFAULT_STRENGTH or below and at MAX_STRENGTH: the number of
# exempt windows, and the maximum relative change in the number of the others.
_JITTER_EXEMPT_WINDOWS = (20, 2)
_JITTER_FRACTIONS = (0.2, 0.7)


class Noise(nn.Module, ABC):
    """The interface between a noise mechanism and training, head and audit."""

    releases_tally: ClassVar[bool] = False
    """Whether ``forward`` returns a tally instead of a wide code."""

    @abstractmethod
    def forward(self, codes: torch.Tensor, strength: float) -> torch.Tensor:
        """Return the rows to release for one file's [windows, width] ``codes``.

        The noise must come from ``system_normal`` or ``system_uniform``.
        """

    @abstractmethod
    def size(self, rows: int, strength: float) -> float:
        """Return the noise level of a payload's mean, an input to the head.

        ``rows`` is the payload's window count, or for a tally its label count.
        """

    @abstractmethod
    def simulate(
        self, codes: torch.Tensor, random: RandomSource
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Return noisy [batch, width] ``codes`` and [batch, 1] noise levels.

        Training calls this. It must sample a length and a strength for each
        row independently, and only from ``random``.
        """


class FNE(Noise):
    """Mask speaker identity in the mean, covariance and count of the codes.

    The mean gets one offset per file, because per-window noise averages out.
    The offset grows with the window count, as a longer file estimates the
    speaker's mean more precisely. Each window also gets independent noise, and
    the result is whitened. The window count beyond 20 is jittered by up to
    20%; above strength 10, the jitter starts earlier and is larger.

    The noise arguments are standard deviations at strength 10, relative to the
    code's standard deviation. They scale linearly with the strength.

    Arguments
    ---------
    clip_noise : float
        The offset for a file of one window.
    file_noise : float
        The asymptotic offset for a long file.
    half_windows : float
        The number of additional windows at which the offset is half-way.
    window_noise : float
        The per-window noise around the mean.
    limit : float
        The bound on each dimension of the mean code, at any strength. It keeps
        an outlying voice or channel within the noise.
    """

    def __init__(
        self,
        clip_noise: float,
        file_noise: float,
        half_windows: float,
        window_noise: float,
        limit: float = 3.0,
    ) -> None:
        super().__init__()
        is_positive = clip_noise > 0 and half_windows > 0 and window_noise > 0
        if not (is_positive and file_noise >= clip_noise):
            raise PrivacyError(
                "FNE's arguments must be positive, with file_noise >= "
                f"clip_noise; got {clip_noise=}, {file_noise=}, "
                f"{half_windows=}, {window_noise=}"
            )
        self.clip_noise, self.file_noise = clip_noise, file_noise
        self.half_windows = half_windows
        self.window_noise = window_noise
        self.limit = limit

    def size[Size: (float, torch.Tensor)](
        self, rows: Size, strength: Size
    ) -> Size:
        """Return the offset's standard deviation for ``rows`` windows."""
        growth = (rows - 1) / (rows - 1 + self.half_windows)
        std = self.clip_noise + growth * (self.file_noise - self.clip_noise)
        return std * strength / DEFAULT_STRENGTH

    def simulate(
        self, codes: torch.Tensor, random: RandomSource
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Clamp ``codes``, and add offsets for random lengths and strengths."""
        length_samples, strength_samples = random.uniform(2, len(codes), 1)
        window_counts = _MAX_SIMULATED_WINDOWS ** (length_samples**3)
        strengths = sample_strengths(strength_samples)
        stds = self.size(window_counts, strengths).to(codes)
        offsets = stds * random.normal(*codes.shape).to(codes)
        return codes.clamp(-self.limit, self.limit) + offsets, stds

    def forward(self, codes: torch.Tensor, strength: float) -> torch.Tensor:
        """Return one file's ``codes`` with noise at ``strength``."""
        codes = codes.detach().cpu().double()
        mean = codes.mean(0).clamp(-self.limit, self.limit)
        codes = _jitter_length(codes, strength)
        mean += self.size(len(codes), strength) * system_normal(len(mean))
        window_std = self.window_noise * strength / DEFAULT_STRENGTH
        noisy_codes = codes + window_std * system_normal(*codes.shape)
        return mean + _whiten_rows(noisy_codes)


def sample_strengths(uniform: torch.Tensor) -> torch.Tensor:
    """Map ``uniform`` samples in [0, 1] to log-uniform valid strengths."""
    return MIN_STRENGTH * (MAX_STRENGTH / MIN_STRENGTH) ** uniform


def _jitter_length(codes: torch.Tensor, strength: float) -> torch.Tensor:
    """Drop or duplicate random rows of a long file's ``codes``.

    Given the session's duration, the exact window count reveals the speaker's
    pause rate, which is identifying.
    """
    count = len(codes)
    strengths = (DEFAULT_STRENGTH, MAX_STRENGTH)
    exempt_count = np.interp(strength, strengths, _JITTER_EXEMPT_WINDOWS)
    if count <= exempt_count:
        return codes
    max_fraction = np.interp(strength, strengths, _JITTER_FRACTIONS)
    uniform = 2 * torch.special.ndtr(system_normal(1)).item() - 1
    change = round(uniform * max_fraction * (count - exempt_count))
    permutation = system_normal(count).argsort()
    if change <= 0:
        return codes[permutation[: count + change].sort().values]
    indices = torch.cat([torch.arange(count), permutation[:change]])
    insert_positions = system_normal(count).argsort()[:change]
    positions = torch.cat([torch.arange(count), insert_positions])
    return codes[indices[positions.argsort()]]


def _whiten_rows(rows: torch.Tensor) -> torch.Tensor:
    """Return the matrix nearest to ``rows`` with zero mean, unit covariance."""
    left, _, right = torch.linalg.svd(rows - rows.mean(0), full_matrices=False)
    rank = len(rows) - 1
    return left[:, :rank] @ right[:rank] * math.sqrt(rank)
