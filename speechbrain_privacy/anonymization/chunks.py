"""Cut a stream into chunks to convert, and assign their frames to speakers."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import torch

from speechbrain_privacy.anonymization.synthesizer import FEATURE_SAMPLES
from speechbrain_privacy.audio.samples import SAMPLE_RATE, resize_blocks
from speechbrain_privacy.audio.segments import Segments, find_overlapping

_MIN_SAMPLES, _MAX_SAMPLES = 6 * SAMPLE_RATE, 12 * SAMPLE_RATE
_LOOKAHEAD_SAMPLES = 3 * SAMPLE_RATE  # The minimum length of the last chunk.
_PAUSE_FRAMES = 5
_MARGIN_SECONDS = 0.2


def split_at_pauses(blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Regroup ``blocks`` into chunks of up to 16 s, cut at a quiet time."""
    pending = np.empty(0, np.float32)
    for block in resize_blocks(blocks, SAMPLE_RATE):
        pending = np.concatenate([pending, block], dtype=np.float32)
        if len(pending) > _MAX_SAMPLES + _LOOKAHEAD_SAMPLES:
            frames = pending[_MIN_SAMPLES:_MAX_SAMPLES].reshape(
                -1, FEATURE_SAMPLES
            )
            power = np.convolve(frames.var(1), np.ones(_PAUSE_FRAMES), "valid")
            index = power.argmin() + _PAUSE_FRAMES // 2
            chunk, pending = np.split(
                pending, [_MIN_SAMPLES + index * FEATURE_SAMPLES]
            )
            yield chunk
    if len(pending):
        yield pending


def assign_frames(
    turns: Sequence[Segments], offset: int, frame_count: int
) -> torch.Tensor:
    """Return the speaker of each feature frame from the sample ``offset``.

    That is the index of the nearest of ``turns`` within 0.2 s, or -1.

    Example
    -------
    >>> assign_frames([((0.0, 0.1),), ((0.7, 1.0),)], 0, 50)[::10].tolist()
    [0, 0, -1, 1, 1]
    """
    times = (offset + FEATURE_SAMPLES * np.arange(frame_count)) / SAMPLE_RATE
    distances = np.full((len(turns) + 1, frame_count), np.inf)
    distances[0] = _MARGIN_SECONDS
    limits = times[0] - _MARGIN_SECONDS, times[-1] + _MARGIN_SECONDS
    for row, segments in zip(distances[1:], turns, strict=True):
        for start, end in find_overlapping(segments, *limits):
            np.minimum(row, np.maximum(start - times, times - end), out=row)
    return torch.from_numpy(distances.argmin(0) - 1)
