"""Classify each window of a clear recording, into a table and a plot."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from speechbrain_privacy.audio.segments import Selection, to_recording_time
from speechbrain_privacy.audio.voice_activity import compute_moving_average
from speechbrain_privacy.features.front_end import stack_features
from speechbrain_privacy.formats import answers_table
from speechbrain_privacy.formats.audio_source import SourceOpener
from speechbrain_privacy.formats.results import Result
from speechbrain_privacy.learning.task import Task
from speechbrain_privacy.tables.sheets import Cell, write_sheet
from speechbrain_privacy.utils.errors import ModelError, ProtectedFileError
from speechbrain_privacy.utils.files import (
    PRIVATE_FILE_MODE,
    Pathlike,
    atomic_write,
    create_foreign_file_error,
    validate_output_path,
)

_PNG_SOFTWARE_TAG = "speechbrain-privacy timeline"
_SMOOTHING_FRACTION = 0.02  # The moving average's radius, per window count.
_MAX_PLOTTED_CLASSES = 10
_MAX_AXIS_SECONDS = 300  # A longer time axis is in minutes.


class WindowPrediction(NamedTuple):
    """The ``result`` for the window from ``start`` to ``end`` seconds."""

    start: float
    end: float
    result: Result


def classify_windows(
    model: Any,
    path: Pathlike,
    selection: Selection,
    open_source: SourceOpener,
    output: Pathlike | None,
    overwrite: bool,
) -> tuple[Result, list[WindowPrediction]]:
    """Return the result of the recording at ``path``, and of each window.

    The latter are written to the table ``output``, and to a plot beside it.
    """
    if not model.front_end.reads_audio:
        raise ModelError(
            f"{model.source}: reads no audio, so it has no timeline"
        )
    if output is not None:
        _validate_output(Path(output), overwrite, path)
    if (source := open_source(path, selection)).protected:
        raise ProtectedFileError(
            f"{path}: is protected, which hides its timeline; use the original"
        )
    spans, rows = stack_features(model.front_end.extract_with_spans(source))
    windows = [
        WindowPrediction(
            *to_recording_time(span, source.segments),
            model.attach_status(model.classify_features(row[None])),
        )
        for span, row in zip(spans, rows, strict=True)
    ]
    if output is not None:
        sheet = _format_table(windows, model.task.score_names)
        write_sheet(output, sheet, overwrite)
        plot_path = Path(output).with_suffix(".png")
        with atomic_write(plot_path, overwrite, PRIVATE_FILE_MODE) as stream:
            _write_plot(stream, model.task, windows)
    return model.attach_status(model.classify_features(rows)), windows


def _validate_output(table: Path, overwrite: bool, recording: Pathlike) -> None:
    """Raise if ``table`` or its plot would replace another kind of file."""
    answers_table.validate_table_target(table, overwrite, "window", recording)
    if (plot_path := table.with_suffix(".png")).exists():
        validate_output_path(plot_path, overwrite, recording)
        with open(plot_path, "rb") as stream:
            if _PNG_SOFTWARE_TAG.encode() not in stream.read(200):
                raise create_foreign_file_error(plot_path, "a timeline")


def _format_table(
    windows: Sequence[WindowPrediction], score_names: list[str]
) -> list[list[Cell]]:
    headers = answers_table.format_result_headers(score_names)
    sheet: list[list[Cell]] = [
        ["window", "start", "end", *headers, "model", "verdict", "replaced"]
    ]
    for index, (start, end, result) in enumerate(windows, start=1):
        cells = answers_table.format_result_cells(result, score_names)
        status = result.model, result.verdict, result.replaced
        sheet.append([index, round(start, 2), round(end, 2), *cells, *status])
    return sheet


def _write_plot(
    stream: BinaryIO, task: Task, windows: Sequence[WindowPrediction]
) -> None:
    """Write a PNG of each window's scores and their moving averages."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    names, unit = task.score_names, "Seconds"
    times = np.array([(window.start + window.end) / 2 for window in windows])
    if times.max(initial=0) > _MAX_AXIS_SECONDS:
        times, unit = times / 60, "Minutes"
    score_rows = [list(window.result.scores.values()) for window in windows]
    scores = np.reshape(score_rows, (-1, len(names)))
    top_classes = sorted(np.argsort(-scores.sum(0))[:_MAX_PLOTTED_CLASSES])
    class_indices = [1] if len(names) == 2 else top_classes
    title = "Dots are windows of speech" if windows else "No speech"
    alpha, size = 1.0, 7
    if radius := round(_SMOOTHING_FRACTION * len(windows)):
        title += f", and lines are means of {2 * radius + 1}"
        alpha, size = 0.25, 4
    with rc_context({"text.parse_math": False}):
        figure = Figure(figsize=(10, 3.6), layout="constrained")
        axes, lines = figure.subplots(), {}
        for color, index in enumerate(class_indices if windows else ()):
            averages = compute_moving_average(scores[:, index], radius)
            axes.plot(
                times, scores[:, index], f"C{color}.", alpha=alpha, ms=size
            )
            (lines[names[index]],) = axes.plot(times, averages, f"C{color}")
        if len(names) == 2:
            lines["Threshold"] = axes.axhline(task.threshold, ls=":", c="grey")
        axes.set(title=title, xlabel=unit, ylabel="Score")
        axes.set_xlim(left=0)
        if task.labels:
            axes.set_ylim(-0.02, 1.02)
        if lines:
            figure.legend(
                lines.values(),
                list(lines),
                loc="outside right upper",
                frameon=False,
            )
        metadata = {"Software": _PNG_SOFTWARE_TAG}
        figure.savefig(stream, format="png", dpi=100, metadata=metadata)
