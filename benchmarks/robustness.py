"""Measure the emotion recipe on unseen corpora, channels and sounds."""

import statistics
from dataclasses import replace
from typing import Any

import numpy as np
from channels import create_test_channels
from context import STUDENT_FRONT_END, BenchmarkContext
from registry import Rows, register_benchmark

from speechbrain_privacy import inference
from speechbrain_privacy.audio import read_audio
from speechbrain_privacy.corpora.crema_d import load_crema_d
from speechbrain_privacy.corpora.custom import load_table
from speechbrain_privacy.corpora.emotion import load_emotion
from speechbrain_privacy.corpora.recordings import FOLD_COUNT
from speechbrain_privacy.evaluation import metrics
from speechbrain_privacy.formats.audio_source import AudioSource

EMOTION_OVERRIDES: dict[str, Any] = {
    "int8": True,
    "augment_copies": 2,
    "epochs": [12, 3, 3],
    "adversary_weight": 0,
    "sentence_weight": 0.5,
    "temperature": 0.9,
}
FAST_OVERRIDES: dict[str, Any] = EMOTION_OVERRIDES | {
    "front_end": STUDENT_FRONT_END,
    "feature_noise": 4,
    "sentence_weight": 0,
    "channel_weight": 0,
}
MODEL_OVERRIDES = {"emotion": EMOTION_OVERRIDES, "fast": FAST_OVERRIDES}
"""The overrides of ``taac.yaml`` that train each shipped model."""


@register_benchmark(
    "held-out",
    {
        "Recipe": "`{}`",
        "Held-out corpus": "{}",
        "Recall, clear": "{:.1%}",
        "Recall, protected": "{:.1%}",
        "ECE, clear": "{:.3f}",
    },
)
def measure_held_out_corpora(context: BenchmarkContext) -> Rows:
    """Train each recipe without a corpus, and test it on that corpus."""
    corpus = load_emotion(context.corpora_directory)
    for model_name, overrides in MODEL_OVERRIDES.items():
        for corpus_name in ("EmoDB", "BanglaSER"):
            # Beside the cache, so that an interrupted benchmark resumes.
            parent = context.cache_directory.with_name(model_name)
            results = context.train_workspace(
                corpus,
                "taac",
                parent / corpus_name,
                fold=0,
                leave_out=corpus_name,
                **overrides,
            )
            (held_out,) = (
                entry
                for entry in results["corpora"]
                if entry["corpus"].startswith(corpus_name)
            )
            clear, protected = held_out["clear"], held_out["protected"]
            recalls = clear["recall"], protected["recall"]
            yield model_name, corpus_name, *recalls, clear["ece"]


@register_benchmark(
    "folds",
    {
        "Mean recall, clear": "{:.1%}",
        "Mean recall, protected": "{:.1%}",
        "Each fold, clear": ", ".join(["{:.1%}"] * FOLD_COUNT),
    },
)
def measure_folds(context: BenchmarkContext) -> Rows:
    """Test each fold of CREMA-D, with one augmented copy of each clip."""
    clear_recalls, protected_recalls = [], []
    for fold in range(FOLD_COUNT):
        corpus = load_emotion(context.corpora_directory, fold)
        recordings = [
            recording
            for recording in corpus.recordings
            if recording.split != "test"
            or recording.corpus.startswith("CREMA-D")
        ]
        results = context.train_workspace(
            replace(corpus, recordings=recordings),
            "taac",
            context.scratch_directory / str(fold),
            **EMOTION_OVERRIDES | {"augment_copies": 1, "fold": fold},
        )
        clear_recalls.append(results["clear"]["recall"])
        protected_recalls.append(results["protected"]["recall"])
    yield np.mean(clear_recalls), np.mean(protected_recalls), clear_recalls


@register_benchmark(
    "degraded", {"Condition": "{}", "`emotion`": "{:.1%}", "`fast`": "{:.1%}"}
)
def measure_degraded_speech(context: BenchmarkContext) -> Rows:
    """Measure mean recall on CREMA-D's test speakers through each channel."""
    models = [inference.load(name).model for name in MODEL_OVERRIDES]
    recordings = load_crema_d(context.crema_d_directory).get_split("test")
    targets = [recording.target for recording in recordings]
    for title, channel in create_test_channels(context.noise_paths).items():
        recalls = []
        for model in models:
            rng, results = np.random.default_rng(0), []
            for recording in recordings:
                samples = channel(read_audio(recording.path), rng).astype("f")
                source = AudioSource("", [samples], False)
                results.append(model.classify(source))
            recalls.append(
                metrics.compute_metrics(model.task, results, targets)["recall"]
            )
        yield title, *recalls


@register_benchmark(
    "detection", {"Corpus": "{}", "Files": "{:,}", "With speech": "{:.1%}"}
)
def measure_speech_detection(context: BenchmarkContext) -> Rows:
    """Measure the fraction of files in which the default VAD finds speech."""
    front_end = inference.load(None).model.front_end
    front_end.forward = lambda window: window[:1]  # The values are not used.
    svd_recordings = load_table(context.svd_directory).recordings
    corpora = {
        "ESC-10": context.noise_paths,
        "CREMA-D": context.clip_paths,
        "SVD": [recording.path for recording in svd_recordings],
    }
    for title, paths in corpora.items():
        has_speech = [bool(list(front_end.extract_file(p))) for p in paths]
        yield title, len(paths), statistics.mean(has_speech)
