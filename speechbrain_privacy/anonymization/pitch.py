"""Track the fundamental frequency with the YIN difference function."""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from scipy.ndimage import median_filter
from scipy.signal import butter, sosfilt

from speechbrain_privacy.audio.samples import SAMPLE_RATE

HOP_SAMPLES = 160
"""Frame ``i`` of every track is centered on sample ``i * HOP_SAMPLES``."""
_MIN_LAG, _MAX_LAG = SAMPLE_RATE // 500, SAMPLE_RATE // 55
_WINDOW_SAMPLES, _FFT_SIZE = 400, 768
_MAX_APERIODICITY = 0.4
_OCTAVE_COST = 0.06  # Favors the period over its multiples.
_OUTLIER_COST = 0.25  # Per octave beyond half an octave from the median.
_MIN_RELATIVE_POWER = 5e-4
_DEFAULT_HZ = 150.0
# The lowest harmonics are the most periodic.
_PASS_BAND = butter(2, [50, 700], "band", output="sos", fs=SAMPLE_RATE)


class PitchTrack(NamedTuple):
    """The pitch of each frame."""

    log_hz: torch.Tensor
    """The natural logarithm, interpolated across unvoiced frames."""
    is_voiced: torch.Tensor


def split_frames(samples: torch.Tensor, size: int) -> torch.Tensor:
    """Return a [frames, ``size``] view of ``samples``, padded with zeros."""
    padded = F.pad(samples, (size // 2, size - size // 2 - 1))
    return padded.unfold(0, size, HOP_SAMPLES)


def track_pitch(samples: torch.Tensor) -> PitchTrack:
    """Return the pitch of one speaker's 16 kHz ``samples``, on the CPU.

    Example
    -------
    >>> tone = torch.sin(torch.arange(8000) * 2 * torch.pi * 200 / 16000)
    >>> round(track_pitch(tone).log_hz.median().exp().item())
    200
    """
    filtered = torch.from_numpy(sosfilt(_PASS_BAND, samples.numpy())).float()
    differences, power = _compute_differences(filtered)
    octaves = torch.arange(_MIN_LAG, _MAX_LAG + 1).log2()
    costs = differences + _OCTAVE_COST * octaves
    is_audible = power > _MIN_RELATIVE_POWER * power.max()
    is_voiced = is_audible & (differences.amin(1) < _MAX_APERIODICITY)
    if not is_voiced.any():
        return PitchTrack(torch.full_like(power, _DEFAULT_HZ).log(), is_voiced)
    median = octaves[costs.argmin(1)][is_voiced].median()
    costs += _OUTLIER_COST * ((octaves - median).abs() - 0.5).relu()
    indices = costs.argmin(1, keepdim=True)
    is_voiced &= differences.gather(1, indices)[:, 0] < _MAX_APERIODICITY
    is_voiced[costs.amin(1).argmin()] = True
    log_hz = (SAMPLE_RATE / (indices[:, 0] + _MIN_LAG)).log()
    filled = np.interp(
        np.arange(len(log_hz)),
        is_voiced.nonzero()[:, 0].numpy(),
        median_filter(log_hz[is_voiced].numpy(), 5),
    )
    return PitchTrack(torch.from_numpy(filled).float(), is_voiced)


def _compute_differences(
    samples: torch.Tensor,
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the normalized [frames, lags] differences, and the power."""
    frames = split_frames(samples, _WINDOW_SAMPLES + _MAX_LAG)
    spectrum = torch.fft.rfft(frames, _FFT_SIZE)
    window_spectrum = torch.fft.rfft(frames[:, :_WINDOW_SAMPLES], _FFT_SIZE)
    products = torch.fft.irfft(spectrum * window_spectrum.conj())
    sums = F.pad(frames.square().cumsum(1), (1, 0))
    energies = sums[:, _WINDOW_SAMPLES:] - sums[:, : _MAX_LAG + 1]
    differences = energies[:, :1] + energies - 2 * products[:, : _MAX_LAG + 1]
    differences = differences[:, 1:].relu() + 1e-12
    means = differences.cumsum(1) / torch.arange(1, _MAX_LAG + 1)
    return (differences / means)[:, _MIN_LAG - 1 :], energies[:, 0]
