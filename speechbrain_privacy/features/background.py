"""Duration and background noise features, for detecting confounding."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from speechbrain_privacy.audio import SAMPLE_RATE, voice_activity
from speechbrain_privacy.audio.segments import Segments
from speechbrain_privacy.audio.speech_runs import split_sections
from speechbrain_privacy.corpora.recordings import Recording
from speechbrain_privacy.features.cache import FeatureCache, reread_blocks

_BAND_STARTS = [0, 2, 5, 10, 20, 40, 80, 120]  # In bins of 50 Hz.
_NOISE_QUANTILE = 0.05


def get_background_features(
    recording: Recording, cache: FeatureCache
) -> list[float]:
    """Return the log duration of ``recording``, and its log noise per band."""
    (row,) = cache.get_features(recording, "-room", _measure_noise(recording))
    return [round(value, 3) for value in row.tolist()]


def measure_background(
    path: Path, segments: Segments | None, channel: int | None
) -> list[float]:
    """Return ``get_background_features`` of a file, without a cache."""
    recording = Recording(
        "", path, "", "", "", segments=segments, channel=channel
    )
    (row,) = _measure_noise(recording)
    return [round(value, 3) for value in row.tolist()]


def _measure_noise(recording: Recording) -> Iterator[torch.Tensor]:
    """Yield one row. As a generator, it does no work on a cache hit."""
    frame_count, spectra = 1, []
    for frames, is_audible in split_sections(reread_blocks(recording)):
        frame_count += len(frames)
        if is_audible.any():
            powers = voice_activity.compute_frame_powers(frames[is_audible])
            bands = np.add.reduceat(powers, _BAND_STARTS, axis=1)
            totals = bands.sum(1)
            is_noise = totals <= np.quantile(totals, _NOISE_QUANTILE)
            spectra.append(bands[is_noise].mean(0))
    noise = np.median(spectra or np.zeros((1, len(_BAND_STARTS))), axis=0)
    seconds = frame_count * voice_activity.FRAME_SAMPLES / SAMPLE_RATE
    yield torch.from_numpy(np.log(np.r_[seconds, noise + 1e-12]))
