"""Convert a padded batch of waveforms to audio sources."""

from collections.abc import Sequence

import numpy as np
import torch

from speechbrain_privacy.audio.samples import require_finite_samples
from speechbrain_privacy.formats import waveforms
from speechbrain_privacy.formats.audio_source import AudioSource
from speechbrain_privacy.utils.errors import AudioError

Waveforms = torch.Tensor | np.ndarray
Lengths = torch.Tensor | np.ndarray | Sequence[float] | None
MAX_CHANNELS = 64  # A second axis this short is channels, and not time.


def open_batch(wavs: Waveforms, wav_lens: Lengths = None) -> list[AudioSource]:
    """Return an audio source for each row of a padded 16 kHz batch.

    ``wavs`` is [batch, time] or [time], of floats, int16 or int32.
    ``wav_lens`` has each row's length relative to the longest, in (0, 1].
    """
    rows = _convert_to_float_rows(wavs)
    if wav_lens is None:
        wav_lens = np.ones(len(rows))
    try:
        lens = torch.as_tensor(wav_lens, dtype=torch.float64).flatten().tolist()
    except TypeError, ValueError, RuntimeError:
        lens = []
    if len(lens) != len(rows) or not all(0 < length <= 1 for length in lens):
        raise AudioError(
            "wav_lens must have one relative length in (0, 1] for each row: "
            "its sample count divided by that of the longest row"
        )
    return [
        _open_row(f"batch row {index}", row, round(lens[index] * len(row)))
        for index, row in enumerate(rows)
    ]


def _convert_to_float_rows(wavs: Waveforms) -> np.ndarray:
    if isinstance(wavs, torch.Tensor):
        wavs = wavs.detach().cpu()
        wavs = (wavs.float() if wavs.is_floating_point() else wavs).numpy()
    if not isinstance(wavs, np.ndarray):
        raise AudioError(
            f"wavs must be a tensor or a NumPy array, got {type(wavs).__name__}"
        )
    shape = list(wavs.shape)
    if wavs.ndim not in (1, 2) or not wavs.size:
        raise AudioError(f"wavs must have shape [batch, time], got {shape}")
    if wavs.ndim == 2 and shape[1] <= MAX_CHANNELS:
        raise AudioError(
            f"wavs must have shape [batch, time], but {shape} looks like "
            "[time, channels]; load_audio reads any file as 16 kHz mono"
        )
    rows = np.atleast_2d(wavs).astype(np.float32, copy=False)
    if wavs.dtype.kind == "f":
        return rows
    if wavs.dtype.kind == "i" and wavs.itemsize in (2, 4):
        return rows / np.float32(2 ** (8 * wavs.itemsize - 1))
    raise AudioError(
        f"wavs has unsupported dtype {wavs.dtype}; pass int16, int32, or "
        "floats from -1 to 1"
    )


def _open_row(name: str, row: np.ndarray, length: int) -> AudioSource:
    samples = require_finite_samples(row[:length], name)
    is_protected = waveforms.starts_with_payload(samples)
    if is_protected:
        # A float32 relative length is off by a few samples in a long batch, so
        # round to half frames, the length of a blind file. Also drop trailing
        # zero frames, as wav_lens may be missing.
        frame = waveforms.FRAME_SAMPLES
        length = round(2 * length / frame) * frame // 2
        while length > frame and not row[length - frame : length].any():
            length -= frame
    return AudioSource(name, [row[:length]], is_protected)
