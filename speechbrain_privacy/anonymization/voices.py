"""Sample random voices from the operating system's cryptographic generator."""

import math
from secrets import SystemRandom
from typing import NamedTuple

import torch

from speechbrain_privacy.anonymization import vocoder

_MIN_LOG_HZ, _MAX_LOG_HZ = math.log(95), math.log(240)
_LOG_FORMANT_RANGE, _LOG_PITCH_GAIN_RANGE = 0.09, 0.3
_EQUALIZER_TERM_COUNT, _EQUALIZER_STD = 8, 0.4
_REFERENCE_TEMPERATURE = 0.15
_RNG = SystemRandom()


class Voice(NamedTuple):
    """The parameters that replace a speaker's. They are never stored."""

    reference_weights: torch.Tensor
    """The proportion of each of the synthesizer's reference voices."""
    log_hz: float
    pitch_gain: float
    """The factor on the deviations from ``log_hz``."""
    formant_scale: float
    equalizer: torch.Tensor
    """An offset for each band of the envelope."""

    def transform_parameters(
        self, parameters: vocoder.VocoderParameters
    ) -> vocoder.VocoderParameters:
        """Apply the voice to one row of a network's ``parameters``."""
        source_hz = vocoder.BAND_HZ[None] / self.formant_scale
        envelope = vocoder.sample_envelope(parameters.envelope, source_hz)
        return parameters._replace(
            envelope=envelope + self.equalizer,
            log_pitch=self.log_hz + self.pitch_gain * parameters.log_pitch,
        )


def sample_voices(count: int, reference_hz: list[float]) -> list[Voice]:
    """Return ``count`` voices whose pitches are evenly spaced, in any order.

    Each resembles the reference voices with the nearest ``reference_hz``.

    Example
    -------
    >>> first, second = sample_voices(2, [110, 220])
    >>> round(abs(first.log_hz - second.log_hz) * 12 / math.log(2))
    8
    """
    offset = _RNG.random()
    fractions = [(offset + i) / count for i in _RNG.sample(range(count), count)]
    return [
        _sample_voice(
            _MIN_LOG_HZ + f * (_MAX_LOG_HZ - _MIN_LOG_HZ), reference_hz
        )
        for f in fractions
    ]


def sample_uniform(count: int) -> torch.Tensor:
    """Return ``count`` independent values in [-1, 1]."""
    return torch.tensor([_RNG.uniform(-1, 1) for _ in range(count)])


def _sample_voice(log_hz: float, reference_hz: list[float]) -> Voice:
    distances = (torch.tensor(reference_hz).log() - log_hz).abs()
    logits = sample_uniform(len(distances)) - distances / _REFERENCE_TEMPERATURE
    orders = torch.arange(1, _EQUALIZER_TERM_COUNT + 1)[:, None]
    basis = (orders * torch.linspace(0, torch.pi, vocoder.BAND_COUNT)).cos()
    gains = [_RNG.gauss(0, _EQUALIZER_STD) for _ in range(len(basis))]
    return Voice(
        logits.softmax(0),
        log_hz,
        math.exp(_RNG.uniform(-1, 1) * _LOG_PITCH_GAIN_RANGE),
        math.exp(_RNG.uniform(-1, 1) * _LOG_FORMANT_RANGE),
        torch.tensor(gains) @ basis,
    )
