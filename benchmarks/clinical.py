"""Measure the SVD recipe: the full corpus, small studies and two rooms."""

import json
import random
import shutil
import statistics
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from channels import simulate_room, write_room_recording
from context import (
    STUDENT_FRONT_END,
    BenchmarkContext,
    create_egemaps_extractor,
)
from registry import Rows, register_benchmark
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from speechbrain_privacy.corpora.custom import load_table
from speechbrain_privacy.corpora.recordings import Corpus
from speechbrain_privacy.corpora.svd import PATIENT, load_svd
from speechbrain_privacy.formats.results import BETTER_THAN_CHANCE

SMALL_STUDY_SPEAKER_COUNT = 83
METRIC_NAMES = ("auc", "sensitivity", "specificity", "ece")
MODELS: dict[str, tuple[str, dict[str, Any]]] = {
    "TAAC": ("taac", {}),
    "SISA++": ("sisa", {}),
    "DP TAAC, speaker-level epsilon 8": ("taac_dp", {}),
    "DP TAAC without noise": ("taac_dp", {"epsilon": None}),
}
BASELINE_TITLES = {
    "age_and_sex": "Age and sex baseline",
    "length_and_background": "Length and background baseline",
}


@register_benchmark(
    "disorder",
    {
        "Model": "{}",
        "Audio": "{}",
        "AUC": "{:.3f}",
        "Sensitivity": "{:.3f}",
        "Specificity": "{:.3f}",
        "ECE": "{:.3f}",
        "AUC, age 40 and over": "{:.3f}",
    },
)
def measure_disorder_screening(context: BenchmarkContext) -> Rows:
    """Cross-validate each method, openSMILE and the baselines."""
    corpus = load_svd(context.svd_directory)
    model_results = {}
    for index, (title, (method, overrides)) in enumerate(MODELS.items()):
        directory = context.scratch_directory / str(index)
        results = model_results[title] = context.train_workspace(
            corpus, method, directory, fold="all", int8=True, **overrides
        )
        for audio in ("clear", "protected"):
            if results.get(audio):
                yield title, audio, *_select_metrics(results, audio)
    auc, older_auc = _cross_validate_egemaps(corpus)
    title = "openSMILE eGeMAPS, logistic regression"
    yield title, "clear", auc, None, None, None, older_auc
    for name, title in BASELINE_TITLES.items():
        yield title, None, *_select_metrics(model_results["TAAC"], name)


def _select_metrics(results: dict[str, Any], name: str) -> list[float]:
    older_auc = results["groups"]["40 and over"][name]["auc"]
    return [*(results[name][metric] for metric in METRIC_NAMES), older_auc]


def _cross_validate_egemaps(corpus: Corpus) -> tuple[float, float]:
    """Return the speaker-level AUC overall, and at age 40 and over."""
    recordings, extract_features = corpus.recordings, create_egemaps_extractor()
    is_patient = np.array([r.target == PATIENT for r in recordings])
    is_older = np.array([(r.age or 0) >= 40 for r in recordings])
    scores = cross_val_predict(
        make_pipeline(
            StandardScaler(),
            LogisticRegressionCV(scoring="roc_auc", max_iter=10_000),
        ),
        np.nan_to_num([extract_features(r.path) for r in recordings]),
        is_patient,
        cv=PredefinedSplit([r.fold for r in recordings]),
        method="predict_proba",
    )[:, 1]
    _, first_indices, speaker_indices = np.unique(
        [r.speaker for r in recordings], return_index=True, return_inverse=True
    )
    means = np.bincount(speaker_indices, scores) / np.bincount(speaker_indices)
    is_patient, is_older = is_patient[first_indices], is_older[first_indices]
    return (
        roc_auc_score(is_patient, means),
        roc_auc_score(is_patient[is_older], means[is_older]),
    )


