"""Time intervals, in seconds, that select a participant's speech."""

import math
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from speechbrain_privacy.audio.samples import SAMPLE_RATE
from speechbrain_privacy.utils.errors import AudioError

Span = tuple[float, float]
Segments = tuple[Span, ...]
_EPSILON = 1e-3  # Maps a boundary time to the segment that contains the span.
# How far a transcript may extend past the end of its recording.
_START_TOLERANCE_SECONDS = 1.0
_END_TOLERANCE_SECONDS, _END_TOLERANCE_FRACTION = 5.0, 0.02


@dataclass(frozen=True, order=True)
class Cue:
    """The words from ``start`` to ``end``, which no ``repr`` shows."""

    start: float
    end: float
    text: str = field(repr=False)


class Selection(NamedTuple):
    """The part of a recording to use. None selects all times or channels."""

    segments: Segments | None = None
    channel: int | None = None
    is_attributed: bool = False
    """Whether that part is known to be the participant's."""
    cues: tuple[Cue, ...] = ()
    """A transcript's text for any of ``segments``."""


def merge_segments(spans: Iterable[Span]) -> Segments:
    """Sort (start, end) ``spans``, and merge those that overlap or touch.

    Example
    -------
    >>> merge_segments([(5, 6), (0, 2), (1, 3)])
    ((0.0, 3.0), (5.0, 6.0))
    """
    try:
        ordered = sorted((float(start), float(end)) for start, end in spans)
    except TypeError, ValueError:
        raise AudioError("segments must be (start, end) in seconds") from None
    merged: list[Span] = []
    for start, end in ordered:
        if not 0 <= start < end < math.inf:
            raise AudioError(
                f"a segment needs 0 <= start < end, got {start:g} to {end:g} s"
            )
        if merged and start <= merged[-1][1]:
            start, previous_end = merged.pop()
            end = max(end, previous_end)
        merged.append((start, end))
    return tuple(merged)


def pad_segments(spans: Iterable[Span], seconds: float) -> Segments:
    """Extend ``spans`` by ``seconds`` on each side, and merge them.

    Example
    -------
    >>> pad_segments([(0.5, 2), (3, 4)], 1)
    ((0.0, 5.0),)
    """
    padded = ((start - seconds, end + seconds) for start, end in spans)
    return merge_segments(_clip_spans(padded))


def merge_selections(selections: Sequence[Selection]) -> Selection:
    """Return the union of ``selections``, with segments in one channel."""
    return Selection(
        merge_segments(span for s in selections for span in s.segments or ()),
        selections[0].channel,
        all(selection.is_attributed for selection in selections),
        tuple(sorted({cue for s in selections for cue in s.cues})),
    )


def restrict_selection(
    selection: Selection, segments: Segments | None
) -> Selection:
    """Return the participant's ``segments``, with the cues entirely in them.

    Any other cue may include another speaker's words.
    """
    cues = tuple(
        cue
        for cue in selection.cues
        if measure_overlap(segments or (), cue.start, cue.end)
        > cue.end - cue.start - _EPSILON
    )
    return Selection(segments, selection.channel, True, cues)


def subtract_segments(spans: Iterable[Span], gaps: Iterable[Span]) -> Segments:
    """Return the parts of ``spans`` that are outside ``gaps``.

    Example
    -------
    >>> subtract_segments([(0, 10)], [(2, 3)])
    ((0.0, 2.0), (3.0, 10.0))
    """
    segments = merge_segments(_clip_spans(spans))
    limit = segments[-1][1] if segments else 0
    sorted_gaps = merge_segments(_clip_spans(gaps, limit))
    remainders = []
    for start, end in segments:
        for gap_start, gap_end in find_overlapping(sorted_gaps, start, end):
            remainders.append((start, gap_start))
            start = gap_end
        remainders.append((start, end))
    return merge_segments(_clip_spans(remainders))


def measure_overlap(segments: Segments, start: float, end: float) -> float:
    """Return the seconds of merged ``segments`` from ``start`` to ``end``.

    Example
    -------
    >>> measure_overlap(((0, 2), (3, 9)), 1, 5)
    3
    """
    spans = find_overlapping(segments, start, end)
    return sum(min(span[1], end) - max(span[0], start) for span in spans)


def mask_blocks(
    blocks: Iterable[np.ndarray], segments: Segments | None
) -> Iterator[np.ndarray]:
    """Yield ``blocks`` with zeros outside ``segments``, keeping their times."""
    position = 0
    for block in blocks:
        if segments is not None:
            times = (
                position / SAMPLE_RATE,
                (position + len(block)) / SAMPLE_RATE,
            )
            original, block = block, np.zeros_like(block)
            for span in find_overlapping(segments, *times):
                start, end = (
                    max(round(min(t, times[1]) * SAMPLE_RATE) - position, 0)
                    for t in span
                )
                block[start:end] = original[start:end]
        position += len(block)
        yield block


def find_overlapping(segments: Segments, start: float, end: float) -> Segments:
    """Return those of ``segments`` that overlap ``start`` to ``end``."""
    first = bisect_right(segments, start, key=itemgetter(1))
    return segments[first : bisect_left(segments, end, key=itemgetter(0))]


def _clip_spans(spans: Iterable[Span], limit: float = math.inf) -> list[Span]:
    """Return the non-empty parts of ``spans`` from time 0 to ``limit``."""
    clipped = ((max(start, 0), min(end, limit)) for start, end in spans)
    return [(start, end) for start, end in clipped if start < end]


def select_samples(
    blocks: Iterable[np.ndarray], segments: Segments, name: object
) -> Iterator[np.ndarray]:
    """Yield the samples of ``blocks`` in ``segments``; stop after the last."""
    if not segments:
        return
    pending = deque([round(t * SAMPLE_RATE) for t in span] for span in segments)
    position = 0
    for block in blocks:
        while pending and pending[0][0] < position + len(block):
            start, end = pending[0]
            yield block[max(start - position, 0) : end - position]
            if end > position + len(block):
                break
            pending.popleft()
        if not pending:
            return
        position += len(block)
    validate_segment_bounds(segments, position / SAMPLE_RATE, name)


def to_recording_time(span: Span, segments: Segments | None) -> Span:
    """Map ``span`` from the concatenated ``segments`` to recording time.

    Example
    -------
    >>> to_recording_time((2.0, 3.0), ((1.0, 3.0), (10.0, 11.0), (20.0, 25.0)))
    (10.0, 11.0)
    """
    if not segments:
        return span
    starts, ends = np.transpose(segments)
    elapsed = np.cumsum(ends - starts)
    indices = np.searchsorted(elapsed[:-1], np.add(span, [_EPSILON, -_EPSILON]))
    start, end = (span + ends[indices] - elapsed[indices]).tolist()
    return start, end


def validate_segment_bounds(
    spans: Iterable[Span], duration: float, name: object
) -> None:
    """Raise ``AudioError`` if one of ``spans`` is far past ``duration``.

    An empty recording has no speech in any span, so all spans are valid.

    Example
    -------
    >>> validate_segment_bounds([(6.0, 12.4)], 12.0, "a.wav")
    """
    if not duration:
        return
    tolerance = max(_END_TOLERANCE_SECONDS, _END_TOLERANCE_FRACTION * duration)
    max_start = duration + _START_TOLERANCE_SECONDS
    for start, end in spans:
        if start > max_start or end > duration + tolerance:
            raise AudioError(
                f"{name}: ends at {duration:.1f} s, but a segment runs from "
                f"{start:.10g} to {end:.10g}; times are in seconds, and must "
                "refer to this recording"
            )
