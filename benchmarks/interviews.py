"""Check the DAIC pipeline on synthetic interviews. None measures depression."""

import itertools
import random
import sys
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from context import BenchmarkContext, load_shipped_front_end
from registry import Rows, register_benchmark
from timers import time_call, time_process

from speechbrain_privacy.audio import SAMPLE_RATE, read_audio
from speechbrain_privacy.corpora import daic_synthetic
from speechbrain_privacy.corpora.crema_d import load_crema_d
from speechbrain_privacy.corpora.daic import load_daic
from speechbrain_privacy.corpora.recordings import Corpus
from speechbrain_privacy.features.cache import FeatureCache

TURN_COUNT = 40
MAJORITY_TURN_COUNT = 32
DAIC_INTERVIEW_COUNT = 189
ClipsByEmotion = dict[Any, list[Path]]
TurnFactory = Callable[[ClipsByEmotion, bool, random.Random], list[np.ndarray]]


@register_benchmark(
    "interviews",
    {"Labels": "{}", "Clear AUC": "{:.3f}", "Protected AUC": "{:.3f}"},
)
def measure_pipeline(context: BenchmarkContext) -> Rows:
    """Give each CREMA-D actor an interview that is 80% sad or 80% neutral."""

    def create_turns(
        clips: ClipsByEmotion, is_sad: bool, rng: random.Random
    ) -> list[np.ndarray]:
        emotions = ["sadness", "neutral"] if is_sad else ["neutral", "sadness"]
        paths = [
            rng.choice(clips[emotions[index >= MAJORITY_TURN_COUNT]])
            for index in range(TURN_COUNT)
        ]
        return [read_audio(path) for path in rng.sample(paths, TURN_COUNT)]

    corpus = _write_interviews(context, create_turns)
    true_targets = [recording.target for recording in corpus.recordings]
    shuffled_targets = random.Random(0).sample(true_targets, len(true_targets))
    for title, targets in (
        ("True", true_targets),
        ("Shuffled", shuffled_targets),
    ):
        recordings = [
            replace(recording, target=target)
            for recording, target in zip(
                corpus.recordings, targets, strict=True
            )
        ]
        relabeled = replace(corpus, recordings=recordings)
        yield title, *_measure_aucs(context, title, relabeled, "taac")


@register_benchmark(
    "pauses",
    {
        "Method": "`{}.yaml`",
        "AUC": "{:.2f}",
        "AUC with `--timing True`": "{:.2f}",
        "The same, protected": "{:.2f}",
    },
)
def measure_pause_features(context: BenchmarkContext) -> Rows:
    """Give each actor neutral turns, whose pauses alone follow the label."""

    def create_turns(
        clips: ClipsByEmotion, is_slow: bool, rng: random.Random
    ) -> list[np.ndarray]:
        mean_pause = rng.lognormvariate(0, 0.25) * (1.2 if is_slow else 0.5)
        segments = []
        for path in rng.choices(clips["neutral"], k=TURN_COUNT // 2):
            length = round(mean_pause * rng.uniform(0.5, 1.5) * SAMPLE_RATE)
            segments += [read_audio(path), np.zeros(length, np.float32)]
        # A turn is four clips and the three pauses between them.
        return [
            np.concatenate(segments[start : start + 7])
            for start in range(0, TURN_COUNT, 8)
        ]

    corpus = _write_interviews(context, create_turns)
    for method in ("taac", "sisa"):
        auc, _ = _measure_aucs(context, method, corpus, method)
        timing_aucs = _measure_aucs(
            context, f"{method} timing", corpus, method, timing=True
        )
        yield method, auc, *timing_aucs


@register_benchmark(
    "daic-scale",
    {"Step": "{}", "Seconds": "{:.1f}", "Peak GB": "{:.1f}"},
    is_timed=True,
)
def time_full_size_corpus(context: BenchmarkContext) -> Rows:
    """Prepare a synthetic corpus of DAIC-WOZ's size, and time the front end."""
    script = (
        "import sys; from speechbrain_privacy.corpora.daic import load_daic;"
        "load_daic(*sys.argv[1:])"
    )
    directory = context.scratch_directory / "corpus"
    cache_directory = context.scratch_directory / "cache"
    daic_synthetic.write_corpus(directory, DAIC_INTERVIEW_COUNT, 15 * 60)
    measurement = time_process(
        sys.executable, "-c", script, directory, cache_directory
    )
    yield f"Prepare {DAIC_INTERVIEW_COUNT} interviews", *measurement
    recordings = load_daic(directory, cache_directory).recordings[:2]
    front_end = load_shipped_front_end().to(context.device)
    cache = FeatureCache(cache_directory, front_end)
    seconds = [time_call(cache.get_features, r) for r in recordings]
    yield "Extract the features of one interview", np.mean(seconds), None


def _write_interviews(
    context: BenchmarkContext, create_turns: TurnFactory
) -> Corpus:
    """Write an interview for each actor. Every second actor is a positive."""
    directory = context.scratch_directory / "corpus"
    directory.mkdir()
    speaker_clips: dict[str, ClipsByEmotion] = defaultdict(
        lambda: defaultdict(list)
    )
    for r in load_crema_d(context.crema_d_directory).recordings:
        speaker_clips[r.speaker][r.target].append(r.path)
    interviewer_clips, *participant_clips = speaker_clips.values()
    # The interviewer sounds sad, so scoring that voice would lower the AUC.
    questions = itertools.cycle(map(read_audio, interviewer_clips["sadness"]))
    rng, labels = random.Random(0), {}
    for index, clips in enumerate(participant_clips):
        speaker, is_positive = str(500 + index), index % 2 == 1
        turns = []
        for samples in create_turns(clips, is_positive, rng):
            turns += [("Ellie", next(questions)), ("Participant", samples)]
        daic_synthetic.write_interview(directory, speaker, turns)
        labels[speaker] = "train" if index else "test", 15 if is_positive else 0
    daic_synthetic.write_labels(directory, labels)
    return load_daic(directory, context.scratch_directory / "extracted")


def _measure_aucs(
    context: BenchmarkContext,
    run_name: str,
    corpus: Corpus,
    method: str,
    **overrides: Any,
) -> tuple[float, float | None]:
    """Return the cross-validated AUC on clear and on protected audio."""
    results = context.train_workspace(
        corpus,
        method,
        context.scratch_directory / run_name,
        cache_folder=context.scratch_directory / "features",
        augment=None,
        fold="all",
        int8=True,
        **overrides,
    )
    return results["clear"]["auc"], results.get("protected", {}).get("auc")
