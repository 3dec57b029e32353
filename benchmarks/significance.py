"""Simulate the size and the power of the verdict's test. It reads no corpus."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from context import BenchmarkContext
from registry import Rows, register_benchmark
from scipy.special import expit, ndtri
from sklearn.linear_model import LogisticRegression

from speechbrain_privacy.corpora.recordings import FOLD_COUNT
from speechbrain_privacy.evaluation.significance import compute_significance
from speechbrain_privacy.evaluation.units import EvaluationUnit
from speechbrain_privacy.formats.results import BETTER_THAN_CHANCE, Result
from speechbrain_privacy.learning.ridge import solve_ridge
from speechbrain_privacy.learning.task import Task

SIZE_RUNS, POWER_RUNS = 1000, 200
SAMPLES = ((100, 5), (83, 10), (30, 15), (200, 60))  # Speakers, positives.
TASK = Task(["negative", "positive"])
Simulation = Callable[[np.random.Generator, np.ndarray], list[EvaluationUnit]]


def create_result(logit: float) -> Result:
    """Return the two-class result for ``logit``."""
    scores = {"negative": expit(-logit), "positive": expit(logit)}
    return Result(TASK.labels[int(logit > 0)], scores, 1, False)


def create_units(
    labels: np.ndarray,
    logits: np.ndarray,
    speakers: np.ndarray | None = None,
    fold_count: int = 1,
) -> list[EvaluationUnit]:
    """Return a unit for each label, by default with one speaker each."""
    speakers = np.arange(len(labels)) if speakers is None else speakers
    return [
        EvaluationUnit(
            [{"speaker": str(speaker), "label": TASK.labels[int(label)]}],
            {"clear": create_result(logit)},
            int(speaker) % fold_count,
        )
        for speaker, label, logit in zip(speakers, labels, logits, strict=True)
    ]


def get_separation(auc: float) -> float:
    """Return the distance between two unit normals that have this AUC."""
    return min(np.sqrt(2) * ndtri(auc), 20)


def simulate_scores(
    rng: np.random.Generator, labels: np.ndarray, auc: float, fold_count: int
) -> list[EvaluationUnit]:
    """Draw normal scores with a given true AUC."""
    logits = rng.normal(get_separation(auc) * (labels - 0.5))
    return create_units(labels, logits, fold_count=fold_count)


def simulate_cross_validation(
    rng: np.random.Generator,
    labels: np.ndarray,
    feature_count: int,
    stratified: bool,
) -> list[EvaluationUnit]:
    """Cross-validate ridge regression on features that are pure noise."""
    labels = np.sort(labels) if stratified else labels
    features = rng.normal(size=(len(labels), feature_count))
    features -= features.mean(0)
    kernel, logits = features @ features.T, np.zeros(len(labels))
    for fold in range(FOLD_COUNT):
        test = np.arange(len(labels)) % FOLD_COUNT == fold
        gram = torch.from_numpy(kernel[~test][:, ~test])
        targets = torch.from_numpy(labels[~test] - labels[~test].mean())
        weights = solve_ridge(gram, targets, feature_count).numpy()
        logits[test] = kernel[test][:, ~test] @ weights
    return create_units(labels, logits, fold_count=FOLD_COUNT)


def simulate_clips(
    rng: np.random.Generator, labels: np.ndarray
) -> list[EvaluationUnit]:
    """Give each speaker 1 to 8 clips, whose scores depend on the speaker."""
    speakers = np.repeat(
        np.arange(len(labels)), rng.integers(1, 9, len(labels))
    )
    logits = rng.normal(rng.normal(size=len(labels))[speakers])
    return create_units(labels[speakers], logits, speakers)


def simulate_visits(
    rng: np.random.Generator, labels: np.ndarray
) -> list[EvaluationUnit]:
    """Give each speaker two visits of two clips; a label is the second's."""
    visit_labels = np.c_[np.zeros_like(labels), labels].ravel()
    logits = rng.normal(rng.normal(size=len(visit_labels)).repeat(2))
    speakers = np.arange(len(labels)).repeat(4)
    return create_units(visit_labels.repeat(2), logits, speakers)


def simulate_age(
    rng: np.random.Generator, labels: np.ndarray, voice_effect: float
) -> list[EvaluationUnit]:
    """Let the scores follow age, which has an AUC of 0.85, and the label."""
    ages, training_ages = rng.normal(
        get_separation(0.85) * np.c_[labels, labels]
    ).T
    baseline = LogisticRegression().fit(training_ages[:, None], labels)
    units = create_units(labels, rng.normal(2 * ages + voice_effect * labels))
    logits = baseline.decision_function(ages[:, None])
    return [
        EvaluationUnit(
            [{**unit.rows[0], "age": 40 + 8 * age}],
            unit.predictions | {"age_and_sex": create_result(logit)},
        )
        for unit, age, logit in zip(units, ages, logits, strict=True)
    ]


def measure_pass_rate(
    simulate: Simulation,
    speaker_count: int,
    positive_count: int,
    run_count: int,
) -> float:
    """Return the fraction of simulated studies that pass the test."""
    rng, pass_count = np.random.default_rng(0), 0
    for _ in range(run_count):
        units = simulate(rng, rng.permutation(speaker_count) < positive_count)
        baseline = "age_and_sex" if "age" in units[0].rows[0] else None
        verdict = compute_significance(TASK, units, "clear", baseline)
        pass_count += verdict == BETTER_THAN_CHANCE
    return pass_count / run_count


@register_benchmark(
    "significance",
    {"Study": "{}", "Signal": "{}"}
    | {f"{positives} of {total}": "{:.1%}" for total, positives in SAMPLES},
)
def measure_size_and_power(_: BenchmarkContext) -> Rows:
    """Measure how often simulated studies are called better than chance."""
    null_simulations: dict[str, Simulation] = {
        "One split": partial(simulate_scores, auc=0.5, fold_count=1),
        "One split, 1 to 8 clips each": simulate_clips,
        "One split, labels change between visits": simulate_visits,
    }
    for count, stratified in ((2, False), (500, False), (500, True)):
        title = (
            f"{'Stratified folds' if stratified else 'Folds'}, {count} features"
        )
        null_simulations[title] = partial(
            simulate_cross_validation,
            feature_count=count,
            stratified=stratified,
        )
    null_simulations["Beyond age; scores follow only age"] = partial(
        simulate_age, voice_effect=0
    )
    alternatives: dict[str, Simulation] = {
        f"{title}, AUC {auc}": partial(
            simulate_scores, auc=auc, fold_count=count
        )
        for title, count in (("One split", 1), ("Folds", FOLD_COUNT))
        for auc in (0.7, 0.85, 1.0)
    }
    alternatives["Beyond age; scores follow age and the label"] = partial(
        simulate_age, voice_effect=get_separation(0.85)
    )
    for signal, simulations, run_count in (
        ("No", null_simulations, SIZE_RUNS),
        ("Yes", alternatives, POWER_RUNS),
    ):
        for title, simulate in simulations.items():
            rates = [
                measure_pass_rate(simulate, *counts, run_count)
                for counts in SAMPLES
            ]
            yield title, signal, *rates
