"""Measure the cost of differential privacy, in accuracy and in time."""

import itertools
import shutil
import time
from collections import defaultdict
from typing import Any

import numpy as np
from context import BenchmarkContext
from matplotlib.figure import Figure
from registry import Rows, register_benchmark
from tables import ROOT

from speechbrain_privacy.bundles.bundle import create_unsaved_bundle
from speechbrain_privacy.corpora.crema_d import load_crema_d
from speechbrain_privacy.corpora.recordings import FOLD_COUNT
from speechbrain_privacy.dp import accounting
from speechbrain_privacy.evaluation import metrics
from speechbrain_privacy.features.store import Example
from speechbrain_privacy.taac.model import TAAC
from speechbrain_privacy.training import jobs
from speechbrain_privacy.workspace.directory import Workspace

EPSILONS = (1, 2, 4, 8, 16)
UNITS = ("clip", "speaker")
RUNS_PER_FOLD = 2
PLOT_PATH = ROOT / "docs" / "epsilon.png"


@register_benchmark(
    "epsilon",
    {
        "Epsilon": "{}",
        "Clip-level": "{:.1%} / {:.1%}",
        "Speaker-level": "{:.1%} / {:.1%}",
        "Training time, speaker-level": "{:.1f}x",
    },
)
def measure_privacy_cost(context: BenchmarkContext) -> Rows:
    """Train on each fold at each epsilon, and plot the accuracy."""
    runs = defaultdict(list)
    for fold in range(FOLD_COUNT):
        directory = context.scratch_directory / str(fold)
        corpus = load_crema_d(context.crema_d_directory, fold)
        context.train_workspace(
            corpus, "taac_dp", directory, strength=None, int8=True
        )
        for unit, epsilon, _ in itertools.product(
            UNITS, (None, *EPSILONS), range(RUNS_PER_FOLD)
        ):
            runs[unit, epsilon].append(
                _retrain_model(Workspace(directory), unit=unit, epsilon=epsilon)
            )
    means = {key: np.mean(values, 0).tolist() for key, values in runs.items()}
    _plot_accuracy(means)
    for epsilon in (*EPSILONS, None):
        time_ratio = means["speaker", epsilon][2] / means["speaker", None][2]
        accuracies = [means[unit, epsilon][:2] for unit in UNITS]
        yield epsilon or "No noise", *accuracies, time_ratio


def _plot_accuracy(means: dict[tuple[str, Any], list[float]]) -> None:
    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.subplots()
    for color, unit in zip(("C0", "C1"), UNITS, strict=True):
        accuracies = 100 * np.array([means[unit, e] for e in EPSILONS]).T
        for index, audio, style in (0, "clear", "o-"), (1, "protected", "s--"):
            label = f"{unit.capitalize()}-level, {audio}"
            axes.plot(EPSILONS, accuracies[index], style, c=color, label=label)
    baseline = 100 * means["clip", None][0]
    axes.axhline(baseline, color="grey", linestyle=":", label="No noise, clear")
    axes.set(xscale="log", xlabel="Epsilon (delta 1e-5)", ylabel="Accuracy (%)")
    axes.set_xticks(EPSILONS, [str(epsilon) for epsilon in EPSILONS])
    axes.minorticks_off()
    axes.legend(frameon=False)
    figure.savefig(PLOT_PATH, dpi=90)


def _retrain_model(workspace: Workspace, **overrides: Any) -> list[float]:
    """Return the clear and protected accuracy, and the training seconds."""
    with jobs.open_cross_validator(workspace, {"device": "cpu"}) as validator:
        trainer = validator.trainer
        job = trainer.job._replace(settings={**trainer.settings, **overrides})
    shutil.rmtree(job.checkpoint_directory)
    (workspace.directory / "budget.json").unlink(missing_ok=True)
    # The search for the noise multiplier counts as training time.
    accounting.get_noise_multipliers.cache_clear()
    start = time.perf_counter()
    trained_model = type(trainer)(job).train_model()
    seconds = time.perf_counter() - start
    model = TAAC.from_bundle(create_unsaved_bundle(trained_model))
    examples = job.store.read_speech_examples("test")
    return [*_measure_accuracies(model, examples), seconds]


def _measure_accuracies(model: TAAC, examples: list[Example]) -> list[float]:
    clear_results, protected_results = [], []
    for example in examples:
        branches = model.split_features(example.features)
        clear_results.append(model.classify_clear(*branches))
        rows = model.compute_payload_rows(*branches)
        payload = model.create_payload([rows], 10)
        protected_results.append(model.classify_payload(payload))
    targets = [example.target for example in examples]
    return [
        metrics.compute_metrics(model.task, results, targets)["accuracy"]
        for results in (clear_results, protected_results)
    ]
