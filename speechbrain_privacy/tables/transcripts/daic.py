"""Repair the known errors in DAIC-WOZ and E-DAIC transcripts."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

from speechbrain_privacy.audio.segments import Span, subtract_segments
from speechbrain_privacy.tables.rows import Row

logger = logging.getLogger(__name__)
INTERVIEWER, PARTICIPANT = "ellie", "participant"
_SYNC_MARKER = re.compile(r"[<\[]\s*synch?(ing)?\b", re.IGNORECASE)
_OFFSETS = {"318": 34.319917, "321": 3.8379167, "341": 6.1892, "362": 16.8582}
_INTERRUPTIONS = {"373": [(352.0, 431.0)], "444": [(286.0, 387.0)]}


def has_plausible_times(spans: Sequence[Span], duration: float) -> bool:
    """Return whether ``spans`` exceed ``duration`` no more than DAIC's do."""
    ends = [end for start, end in spans if start < duration]
    return 2 * len(ends) >= len(spans) and max(ends, default=0) < 2 * duration


def repair_daic_woz_spans(
    rows: Sequence[Row], spans: Sequence[Span], path: Path
) -> list[Span]:
    """Return the participant's ``spans``, without scrubbed or set-up speech.

    Corrections for a specific interview apply only if the name of ``path``
    starts with its ID, and ``rows`` include the interviewer, Ellie.
    """
    speakers = _list_speakers(rows)
    offset = get_time_offset(rows, path)
    gaps = list(_INTERRUPTIONS.get(_get_interview_id(rows, path), ()))
    participant_spans, interviewer_starts = [], []
    for row, speaker, (start, end) in zip(rows, speakers, spans, strict=True):
        if not 0 <= start < end or _SYNC_MARKER.search(row["text"]):
            continue
        if "scrubbed_entry" in row["text"].casefold():
            gaps.append((start + offset, end + offset))
        elif speaker == INTERVIEWER:
            interviewer_starts.append(start + offset)
        elif speaker == PARTICIPANT:
            participant_spans.append((start + offset, end + offset))
    # Speech before the interviewer's first turn is equipment set-up.
    gaps.append((0.0, min(interviewer_starts, default=0.0)))
    return list(subtract_segments(participant_spans, gaps))


def get_time_offset(rows: Sequence[Row], path: Path) -> float:
    """Return the seconds by which a DAIC-WOZ transcript is early."""
    return _OFFSETS.get(_get_interview_id(rows, path), 0.0)


def _get_interview_id(rows: Sequence[Row], path: Path) -> str:
    has_interviewer = INTERVIEWER in _list_speakers(rows)
    return path.name.partition("_")[0] if has_interviewer else ""


def _list_speakers(rows: Sequence[Row]) -> list[str]:
    return [row["speaker"].strip(".:").casefold() for row in rows]


def repair_e_daic_spans(
    spans: Sequence[Span], duration: float, path: Path
) -> list[Span]:
    """Return ``spans`` without the invalid times from E-DAIC's recognizer."""
    valid_spans, previous_start = [], 0.0
    for start, end in spans:
        if max(previous_start, 0) <= start < min(end, duration):
            valid_spans.append((start, end))
        previous_start = start
    if dropped_count := len(spans) - len(valid_spans):
        message = "%s: dropped %d of %d rows, whose times are invalid"
        logger.warning(message, path.name, dropped_count, len(spans))
    return valid_spans
