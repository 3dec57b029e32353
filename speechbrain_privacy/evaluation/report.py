"""Render the test report, ``report.html``."""

from collections.abc import Sequence

from speechbrain_privacy.evaluation import summary
from speechbrain_privacy.evaluation.plots import (
    embed_figure,
    plot_classification,
    plot_regression,
)
from speechbrain_privacy.evaluation.units import (
    EvaluationUnit,
    select_units_with_speech,
)
from speechbrain_privacy.evaluation.verdict import Results
from speechbrain_privacy.learning.task import Task
from speechbrain_privacy.utils.templates import render_template


def render_report(
    results: Results, task: Task, units: Sequence[EvaluationUnit]
) -> str:
    """Return a self-contained HTML page that contains no speaker ID."""
    plot_uri = None
    if scored_units := select_units_with_speech(units):
        plot = plot_classification if task.labels else plot_regression
        plot_uri = embed_figure(plot, results, task, scored_units)
    settings = results["front_end"].items()
    return render_template(
        "results_report.html",
        results=results,
        front_end_settings=[f"{k}: {v}" for k, v in settings if k != "name"],
        verdict_blocks=summary.format_verdict(results),
        plot_uri=plot_uri,
        detail_blocks=summary.format_details(results),
    )
