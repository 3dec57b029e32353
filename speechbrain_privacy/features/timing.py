"""Pause and speaking rate features, which per-window features lack."""

from collections.abc import Iterable, Iterator
from itertools import tee

import numpy as np
import scipy  # Submodules load lazily, and scipy.signal is slow to import.

from speechbrain_privacy.audio import SAMPLE_RATE, voice_activity
from speechbrain_privacy.audio.speech_runs import detect_speech, split_sections
from speechbrain_privacy.features.auxiliary import AuxiliaryFeatureExtractor
from speechbrain_privacy.formats.audio_source import AudioSource

# A head regularizes all features equally, so each statistic is repeated to
# have any weight among thousands of other features.
_REPEAT_COUNT = 96
_FRAME_SECONDS = voice_activity.FRAME_SAMPLES / SAMPLE_RATE
_MIN_PAUSE_SECONDS, _MAX_PAUSE_SECONDS, _MIN_TURN_SECONDS = 0.2, 5.0, 0.3
_SYLLABLE_PEAK_OPTIONS = {"distance": 5, "prominence": 3.0, "wlen": 25}
_SILENCE, _PARTICIPANT, _OTHER_SPEAKER = range(3)


class PauseFeatureExtractor(AuxiliaryFeatureExtractor):
    """Eight statistics of the participant's pauses, latency and syllable rate.

    Speech outside ``source.segments`` is attributed to another speaker.
    """

    size = 8 * _REPEAT_COUNT

    def __init__(self, source: AudioSource, speech_detector: str) -> None:
        super().__init__(source, speech_detector)
        self._speech_masks: list[np.ndarray] = []
        self._levels: list[np.ndarray] = []

    def observe_blocks(
        self, blocks: Iterable[np.ndarray]
    ) -> Iterator[np.ndarray]:
        """Yield each of ``blocks`` after analyzing the sections it overlaps."""
        blocks, lookahead = tee(blocks)
        sections = split_sections(lookahead)
        lookahead_samples = 0
        for block in blocks:
            while lookahead_samples < len(block):
                frames, is_audible = next(sections)
                self._speech_masks.append(
                    detect_speech(frames, is_audible, self.speech_detector)
                )
                self._levels.append(voice_activity.estimate_levels(frames))
                lookahead_samples += frames.size
            lookahead_samples -= len(block)
            yield block

    def compute_features(self) -> np.ndarray:
        """Return the logarithms of the statistics, as float32 [size]."""
        frame_labels = self._label_frames()
        labels, seconds = _encode_runs(frame_labels)
        is_gap = (labels[1:-1] == _SILENCE) & (labels[2:] == _PARTICIPANT)
        durations = seconds[1:-1].clip(max=_MAX_PAUSE_SECONDS)
        latencies = durations[is_gap & (labels[:-2] == _OTHER_SPEAKER)]
        pauses = durations[is_gap & (labels[:-2] == _PARTICIPANT)]
        pauses = pauses[pauses >= _MIN_PAUSE_SECONDS]
        speech_time = max(seconds[labels == _PARTICIPANT].sum(), _FRAME_SECONDS)
        levels = np.concatenate(self._levels)
        peaks, _ = scipy.signal.find_peaks(levels, **_SYLLABLE_PEAK_OPTIONS)
        syllable_count = (frame_labels[peaks] == _PARTICIPANT).sum()
        pauses_or_zero = pauses if len(pauses) else np.zeros(1)
        statistics = [
            pauses.sum() / speech_time,
            len(pauses) / speech_time,
            pauses_or_zero.mean(),
            np.quantile(pauses_or_zero, 0.9),
            pauses_or_zero.std(),
            np.median(latencies) if len(latencies) else 0.0,
            syllable_count / speech_time,
            syllable_count / (speech_time + pauses.sum()),
        ]
        features = np.log(np.add(statistics, 0.1)).astype(np.float32)
        return features.repeat(_REPEAT_COUNT)

    def _label_frames(self) -> np.ndarray:
        """Label each frame as silence, the participant or another speaker."""
        is_speech = np.concatenate(self._speech_masks)
        in_segment = np.full(len(is_speech), self.source.segments is None)
        for span in self.source.segments or ():
            start, end = (round(time / _FRAME_SECONDS) for time in span)
            in_segment[start:end] = True
        speakers = np.where(in_segment, _PARTICIPANT, _OTHER_SPEAKER)
        labels, seconds = _encode_runs(speakers * is_speech)
        # Segment bounds are imprecise, so ignore brief speech outside them.
        is_brief = seconds < _MIN_TURN_SECONDS
        labels[(labels == _OTHER_SPEAKER) & is_brief] = _SILENCE
        return labels.repeat(np.rint(seconds / _FRAME_SECONDS).astype(int))


def _encode_runs(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Run-length encode frame ``labels``, as values and seconds."""
    starts = np.flatnonzero(np.diff(labels, prepend=-1))
    return labels[starts], np.diff(starts, append=len(labels)) * _FRAME_SECONDS
