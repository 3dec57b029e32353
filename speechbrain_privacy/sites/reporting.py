"""Describe a merged model: its parts, the sites' results and a forest plot."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from speechbrain_privacy.formats.results import BETTER_THAN_CHANCE, CONFOUNDED
from speechbrain_privacy.learning.task import Task
from speechbrain_privacy.sites.meta_analysis import pool_estimates
from speechbrain_privacy.sites.site_result import Estimate, SiteResult
from speechbrain_privacy.utils.templates import render_paragraph
from speechbrain_privacy.utils.text_formatting import Block

_MAX_NAME_LENGTH = 30
_SERIES_OFFSET = 0.15


class ForestRow(NamedTuple):
    """The estimates of one site, or of all the unconfounded sites."""

    name: str
    matched: Estimate | None
    overall: Estimate | None


class MergeSummary(NamedTuple):
    """The facts that a merged model's card and report state."""

    task: Task
    metadata: Mapping[str, Any]
    results: Sequence[SiteResult]

    @property
    def metric_titles(self) -> tuple[str, str]:
        """The titles of the matched and of the overall metric."""
        if self.task.labels:
            return "Matched AUC", "AUC"
        return "Matched correlation", "CCC"

    def list_forest_rows(self) -> list[ForestRow]:
        """Return a row for each site, and then the pooled row."""
        usable = [r for r in self.results if r.verdict != CONFOUNDED]
        minimum = 0 if self.task.labels else -1
        pooled = ForestRow(
            "All sites"
            if len(usable) == len(self.results)
            else "Unconfounded sites",
            pool_estimates([r.matched for r in usable if r.matched], minimum),
            pool_estimates([r.overall for r in usable if r.overall], minimum),
        )
        return [
            *(ForestRow(r.name, r.matched, r.overall) for r in self.results),
            pooled,
        ]

    def format_verdict(self) -> str:
        """Return the verdict paragraph."""
        return render_paragraph(
            "merge_verdict.txt",
            verdict=self.metadata["verdict"],
            has_passed=self.metadata["verdict"] == BETTER_THAN_CHANCE,
            task=self.task,
            results=self.results,
            pooled=self.list_forest_rows()[-1],
            titles=self.metric_titles,
            format_estimate=_format_estimate,
        )

    def format_results(self) -> Iterator[Block]:
        """Yield the table of the sites' results, if there are any."""
        if not self.results:
            return
        yield (
            "Each site tested a model that was trained without its speakers. "
            "Intervals are at 95%."
        )
        header = ["Site", "Speakers", "No counterpart", "Parts tested"]
        table = [[*header, *self.metric_titles, "Verdict"]]
        for r in self.results:
            counts = r.speakers, r.unmatched_speakers, len(r.parts)
            estimates = map(_format_estimate, (r.matched, r.overall))
            table.append(
                [r.name, *(f"{n:,}" for n in counts), *estimates, r.verdict]
            )
        yield table

    def format_parts(self) -> Iterator[Block]:
        """Yield the table of the parts, and what they can reveal."""
        parts = self.metadata["parts"]
        header = ["Fingerprint", "Weight", "Own verdict", "Adjusted for"]
        table = [[*header, "Epsilon", "Membership AUC"]]
        for part in parts:
            privacy, auc = part.get("privacy"), part.get("membership_auc")
            auc_text = "not measured" if auc is None else f"{auc:.2f}"
            table.append(
                [
                    part["fingerprint"],
                    f"{part['weight']:.0%}",
                    part["verdict"],
                    ", ".join(part.get("adjusted_for", ())) or "nothing",
                    f"{privacy['total_epsilon']:.3g}" if privacy else "none",
                    "" if privacy else auc_text,
                ]
            )
        yield table
        yield render_paragraph(
            "merge_privacy.txt",
            budgets=[part["privacy"] for part in parts if "privacy" in part],
            part_count=len(parts),
            has_results=bool(self.results),
        )


def plot_forest(summary: MergeSummary) -> Figure:
    """Plot each site's estimates with their intervals, and the pooled ones."""
    rows = summary.list_forest_rows()
    figure = Figure(figsize=(7, 1.3 + 0.5 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for series, title in enumerate(summary.metric_titles):
        color = f"C{series}"
        for index, (_, *estimates) in enumerate(rows):
            if not (estimate := estimates[series]):
                continue
            y = index + (2 * series - 1) * _SERIES_OFFSET
            axes.plot([estimate.low, estimate.high], [y, y], color=color)
            marker = "D" if index == len(rows) - 1 else "s"
            axes.plot(estimate.value, y, marker, color=color, label=title)
            title = ""  # The legend has one entry for each series.
    names = [row.name[:_MAX_NAME_LENGTH] for row in rows]
    for index, result in enumerate(summary.results):
        note = f", {CONFOUNDED}" if result.verdict == CONFOUNDED else ""
        names[index] += f" ({result.speakers:,}{note})"
    axes.set_yticks(range(len(rows)), names)
    axes.axhline(len(rows) - 1.5, color="lightgrey", linewidth=1)
    axes.axvline(0.5 if summary.task.labels else 0, linestyle=":", color="grey")
    axes.set_xlim(right=1.01)
    axes.set(
        ylim=(len(rows) - 0.5, -0.5),
        xlabel="Estimate and 95% interval; the dotted line is chance",
        ylabel="Site (speakers)",
    )
    if axes.get_legend_handles_labels()[0]:
        figure.legend(loc="outside upper center", ncols=2, frameon=False)
    return figure


def _format_estimate(estimate: Estimate | None) -> str:
    if estimate is None:
        return ""
    return f"{estimate.value:.2f} ({estimate.low:.2f} to {estimate.high:.2f})"
