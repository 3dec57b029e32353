"""Build the tables and plots of ``audit.html``, and render its template."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from speechbrain_privacy.audit import plots
from speechbrain_privacy.audit.summary import (
    Report,
    format_paragraphs,
    get_audited_results,
)
from speechbrain_privacy.audit.voice_features import VOICE_FEATURES
from speechbrain_privacy.evaluation.plots import embed_figure
from speechbrain_privacy.evaluation.summary import DECIMAL_METRICS, METRICS
from speechbrain_privacy.utils.templates import render_template
from speechbrain_privacy.utils.text_formatting import Table

Column = Callable[[Report], str]
"""Formats one cell from the results of a row; "" if it was not measured."""


def render_page(report: Report) -> str:
    """Return ``report`` as a page that loads no resource and runs no script."""
    methods, clear = report["methods"], report["methods"]["Clear"]
    plot_functions = {"trade_off": plots.plot_trade_off}
    if report["labels"]:
        plot_functions["confusion"] = plots.plot_confusion_matrices
    if "distortion" in clear:
        plot_functions["radar"] = plots.plot_radar
    protected_methods = {
        name: row for name, row in methods.items() if name != "Clear"
    }
    return render_template(
        "audit_report.html",
        report=report,
        clear=clear,
        summary=format_paragraphs(report),
        plots={
            name: embed_figure(f, report) for name, f in plot_functions.items()
        },
        linking={c: _build_linking_tables(report, c) for c in clear["linking"]},
        tables=_build_method_tables(report),
        distortion_table=_build_table(
            protected_methods, _create_distortion_columns()
        ),
        build_robustness_table=partial(
            _build_table, columns=_create_task_columns(), header="Audio"
        ),
        build_paper_table=partial(
            _build_table,
            columns=_create_task_columns("task") | _create_recognizer_columns(),
            header="Audio",
        ),
    )


def _build_linking_tables(report: Report, corpus: str) -> dict[str, Any]:
    methods = report["methods"]
    audited_results = get_audited_results(report)["linking"][corpus]
    eers, accuracies, details = {}, {}, {}
    for condition, clear in methods["Clear"]["linking"][corpus].items():
        keys = ("linking", corpus, condition)
        title = f"{condition} ({clear['speakers']} speakers)"
        eers[title] = _create_column(*keys, formatter=_format_eer)
        title = f"{condition} ({clear['among']} candidates)"
        accuracies[title] = _create_column(*keys, "named")
        columns = {
            "Seal detached": _create_column(*keys, "code_alone"),
            "Protected enrolment": _create_column(*keys, "protected_enrolment"),
        }
        for attacker in audited_results[condition]["attackers"]:
            columns[attacker] = _create_column(*keys, "attackers", attacker)
        for name in VOICE_FEATURES:
            columns[f"Best on {name}"] = _create_column(
                *keys, "feature_sets", name
            )
        columns |= _create_error_columns(*keys)
        details[condition] = _build_table(methods, columns)
    return {
        "eer": _build_table(methods, eers),
        "identification": _build_table(methods, accuracies),
        "details": details,
    }


def _build_method_tables(report: Report) -> dict[str, Table]:
    """Return the tables, other than linking, that have a row per method."""
    clear = report["methods"]["Clear"]
    leakage_columns = {
        "Bits": _create_column("leakage", "bits", formatter="{:.2f}".format),
        "Factor": _create_column(
            "leakage", "factor", formatter="{:.1f}".format
        ),
    }
    attribute_columns = {}
    if clear["sentence"]:
        title = f"Sentence (chance {clear['sentence']['chance']:.1%})"
        attribute_columns[title] = _create_column("sentence", "accuracy")
    for condition in clear["sex"]:
        title = f"Sex, {condition.lower()} (chance 50%)"
        attribute_columns[title] = _create_column("sex", condition, "accuracy")
    task_columns = _create_task_columns("task")
    for label in report["labels"]:
        task_columns[f"Recall, {label}"] = _create_column(
            "task", f"recall_{label}"
        )
    for name, column in _create_task_columns("unadapted_task").items():
        task_columns[f"{name}, without a new head"] = column
    other_task_columns = {
        f"Speaker-level AUC, {percent} majority label": _create_column(
            "speaker_level", percent, formatter="{:.3f}".format
        )
        for percent in clear["speaker_level"]
    }
    if clear.get("transfer"):
        title = f"Accuracy of a new head on {report['transfer_corpus']}"
        other_task_columns[title] = _create_column("transfer")
        other_task_columns["Relative to clear"] = _create_column(
            "transfer", formatter=lambda x: f"{x / clear['transfer']:.0%}"
        )
    build_table = partial(_build_table, report["methods"])
    return {
        "leakage": build_table(leakage_columns),
        "attributes": build_table(attribute_columns),
        "recognizers": build_table(_create_recognizer_columns()),
        "task": build_table(task_columns),
        "other_tasks": build_table(other_task_columns),
    }


def _create_task_columns(*keys: str) -> dict[str, Column]:
    columns = {}
    for name in ("accuracy", "macro_f1", "auc", "mae", "rmse"):
        pattern = "{:.3f}" if name in DECIMAL_METRICS else "{:.1%}"
        columns[METRICS[name]] = _create_column(
            *keys, name, formatter=pattern.format
        )
    return columns


def _create_distortion_columns() -> dict[str, Column]:
    formatters: dict[str, Callable[[Any], str]] = {
        "mse": "{:.2g}".format,
        "mae": "{:.2g}".format,
        "psnr": lambda value: "exact" if value is None else f"{value:.1f} dB",
    }
    return {
        f"{kind.capitalize()}, {name.upper()}": _create_column(
            "distortion", kind, name, formatter=formatter
        )
        for kind in ("protected", "restored")
        for name, formatter in formatters.items()
    }


def _create_error_columns(*keys: str) -> dict[str, Column]:
    names = {"Pair accuracy": "accuracy", "FAR": "far", "FRR": "frr"}
    return {title: _create_column(*keys, name) for title, name in names.items()}


def _create_recognizer_columns() -> dict[str, Column]:
    return {
        "Verifier EER": _create_column("verifier", formatter=_format_eer),
        **_create_error_columns("verifier"),
        "Whisper's word error rate": _create_column("wer"),
    }


def _create_column(
    *keys: str, formatter: Callable[[Any], str] = "{:.1%}".format
) -> Column:
    """Return a column that applies ``formatter`` to the value at ``keys``."""

    def format_cell(value: Any) -> str:
        for key in keys:
            if not value or key not in value:
                return ""
            value = value[key]
        return formatter(value)

    return format_cell


def _format_eer(metrics: Report) -> str:
    low, high = 100 * metrics["low"], 100 * metrics["high"]
    return f"{metrics['eer']:.1%} ({low:.0f}–{high:.0f})"


def _build_table(
    rows: Mapping[str, Report],
    columns: Mapping[str, Column],
    header: str = "Method",
) -> Table:
    """Return the cells of ``rows`` and ``columns``, omitting empty ones."""
    columns = {k: c for k, c in columns.items() if any(map(c, rows.values()))}
    table = [[header, *columns]] if columns else []
    for name, results in rows.items():
        if any(cells := [column(results) for column in columns.values()]):
            table.append([name, *cells])
    return table
