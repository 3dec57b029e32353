"""Find the spans of identifying words, in a source and in its conversion."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from math import ceil, floor
from typing import NamedTuple

import numpy as np

from speechbrain_privacy.anonymization.entities import EntityTagger
from speechbrain_privacy.anonymization.patterns import (
    FUNCTION_WORDS,
    match_patterns,
)
from speechbrain_privacy.anonymization.redact_list import (
    RedactList,
    RedactListSource,
    normalize_word,
)
from speechbrain_privacy.anonymization.word_spans import (
    get_padded_span,
    transcribe_english,
)
from speechbrain_privacy.audio.samples import SAMPLE_RATE
from speechbrain_privacy.audio.segments import (
    Cue,
    Segments,
    find_overlapping,
    mask_blocks,
    measure_overlap,
    merge_segments,
    pad_segments,
    subtract_segments,
)
from speechbrain_privacy.formats.redactions import Redaction
from speechbrain_privacy.utils.errors import RedactionError
from speechbrain_privacy.utils.extras import require_extras
from speechbrain_privacy.utils.hashing import compute_digest

MAX_PASS_COUNT = 6
_VERSION = 1  # Increment it when a change alters what is removed.
_MIN_AUDIBLE_SECONDS = 0.1
_MAX_FUNCTION_WORD_SECONDS = 0.4  # A longer cue may include skipped speech.
_CONTEXT_SECONDS = 3.0
_FADE_SECONDS = 0.01
# A placeholder keeps "my name is" from applying to the word after a silence.
_PLACEHOLDERS = {
    "name": "John,",
    "place": "London,",
    "date": "yesterday,",
    "number": "100,",
    "listed": "it,",
}


class SourceFindings(NamedTuple):
    """The result of the first pass."""

    redactions: Sequence[Redaction]
    function_word_spans: Segments = ()
    """The times of words such as "how can I", which are not names."""


class Redactor:
    """Finds names, places, dates, long numbers and ``redact_list``."""

    def __init__(self, redact_list: RedactListSource = None) -> None:
        require_extras("redaction")
        self._redact_list = RedactList(redact_list)
        self._tagger = EntityTagger()
        self.identifier = compute_digest(_VERSION, self._redact_list.entries)

    def inspect_source(
        self, blocks: Iterable[np.ndarray], name: object
    ) -> SourceFindings:
        """Return the findings for ``blocks``, which are iterated twice.

        Raises ``RedactionError`` unless the recording ``name`` is in English.
        """
        words, omissions = transcribe_english(blocks, name, True)
        redactions = self.find_redactions(words)
        function_word_spans = merge_segments(
            (max(word.start, word.end - _MAX_FUNCTION_WORD_SECONDS), word.end)
            for word in words
            if word.start < word.end
            and normalize_word(word.text) in FUNCTION_WORDS
        )
        if omissions:  # Whisper transcribes a skipped phrase when it is alone.
            blocks = mask_blocks(blocks, omissions)
            if omitted_words := transcribe_english(blocks, name, False).words:
                additions = self.find_redactions(
                    [*words, *omitted_words], redactions
                )
                redactions += _exclude_masked_audio(
                    additions, omitted_words, omissions
                )
        return SourceFindings(redactions, function_word_spans)

    def inspect_output(
        self,
        converted: Iterable[np.ndarray],
        findings: SourceFindings,
        name: object,
    ) -> list[Redaction]:
        """Return the redactions of ``findings``, and those in ``converted``.

        The second pass covers the entire output, and a later one only the
        context of the new redactions. Raises ``RedactionError`` if pass
        ``MAX_PASS_COUNT`` still finds any.
        """
        redactions, segments = list(findings.redactions), None
        for pass_number in range(2, MAX_PASS_COUNT + 1):
            blocks = silence_blocks(converted, redactions)
            blocks = mask_blocks(blocks, segments)
            words = transcribe_english(blocks, name, False).words
            additions = self.find_redactions(
                words, redactions, pass_number, findings.function_word_spans
            )
            if not additions:
                return sorted(redactions)
            additions = _exclude_masked_audio(additions, words, segments)
            redactions += additions
            segments = pad_segments(get_spans(additions), _CONTEXT_SECONDS)
        raise RedactionError(
            f"{name}: identifying words remain near {additions[0].start:.0f} s "
            f"after {MAX_PASS_COUNT} passes, so it has no output; try again, "
            "or exclude that part with --segments"
        )

    def find_redactions(
        self,
        words: Sequence[Cue],
        earlier: Sequence[Redaction] = (),
        pass_number: int = 1,
        function_word_spans: Segments = (),
    ) -> list[Redaction]:
        """Return the identifying ``words`` that ``earlier`` leaves audible.

        A name or place that is mostly in ``function_word_spans`` is ignored:
        after a silenced name, Whisper tends to hear the next words as one.
        """
        silence = get_spans(earlier)
        if not (words := [w for w in words if _is_audible(w, silence)]):
            return []
        placeholders = [
            Cue(r.start, (r.start + r.end) / 2, _PLACEHOLDERS[r.category])
            for r in earlier
        ]
        words = sorted([*words, *placeholders], key=lambda word: word.end)
        texts = [word.text.strip() for word in words]
        categories = self.categorize_words(texts)
        silenced_words = set(placeholders)
        for index, word in enumerate(words):
            overlap = measure_overlap(function_word_spans, word.start, word.end)
            is_misheard = categories[index] in ("name", "place") and (
                2 * overlap > _measure_audible_seconds(word, silence)
            )
            if is_misheard or word in silenced_words:
                categories[index] = ""
        redactions = []
        for category, group in groupby(
            range(len(words)), categories.__getitem__
        ):
            if category:
                indices = list(group)
                span = get_padded_span(words, indices[0], indices[-1])
                text = " ".join(texts[index] for index in indices)
                redactions.append(Redaction(*span, category, text, pass_number))
        return redactions

    def categorize_words(self, words: Sequence[str]) -> list[str]:
        """Return the category of each of ``words``, or "" if it may remain."""
        if not words:
            return []
        words = self._tagger.restore_case(words)
        categories = [
            "listed" if is_listed else pattern_category or entity_category
            for is_listed, pattern_category, entity_category in zip(
                self._redact_list.match_words(words),
                match_patterns(words),
                self._tagger.tag_words(words),
                strict=True,
            )
        ]
        # A name is removed at every mention, even where it has no cue.
        keys = [normalize_word(w) if w[0].isupper() else "" for w in words]
        pairs = list(zip(keys, categories, strict=True))
        names = {key for key, kind in pairs if kind == "name" and len(key) > 2}
        return [kind or ("name" if key in names else "") for key, kind in pairs]


def _exclude_masked_audio(
    redactions: list[Redaction], words: Sequence[Cue], segments: Segments | None
) -> list[Redaction]:
    """Split ``redactions`` where one of ``words`` spans a gap in ``segments``.

    Whisper received only ``segments``, so the word cannot be in the gap.
    """
    if segments is None:
        return redactions
    gaps = [
        (start, end)
        for word in words
        for (_, start), (end, _) in pairwise(
            find_overlapping(segments, word.start, word.end)
        )
    ]
    return [
        replace(
            redaction, start=floor(100 * start) / 100, end=ceil(100 * end) / 100
        )
        for redaction in redactions
        for start, end in subtract_segments(get_spans([redaction]), gaps)
    ]


def _is_audible(word: Cue, silence: Segments) -> bool:
    """Return False for a word that Whisper has guessed within ``silence``."""
    seconds = _measure_audible_seconds(word, silence)
    return seconds >= min(_MIN_AUDIBLE_SECONDS, word.end - word.start)


def _measure_audible_seconds(word: Cue, silence: Segments) -> float:
    overlap = measure_overlap(silence, word.start, word.end)
    return word.end - word.start - overlap


def get_spans(redactions: Iterable[Redaction]) -> Segments:
    """Return the merged times of ``redactions``."""
    return merge_segments((r.start, r.end) for r in redactions)


def silence_blocks(
    blocks: Iterable[np.ndarray], redactions: Iterable[Redaction]
) -> Iterator[np.ndarray]:
    """Yield ``blocks`` with zeros in ``redactions``, and fades outside them."""
    spans = pad_segments(get_spans(redactions), _FADE_SECONDS)
    if not spans:
        yield from blocks
        return
    # A span at time 0 has no fade, because its padding was clipped.
    times = [
        time
        for start, end in spans
        for time in (start, start + _FADE_SECONDS, end - _FADE_SECONDS, end)
    ]
    gains = [gain for start, _ in spans for gain in (float(start > 0), 0, 0, 1)]
    position = 0
    for block in blocks:
        block_times = (position + np.arange(len(block))) / SAMPLE_RATE
        yield block * np.interp(block_times, times, gains).astype(np.float32)
        position += len(block)
