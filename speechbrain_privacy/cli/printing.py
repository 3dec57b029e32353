"""Format results and log messages for a terminal."""

import logging
import sys
from argparse import Namespace
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from speechbrain_privacy.audio.segments import Segments
    from speechbrain_privacy.formats.results import Result
    from speechbrain_privacy.pipelines.inputs import BatchResult


def escape_control_characters(text: str) -> str:
    """Return ``text``, or its ``repr`` if it has unprintable characters."""
    return text if text.isprintable() else repr(text)


def format_result(path: Path, result: Result) -> str:
    """Return ``path``, the label and the scores, separated by tabs."""
    label = result.label
    label_text = f"{label:.3f}" if isinstance(label, float) else label
    columns = map(escape_control_characters, (str(path), label_text))
    scores = " ".join(
        f"{escape_control_characters(name)}={score:.3f}"
        for name, score in result.scores.items()
    )
    return "\t".join([*columns, scores])


def format_speakers(name: str, turns: Mapping[str, Segments]) -> str:
    """Return the recording ``name``, and each speaker's seconds of speech."""
    totals = (
        f"{speaker} {sum(end - start for start, end in spans):.0f} s"
        for speaker, spans in turns.items()
    )
    return f"{escape_control_characters(name)}\t{', '.join(totals)}"


def format_provenance(result: Result) -> str:
    """Return the model of ``result``, its status and the score intervals."""
    model_prefix = f"the {result.answered_by}'s " if result.answered_by else ""
    parts = [
        f"  answered by {model_prefix}model {result.model}",
        f"verdict: {escape_control_characters(result.verdict)}",
        f"replaced: {result.replaced}",
    ]
    if result.intervals:
        ranges = ", ".join(
            f"{escape_control_characters(name)} {low:.2f} to {high:.2f}"
            for name, (low, high) in result.intervals.items()
        )
        parts.append(f"without noise: {ranges}")
    return "; ".join(parts)


def report_batch_result(batch: BatchResult, args: Namespace) -> int:
    """Print the skipped files and the counts, and return the exit status."""
    for path in batch.skipped:
        name = escape_control_characters(str(path))
        print(f"skipped: {name}", file=sys.stderr)
    is_batch = len(args.inputs) > 1 or Path(args.inputs[0]).is_dir()
    if batch.earlier or (is_batch and (args.output or batch.failures)):
        summary = f"{len(batch.done)} done, {len(batch.failures)} failed"
        if batch.earlier:
            summary += f", {len(batch.earlier)} done earlier"
        print(summary, file=sys.stderr)
    return 1 if batch.failures else 0


class _StderrHandler(logging.Handler):
    """Prints one line per record, with the level of warnings and errors."""

    def emit(self, record: logging.LogRecord) -> None:
        line = escape_control_characters(record.getMessage())
        if record.levelno >= logging.WARNING:
            line = f"{record.levelname.lower()}: {line}"
        sys.stderr.write(f"{line}\n")


@contextmanager
def log_to_stderr() -> Iterator[None]:
    """Send the package's log to standard error only, from level INFO."""
    logger = logging.getLogger("speechbrain_privacy")
    previous_state = logger.handlers, logger.propagate, logger.level
    logger.handlers, logger.propagate = [_StderrHandler()], False
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.handlers, logger.propagate, level = previous_state
        logger.setLevel(level)
