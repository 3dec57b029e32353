"""Time unlearning beside retraining, and measure its accuracy and leakage."""

import os
import random
import shutil
import statistics
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from context import STUDENT_FRONT_END, BenchmarkContext, load_shipped_front_end
from registry import Rows, register_benchmark
from timers import time_call

from speechbrain_privacy.audit.membership import run_membership_attack
from speechbrain_privacy.corpora.crema_d import load_crema_d
from speechbrain_privacy.corpora.recordings import FOLD_COUNT, Corpus
from speechbrain_privacy.features.background import get_background_features
from speechbrain_privacy.features.cache import FeatureCache
from speechbrain_privacy.inference import SISAClassifier
from speechbrain_privacy.utils.hashing import get_speaker_directory

# With augmentation, each replicated speaker would need new features.
REPLICA_OVERRIDES: dict[str, Any] = {"int8": True, "augment": None}
UNSHARDED_FCN: dict[str, Any] = {"head": "fcn", "shards": 1, "slices": 1}
REPLICA_COUNTS = (1, 10)
# The overrides, and the number of timed requests at each replica count.
TIMED_MODELS: dict[str, tuple[dict[str, Any], tuple[int, int]]] = {
    "FCN, no shards": (UNSHARDED_FCN, (4, 1)),
    "FCN, 8 shards": ({"head": "fcn", "shards": 8}, (64, 8)),
    "FCN, 16 shards": ({"head": "fcn", "shards": 16}, (64, 8)),
    "Ridge": ({"head": "ridge"}, (64, 8)),
}


@register_benchmark(
    "unlearning",
    {
        "Head": "{}",
        "Accuracy": "{:.1%}",
        "65 speakers": "{:.3g} s",
        "Speed-up, 65": "{:.0f}x",
        "650 speakers": "{:.3g} s",
        "Speed-up, 650": "{:.0f}x",
    },
    is_timed=True,
)
def time_unlearning(context: BenchmarkContext) -> Rows:
    """Time ``unlearn``. With one shard and one slice, it is full retraining."""
    directory = context.scratch_directory / "run"
    retraining_seconds: dict[int, float] = {}
    for title, (overrides, request_counts) in TIMED_MODELS.items():
        accuracies, timings = [], []
        for replica_count, request_count in zip(
            REPLICA_COUNTS, request_counts, strict=True
        ):
            corpus = _replicate_corpus(
                context, replica_count, directory / "features", "fast"
            )
            results = context.train_workspace(
                corpus,
                "sisa",
                directory,
                cache_folder=directory / "features",
                front_end=STUDENT_FRONT_END,
                **overrides | REPLICA_OVERRIDES,
            )
            seconds = statistics.mean(
                _time_request(directory, speaker)
                for speaker in _shuffle_speakers(corpus)[:request_count]
            )
            baseline = retraining_seconds.setdefault(replica_count, seconds)
            accuracies.append(results["clear"]["accuracy"])
            timings += [seconds, baseline / seconds]
            shutil.rmtree(directory)
        yield title, accuracies[0], *timings


@register_benchmark(
    "accuracy",
    {
        "Head": "{}",
        "Speaker-disjoint folds": "{:.1%} / {:.1%}",
        "The paper's 80:20 split of clips": "{:.1%} / {:.1%}",
    },
)
def measure_accuracy(context: BenchmarkContext) -> Rows:
    """Measure accuracy and macro-F1 with one speaker removed."""
    protocols: list[list[dict[str, Any]]] = [
        [{"fold": fold} for fold in range(FOLD_COUNT)],
        [{"split_by": "clip", "seed": seed} for seed in (1234, 1, 2)],
    ]
    heads: dict[str, dict[str, Any]] = {
        "Ridge": {},
        "FCN, 4 shards, averaged": {"head": "fcn"},
        "FCN, no shards": UNSHARDED_FCN,
    }
    for title, head in heads.items():
        cells = []
        for splits in protocols:
            runs = [_test_without_speaker(context, s | head) for s in splits]
            accuracy = statistics.mean(run["accuracy"] for run in runs)
            macro_f1 = statistics.mean(run["macro_f1"] for run in runs)
            cells.append([accuracy, macro_f1])
        yield title, *cells


