"""Measure merged models and the adjustment for confounders, on SVD.

The design's constants were chosen on the speakers of folds 0 and 1. Except in
a recipe's own cross-validation, only the other folds are scored here.
"""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from confounding import ROOMS, add_room, list_svd_speakers
from context import STUDENT_FRONT_END, BenchmarkContext
from registry import Rows, register_benchmark

from speechbrain_privacy import merge
from speechbrain_privacy.corpora.recordings import Corpus, Recording
from speechbrain_privacy.corpora.svd import HEALTHY, PATIENT, load_svd
from speechbrain_privacy.evaluation.metrics import compute_auc
from speechbrain_privacy.features.cache import FeatureCache
from speechbrain_privacy.learning.confounders import AGE_BAND_YEARS
from speechbrain_privacy.sites.parts import load_model

SITE_ROOMS = (*ROOMS, "gold-coffee-shop-quiet-room-diffuse")
SITE_SIZE = 60
PUBLIC_CLIP_COUNT = 50
TEST_FOLDS = (2, 3, 4)
UNCONFOUNDED_RUN_COUNT = 4
SETTINGS = {
    "front_end": STUDENT_FRONT_END,
    "int8": True,
    "augment": None,
    "all_speakers": True,
    "positive_label": PATIENT,
    "adjust_for": "auto",
}
Study = Sequence[Recording]
_FEATURES: dict[Path, Any] = {}  # Every model here has the same front end.


def _train_model(
    context: BenchmarkContext,
    study: Study,
    method: str,
    name: str,
    **overrides: Any,
) -> tuple[Path, dict[str, Any]]:
    directory = context.scratch_directory / name
    shutil.rmtree(directory, ignore_errors=True)
    corpus = Corpus("study", "", study)
    settings = SETTINGS | overrides
    return directory, context.train_workspace(
        corpus, method, directory, **settings
    )


def _measure_auc(
    context: BenchmarkContext, source: Path, study: Study
) -> float:
    _, model = load_model(source, trust_code=False)
    model.front_end.precision = "int8"
    cache = FeatureCache(context.cache_directory, model.front_end)
    for recording in study:
        if recording.path not in _FEATURES:
            _FEATURES[recording.path] = cache.get_features(recording)
    results = [model.classify_features(_FEATURES[r.path]) for r in study]
    scores, is_patient = zip(
        *(
            (result.scores[PATIENT], recording.target == PATIENT)
            for result, recording in zip(results, study, strict=True)
            if result.windows
        ),
        strict=True,
    )
    return compute_auc(np.array(scores), np.array(is_patient))


def _remove_demographics(study: Study) -> list[Recording]:
    return [replace(recording, age=None, sex="") for recording in study]


@register_benchmark(
    "sites",
    {
        "Model": "{}",
        "Age and sex columns": "{}",
        "Draws": "{}",
        "One site": "{:.3f}",
        "Merged": "{:.3f}",
        "Pooled": "{:.3f}",
    },
)
def measure_merging(context: BenchmarkContext) -> Rows:
    """Compare the AUC of three sites' merge with that of their pooled data."""
    speakers = list_svd_speakers(context)
    pool = [r for r in speakers if r.fold not in TEST_FOLDS]
    test = [
        replace(add_room(context, r, SITE_ROOMS[index % 3]), split="test")
        for index, r in enumerate(r for r in speakers if r.fold in TEST_FOLDS)
    ]
    designs: list[tuple[str, str, bool, int, dict[str, Any]]] = [
        ("SISA++, ridge", "sisa", False, 6, {}),
        ("SISA++, ridge", "sisa", True, 3, {}),
        ("SISA++, FCN", "sisa", False, 1, {"head": "fcn"}),
        ("TAAC, ridge", "taac", False, 1, {"code": "ridge"}),
        ("TAAC, network", "taac", False, 1, {"code": "network"}),
    ]
    for title, method, has_demographics, draw_count, overrides in designs:
        aucs = []
        for seed in range(draw_count):
            studies = list(_draw_sites(context, pool, seed))
            studies.append([r for study in studies for r in study])
            directories = [
                _train_model(
                    context,
                    # A recipe needs test speakers, whose results are not used.
                    [
                        *(
                            study
                            if has_demographics
                            else _remove_demographics(study)
                        ),
                        *test[:2],
                    ],
                    method,
                    str(index),
                    fold=0,
                    calibrate=False,
                    **overrides,
                )[0]
                for index, study in enumerate(studies)
            ]
            merged = context.scratch_directory / "merged"
            merge(directories[:-1], merged, overwrite=True)
            *alone, pooled, average = (
                _measure_auc(context, source, test)
                for source in (*directories, merged)
            )
            aucs.append([fmean(alone), average, pooled])
        columns = "Yes" if has_demographics else "No"
        yield title, columns, draw_count, *np.mean(aucs, axis=0)


def _draw_sites(
    context: BenchmarkContext, pool: Study, seed: int
) -> Iterator[list[Recording]]:
    order = np.random.default_rng(seed).permutation(len(pool)).tolist()
    for index, room in enumerate(SITE_ROOMS):
        yield [
            replace(
                add_room(context, pool[n], room),
                split="train",
                cells={"site": room},
            )
            for n in order[index * SITE_SIZE : (index + 1) * SITE_SIZE]
        ]


