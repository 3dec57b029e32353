"""The ``Turn`` type, and the filters that all transcript formats share."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from speechbrain_privacy.audio.segments import Span
from speechbrain_privacy.tables.normalization import normalize_name
from speechbrain_privacy.tables.rows import Row
from speechbrain_privacy.tables.time_columns import parse_seconds
from speechbrain_privacy.utils.errors import CorpusError

logger = logging.getLogger(__name__)
_PLACEHOLDER_NAMES = {"", "<na>", "waveform", "audio", "file", "sample"}


class Turn(NamedTuple):
    """A span of speech in seconds. ``speaker`` is empty if it is unknown."""

    start: float
    end: float
    speaker: str
    location: str
    interruptions: tuple[Span, ...] = ()
    """The spans within the turn that belong to another speaker."""
    text: str = ""
    """The cell or label, which may start with the speaker's name."""


def make_turns(
    rows: Sequence[Row],
    speakers: Sequence[str],
    end_column: str = "end",
    texts: Sequence[str] = (),
) -> list[Turn]:
    """Return one turn per row. ``end_column`` is "end" or "duration"."""
    times = parse_seconds(rows, "start", end_column)
    if end_column == "duration":
        times = [[start, start + duration] for start, duration in times]
    return [
        Turn(start, end, name, row.location, text=text)
        for row, name, (start, end), text in zip(
            rows, speakers, times, texts or [""] * len(rows), strict=True
        )
    ]


def normalize_speaker(speaker: str) -> str:
    """Return ``speaker`` normalized, without surrounding dots or colons."""
    return normalize_name(speaker).strip(".: ")


def get_spans(turns: Iterable[Turn], speaker: str) -> list[Span]:
    """Return the start and end of each turn of ``speaker``."""
    key = normalize_speaker(speaker)
    matches = (turn for turn in turns if normalize_speaker(turn.speaker) == key)
    return [(turn.start, turn.end) for turn in matches]


def score_match(name: str, audio: Path) -> tuple[int, bool]:
    """Return a sort key for how closely the path ``name`` matches ``audio``.

    The key is the number of equal trailing path components, ignoring the file
    extension, and whether the extension also matches.
    """
    candidate = PurePosixPath(normalize_name(name).replace("\\", "/"))
    actual = PurePosixPath(normalize_name(audio.absolute().as_posix()))
    if actual.stem not in (candidate.stem, candidate.name):
        return 0, False
    parents = zip(candidate.parts[-2::-1], actual.parts[-2::-1], strict=False)
    component_count = 1
    for candidate_part, actual_part in parents:
        if candidate_part != actual_part:
            break
        component_count += 1
    return component_count, candidate.name in (actual.name, actual.stem)


def select_recording(
    rows: Sequence[Row], header: str, path: Path, audio: Path
) -> list[Row]:
    """Return the ``rows`` whose column ``header`` best matches ``audio``."""
    names = [normalize_name(row.raw_cells[header]) for row in rows]
    scores = {name: score_match(name, audio) for name in set(names)}
    best_score = max(scores.values(), default=(0, False))
    matches = sorted(name for name in scores if scores[name] == best_score)
    if len(scores) > 1 and "" in scores:
        location = rows[names.index("")].location
        raise CorpusError(
            f"{location}: {header!r} is empty, unlike in other rows"
        )
    if len(matches) > 1:
        cause = f"none is named {audio.stem}"
        if best_score[0]:
            cause = f"{matches[0]!r} and {matches[1]!r} both match {audio}"
        raise CorpusError(f"{path}: lists {len(scores)} recordings; {cause}")
    if not best_score[0] and set(matches) - _PLACEHOLDER_NAMES:
        logger.warning("%s: lists %r, but used for %s", path, *matches, audio)
    pairs = zip(rows, names, strict=True)
    return [row for row, name in pairs if name in matches]
