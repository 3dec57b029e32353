"""The audit's plots: privacy against utility, a radar chart and confusions."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from speechbrain_privacy.audit.summary import Report
from speechbrain_privacy.audit.trials import CLIPS, LONG_FILES, SHORT_FILES
from speechbrain_privacy.evaluation.plots import draw_confusion_matrix

_MARKERS = "osD^vPX*hp<>"
_AXIS_LABELS = {
    "accuracy": "Accuracy on clips (%)",
    "auc": "AUC on clips (%)",
    "mae": "Mean absolute error",
}
_RADAR_METHODS = ("Clear", "McAdams", "Anonymized", "Chaos map", "Paper's TAAC")


def plot_trade_off(report: Report) -> Figure:
    """Plot each method's EER against its utility, by corpus and file length."""
    panels = [
        (corpus, condition)
        for corpus, conditions in report["methods"]["Clear"]["linking"].items()
        for condition in (CLIPS, SHORT_FILES, LONG_FILES)
        if condition in conditions
        and (corpus == report["corpus"] or condition != CLIPS)
    ]
    metric = _select_utility_metric(report)
    scale = 100 if report["labels"] else 1
    width = max(3.2 * len(panels), 7)
    figure = Figure(figsize=(width, 4.4), layout="constrained")
    row = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for axes, (corpus, condition) in zip(row, panels, strict=True):
        for index, (method, results) in enumerate(report["methods"].items()):
            linking = results["linking"][corpus][condition]
            eer, low, high = (100 * linking[k] for k in ("eer", "low", "high"))
            axes.errorbar(
                eer,
                scale * results["task"][metric],
                xerr=[[max(eer - low, 0)], [max(high - eer, 0)]],
                fmt=_MARKERS[index],
                elinewidth=0.8,
                label=method,
            )
        axes.axvline(50, color="grey", linestyle=":")
        axes.set(xlim=(-2, 58), xlabel="EER (%): 50 is chance")
        axes.set_title(f"{condition}\n{corpus}", fontsize=10, parse_math=False)
        axes.grid(alpha=0.25)
    row[0].set_ylim(0, 100 if report["labels"] else None)
    row[0].set_ylabel(_AXIS_LABELS[metric])
    legend = row[0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside lower center", ncols=5, frameon=False)
    return figure


def plot_radar(report: Report) -> Figure:
    """Plot the paper's radar chart. A larger radius is better on every axis."""
    metric, corpus = _select_utility_metric(report), report["corpus"]
    clear = report["methods"]["Clear"]
    condition = (
        SHORT_FILES if SHORT_FILES in clear["linking"][corpus] else CLIPS
    )
    titles = [
        "Relative utility",
        "Privacy,\nclips",
        f"Privacy,\n{condition.lower()}",
        "Restoration\n(PSNR, to 96 dB)",
        "Speed\n(log, to\n1,000x)",
    ]
    angles = np.linspace(0, 2 * np.pi, len(titles) + 1)
    figure = Figure(figsize=(7.5, 5), layout="constrained")
    axes: Any = figure.add_subplot(projection="polar")
    for index, (method, results) in enumerate(report["methods"].items()):
        if method not in (*_RADAR_METHODS, f"Strength {report['strength']:g}"):
            continue
        ratio = results["task"][metric] / clear["task"][metric]
        psnr = results["distortion"].get("restored", {"psnr": 0})["psnr"]
        values = [
            ratio if report["labels"] else 1 / ratio,
            2 * results["linking"][corpus][CLIPS]["eer"],
            2 * results["linking"][corpus][condition]["eer"],
            1 if psnr is None else psnr / 96,
            np.log10(results["distortion"]["times_real_time"]) / 3,
        ]
        radii = np.clip([*values, values[0]], 0, 1)
        axes.plot(angles, radii, color=f"C{index}", label=method)
        axes.fill(angles, radii, color=f"C{index}", alpha=0.05)
    axes.set_theta_zero_location("N")
    axes.set_xticks(angles[:-1], titles)
    axes.tick_params(axis="x", pad=20)
    axes.set(ylim=(0, 1.02), yticklabels=[])
    figure.legend(loc="outside right center", frameon=False)
    return figure


def plot_confusion_matrices(report: Report) -> Figure:
    """Plot the confusion matrices of clear audio and of each strength."""
    panels = [
        (f"{method}, threshold {threshold}" if threshold else method, counts)
        for method, results in report["methods"].items()
        if method == "Clear" or method.startswith("Strength")
        for threshold, counts in results["task"]["confusion"].items()
    ]
    column_count = 4 if len(panels) % 4 == 0 else len(panels)
    row_count = len(panels) // column_count
    size = (1 + 3 * column_count, 4 * row_count)
    figure = Figure(figsize=size, layout="constrained")
    grid = figure.subplots(row_count, column_count, sharey=True, squeeze=False)
    for axes, (title, counts) in zip(grid.flat, panels, strict=True):
        matrix = np.array(counts)
        draw_confusion_matrix(axes, matrix, report["labels"], as_percent=True)
        axes.set_title(title)
    grid[0, 0].set_ylabel("True label (% of each row)")
    return figure


def _select_utility_metric(report: Report) -> str:
    # With two classes the methods' thresholds differ, so only AUCs compare.
    return {0: "mae", 2: "auc"}.get(len(report["labels"]), "accuracy")