@register_benchmark(
    "swapped-rooms",
    {
        "Room follows label in": "{:.0%}",
        "Columns": "{}",
        "Adjusted for": "{}",
        "AUC, rooms swapped": "{:.2f}",
        "Verdict": "{}",
    },
)
def measure_swapped_rooms(context: BenchmarkContext) -> Rows:
    """Train where the room follows the label, and test where it is reversed."""
    speakers = list_svd_speakers(context)
    draws = np.random.default_rng(1).random(len(speakers))
    swapped = [
        add_room(context, r, ROOMS[r.target != PATIENT]) for r in speakers
    ]
    designs: list[tuple[float, str, Any]] = [
        (0.5, "site", []),
        (0.5, "site", "auto"),
        (0.9, "site", []),
        (0.9, "site", "auto"),
        (0.9, "none", "auto"),
        (0.9, "site, age, sex", "auto"),
        (1.0, "site", "auto"),
        (1.0, "none", "auto"),
    ]
    for agreement, columns, adjust_for in designs:
        study = []
        for recording, draw in zip(speakers, draws, strict=True):
            room = ROOMS[
                int((recording.target == PATIENT) == (draw < agreement))
            ]
            cells = {"site": room} if "site" in columns else {}
            study.append(
                replace(add_room(context, recording, room), cells=cells)
            )
        directory, results = _train_model(
            context,
            study if "age" in columns else _remove_demographics(study),
            "sisa",
            "run",
            fold="all",
            calibrate=False,
            adjust_for=adjust_for,
        )
        auc = fmean(
            _measure_auc(
                context,
                directory / f"folds/{fold}",
                [r for r in swapped if r.fold == fold],
            )
            for fold in TEST_FOLDS
        )
        names = ", ".join(results["adjusted_for"]) or "nothing"
        yield agreement, columns, names, auc, results["verdict"]


@register_benchmark(
    "adjustment",
    {
        "Model": "{}",
        "Adjusted for": "{}",
        "Matched AUC": "{:.3f}",
        "The same, protected": "{:.3f}",
        "AUC": "{:.3f}",
        "Specificity, 40 and over": "{:.2f}",
        "Sensitivity, under 25": "{:.2f}",
    },
)
def measure_age_adjustment(context: BenchmarkContext) -> Rows:
    """Cross-validate each method on SVD, with and without adjustment."""
    study = load_svd(context.svd_directory).recordings
    public_directory = context.scratch_directory / "public"
    public_directory.mkdir()
    speech = context.corpora_directory / "librispeech/train-clean-100"
    for path in sorted(speech.rglob("*-*-*.*"))[:PUBLIC_CLIP_COUNT]:
        (public_directory / path.name).symlink_to(path)
    private = {"labels": [HEALTHY, PATIENT], "public_folder": public_directory}
    uncalibrated = {"code": "ridge", "calibrate": False}
    methods: list[tuple[str, str, dict[str, Any], list[Any]]] = [
        ("SISA++", "sisa", {}, [[], "auto"]),
        ("TAAC, not calibrated", "taac", uncalibrated, ["auto"]),
        ("DP TAAC, epsilon 8", "taac_dp", private, [[], "auto"]),
    ]
    for title, method, overrides, choices in methods:
        for adjust_for in choices:
            _, results = _train_model(
                context,
                study,
                method,
                "run",
                fold="all",
                adjust_for=adjust_for,
                **overrides,
            )
            groups = results["groups"]
            yield (
                title,
                ", ".join(results["adjusted_for"]) or "nothing",
                results["matched"]["clear"]["auc"],
                results["matched"].get("protected", {}).get("auc"),
                results["clear"]["auc"],
                groups["40 and over"]["clear"]["specificity"],
                groups["Under 25"]["clear"]["sensitivity"],
            )


@register_benchmark(
    "unconfounded",
    {
        "Samples": "{}",
        "Mean size": "{:.0f}",
        "Samples adjusted": "{}",
        "Matched AUC, no adjustment": "{:.3f}",
        "Matched AUC, default": "{:.3f}",
    },
)
def measure_unconfounded_cost(context: BenchmarkContext) -> Rows:
    """Train on samples whose age, sex and room are independent of the label."""
    speakers = list_svd_speakers(context)
    strata = np.array(
        [
            2 * ((r.age or 0) // AGE_BAND_YEARS) + (r.sex == "m")
            for r in speakers
        ],
        int,
    )
    is_patient = np.array([r.target == PATIENT for r in speakers])
    prevalence = (
        np.bincount(strata, is_patient) / np.bincount(strata).clip(1)
    )[strata]
    probabilities = np.where(is_patient, 1 - prevalence, prevalence)
    sizes, runs = [], []
    for seed in range(UNCONFOUNDED_RUN_COUNT):
        rng = np.random.default_rng(seed)
        study = []
        for index in np.flatnonzero(rng.random(len(speakers)) < probabilities):
            room = ROOMS[rng.integers(2)]
            study.append(
                replace(
                    add_room(context, speakers[index], room),
                    cells={"site": room},
                )
            )
        sizes.append(len(study))
        runs.append(
            [
                _train_model(
                    context,
                    study,
                    "sisa",
                    "run",
                    fold="all",
                    calibrate=False,
                    adjust_for=adjust_for,
                )[1]
                for adjust_for in ((), "auto")
            ]
        )
    aucs = [[r["matched"]["clear"]["auc"] for r in pair] for pair in runs]
    adjusted_count = sum(plain != adjusted for plain, adjusted in aucs)
    yield len(runs), fmean(sizes), adjusted_count, *np.mean(aucs, axis=0)
