"""Detect the speech in a recording, and split it into windows."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from speechbrain_privacy.audio import voice_activity
from speechbrain_privacy.audio.samples import SAMPLE_RATE, resize_blocks
from speechbrain_privacy.audio.speech_runs import SECTION_FRAMES, split_sections
from speechbrain_privacy.audio.voice_activity import FRAME_SAMPLES

_MARGIN_FRAMES = 5  # On each side of speech; counted as speech.
_CONTEXT_FRAMES = 25  # On each side of speech; included, but not counted.
_MIN_SPEECH_FRAMES = 15


class _FrameGroup(NamedTuple):
    frames: np.ndarray
    """Each row has a frame's samples, and then its index in the recording."""
    speech_count: int


class Window(NamedTuple):
    """A window's samples, and its start and end times in seconds."""

    samples: np.ndarray
    start: float
    end: float


def extract_speech_windows(
    blocks: Iterable[np.ndarray], seconds: float, detector: str
) -> Iterator[Window]:
    """Split ``blocks`` into peak-normalized windows of ``seconds`` of speech.

    ``detector`` is a key of ``DETECTORS``. Pauses do not count towards a
    window, so the window count does not reveal them. Up to 0.5 s around the
    speech is included as context. The last window takes the remainder, so no
    speech is dropped. Memory use is independent of the recording's length.
    """
    window_frames = round(seconds * SAMPLE_RATE / FRAME_SAMPLES)
    sections = resize_blocks(_drop_digital_silence(blocks), SECTION_FRAMES)
    groups: Iterator = (_FrameGroup(frames, len(frames)) for frames in sections)
    groups = _merge_short_tail(groups, SECTION_FRAMES)
    groups = _group_speech_frames(groups, window_frames, detector)
    for frames, speech_count in _merge_short_tail(groups, window_frames):
        if speech_count >= _MIN_SPEECH_FRAMES:
            samples, indices = frames[:, :-1], frames[:, -1]
            start = int(indices[0]) * FRAME_SAMPLES / SAMPLE_RATE
            end = (int(indices[-1]) + 1) * FRAME_SAMPLES / SAMPLE_RATE
            yield Window(samples.ravel() / np.abs(samples).max(), start, end)


def _drop_digital_silence(blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Yield indexed frames, except zeros, which would bias the noise floor."""
    for section_index, (frames, mask) in enumerate(split_sections(blocks)):
        offset = section_index * SECTION_FRAMES
        indices = np.arange(len(frames), dtype=np.float32) + offset
        yield np.column_stack([frames, indices])[mask]


def _group_speech_frames(
    sections: Iterable[_FrameGroup], window_frames: int, detector: str
) -> Iterator[_FrameGroup]:
    """Drop pauses, and split after every ``window_frames`` frames of speech."""
    pending = np.empty((0, FRAME_SAMPLES + 1), np.float32)
    is_speech = np.empty(0, bool)
    for frames, _ in sections:
        mask = voice_activity.DETECTORS[detector](frames[:, :-1])
        in_margin = (
            voice_activity.compute_moving_average(mask, _MARGIN_FRAMES) > 0
        )
        in_context = (
            voice_activity.compute_moving_average(mask, _CONTEXT_FRAMES) > 0
        )
        pending = np.concatenate([pending, frames[in_context]])
        is_speech = np.concatenate([is_speech, in_margin[in_context]])
        start = 0
        for end in np.flatnonzero(is_speech)[window_frames::window_frames]:
            yield _FrameGroup(pending[start:end], window_frames)
            start = int(end)
        pending, is_speech = pending[start:], is_speech[start:]
    yield _FrameGroup(pending, int(is_speech.sum()))


def _merge_short_tail(
    groups: Iterable[_FrameGroup], size: int
) -> Iterator[_FrameGroup]:
    """Merge a last group of under half of ``size`` into the previous one."""
    previous = None
    for frames, speech_count in groups:
        if previous is not None and speech_count < size // 2:
            frames = np.concatenate([previous.frames, frames])
            speech_count += previous.speech_count
        elif previous is not None:
            yield previous
        previous = _FrameGroup(frames, speech_count)
    if previous is not None:
        yield previous
