"""Measure diarization and the choice of the participant, on test speakers."""

import os
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import soundfile
from context import BenchmarkContext
from conversations import (
    PARTICIPANT,
    Conversation,
    iterate_calls,
    iterate_interviews,
    iterate_monologues,
)
from registry import Rows, register_benchmark
from timers import CLI, time_call, time_process

from speechbrain_privacy import inference
from speechbrain_privacy.audio import SAMPLE_RATE, read_audio, read_duration
from speechbrain_privacy.audio.segments import (
    Span,
    measure_overlap,
    merge_segments,
)
from speechbrain_privacy.corpora.librispeech import load_librispeech
from speechbrain_privacy.diarization.clustering import Cells
from speechbrain_privacy.diarization.diarizer import embed_recording
from speechbrain_privacy.diarization.participant import ParticipantFinder
from speechbrain_privacy.formats.audio_source import AudioSource
from speechbrain_privacy.utils.errors import AudioError

INTERVIEW_COUNT, MONOLOGUE_COUNT = 60, 100


@register_benchmark(
    "diarization",
    {
        "Two speakers": "{}",
        "Caught": "{} of {}",
        "Confusion": "{:.1%}",
        "Confusion, `--num-speakers 2`": "{:.1%}",
        "With a sample: right, none, wrong": "{}, {}, {}",
    },
)
def measure_conversations(context: BenchmarkContext) -> Rows:
    """Score with pyannote.metrics: no collar, and without overlapped speech."""
    from pyannote.metrics.diarization import DiarizationErrorRate

    corpora, finder = context.corpora_directory, ParticipantFinder()
    for title, conversations in {
        "Calls": iterate_calls(corpora, "test"),
        "Same-sex interviews in a room": iterate_interviews(
            corpora, "test", INTERVIEW_COUNT
        ),
        "The same, with the sample from another room": iterate_interviews(
            corpora, "test", INTERVIEW_COUNT, changes_room=True
        ),
    }.items():
        metrics: dict[int | None, Any] = {
            n: DiarizationErrorRate(skip_overlap=True) for n in (None, 2)
        }
        is_caught, outcomes = [], []
        for conversation in conversations:
            cells = embed_recording([conversation.samples], finder.embedder)
            extent = [(0.0, len(conversation.samples) / SAMPLE_RATE)]
            for count, metric in metrics.items():
                turns = finder.diarize_cells(cells, count).turns
                metric(
                    _create_annotation(conversation.turns),
                    _create_annotation(dict(enumerate(turns))),
                    uem=_create_annotation({"": extent}).get_timeline(),
                )
                if count is None:
                    is_caught.append(len(turns) > 1)
            if conversation.interviewer_sample is not None:
                outcomes.append(
                    _judge_participant(context, conversation, cells)
                )
        yield (
            title,
            (sum(is_caught), len(is_caught)),
            *(m["confusion"] / m["total"] for m in metrics.values()),
            [outcomes.count(outcome) for outcome in (True, None, False)],
        )


@register_benchmark("one-voice", {"One speaker": "{}", "Flagged": "{} of {}"})
def measure_monologues(context: BenchmarkContext) -> Rows:
    """Count the recordings of one person in which a second voice is found."""
    finder = ParticipantFinder()
    acted = "CREMA-D", "BanglaSER", "CREMA-D", "EmoDB", "CREMA-D"
    for title, names, interleave in [
        ("Read speech", ("LibriSpeech", "speechocean762"), False),
        ("Acted emotion that changes 1 to 3 times", acted, False),
        ("Acted emotion that changes with each sentence", acted, True),
    ]:
        sources = (
            AudioSource("", [monologue.samples], False)
            for monologue in iterate_monologues(
                context.corpora_directory,
                "test",
                MONOLOGUE_COUNT,
                names,
                interleave,
            )
        )
        count = sum(len(finder.diarize_audio(s).turns) > 1 for s in sources)
        yield title, (count, MONOLOGUE_COUNT)


@register_benchmark(
    "diarization-speed",
    {
        "Length": "{} min",
        "Times real time": "{:.0f}",
        "Peak memory": "{:.2f} GB",
    },
    is_timed=True,
)
def measure_speed(context: BenchmarkContext) -> Rows:
    """Time the ``diarize`` command, including its start, on dense speech."""
    interview = next(iterate_interviews(context.corpora_directory, "test", 1))
    for minutes in 10, 180:
        path = context.scratch_directory / f"{minutes}.wav"
        with soundfile.SoundFile(path, "w", SAMPLE_RATE, 1) as stream:
            while stream.frames < minutes * 60 * SAMPLE_RATE:
                stream.write(interview.samples)
        output = context.scratch_directory / "turns"
        seconds, memory = time_process(CLI, "diarize", path, "-o", output)
        yield minutes, read_duration(path) / seconds, memory


@register_benchmark(
    "second-voice-cost",
    {"Model": "{}", "40 clips of 2.5 s": "{:+.0%}", "2 minutes": "{:+.0%}"},
    is_timed=True,
)
def measure_check_cost(context: BenchmarkContext) -> Rows:
    """Compare ``encrypt_folder`` with and without ``all_speakers``."""
    corpus = load_librispeech(context.corpora_directory / "librispeech")
    speech = [read_audio(r.path) for r in corpus.get_split("test")[:30]]
    long_path = context.scratch_directory / "long.wav"
    samples = np.concatenate(speech)[: 120 * SAMPLE_RATE]
    soundfile.write(long_path, samples, SAMPLE_RATE)
    for name in "emotion", "fast":
        model = inference.load(name, {"device": context.device})
        overheads = []
        for paths in context.clip_paths[:40], [long_path]:
            # The first run loads weights, and builds a kernel for each shape.
            _, with_check, without_check = (
                _time_encryption(context, model, paths, all_speakers)
                for all_speakers in (False, False, True)
            )
            overheads.append(with_check / without_check - 1)
        yield name, *overheads


def _time_encryption(
    context: BenchmarkContext, model: Any, paths: list[Path], all_speakers: bool
) -> float:
    directory = Path(tempfile.mkdtemp(dir=context.scratch_directory))
    with mock.patch.dict(os.environ, XDG_CACHE_HOME=str(directory / "cache")):
        return time_call(
            lambda: model.encrypt_folder(
                paths,
                directory / "out",
                context.key_path,
                all_speakers=all_speakers,
            )
        )


def _judge_participant(
    context: BenchmarkContext, conversation: Conversation, cells: Cells | None
) -> bool | None:
    """Return whether the participant is chosen, or None for a refusal.

    Missing the second voice counts as a wrong choice.
    """
    path = context.scratch_directory / "sample.wav"
    soundfile.write(path, conversation.interviewer_sample, SAMPLE_RATE)
    finder = ParticipantFinder(path)
    try:
        diarization = finder.diarize_cells(cells)
        index = finder.identify_participant("interview", diarization)
    except AudioError:
        return None
    if index is None:
        return False
    overlaps = {
        role: sum(measure_overlap(diarization.turns[index], *s) for s in spans)
        for role, spans in conversation.turns.items()
    }
    return max(overlaps, key=overlaps.__getitem__) == PARTICIPANT


def _create_annotation(turns: Mapping[Any, Iterable[Span]]) -> Any:
    from pyannote.core import Annotation, Segment

    annotation = Annotation()
    for speaker, spans in turns.items():
        for span in merge_segments(spans):
            annotation[Segment(*span), speaker] = speaker
    return annotation
