"""ROC, calibration, confusion and error plots, and their embedding in HTML."""

import base64
import io
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import roc_curve

from speechbrain_privacy.evaluation.intervals import compute_exact_interval
from speechbrain_privacy.evaluation.summary import (
    BASELINE_TITLES,
    format_metric,
)
from speechbrain_privacy.evaluation.units import EvaluationUnit, get_scores
from speechbrain_privacy.evaluation.verdict import Results, get_audio_kind
from speechbrain_privacy.formats.results import NO_SPEECH
from speechbrain_privacy.learning.task import Task

_CURVE_TITLES = {"clear": "Clear", "protected": "Protected", **BASELINE_TITLES}
_MAX_ANNOTATED_CLASSES = 20
_MAX_LABEL_LENGTH = 20
_MIN_BIN_SIZE = 15
_MAX_BIN_COUNT = 10


def embed_figure(create_figure: Callable[..., Figure], *args: Any) -> str:
    """Return the figure of ``create_figure(*args)`` as a PNG data URI."""
    return encode_data_uri(render_figure(create_figure, *args))


def render_figure(create_figure: Callable[..., Figure], *args: Any) -> bytes:
    """Return the figure of ``create_figure(*args)`` as a PNG file."""
    buffer = io.BytesIO()
    # Matplotlib would parse a user's label with dollar signs as a formula.
    with rc_context({"text.parse_math": False}):
        create_figure(*args).savefig(
            buffer, format="png", dpi=100, metadata={"Software": None}
        )
    return buffer.getvalue()


def encode_data_uri(image: bytes) -> str:
    """Return the PNG file ``image`` as a data URI."""
    return f"data:image/png;base64,{base64.b64encode(image).decode()}"


def plot_classification(
    results: Results, task: Task, units: Sequence[EvaluationUnit]
) -> Figure:
    """Plot the ROC curves, calibration and confusion matrix of ``units``."""
    figure = Figure(figsize=(11.7, 4.4), layout="constrained")
    roc_axes, calibration_axes, confusion_axes = figure.subplots(1, 3)
    targets = task.encode_targets([unit.target for unit in units]).numpy() > 0
    is_binary = len(task.labels) == 2
    classes = slice(1, 2) if is_binary else targets.any(0)
    for index, (name, title) in enumerate(_CURVE_TITLES.items()):
        if name not in results:
            continue
        scores, color = get_scores(units, name), f"C{index}"
        if auc := format_metric(results, name, "auc", with_interval=False):
            curve = _compute_mean_roc(targets[:, classes], scores[:, classes])
            style = "--" if name in BASELINE_TITLES else "-"
            roc_axes.plot(*curve, color + style, label=f"{title}, AUC {auc}")
        if name not in BASELINE_TITLES:
            cells = np.arange(len(scores)), 1 if is_binary else scores.argmax(1)
            _draw_calibration(
                calibration_axes, scores[cells], targets[cells], title, color
            )
    roc_axes.set(
        title="ROC curve" if is_binary else "ROC curve, mean over classes",
        xlabel="1 - specificity",
        ylabel="Sensitivity",
    )
    calibration_axes.set(
        title="Calibration",
        xlabel=f"Score of {task.labels[1]}" if is_binary else "Top score",
        ylabel="Fraction of positives" if is_binary else "Accuracy",
    )
    legends = {roc_axes: "lower right", calibration_axes: "upper left"}
    for axes, location in legends.items():
        axes.plot([0, 1], [0, 1], ":", color="grey")
        axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), aspect="equal")
        if axes.get_legend_handles_labels()[0]:
            axes.legend(loc=location, fontsize=8, frameon=False)
    counts = np.array(results["confusion"][get_audio_kind(results)])
    if not counts[:, -1].any():  # Omit an empty ``no_speech`` column.
        counts = counts[:, :-1]
    draw_confusion_matrix(confusion_axes, counts, task.labels)
    confusion_axes.set(title="Confusion matrix", ylabel="True label")
    return figure


def plot_regression(
    results: Results, task: Task, units: Sequence[EvaluationUnit]
) -> Figure:
    """Plot the calibration and the error histogram of ``units``."""
    figure = Figure(figsize=(7.8, 4.4), layout="constrained")
    axes, error_axes = figure.subplots(1, 2)
    targets = np.array([float(unit.target) for unit in units])
    predictions = get_scores(units, get_audio_kind(results))[:, 0]
    points = np.array([predictions, targets])
    limits = points.min(), points.max()
    axes.plot(limits, limits, ":", color="grey")
    axes.plot(*points, ".", alpha=0.4, label=f"Each {results['unit']}")
    means = [points[:, rows].mean(1) for rows in _split_bins(predictions)]
    axes.plot(*np.transpose(means), "o-", label="Bin means")
    axes.set(title="Calibration", xlabel="Prediction", ylabel="Target")
    axes.legend(fontsize=8, frameon=False)
    error_axes.hist(predictions - targets, 20)
    error_axes.set(title="Errors", xlabel="Prediction - target", ylabel="Count")
    return figure


def draw_confusion_matrix(
    axes: Axes,
    counts: np.ndarray,
    labels: Sequence[str],
    as_percent: bool = False,
) -> None:
    """Draw [true, predicted] ``counts``, shaded by fraction of the row.

    An extra last column is ``no_speech``. With ``as_percent``, the cells show
    percentages of the row instead of counts.
    """
    row_totals = counts.sum(1, keepdims=True).clip(min=1)
    percentages = 100 * counts / row_totals
    axes.imshow(percentages, cmap="Blues", vmin=0, vmax=100)
    axes.set_xlabel("Predicted label")
    if len(labels) > _MAX_ANNOTATED_CLASSES:
        return
    names = [label[:_MAX_LABEL_LENGTH] for label in labels]
    column_names = [*names, NO_SPEECH][: counts.shape[1]]
    axes.set_xticks(
        range(len(column_names)), column_names, rotation=30, ha="right"
    )
    axes.set_yticks(range(len(names)), names)
    for (y, x), value in np.ndenumerate(percentages if as_percent else counts):
        color = "white" if percentages[y, x] > 60 else "black"
        axes.text(
            x, y, f"{value:.0f}", color=color, ha="center", va="center", size=8
        )


def _compute_mean_roc(
    targets: np.ndarray, scores: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return false and true positive rates, averaged over the columns."""
    curves = [
        roc_curve(*pair)[:2] for pair in zip(targets.T, scores.T, strict=True)
    ]
    if len(curves) == 1:
        return curves[0]
    grid = np.linspace(0, 1, 201)
    mean_rates = np.mean([np.interp(grid, *curve) for curve in curves], axis=0)
    return np.r_[0, grid], np.r_[0, mean_rates]


def _split_bins(scores: np.ndarray) -> list[np.ndarray]:
    """Return the indices in each of several equal-count bins of ``scores``."""
    bin_count = int(np.clip(len(scores) // _MIN_BIN_SIZE, 1, _MAX_BIN_COUNT))
    return np.array_split(np.argsort(scores, kind="stable"), bin_count)


def _draw_calibration(
    axes: Axes, scores: np.ndarray, outcomes: np.ndarray, title: str, color: str
) -> None:
    bins = _split_bins(scores)
    x = [scores[rows].mean() for rows in bins]
    y = [outcomes[rows].mean() for rows in bins]
    intervals = list(
        map(compute_exact_interval, y, map(len, bins), strict=True)
    )
    errors = abs(np.transpose(intervals) - y)
    axes.errorbar(x, y, errors, fmt="o-", color=color, label=title, ms=4, lw=1)
