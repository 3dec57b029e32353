"""Transcribe speech with word times, by running Whisper in CTranslate2."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np

from speechbrain_privacy.audio.samples import SAMPLE_RATE
from speechbrain_privacy.audio.segments import (
    Cue,
    Span,
    mask_blocks,
    merge_segments,
    to_recording_time,
)
from speechbrain_privacy.audio.speech_runs import (
    SECTION_FRAMES,
    SpeechRun,
    iterate_speech_runs,
)
from speechbrain_privacy.audio.voice_activity import FRAME_SAMPLES
from speechbrain_privacy.formats.audio_source import open_audio
from speechbrain_privacy.utils.extras import require_extras
from speechbrain_privacy.utils.files import Pathlike

DEFAULT_TRANSCRIBER = "openai/whisper-small"
WINDOW_SAMPLES = SECTION_FRAMES * FRAME_SAMPLES  # Whisper's input is 30 s.
_MARGIN_FRAMES = 8


class TranscriptionStream:
    """Transcribes the blocks of one recording, in constant memory.

    Pauses are removed, so each of Whisper's windows has only speech: that is
    faster, and avoids hallucination on silence. The arguments are those of
    ``transcribe``. The model is loaded for the first window.
    """

    def __init__(
        self,
        transcriber: str = DEFAULT_TRANSCRIBER,
        language: str | None = None,
    ) -> None:
        self.transcriber, self.language = transcriber, language
        self.speech_spans: list[Span] = []
        """The times of the audio that has been passed to Whisper."""
        self._words: list[Cue] = []
        self._blocks: list[np.ndarray] = []
        self._runs: list[SpeechRun] = []
        self._offset = self._pending_count = 0
        self._language_scores: dict[str, float] = defaultdict(float)

    def add_block(self, block: np.ndarray) -> None:
        """Append ``block`` to the recording."""
        self._blocks.append(block)
        self._pending_count += len(block)
        if self._pending_count >= WINDOW_SAMPLES:
            self._detect_speech(self._pending_count % WINDOW_SAMPLES)

    def finish_stream(self) -> list[Cue]:
        """Transcribe the remaining audio, and return a cue for every word."""
        if self._pending_count:
            self._detect_speech(0)
        self._transcribe_runs()
        return self._words

    def choose_language(
        self, probabilities: Mapping[str, float], sample_count: int
    ) -> str:
        """Add a window's ``probabilities``, and return the likeliest so far."""
        scores = self._language_scores
        for code, probability in probabilities.items():
            scores[code] += probability * sample_count
        return max(scores, key=scores.__getitem__)

    def _detect_speech(self, remainder_count: int) -> None:
        samples = np.concatenate(self._blocks)
        samples, remainder = np.split(samples, [len(samples) - remainder_count])
        for runs in iterate_speech_runs([samples], "silero", _MARGIN_FRAMES):
            for offset, run_samples in runs:
                self._add_run(SpeechRun(self._offset + offset, run_samples))
        self._offset += len(samples)
        self._blocks, self._pending_count = [remainder.copy()], remainder_count

    def _add_run(self, run: SpeechRun) -> None:
        if self._runs:
            # Rejoin a run that spans two sections, so that no word is cut.
            offset, samples = self._runs[-1]
            is_contiguous = offset + len(samples) == run.offset
            if (
                is_contiguous
                and len(samples) + len(run.samples) <= WINDOW_SAMPLES
            ):
                self._runs.pop()
                run = SpeechRun(offset, np.concatenate([samples, run.samples]))
        if sum(len(r.samples) for r in [*self._runs, run]) > WINDOW_SAMPLES:
            self._transcribe_runs()
        self._runs.append(run)

    def _transcribe_runs(self) -> None:
        runs, self._runs = self._runs, []
        if not runs:
            return
        require_extras("words")
        from speechbrain_privacy.features.whisper_runtime import load_runtime

        runtime = load_runtime(self.transcriber)
        samples = np.concatenate([run.samples for run in runs])
        window = runtime.encode_window(samples)
        if not (language := self.language):
            probabilities = runtime.detect_language(window)
            language = self.choose_language(probabilities, len(samples))
        segments = tuple(
            (offset / SAMPLE_RATE, (offset + len(part)) / SAMPLE_RATE)
            for offset, part in runs
        )
        self.speech_spans += segments
        for word in runtime.decode_words(window, language):
            start, end = to_recording_time((word.start, word.end), segments)
            span = round(min(start, end), 2), round(end, 2)
            self._words.append(Cue(*span, word.text))


def transcribe(
    path: Pathlike,
    transcriber: str = DEFAULT_TRANSCRIBER,
    language: str | None = None,
    segments: Iterable[Span] | None = None,
    channel: int | None = None,
) -> list[Cue]:
    """Return the words in a recording. They are as private as the audio.

    Arguments
    ---------
    path : str or Path
        A recording.
    transcriber : str
        The Hub ID or directory of a Whisper model, in transformers' format.
    language : str, optional
        A code such as "it". By default it is detected.
    segments : list of (start, end), optional
        The times to transcribe, such as one speaker's from ``diarize``.
    channel : int, optional
        The channel to transcribe, counted from 1.

    Returns
    -------
    list of Cue
        Each word's ``start`` and ``end`` in seconds, and its ``text``. Joining
        the texts gives the transcript, because they include their spaces.
    """
    stream = TranscriptionStream(transcriber, language)
    blocks = open_audio(path, channel=channel).read_clear_blocks()
    spans = None if segments is None else merge_segments(segments)
    for block in mask_blocks(blocks, spans):
        stream.add_block(block)
    return stream.finish_stream()
