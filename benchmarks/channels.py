"""Room responses, noise and a telephone band that training never uses."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
import soundfile
from scipy.signal import fftconvolve, resample_poly

from speechbrain_privacy.audio import SAMPLE_RATE, read_audio

Channel = Callable[[np.ndarray, np.random.Generator], np.ndarray]
ROOM_COUNT = 20


@cache
def simulate_room(seed: int, rt60: float | None = None) -> np.ndarray:
    """Return an image-source impulse response.

    By default, ``rt60`` is drawn from 0.3 to 0.7 s.
    """
    import pyroomacoustics as pra

    rng = np.random.default_rng(seed)
    size = rng.uniform([3, 3, 2.4], [7, 6, 3.2])
    absorption, order = pra.inverse_sabine(rt60 or rng.uniform(0.3, 0.7), size)
    room = pra.ShoeBox(
        size,
        SAMPLE_RATE,
        materials=pra.Material(absorption),
        max_order=min(order, 40),
    )
    room.add_source(rng.uniform(0.2, 0.8, 3) * size)
    room.add_microphone(rng.uniform(0.2, 0.8, 3) * size)
    room.compute_rir()
    return room.rir[0][0]


def add_reverberation(samples: np.ndarray, response: np.ndarray) -> np.ndarray:
    """Convolve ``samples`` with an impulse ``response``, at the same length."""
    return fftconvolve(samples, response)[: len(samples)]


def add_noise(samples: np.ndarray, noise_path: Path, snr: float) -> np.ndarray:
    """Add the audio in ``noise_path`` to ``samples``, at ``snr`` decibels."""
    noise = np.resize(read_audio(noise_path), len(samples))
    gain = samples.std() / (noise.std() + 1e-9) / 10 ** (snr / 20)
    return samples + gain * noise


def write_room_recording(
    input_path: Path,
    output_path: Path,
    response: np.ndarray,
    noise_path: Path | None,
) -> None:
    """Write ``input_path`` with reverberation, and any noise at 30 dB SNR."""
    samples = add_reverberation(read_audio(input_path), response)
    if noise_path:
        samples = add_noise(samples, noise_path, 30)
    output_path.parent.mkdir(parents=True, exist_ok=True)
    samples = 0.9 * samples / np.abs(samples).max()
    soundfile.write(output_path, samples, SAMPLE_RATE)


def create_test_channels(noise_paths: list[Path]) -> dict[str, Channel]:
    """Return each test condition by its title."""
    return {
        "As recorded": lambda samples, _: samples,
        "Noise at 10 to 20 dB SNR": lambda samples, rng: add_noise(
            samples,
            noise_paths[rng.integers(len(noise_paths))],
            rng.uniform(10, 20),
        ),
        "Reverberation": lambda samples, rng: add_reverberation(
            samples, simulate_room(100 + int(rng.integers(ROOM_COUNT)))
        ),
        "8 kHz": lambda samples, _: resample_poly(
            resample_poly(samples, 1, 2), 2, 1
        ),
    }
