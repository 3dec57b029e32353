"""Resolve a participant's segments and channel from user input."""

import logging
import math
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from pathlib import Path

from speechbrain_privacy.audio import read_duration
from speechbrain_privacy.audio.decoding import validate_channel
from speechbrain_privacy.audio.segments import (
    Selection,
    Span,
    merge_segments,
    restrict_selection,
    subtract_segments,
    validate_segment_bounds,
)
from speechbrain_privacy.tables.normalization import normalize_label
from speechbrain_privacy.tables.rows import Row
from speechbrain_privacy.tables.sheets import WORKBOOK_SUFFIXES
from speechbrain_privacy.tables.transcripts import daic, line_formats, tiers
from speechbrain_privacy.tables.transcripts.chat import read_chat
from speechbrain_privacy.tables.transcripts.cues import create_cues
from speechbrain_privacy.tables.transcripts.speaker_names import NAME_SEPARATOR
from speechbrain_privacy.tables.transcripts.subtitles import read_subtitles
from speechbrain_privacy.tables.transcripts.turn_tables import read_turn_table
from speechbrain_privacy.tables.transcripts.turns import Turn, normalize_speaker
from speechbrain_privacy.utils.errors import AudioError, CorpusError
from speechbrain_privacy.utils.files import Pathlike

logger = logging.getLogger(__name__)
SegmentSource = Pathlike | Iterable[Span] | None
"""The path of a transcript, or (start, end) times in seconds."""
ANNOTATION_SUFFIXES = (".rttm", ".vtt", ".srt", ".textgrid", ".eaf", ".cha")
_GENERIC_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".json")
TRANSCRIPT_SUFFIXES = _GENERIC_SUFFIXES + ANNOTATION_SUFFIXES
_ASR_SUFFIXES = (".vtt", ".srt", ".json")
_CHANNEL_NAMES = {"left": 1, "l": 1, "right": 2, "r": 2}
_MIN_NAME_SIMILARITY = 0.75
_INDEX_SUFFIX = re.compile(r"\d+$|[ _].$")  # As in SPEAKER_01 and Speaker B.
_MAX_LISTED_SPEAKERS = 8


def resolve_selection(
    source: SegmentSource,
    audio: Pathlike,
    speaker: str | None = None,
    channel: int | None = None,
) -> Selection:
    """Return what ``source`` and ``channel`` select in ``audio``."""
    if isinstance(source, (str, os.PathLike)):
        return read_selection(source, audio, speaker, channel)
    if speaker is not None:
        raise AudioError(
            f"{audio}: speaker={speaker!r} requires a transcript as segments"
        )
    if source is None:
        return Selection(None, channel, is_attributed=channel is not None)
    if not (segments := merge_segments(source)):
        raise AudioError(f"{audio}: the list of segments is empty")
    return Selection(segments, channel, is_attributed=True)


def parse_channel(text: str) -> int:
    """Return the 1-based channel for ``text``: a number, "left" or "right"."""
    name = normalize_label(text)
    channel = int(name) if name.isdecimal() else _CHANNEL_NAMES.get(name, text)
    validate_channel(channel)
    return int(channel)


def read_selection(
    path: Pathlike,
    audio: Pathlike,
    speaker: str | None = None,
    channel: int | None = None,
    fallback_speaker: str = "",
) -> Selection:
    """Return the segments and the words of the participant in ``audio``.

    A transcript with text but no names is not attributed.

    Arguments
    ---------
    path : str or Path
        The transcript. Known DAIC-WOZ and E-DAIC errors are repaired.
    audio : str or Path
        The recording.
    speaker : str, optional
        The participant's name, if ``path`` has names. Default: "Participant".
    channel : int, optional
        The channel of ``audio`` that determines its duration.
    fallback_speaker : str
        The default ``speaker`` if ``path`` has no "Participant". A number is
        ignored, because a diarizer may have assigned it to another speaker.

    Returns
    -------
    Selection
    """
    path = Path(path)
    participant = daic.PARTICIPANT if speaker is None else str(speaker)
    rows, turns = read_turns(path, Path(audio), participant)
    names = {normalize_speaker(turn.speaker) for turn in turns}
    if (
        speaker is None
        and participant not in names
        and not fallback_speaker.isdigit()
        and normalize_speaker(fallback_speaker) in names - {""}
    ):
        participant = fallback_speaker
    spans = [(turn.start, turn.end) for turn in turns]
    # A recording with no samples has no speech, so any times are valid.
    duration = read_duration(audio, channel) or math.inf
    is_repairable = daic.has_plausible_times(spans, duration)
    is_daic_woz = (
        (daic.INTERVIEWER in names or names == {daic.PARTICIPANT})
        and normalize_speaker(participant) == daic.PARTICIPANT
        and any(row["stop_time"] and row["speaker"] for row in rows)
    )
    has_asr_rows = any(row["confidence"] and row["end_time"] for row in rows)
    is_unnamed = speaker is None and names == {""}
    offset = 0.0
    if is_repairable and is_daic_woz:
        _validate_speakers(turns, participant, path)
        spans = daic.repair_daic_woz_spans(rows, spans, path)
        offset = daic.get_time_offset(rows, path)
    elif is_repairable and is_unnamed and has_asr_rows:
        spans = daic.repair_e_daic_spans(spans, duration, path)
        valid_spans = set(spans)
        turns = [t for t in turns if (t.start, t.end) in valid_spans]
    else:
        _validate_times(turns, duration, audio)
        if turns and not is_unnamed:
            _validate_speakers(turns, participant, path)
            spans = _get_uninterrupted_spans(turns, participant)
    spans = [(start, min(end, duration)) for start, end in spans]
    segments = merge_segments(span for span in spans if span[0] < span[1])
    if not segments:
        raise CorpusError(f"{path}: contains no speech by the participant")
    key = "" if is_unnamed else normalize_speaker(participant)
    participant_turns = [
        t._replace(start=t.start + offset, end=min(t.end + offset, duration))
        for t in turns
        if normalize_speaker(t.speaker) == key
    ]
    cues = create_cues(participant_turns)
    is_mixed = is_unnamed and bool(
        cues or has_asr_rows or path.suffix.lower() in _ASR_SUFFIXES
    )
    if is_mixed and channel is not None:
        # The channel is the participant's, but the text may be of both.
        return Selection(segments, channel, is_attributed=True)
    selection = restrict_selection(
        Selection(None, channel, cues=cues), segments
    )
    return selection._replace(is_attributed=not is_mixed)


