"""Keep the coarse intonation and timing of a source, and replace the detail."""

import torch
from scipy.ndimage import gaussian_filter1d

from speechbrain_privacy.anonymization.vocoder import interpolate_columns
from speechbrain_privacy.anonymization.voices import sample_uniform

MIN_STRENGTH, DEFAULT_STRENGTH, MAX_STRENGTH = 0.0, 1.0, 4.0
# Times are in frames of 10 ms.
_MIN_SMOOTHING_FRAMES, _SMOOTHING_FRAMES_PER_STRENGTH = 2, 10
_KNOT_FRAMES = 30
_SHIFT_FRAMES_PER_STRENGTH, MAX_SHIFT_FRAMES = 4, 8
_MAX_LOG_DEVIATION = 0.6


def blend_pitch(
    predicted: torch.Tensor,
    source: torch.Tensor,
    is_voiced: torch.Tensor,
    strength: float,
) -> torch.Tensor:
    """Move the slow changes of the ``predicted`` log pitch toward ``source``.

    ``source`` is relative to its speaker's mean, and is used where
    ``is_voiced``. At ``MAX_STRENGTH``, it has no effect.
    """
    if not is_voiced.any():
        return predicted
    source = source.clamp(-_MAX_LOG_DEVIATION, _MAX_LOG_DEVIATION)
    residual = source - predicted + predicted[is_voiced].mean()
    sigma = _MIN_SMOOTHING_FRAMES + _SMOOTHING_FRAMES_PER_STRENGTH * strength
    rows = torch.stack([residual * is_voiced, is_voiced]).numpy()
    sums, weights = torch.from_numpy(gaussian_filter1d(rows, sigma))
    return predicted + (1 - strength / MAX_STRENGTH) * sums / (weights + 0.01)


def sample_time_warp(frame_count: int, strength: float) -> torch.Tensor:
    """Return the increasing source position of each of ``frame_count`` frames.

    The first and last stay fixed, and none moves over ``MAX_SHIFT_FRAMES``.
    """
    interval_count = max(frame_count // _KNOT_FRAMES, 1)
    limit = min(_SHIFT_FRAMES_PER_STRENGTH * strength, MAX_SHIFT_FRAMES)
    shifts = limit * sample_uniform(interval_count + 1)
    shifts[[0, -1]] = 0
    positions = torch.linspace(0, interval_count, frame_count)
    frame_shifts = interpolate_columns(shifts[None], positions[None])[0]
    return torch.arange(frame_count) + frame_shifts
