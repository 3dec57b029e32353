"""A source-filter vocoder: pulses and noise through a minimum-phase filter.

An envelope is the natural logarithm of the power spectrum without its
harmonics, at ``BAND_COUNT`` frequencies on the mel scale.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F

from speechbrain_privacy.anonymization.pitch import HOP_SAMPLES, split_frames
from speechbrain_privacy.audio.samples import SAMPLE_RATE

BAND_COUNT = 80
POWER_FLOOR = 2e-5
"""The lowest power in an envelope, for samples with unit variance."""
_NYQUIST_HZ = SAMPLE_RATE / 2
_FFT_SIZE = 768
_BIN_HZ = torch.linspace(0, _NYQUIST_HZ, _FFT_SIZE // 2 + 1)
_MEL_CORNER_HZ = 1000.0
_MAX_MEL = torch.tensor(_NYQUIST_HZ / _MEL_CORNER_HZ).log1p().item()
BAND_HZ = _MEL_CORNER_HZ * torch.linspace(0, _MAX_MEL, BAND_COUNT).expm1()
_PERIODS_PER_WINDOW = 3
_MIN_WINDOW_SAMPLES = 240
_MIN_SMOOTHING_HZ = 120.0
_NOISE_CROSSOVER_HZ = 5500.0  # Voiced speech is half noise at this frequency.
_VOICING_SHARPNESS = 3.0


class VocoderParameters(NamedTuple):
    """Tensors whose leading dimensions are [batch, frames] or [frames]."""

    envelope: torch.Tensor
    log_pitch: torch.Tensor
    """Relative to the speaker's median in a network, and otherwise in Hz."""
    voicing: torch.Tensor
    """A logit, or 0 or 1 in a training target."""


def compute_envelope(
    samples: torch.Tensor, pitch_hz: torch.Tensor
) -> torch.Tensor:
    """Return the [frames, bands] envelope, given each frame's ``pitch_hz``."""
    pitch_hz = pitch_hz[:, None]
    lengths = _PERIODS_PER_WINDOW * SAMPLE_RATE / pitch_hz
    lengths = lengths.clamp(_MIN_WINDOW_SAMPLES, _FFT_SIZE)
    phases = (torch.arange(_FFT_SIZE) - _FFT_SIZE // 2) / lengths
    windows = F.normalize((torch.pi * phases.clamp(-0.5, 0.5)).cos().square())
    spectrum = torch.fft.rfft(split_frames(samples, _FFT_SIZE) * windows)
    # Average over the spacing of the harmonics, through cumulative sums.
    sums = spectrum.abs().square().double().cumsum(1)
    widths = pitch_hz.clamp(min=_MIN_SMOOTHING_HZ)
    # There is no harmonic below the pitch, but a lower voice needs power there.
    centers = BAND_HZ.maximum(pitch_hz).minimum(_NYQUIST_HZ - widths / 2)
    upper, lower = (
        interpolate_columns(sums, (centers + offsets) / _BIN_HZ[1] - 0.5)
        for offsets in (widths / 2, -widths / 2)
    )
    power = (upper - lower) * _BIN_HZ[1] / widths
    return (power.float() + POWER_FLOOR).log()


def synthesize_speech(
    parameters: VocoderParameters, generator: torch.Generator | None = None
) -> torch.Tensor:
    """Return ``HOP_SAMPLES`` samples for each frame of ``parameters``.

    ``generator`` provides the noise. The pitch gets no gradient.
    """
    voicing = (_VOICING_SHARPNESS * parameters.voicing).sigmoid()
    log_gains = sample_envelope(parameters.envelope, _BIN_HZ[None]) / 2
    cepstrum = torch.fft.irfft(log_gains)[:, : _FFT_SIZE // 2]
    causal = torch.cat([cepstrum[:, :1], 2 * cepstrum[:, 1:]], 1)
    response = torch.fft.rfft(causal, _FFT_SIZE)
    response = torch.polar(response.real.exp(), response.imag)
    pulses = _generate_pulses(parameters.log_pitch.detach().exp())
    noise = torch.randn(len(pulses), generator=generator)
    periodic = voicing[:, None] / (1 + (_BIN_HZ / _NOISE_CROSSOVER_HZ) ** 4)
    window = torch.hann_window(2 * HOP_SAMPLES)
    excitation = sum(
        torch.fft.rfft(split_frames(source, len(window)) * window, _FFT_SIZE)
        * (fraction + 1e-6).sqrt()
        for source, fraction in ((pulses, periodic), (noise, 1 - periodic))
    )
    frames = torch.fft.irfft(excitation * response)
    length = (len(frames) - 1) * HOP_SAMPLES + _FFT_SIZE
    samples = F.fold(frames.T, (1, length), (1, _FFT_SIZE), 1, 0, HOP_SAMPLES)
    return samples.flatten()[HOP_SAMPLES:][: len(pulses)]


def sample_envelope(envelope: torch.Tensor, hz: torch.Tensor) -> torch.Tensor:
    """Evaluate each row of ``envelope`` at the frequencies ``hz``."""
    positions = (hz / _MEL_CORNER_HZ).log1p() / _MAX_MEL * (BAND_COUNT - 1)
    return interpolate_columns(envelope, positions)


def interpolate_columns(
    rows: torch.Tensor, positions: torch.Tensor
) -> torch.Tensor:
    """Evaluate 2-D ``rows`` at the fractional column indices ``positions``."""
    last_index = rows.shape[1] - 1
    positions = positions.clamp(0, last_index).expand(len(rows), -1)
    indices = positions.long()
    return torch.lerp(
        rows.gather(1, indices),
        rows.gather(1, (indices + 1).clamp(max=last_index)),
        (positions - indices).to(rows.dtype),
    )


def _generate_pulses(pitch_hz: torch.Tensor) -> torch.Tensor:
    """Return a band-limited pulse train with unit power."""
    positions = torch.arange(len(pitch_hz) * HOP_SAMPLES) / HOP_SAMPLES
    hz = interpolate_columns(pitch_hz[None], positions[None])[0].double()
    half_phases = torch.pi * ((hz / SAMPLE_RATE).cumsum(0) % 1) + 1e-9
    harmonic_counts = (_NYQUIST_HZ / hz).floor()
    # The Dirichlet kernel is the sum of the harmonics, in closed form.
    kernel = ((2 * harmonic_counts + 1) * half_phases).sin() / half_phases.sin()
    return ((kernel - 1) * (hz / SAMPLE_RATE).sqrt()).float()
