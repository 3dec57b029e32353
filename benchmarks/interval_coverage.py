"""Simulate the coverage of the report's 95% intervals. It reads no corpus."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from context import BenchmarkContext
from registry import Rows, register_benchmark
from scipy.special import expit, softmax
from significance import TASK, create_result, get_separation

from speechbrain_privacy.evaluation import metrics
from speechbrain_privacy.formats.results import Result, Target
from speechbrain_privacy.learning.task import Task

RUN_COUNT = 1000
POPULATION_SCALE = 3000  # The sample that gives the true values.


class Sample(NamedTuple):
    """The arguments of ``metrics.compute_intervals``."""

    task: Task
    results: list[Result]
    targets: Sequence[Target]
    speakers: list[str]


Sampler = Callable[[np.random.Generator, int], Sample]


def _create_sample(
    labels: np.ndarray, logits: np.ndarray, speakers: np.ndarray
) -> Sample:
    targets = [TASK.labels[int(label)] for label in labels]
    return Sample(
        TASK,
        list(map(create_result, logits)),
        targets,
        list(map(str, speakers)),
    )


def sample_binormal(
    rng: np.random.Generator,
    scale: int,
    auc: float,
    positive_count: int = 8,
    positive_spread: float = 1,
    clip_count: int = 1,
) -> Sample:
    """Draw 83 speakers. A speaker's clips share 70% of their variance."""
    speakers = np.arange(83 * scale).repeat(clip_count)
    labels = speakers < positive_count * scale
    noise = rng.normal(rng.normal(0, 0.7**0.5, 83 * scale)[speakers], 0.3**0.5)
    distance = get_separation(auc) * np.sqrt((1 + positive_spread**2) / 2)
    logits = np.where(labels, positive_spread * noise + distance, noise)
    return _create_sample(labels, logits - distance / 2, speakers)


def sample_calibrated(
    rng: np.random.Generator, scale: int, count: int, gain: float = 1
) -> Sample:
    """Draw labels from the true logits, which the model scales by ``gain``."""
    logits = rng.normal(0, 1.5, count * scale)
    labels = rng.random(len(logits)) < expit(logits)
    return _create_sample(labels, gain * logits, np.arange(len(logits)))


def sample_four_classes(rng: np.random.Generator, scale: int) -> Sample:
    """Draw 12 clips of each of 10 speakers, who differ in difficulty."""
    task, speakers = Task(list("abcd")), np.arange(10 * scale).repeat(12)
    labels = np.arange(len(speakers)) % 4
    signal = rng.normal(1.5, 0.5, 10 * scale)[speakers, None]
    scores = softmax(rng.normal(signal * np.eye(4)[labels]), axis=1)
    results = [
        Result(
            task.labels[int(values.argmax())],
            dict(zip(task.labels, values, strict=True)),
            1,
            False,
        )
        for values in scores
    ]
    targets = [task.labels[label] for label in labels.tolist()]
    return Sample(task, results, targets, list(map(str, speakers)))


def sample_regression(
    rng: np.random.Generator, scale: int, count: int
) -> Sample:
    """Draw normal predictions, and targets with normal errors."""
    predictions = rng.normal(size=count * scale)
    results = [Result(x, {"value": x}, 1, False) for x in predictions]
    speakers = list(map(str, range(len(results))))
    return Sample(Task(), results, rng.normal(predictions).tolist(), speakers)


@register_benchmark(
    "coverage",
    {
        "Study": "{}",
        "Metric": "`{}`",
        "True value": "{:.2f}",
        "Coverage": "{:.1%}",
        "Mean interval": "{:.2f} to {:.2f}",
    },
)
def measure_coverage(_: BenchmarkContext) -> Rows:
    """Measure how often each interval contains the population's value."""
    studies: list[tuple[str, Sampler, list[str]]] = [
        (
            f"{count} positives of 83, AUC {auc}",
            partial(sample_binormal, auc=auc, positive_count=count),
            ["auc"],
        )
        for count, auc in (
            (8, 0.7),
            (8, 0.85),
            (8, 0.95),
            (10, 0.85),
            (40, 0.85),
        )
    ]
    sample_few_positives = partial(sample_binormal, auc=0.85)
    studies += [
        (
            "8 of 83, twice the standard deviation",
            partial(sample_few_positives, positive_spread=2),
            ["auc"],
        ),
        (
            "8 of 83, 5 clips each",
            partial(sample_few_positives, clip_count=5),
            ["auc", "sensitivity", "macro_f1"],
        ),
        ("Calibrated, 30", partial(sample_calibrated, count=30), ["ece"]),
        ("Calibrated, 100", partial(sample_calibrated, count=100), ["ece"]),
        (
            "Overconfident, 100",
            partial(sample_calibrated, count=100, gain=3),
            ["ece"],
        ),
        ("Four classes, 10", sample_four_classes, ["auc", "recall", "ece"]),
        *(
            (
                f"Regression, {count}",
                partial(sample_regression, count=count),
                ["mae", "rmse", "ccc"],
            )
            for count in (20, 83)
        ),
    ]
    for title, sample, names in studies:
        rng = np.random.default_rng(0)
        truth = metrics.compute_metrics(*sample(rng, POPULATION_SCALE)[:3])
        if title.startswith("Calibrated"):
            truth["ece"] = 0
        intervals = [
            metrics.compute_intervals(*sample(rng, 1)) for _ in range(RUN_COUNT)
        ]
        for name in names:
            low, high = np.array([limits[name] for limits in intervals]).T
            coverage = np.mean((low <= truth[name]) & (truth[name] <= high))
            yield title, name, truth[name], coverage, [low.mean(), high.mean()]