def _test_without_speaker(
    context: BenchmarkContext, overrides: dict[str, Any]
) -> dict[str, Any]:
    corpus = load_crema_d(context.crema_d_directory, overrides.get("fold", 0))
    # Unlearning gives the same weights, but would purge the shared cache.
    corpus = corpus.exclude_speakers(_shuffle_speakers(corpus)[:1])
    directory = context.scratch_directory / "run"
    results = context.train_workspace(
        corpus, "sisa", directory, int8=True, **overrides
    )
    shutil.rmtree(directory)
    return results["clear"]


@register_benchmark(
    "membership",
    {"Model": "{}", "Attack AUC": "{:.2f}", "Chance": "{:.2f} to {:.2f}"},
)
def measure_membership_inference(context: BenchmarkContext) -> Rows:
    """Attack an FCN that overfits, before and after unlearning."""
    directory = context.scratch_directory / "run"
    corpus = _replicate_corpus(context, 1, directory / "features", "emotion")
    context.train_workspace(
        corpus,
        "sisa",
        directory,
        cache_folder=directory / "features",
        dropout=0,
        label_smoothing=0,
        **UNSHARDED_FCN | REPLICA_OVERRIDES,
    )
    classifier = SISAClassifier.from_hparams(directory)
    members = _shuffle_speakers(corpus)[:8]
    cache = FeatureCache(context.cache_directory, load_shipped_front_end())
    for title in ("Before unlearning", "After unlearning"):
        result = run_membership_attack(
            classifier.model, corpus, members, cache.get_features
        )
        yield title, result["auc"], result["chance"]
        classifier.unlearn(members)


def _shuffle_speakers(corpus: Corpus) -> list[str]:
    speakers = sorted({r.speaker for r in corpus.get_split("train")})
    return random.Random(0).sample(speakers, len(speakers))


def _replicate_corpus(
    context: BenchmarkContext,
    replica_count: int,
    output_cache: Path,
    model_name: str,
) -> Corpus:
    """Return CREMA-D with each training speaker ``replica_count`` times.

    The features of ``model_name``'s front end are copied to ``output_cache``.
    """
    corpus = load_crema_d(context.crema_d_directory)
    front_end = load_shipped_front_end(model_name)
    cache = FeatureCache(context.cache_directory, front_end)
    replicas = []
    for recording in corpus.recordings:
        cache.get_features(recording)
        get_background_features(recording, cache)
        entry_paths = [
            cache.get_entry_path(recording),
            cache.get_entry_path(recording, "-room"),
        ]
        for index in range(replica_count if recording.split == "train" else 1):
            suffix = "+" * index
            speaker = recording.speaker + suffix
            replicas.append(
                replace(recording, id=recording.id + suffix, speaker=speaker)
            )
            directory = get_speaker_directory(output_cache, speaker)
            directory.mkdir(parents=True, exist_ok=True)
            for path in entry_paths:
                shutil.copyfile(path, directory / path.name)
    return replace(corpus, recordings=replicas)


def _time_request(workspace: Path, speaker: str) -> float:
    """Time the unlearning of ``speaker`` from a copy of ``workspace``."""
    workspace_copy = workspace.with_name("copy")
    speaker_cache = get_speaker_directory("features", speaker)
    shutil.copytree(
        workspace, workspace_copy, ignore=shutil.ignore_patterns("features")
    )
    shutil.copytree(workspace / speaker_cache, workspace_copy / speaker_cache)
    shutil.copy(workspace / "features/.cache-id", workspace_copy / "features")
    os.sync()
    classifier = SISAClassifier.from_hparams(workspace_copy)
    seconds = time_call(partial(classifier.unlearn, results=False), speaker)
    shutil.rmtree(workspace_copy)
    return seconds
