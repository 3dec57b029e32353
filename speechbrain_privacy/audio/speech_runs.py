"""Find the continuous runs of speech in a stream of samples."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import scipy

from speechbrain_privacy.audio import voice_activity
from speechbrain_privacy.audio.samples import resize_blocks
from speechbrain_privacy.audio.voice_activity import FRAME_SAMPLES

SECTION_FRAMES = 1500
"""The detector processes 30 s at a time."""
_SILENCE_THRESHOLD = 1.5 / 32768  # Digital silence: zeros, or dither.
_MIN_RUN_FRAMES = 8


class SpeechRun(NamedTuple):
    """Speech with no pause, and the index of its first sample."""

    offset: int
    samples: np.ndarray


def split_sections(
    blocks: Iterable[np.ndarray],
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield each 30 s as [frames, samples], with a mask of nonsilent frames."""
    for block in resize_blocks(blocks, SECTION_FRAMES * FRAME_SAMPLES):
        padded = np.pad(block, (0, -len(block) % FRAME_SAMPLES))
        frames = padded.reshape(-1, FRAME_SAMPLES)
        yield frames, np.abs(frames).max(axis=1) > _SILENCE_THRESHOLD


def detect_speech(
    frames: np.ndarray, is_audible: np.ndarray, detector: str
) -> np.ndarray:
    """Return the speech mask of an item of ``split_sections``."""
    mask = np.zeros(len(frames), bool)
    if is_audible.any():
        mask[is_audible] = voice_activity.DETECTORS[detector](
            frames[is_audible]
        )
    return mask


def iterate_speech_runs(
    blocks: Iterable[np.ndarray],
    detector: str = "silero",
    margin_frames: int = 2,
) -> Iterator[list[SpeechRun]]:
    """Yield the runs of each section of ``blocks`` that has any.

    A run extends by ``margin_frames`` on each side, which closes short pauses.
    """
    offset = 0
    for frames, is_audible in split_sections(blocks):
        mask = detect_speech(frames, is_audible, detector)
        mask = voice_activity.compute_moving_average(mask, margin_frames) > 0
        runs = [
            SpeechRun(offset + rows.start * FRAME_SAMPLES, frames[rows].ravel())
            for (rows,) in scipy.ndimage.find_objects(
                scipy.ndimage.label(mask)[0]
            )
            if rows.stop - rows.start >= _MIN_RUN_FRAMES
        ]
        offset += frames.size
        if runs:
            yield runs
