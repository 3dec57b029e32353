"""Measure which words of Harper Valley's calls are silent after anonymize."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import astuple
from itertools import groupby
from pathlib import Path
from unittest.mock import patch

import numpy as np
from context import BenchmarkContext
from conversations import list_calls
from registry import Rows, register_benchmark
from word_alignment import align_call

from speechbrain_privacy.anonymization import redaction
from speechbrain_privacy.anonymization.word_spans import (
    Transcript,
    transcribe_english,
)
from speechbrain_privacy.audio import SAMPLE_RATE
from speechbrain_privacy.audio.segments import (
    Cue,
    Segments,
    measure_overlap,
    merge_segments,
)
from speechbrain_privacy.formats.audio_source import open_audio
from speechbrain_privacy.formats.waveforms import FULL_SCALE
from speechbrain_privacy.pipelines.anonymized.speech_anonymizer import (
    SpeechAnonymizer,
)
from speechbrain_privacy.utils.errors import RedactionError
from speechbrain_privacy.utils.files import write_text

CALL_COUNT = 15
_MIN_REMOVED_FRACTION, _MIN_LOST_FRACTION = 0.9, 0.5
_NUMBER_WORDS = set(
    "o oh zero one two three four five six seven eight nine hundred".split()
)
# The places in the callers' scripts, and in the name of the bank.
_PLACE_WORDS = set(
    "harper valley main first street forest ranch california oregon".split()
)


@register_benchmark(
    "redaction",
    {
        "Silenced by": "{}",
        "Calls": "{}",
        "Words of names removed": "{:.1%} of {}",
        "Digits removed": "{:.1%} of {}",
        "Other words lost": "{:.1%} of {}",
    },
)
def measure_redaction(context: BenchmarkContext) -> Rows:
    """Score the makers' transcripts, which wav2vec 2.0 aligns to the audio."""
    anonymizer = SpeechAnonymizer(device=context.device)
    counts: dict[str, Counter] = {}
    call_count = 0
    for call in list_calls(context.corpora_directory, "test")[:CALL_COUNT]:
        path = Path(call["path"])
        try:
            with cache_transcripts(context.cache_directory):
                speech = anonymizer.anonymize_source(open_audio(path))
        except RedactionError as error:
            print(f"Refused: {error}")
            continue
        call_count += 1
        words = read_alignment(path, context.cache_directory)
        first_pass = [r for r in speech.redactions if r.pass_number == 1]
        for title, silence in {
            "The first pass": redaction.get_spans(first_pass),
            "All passes": redaction.get_spans(speech.redactions),
            "All passes, or speech detection": find_silence(
                np.concatenate(list(speech.read_blocks()))
            ),
        }.items():
            outcomes = score_words(call, words, silence)
            counts.setdefault(title, Counter()).update(o[:2] for o in outcomes)
    for title, counter in counts.items():
        cells = []
        for kind in "name", "digit", "other":
            total = counter[kind, True] + counter[kind, False]
            cells.append([counter[kind, True] / total, total])
        yield title, call_count, *cells


def cache_transcripts(cache_directory: Path) -> AbstractContextManager:
    """Make the redactor reuse the transcript of identical samples."""

    def transcribe_cached(
        blocks: Iterable[np.ndarray], name: object, verify_language: bool
    ) -> Transcript:
        samples = np.concatenate(list(blocks))
        digest = hashlib.sha256(samples.tobytes()).hexdigest()
        entry = cache_directory / "transcripts" / f"{digest}.json"
        if not entry.exists():
            transcript = transcribe_english([samples], name, verify_language)
            write_text(entry, json.dumps(transcript, default=astuple))
        words, omissions = json.loads(entry.read_text())
        return Transcript([Cue(*w) for w in words], merge_segments(omissions))

    return patch.object(redaction, "transcribe_english", transcribe_cached)


def read_alignment(path: Path, cache_directory: Path) -> list[Cue]:
    """Return ``align_call(path)``, cached in ``cache_directory``."""
    entry = cache_directory / "alignments" / f"{path.stem}.json"
    if not entry.exists():
        write_text(entry, json.dumps(align_call(path), default=astuple))
    return [Cue(*fields) for fields in json.loads(entry.read_text())]


def find_silence(samples: np.ndarray) -> Segments:
    """Return the runs of at least 20 ms that are zeros in a 16-bit file."""
    is_zero = np.abs(samples) < 0.5 / FULL_SCALE
    edges = np.flatnonzero(np.diff(is_zero, prepend=False, append=False))
    runs = (edges.reshape(-1, 2) / SAMPLE_RATE).tolist()
    return tuple((start, end) for start, end in runs if end - start >= 0.02)


def score_words(
    call: dict[str, str], words: Sequence[Cue], silence: Segments
) -> Iterator[tuple[str, bool, Cue]]:
    """Yield the kind of each word, whether it is silenced, and the word."""
    names = f"{call['agent_name']} {call['caller_name']}".lower().split()
    for is_number, group in groupby(words, lambda w: w.text in _NUMBER_WORDS):
        run = list(group)
        for word in run:
            kind = "other"
            if word.text in names:
                kind = "name"
            elif is_number and len(run) >= 3:
                kind = "digit"
            elif word.text in _PLACE_WORDS:
                kind = "place"
            overlap = measure_overlap(silence, word.start, word.end)
            fraction = overlap / (word.end - word.start)
            if kind == "other":
                yield kind, fraction > _MIN_LOST_FRACTION, word
            else:
                yield kind, fraction >= _MIN_REMOVED_FRACTION, word