@register_benchmark(
    "small",
    {
        "Target": "{}",
        "Runs": "{}",
        "Better than chance": "{}",
        "Metric": "{}",
        "Model": "{:.2f}",
        "Constant baseline": "{:.2f}",
        "Median top score": "{:.2f}",
    },
)
def measure_small_studies(context: BenchmarkContext) -> Rows:
    """Train SISA++ on samples of SVD, with true and with shuffled labels."""
    for title, run_count, task, is_shuffled in (
        ("Disorder", 5, "classification", False),
        ("Disorder, shuffled", 100, "classification", True),
        ("Age", 5, "regression", False),
        ("Age, shuffled", 5, "regression", True),
    ):
        runs = list(_train_small_studies(context, run_count, task, is_shuffled))
        metric = "mae" if task == "regression" else "auc"
        top_score = statistics.median(run["top_score"] for run in runs)
        yield (
            title,
            run_count,
            sum(run["verdict"] == BETTER_THAN_CHANCE for run in runs),
            metric.upper(),
            statistics.mean(run["clear"][metric] for run in runs),
            statistics.mean(run["baseline"][metric] for run in runs),
            None if task == "regression" else top_score,
        )


def _train_small_studies(
    context: BenchmarkContext, run_count: int, task: str, is_shuffled: bool
) -> Iterator[dict[str, Any]]:
    speakers = load_svd(context.svd_directory).group_by_speaker()
    first_recordings = [recordings[0] for recordings in speakers.values()]
    directory = context.scratch_directory / "run"
    for seed in range(run_count):
        rng = random.Random(seed)
        sample = rng.sample(first_recordings, SMALL_STUDY_SPEAKER_COUNT)
        targets: list[Any] = [
            r.age if task == "regression" else r.target for r in sample
        ]
        if is_shuffled:
            rng.shuffle(targets)
        recordings = [
            replace(recording, target=target)
            for recording, target in zip(sample, targets, strict=True)
        ]
        results = context.train_workspace(
            Corpus("svd", "", recordings),
            "sisa",
            directory,
            task=task,
            int8=True,
            front_end=STUDENT_FRONT_END,
        )
        predictions = json.loads((directory / "predictions.json").read_text())
        top_score = max(
            list(prediction["clear"]["scores"].values())[-1]
            for prediction in predictions
            if prediction["clear"]["windows"]
        )
        yield results | {"top_score": top_score}
        shutil.rmtree(directory)


@register_benchmark(
    "rooms",
    {
        "Model": "{}",
        "AUC, swapped, no augmentation": "{:.2f}",
        "AUC, swapped": "{:.2f}",
        "AUC, not swapped": "{:.2f}",
    },
)
def measure_room_shortcut(context: BenchmarkContext) -> Rows:
    """Train with each class in its own room, and swap the rooms at test."""
    corpus = _assign_rooms(context, load_table(context.svd_directory))
    # The validation speakers are in the same rooms as the training speakers.
    unswapped_recordings = [
        replace(r, split="test") if r.split == "valid" else r
        for r in corpus.recordings
        if r.split != "test"
    ]
    conditions: list[tuple[Corpus, dict[str, Any]]] = [
        (corpus, {"augment": None}),
        (corpus, {}),
        (replace(corpus, recordings=unswapped_recordings), {}),
    ]
    for title, method, model_overrides in (
        ("TAAC, network", "taac", {"code": "network"}),
        ("TAAC, ridge", "taac", {"code": "ridge"}),
        ("SISA++", "sisa", {}),
    ):
        aucs = []
        for index, (test_corpus, overrides) in enumerate(conditions):
            results = context.train_workspace(
                test_corpus,
                method,
                context.scratch_directory / f"{title} {index}",
                int8=True,
                fold=0,
                calibrate=False,
                **model_overrides | overrides,
            )
            aucs.append(results["clear"]["auc"])
        yield title, *aucs


def _assign_rooms(context: BenchmarkContext, corpus: Corpus) -> Corpus:
    directory = context.cache_directory.with_name("two-rooms")
    recordings = []
    for recording in corpus.recordings:
        path = directory / f"{recording.path.stem}.flac"
        if not path.exists():
            if (recording.target == "healthy") == (recording.split == "test"):
                response, noise = simulate_room(200, 0.5), context.rain_path
            else:
                response, noise = simulate_room(201, 0.25), None
            write_room_recording(recording.path, path, response, noise)
        recordings.append(replace(recording, path=path))
    return replace(corpus, recordings=recordings)
