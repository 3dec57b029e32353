"""Summarize the cookbook's measurements as a Markdown page and a plot."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from speechbrain_privacy.training.cookbook.grid import Measurement
from speechbrain_privacy.utils.templates import render_template
from speechbrain_privacy.utils.text_formatting import (
    escape_markdown,
    format_markdown_table,
)

_METHOD_NAMES = {"average": "SISA++", "vote": "SISA"}


class GridPoint(NamedTuple):
    """A training configuration, without its seed and removed speakers."""

    features: str
    head: str
    shards: int
    aggregation: str

    def __str__(self) -> str:
        text = f"{self.features}, {self.head}"
        if self.shards > 1:
            text += f", {self.shards} shards, {self.aggregation}"
        return text


class GridSummary:
    """A summary of ``rows``, in which those with ``seed`` cover the grid."""

    def __init__(self, rows: Sequence[Measurement], seed: int) -> None:
        self.rows = rows
        self.seed = seed
        self.metric, self.secondary_metric = rows[0]["test"]
        self.is_accuracy = self.metric == "accuracy"
        self.rows_by_point = defaultdict[GridPoint, list[Measurement]](list)
        for row in rows:
            point = GridPoint._make(row[field] for field in GridPoint._fields)
            self.rows_by_point[point].append(row)

    def rank_points(self, points: Sequence[GridPoint] = ()) -> list[GridPoint]:
        """Sort ``points``, or all but the baselines, by validation score."""
        points = points or [
            point
            for point, rows in self.rows_by_point.items()
            if rows[0]["removed"]
        ]
        return sorted(
            points,
            key=lambda point: self._get_scores(point, "valid").mean(),
            reverse=self.is_accuracy,
        )

    def format_markdown(
        self, corpus: str, top_points: Sequence[GridPoint], skipped: list[str]
    ) -> str:
        """Return the page; ``skipped`` lists the unavailable front ends."""
        ranked_points = self.rank_points(top_points)
        return render_template(
            "cookbook.md.jinja",
            corpus=escape_markdown(corpus),
            best=ranked_points[0],
            metric=self.metric,
            secondary_metric=self.secondary_metric,
            top_rows=map(self._format_top_row, ranked_points),
            grids={name: self._build_grid(name) for name in _METHOD_NAMES},
            method_names=_METHOD_NAMES,
            skipped=skipped,
            table=format_markdown_table,
        )

    def plot_grid(self) -> Figure:
        """Plot each head's test score, with one panel per front end."""
        points = self.rows_by_point
        front_ends = _deduplicate_values(point.features for point in points)
        heads = _deduplicate_values(point.head for point in points)
        shard_counts = _deduplicate_values(point.shards for point in points)
        series = _deduplicate_values((p.shards, p.aggregation) for p in points)
        width = max(4 * len(front_ends), 8)
        figure = Figure(figsize=(width, 4.2), layout="constrained")
        (panels,) = figure.subplots(
            1, len(front_ends), sharey=True, squeeze=False
        )
        legend = {}
        for axes, front_end in zip(panels, front_ends, strict=True):
            for point in (p for p in points if p.features == front_end):
                series_index = series.index((point.shards, point.aggregation))
                offset = 0.7 * (series_index / len(series) - 0.4)
                (marker,) = axes.plot(
                    heads.index(point.head) + offset,
                    self._get_scores(point, "test").mean(),
                    "o" if point.aggregation == "average" else "x",
                    color=f"C{shard_counts.index(point.shards)}",
                )
                method = _METHOD_NAMES[point.aggregation]
                label = f"{method}, {point.shards} shards"
                legend[label if point.shards > 1 else "No shards"] = marker
            axes.set_xticks(range(len(heads)), heads)
            axes.set_title(front_end)
            axes.grid(axis="y", alpha=0.25)
        unit = " (%)" if self.is_accuracy else ""
        panels[0].set_ylabel(f"Test {self.metric}{unit}")
        figure.legend(
            legend.values(),
            legend,
            loc="outside lower center",
            ncols=5,
            frameon=False,
        )
        return figure

    def _get_scores(self, point: GridPoint, split: str) -> np.ndarray:
        scores = [row[split][self.metric] for row in self.rows_by_point[point]]
        return self._scale_scores(scores)

    def _scale_scores(self, scores: Iterable[float]) -> np.ndarray:
        return np.array(list(scores)) * (100 if self.is_accuracy else 1)

    def _format_score(self, score: float) -> str:
        return f"{score:.1f}" if self.is_accuracy else f"{score:.2f}"

    def _format_top_row(self, point: GridPoint) -> list[str]:
        rows = self.rows_by_point[point]
        cells = [str(point), str(len({row["seed"] for row in rows}))]
        for split in ("valid", "test"):
            scores = self._get_scores(point, split)
            mean, std = map(self._format_score, (scores.mean(), scores.std()))
            cells.append(f"{mean} ± {std}")
        mean_seconds = np.mean([row["seconds"] for row in rows])
        return [*cells, f"{mean_seconds:.2f}"]

    def _build_grid(self, aggregation: str) -> list[list[str]]:
        """Return the header and rows of the test scores for ``aggregation``."""
        grid: dict[tuple, dict[tuple, str]] = defaultdict(dict)
        for row in self.rows:
            if row["seed"] == self.seed and row["aggregation"] == aggregation:
                scores = self._scale_scores(row["test"].values())
                cell = " / ".join(map(self._format_score, scores))
                column = (row["shards"], row["removed"])
                grid[row["features"], row["head"]][column] = cell
        columns = sorted(set().union(*grid.values()))
        titles = [
            f"{shards}, {removed_count}" for shards, removed_count in columns
        ]
        return [["Features", "Head", *titles]] + [
            [*key, *(cells.get(column, "") for column in columns)]
            for key, cells in grid.items()
        ]


def _deduplicate_values(values: Iterable[Any]) -> list[Any]:
    return list(dict.fromkeys(values))