def read_turns(
    path: Path, audio: Path, speaker: str
) -> tuple[list[Row], list[Turn]]:
    """Return the rows of ``path``, if it is a table, and all speakers' turns.

    ``audio`` selects one recording if ``path`` lists several. ``speaker``
    selects the naming scheme in formats that have more than one.
    """
    match suffix := path.suffix.lower():
        case ".rttm":
            return [], line_formats.read_rttm(path, audio)
        case ".vtt" | ".srt":
            return [], read_subtitles(path)
        case ".textgrid":
            return [], tiers.read_textgrid(path, speaker)
        case ".eaf":
            return [], tiers.read_elan(path, audio, speaker)
        case ".cha":
            return [], read_chat(path, speaker)
        case ".json":
            # Imported lazily, because pydantic is slow to import.
            from speechbrain_privacy.tables.transcripts import whisperx

            return [], whisperx.read_whisperx(path)
    try:
        is_text = suffix not in WORKBOOK_SUFFIXES
        if is_text and (turns := line_formats.read_audacity(path)):
            return [], turns
        return read_turn_table(path, audio, speaker)
    except CorpusError as error:
        if suffix in TRANSCRIPT_SUFFIXES:
            raise
        raise CorpusError(
            f"{path}: unsupported transcript format; expected one of "
            f"{', '.join(TRANSCRIPT_SUFFIXES)}. Parsed as a table: {error}"
        ) from None


def _validate_times(turns: list[Turn], duration: float, audio: object) -> None:
    for start, end, _, location, *_ in turns:
        if not 0 <= start <= end:
            raise CorpusError(
                f"{location}: invalid segment from {start:g} s to {end:g} s"
            )
        try:
            validate_segment_bounds([(start, end)], duration, audio)
        except AudioError as error:
            raise CorpusError(f"{location}: {error}") from None


def _validate_speakers(turns: Sequence[Turn], speaker: str, path: Path) -> None:
    """Raise if ``speaker`` has no turn; warn if others' may be mislabelled."""
    spellings: dict[str, str] = {}
    seconds: dict[str, float] = defaultdict(float)
    for turn in turns:
        name = normalize_speaker(turn.speaker)
        spellings.setdefault(name, repr(turn.speaker) if name else "no name")
        seconds[name] += turn.end - turn.start
    key = normalize_speaker(speaker)
    seconds.pop(key, None)
    summary = ", ".join(
        f"{spellings[name]} has {round(total, 1):g} s"
        for name, total in Counter(seconds).most_common(_MAX_LISTED_SPEAKERS)
    )
    if not key or key not in spellings:
        display_name = "Participant" if speaker == daic.PARTICIPANT else speaker
        raise CorpusError(
            f"{path}: no speaker is named {display_name!r} ({summary}); "
            "select the participant with --speaker"
        )
    if len(seconds) > 1 or any(_is_confusable(key, name) for name in seconds):
        logger.warning("%s: excluded speakers: %s", path, summary)


def _get_uninterrupted_spans(turns: Sequence[Turn], speaker: str) -> list[Span]:
    """Return the spans of ``speaker``, minus other speakers' interruptions."""
    key = normalize_speaker(speaker)
    spans: list[Span] = []
    for start, end, name, _, gaps, _ in turns:
        if normalize_speaker(name) == key:
            span = [(start, end)]
            spans += subtract_segments(span, gaps) if gaps else span
    return spans


def _is_confusable(speaker: str, name: str) -> bool:
    """Return whether ``name`` is empty, includes or misspells ``speaker``."""
    if speaker in name.split(NAME_SEPARATOR):
        return True
    if _INDEX_SUFFIX.sub("", speaker) == _INDEX_SUFFIX.sub("", name) != speaker:
        return False
    similarity = SequenceMatcher(None, speaker, name).ratio()
    return not name or similarity >= _MIN_NAME_SIMILARITY
