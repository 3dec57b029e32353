"""Voice activity detection on [frames, samples] arrays of 20 ms frames."""

from functools import cache
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import safetensors.torch
import scipy
import torch
import torch.nn.functional as F

from speechbrain_privacy.audio.samples import SAMPLE_RATE
from speechbrain_privacy.utils.errors import FrontEndError
from speechbrain_privacy.utils.files import hash_file

FRAME_SAMPLES = SAMPLE_RATE // 50
_SPEECH_BINS = slice(3, 80)  # 150 to 4,000 Hz, in bins of 50 Hz.
_HANN_WINDOW = np.hanning(FRAME_SAMPLES).astype(np.float32)
_MIN_CONTRAST_DB = 6.0
# Silero's input is a chunk, preceded by the end of the previous chunk.
_CHUNK_SAMPLES, _CONTEXT_SAMPLES = 512, 64
_LOW_THRESHOLD, _HIGH_THRESHOLD = 0.35, 0.5
_MIN_CONFIDENT_FRAMES, _DILATION_FRAMES = 18, 25
# A front end's ID contains only "silero", so other weights need another name.
_SILERO_SHA256 = (
    "64cf7fecff23d5f1c4053940a94290b21959efae78b32b6e535f69758591797d"
)


def compute_frame_powers(frames: np.ndarray) -> np.ndarray:
    """Return the power spectrum of each of ``frames``, in bins of 50 Hz."""
    spectra = np.fft.rfft(frames * _HANN_WINDOW)
    return np.square(np.abs(spectra), dtype=np.float64)


def estimate_levels(frames: np.ndarray) -> np.ndarray:
    """Return the level of each of ``frames`` in the speech band, in dB."""
    power = compute_frame_powers(frames)[:, _SPEECH_BINS].sum(axis=1)
    return 10 * np.log10(compute_moving_average(power, 1) + 1e-12)


def detect_speech_with_energy(frames: np.ndarray) -> np.ndarray:
    """Return a mask of the ``frames`` that are well above their noise floor."""
    levels = estimate_levels(frames)
    floor = np.quantile(levels, 0.05)
    margin = np.clip(0.25 * (levels.max() - floor), _MIN_CONTRAST_DB, 12.0)
    return levels > floor + margin


def detect_speech_with_silero(frames: np.ndarray) -> np.ndarray:
    """Return a mask of the speech in ``frames``, by hysteresis thresholding.

    A region needs ``_MIN_CONFIDENT_FRAMES`` above the high threshold, because
    a bark or a sneeze exceeds it only briefly.
    """
    audio = frames.ravel() * (0.5 / np.abs(frames).max())
    centers = np.arange(len(frames)) * FRAME_SAMPLES + FRAME_SAMPLES // 2
    scores = compute_silero_probabilities(audio)[centers // _CHUNK_SAMPLES]
    is_candidate = scores > _LOW_THRESHOLD
    dilated = compute_moving_average(is_candidate, _DILATION_FRAMES) > 0
    regions, _ = scipy.ndimage.label(dilated)
    confident_counts = np.bincount(regions, scores > _HIGH_THRESHOLD)
    return is_candidate & (confident_counts >= _MIN_CONFIDENT_FRAMES)[regions]


DETECTORS = {
    "silero": detect_speech_with_silero,
    "energy": detect_speech_with_energy,
}


@torch.no_grad()
@torch.autocast("cpu", enabled=False)
def compute_silero_probabilities(audio: np.ndarray) -> np.ndarray:
    """Return Silero VAD's speech probability for each 32 ms of ``audio``.

    All chunks form one batch, which is ten times as fast as Silero's loop.
    """
    weights = _load_silero_weights()
    padding = _CONTEXT_SAMPLES, -len(audio) % _CHUNK_SAMPLES
    x = F.pad(torch.from_numpy(audio), padding)
    x = x.unfold(0, _CONTEXT_SAMPLES + _CHUNK_SAMPLES, _CHUNK_SAMPLES)
    x = F.pad(x, (0, _CONTEXT_SAMPLES), "reflect")
    # The first layer is a DFT matrix, whose first row is the window function.
    x = torch.fft.rfft(x.unfold(1, 256, 128) * weights["stft_conv.weight"][0])
    x = x.real.square().add_(x.imag.square()).sqrt_()
    for layer, stride in enumerate((1, 2, 2, 1), start=1):
        # On four frames, a matrix product is faster than conv1d.
        x = F.pad(x, (0, 0, 1, 1)).unfold(1, 3, stride).flatten(2)
        kernel = weights[f"conv{layer}.weight"].flatten(1)
        x = F.linear(x, kernel, weights[f"conv{layer}.bias"]).relu_()
    x = _load_silero_lstm()(x[:, 0])[0].relu()
    x = x @ weights["final_conv.weight"].flatten() + weights["final_conv.bias"]
    return x.sigmoid().numpy()


def compute_moving_average(values: np.ndarray, radius: int) -> np.ndarray:
    """Average ``values`` over ``radius`` elements on each side."""
    width = 2 * radius + 1
    padded = np.pad(values, radius, mode="edge")
    return np.convolve(padded, np.full(width, 1 / width), mode="valid")


@cache
def _load_silero_weights() -> dict[str, torch.Tensor]:
    # Importing silero_vad would limit torch to one thread globally.
    name = "silero_vad/data/silero_vad_16k.safetensors"
    path = Path(str(distribution("silero-vad").locate_file(name)))
    if hash_file(path) != _SILERO_SHA256:
        raise FrontEndError(
            f"{path}: the checksum differs from Silero VAD 6.3's, so the "
            "features would change; install silero-vad==6.3"
        )
    return safetensors.torch.load_file(path)


@cache
def _load_silero_lstm() -> torch.nn.LSTM:
    lstm = torch.nn.LSTM(128, 128, device="meta")
    state = {
        name: _load_silero_weights()[f"lstm_cell.{name.removesuffix('_l0')}"]
        for name in lstm.state_dict()
    }
    lstm.load_state_dict(state, assign=True)
    return lstm
