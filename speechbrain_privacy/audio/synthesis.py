"""Synthesize speech-like audio, for the demo and for tests with no corpus."""

import numpy as np
from scipy.signal import lfilter

from speechbrain_privacy.audio.samples import SAMPLE_RATE

_VOWEL_FORMANTS_HZ = [
    [730, 1090, 2440],
    [530, 1840, 2480],
    [270, 2290, 3010],
    [570, 840, 2410],
    [300, 870, 2240],
]
_BANDWIDTHS_HZ = (80, 110, 160)
_NOISE_STD = 3e-4


def synthesize_speech(
    seconds: float = 3.0, pitch: float = 120.0, seed: int = 0
) -> np.ndarray:
    """Return ``seconds`` of random syllables near ``pitch`` Hz, as float32.

    Example
    -------
    >>> synthesize_speech(0.5).shape
    (8000,)
    """
    rng = np.random.default_rng(seed)
    audio = rng.normal(0, _NOISE_STD, round(seconds * SAMPLE_RATE))
    start = SAMPLE_RATE // 20
    while start < len(audio):
        syllable = _synthesize_syllable(rng, pitch)[: len(audio) - start]
        audio[start : start + len(syllable)] += syllable
        start += len(syllable) + int(rng.uniform(0.02, 0.09) * SAMPLE_RATE)
    return audio.astype(np.float32)


def _synthesize_syllable(rng: np.random.Generator, pitch: float) -> np.ndarray:
    """Return a noise burst, then a pulse train through formant resonators."""
    length = int(rng.uniform(0.14, 0.28) * SAMPLE_RATE)
    start_ratio, end_ratio = rng.uniform(0.85, 1.2, 2)
    contour = pitch * np.linspace(start_ratio, end_ratio, length)
    vowel = np.diff(np.floor(np.cumsum(contour) / SAMPLE_RATE), prepend=0)
    formants = rng.choice(_VOWEL_FORMANTS_HZ)
    for frequency, bandwidth in zip(formants, _BANDWIDTHS_HZ, strict=True):
        radius = np.exp(-np.pi * bandwidth / SAMPLE_RATE)
        feedback = 2 * radius * np.cos(2 * np.pi * frequency / SAMPLE_RATE)
        vowel = lfilter([1], [1, -feedback, radius**2], vowel)
    envelope = np.hanning(length) ** 0.5 * rng.uniform(0.3, 0.5)
    vowel *= envelope / abs(vowel).max()
    burst_length = int(rng.uniform(0.01, 0.06) * SAMPLE_RATE)
    burst = np.diff(rng.normal(0, 0.02, burst_length + 1))
    return np.concatenate([burst * np.hanning(burst_length), vowel])
