"""Summarize an audit for non-specialists, in a terminal or on its page."""

import textwrap
from typing import Any

from speechbrain_privacy.audit.trials import MULTI_FILE_CONDITIONS
from speechbrain_privacy.bundles.audit_scope import describe_audit_scope
from speechbrain_privacy.utils.templates import render_template

Report = dict[str, Any]
"""The contents of ``audit.json``, or a part of it."""


def get_audited_results(report: Report) -> Report:
    """Return the results of the model at the strength that was requested."""
    return report["methods"][f"Strength {report['strength']:g}"]


def format_paragraphs(report: Report) -> list[str]:
    """Describe the output, its leakage bound, the attacks and the scope."""
    results = get_audited_results(report)
    single_file: list[Report] = []
    multi_file: list[Report] = []
    for corpus, conditions in results["linking"].items():
        for condition, metrics in conditions.items():
            attack = {"corpus": corpus, "condition": condition, **metrics}
            is_multi_file = condition in MULTI_FILE_CONDITIONS
            (multi_file if is_multi_file else single_file).append(attack)
    text = render_template(
        "audit_summary.txt",
        report=report,
        leakage=results["leakage"],
        single_file=max(single_file, key=_compute_advantage, default=None),
        multi_file=max(multi_file, key=_compute_advantage, default=None),
    )
    paragraphs = [" ".join(part.split()) for part in text.strip().split("\n\n")]
    return [*paragraphs, *describe_audit_scope(report)]


def format_summary(report: Report) -> str:
    """Return the paragraphs and the main EERs of ``report``, for a terminal."""
    lines = [
        f"{textwrap.fill(text, 80)}\n" for text in format_paragraphs(report)
    ]
    lines.append("The strongest attacker's equal error rate (50% is chance):")
    for corpus, condition, clear_eer, protected_eer in list_eers(report):
        rates = f"{protected_eer:6.1%} (clear {clear_eer:5.1%})"
        lines.append(f"  {rates}  {corpus}, {condition.lower()}")
    return "\n".join(lines)


def list_eers(report: Report) -> list[tuple[str, str, float, float]]:
    """Return rows of corpus, condition, clear EER and protected EER."""
    clear = report["methods"]["Clear"]["linking"]
    return [
        (corpus, condition, clear[corpus][condition]["eer"], metrics["eer"])
        for corpus, conditions in get_audited_results(report)["linking"].items()
        for condition, metrics in conditions.items()
    ]


def _compute_advantage(metrics: Report) -> float:
    """Return the identification accuracy minus that of a random guess."""
    return metrics["named"] - 1 / metrics["among"]
