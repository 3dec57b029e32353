"""Transcribe for redaction, and correct for Whisper's errors in time."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from speechbrain_privacy.audio.samples import SAMPLE_RATE
from speechbrain_privacy.audio.segments import (
    Cue,
    Segments,
    Span,
    subtract_segments,
)
from speechbrain_privacy.features.transcription import TranscriptionStream
from speechbrain_privacy.utils.errors import RedactionError

LANGUAGE = "en"
_MIN_DETECTION_SAMPLES = 3 * SAMPLE_RATE
# Whisper's times are early, by up to 0.6 s for the end of a phrase.
_MIN_MARGINS, _MAX_MARGINS = (0.0, 0.25), (0.2, 0.9)
_SECONDS_PER_CHARACTER, _MIN_OMISSION_SECONDS = 0.12, 0.6


class Transcript(NamedTuple):
    """The words of a recording, and the speech that they do not account for."""

    words: list[Cue]
    omissions: Segments


class _EnglishStream(TranscriptionStream):
    """Raises ``RedactionError`` for speech in another language.

    Whisper would translate such speech, with incorrect word times.
    """

    def __init__(self, name: object) -> None:
        super().__init__()
        self._name = name

    def choose_language(
        self, probabilities: Mapping[str, float], sample_count: int
    ) -> str:
        """Return English, if the recording and any long window are in it."""
        language = super().choose_language(probabilities, sample_count)
        if sample_count >= _MIN_DETECTION_SAMPLES:
            language = max(probabilities, key=probabilities.__getitem__)
        if language != LANGUAGE:
            raise RedactionError(
                f"{self._name}: has speech in the language {language!r}, but "
                "only English can be redacted; --no-redact (redact=False) "
                "changes the voice and keeps all the words"
            )
        return language


def transcribe_english(
    blocks: Iterable[np.ndarray], name: object, verify_language: bool
) -> Transcript:
    """Transcribe the recording ``name``, whose samples are ``blocks``."""
    stream = TranscriptionStream(language=LANGUAGE)
    if verify_language:
        stream = _EnglishStream(name)
    for block in blocks:
        stream.add_block(block)
    words = [word for word in stream.finish_stream() if word.text.strip()]
    return Transcript(words, find_omissions(words, stream.speech_spans))


def find_omissions(words: Sequence[Cue], speech: Sequence[Span]) -> Segments:
    """Return the parts of ``speech`` that Whisper may have skipped.

    A skipped phrase follows the last word, or extends the next word's start.

    Example
    -------
    >>> find_omissions([Cue(0, 0.5, "Hi")], [(0, 0.6), (2, 4)])
    ((2.0, 4.0),)
    """
    covered = []
    for word in words:
        start = word.start
        if not any(map(str.isdigit, word.text)):  # Figures take long to say.
            duration = _SECONDS_PER_CHARACTER * len(word.text)
            start = max(start, word.end - duration)
        covered.append((start, word.end + _MIN_MARGINS[1]))
    return tuple(
        (start, end)
        for start, end in subtract_segments(speech, covered)
        if end - start >= _MIN_OMISSION_SECONDS
    )


def get_padded_span(words: Sequence[Cue], first: int, last: int) -> Span:
    """Return the span from word ``first`` to ``last``, with margins.

    A margin is longer where there is a pause, since it then costs no word.
    """
    start = min(word.start for word in words[first : last + 1])
    end = words[last].end
    pauses = (
        start - words[first - 1].end - _MAX_MARGINS[1] if first else start,
        words[last + 1].start - end if last + 1 < len(words) else np.inf,
    )
    before, after = np.clip(pauses, _MIN_MARGINS, _MAX_MARGINS).tolist()
    return round(max(start - before, 0), 2), round(end + after, 2)
