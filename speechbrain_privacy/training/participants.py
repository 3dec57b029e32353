"""Limit each recording of a corpus to its participant's speech."""

import json
import logging
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from speechbrain_privacy.audio.segments import (
    Segments,
    merge_segments,
    restrict_selection,
)
from speechbrain_privacy.corpora.recordings import Corpus, Recording
from speechbrain_privacy.diarization.buffering import diarize_and_buffer
from speechbrain_privacy.diarization.diarizer import Diarization
from speechbrain_privacy.diarization.participant import ParticipantFinder
from speechbrain_privacy.features.cache import get_recording_key
from speechbrain_privacy.utils.errors import CorpusError, ParticipantError
from speechbrain_privacy.utils.files import (
    PRIVATE_FILE_MODE,
    Pathlike,
    atomic_write,
)
from speechbrain_privacy.utils.hashing import (
    compute_digest,
    get_speaker_directory,
)

logger = logging.getLogger(__name__)
ParticipantSegments = Mapping[str, Mapping[str, Any]]
"""By speaker and recording ID, the segments of the recordings that have another
voice. They are empty if the participant is unknown."""
_HINT = (
    "give segments or a channel in the table, where segments=all uses every "
    "voice; or give a recipe --interviewer SAMPLE or --all_speakers True"
)


def find_participant_segments(
    corpus: Corpus,
    finder: ParticipantFinder,
    cache_directory: Path | None,
    earlier_segments: ParticipantSegments | None = None,
    should_compare_speakers: bool = True,
) -> ParticipantSegments:
    """Diarize the recordings that are not attributed to their speaker.

    With ``should_compare_speakers``, a recurring voice is an interviewer's.
    A recording with segments in ``earlier_segments`` keeps them.
    """
    recordings = [r for r in corpus.recordings if not r.selection.is_attributed]
    diarizations: dict[str, dict[Recording, Diarization]] = {}
    for r in tqdm(recordings, "Diarizing", unit="file", disable=None, delay=1):
        diarization = _load_diarization(r, finder, cache_directory)
        diarizations.setdefault(r.speaker, {})[r] = diarization

    def iterate_other_participants(speaker: str) -> Iterator[list[Diarization]]:
        for other in sorted(diarizations.keys() - {speaker}):
            yield list(diarizations[other].values())

    decisions: dict[str, dict[str, Segments | None]] = {}
    unknown_count = 0
    for r in recordings:
        segments = (earlier_segments or {}).get(r.speaker, {}).get(r.id)
        others = (
            iterate_other_participants(r.speaker)
            if should_compare_speakers
            else ()
        )
        try:
            if not segments:
                segments = finder.select_participant(
                    r.path, r.selection, diarizations[r.speaker][r], others
                )
        except ParticipantError as error:
            logger.warning(
                "%s: %s, so it gets no score; %s", *error.args, _HINT
            )
            segments = ()
            unknown_count += 1
        if segments != r.segments:
            decisions.setdefault(r.speaker, {})[r.id] = segments
    if 2 * unknown_count > len(corpus.recordings):
        # No workspace exists yet, so unlearn could not find these voiceprints.
        if cache_directory:
            for r in recordings:
                path = _get_cache_path(r, finder, cache_directory)
                path.unlink(missing_ok=True)
        raise CorpusError(
            f"{corpus.name}: the participant is unknown in {unknown_count} of "
            f"{len(corpus.recordings)} recordings; {_HINT}"
        )
    return decisions


def apply_participant_segments(
    corpus: Corpus, decisions: ParticipantSegments
) -> Corpus:
    """Return ``corpus`` with the segments in ``decisions``.

    A recording with none stays, as silence, so that its speaker can withdraw.
    """
    recordings = []
    for recording in corpus.recordings:
        spans = decisions.get(recording.speaker, {}).get(recording.id)
        if spans is not None:
            selection = restrict_selection(
                recording.selection, merge_segments(spans)
            )
            recording = replace(recording, **selection._asdict())
        recordings.append(recording)
    return replace(
        corpus, recordings=recordings, participant_segments=decisions
    )


def mark_attributed(corpus: Corpus, speakers: Container[str]) -> Corpus:
    """Return ``corpus``, with ``speakers`` exempt from diarization."""
    recordings = [
        replace(r, is_attributed=True) if r.speaker in speakers else r
        for r in corpus.recordings
    ]
    return replace(corpus, recordings=recordings)


def select_participants(
    corpus: Corpus,
    interviewer: Pathlike | Sequence[Pathlike] | None = None,
    cache_directory: Path | None = None,
) -> Corpus:
    """Return ``corpus`` without the interviewers' speech."""
    finder = ParticipantFinder(interviewer)
    finder.validate_samples()
    decisions = find_participant_segments(corpus, finder, cache_directory)
    return apply_participant_segments(corpus, decisions)


def _load_diarization(
    recording: Recording, finder: ParticipantFinder, cache: Path | None
) -> Diarization:
    """Return the diarization, which is cached under the recording's speaker."""
    if cache is None:
        return _diarize_recording(recording, finder)
    path = _get_cache_path(recording, finder, cache)
    if not path.exists():
        turns, voices = _diarize_recording(recording, finder)
        cache.mkdir(0o700, parents=True, exist_ok=True)
        with atomic_write(path, True, PRIVATE_FILE_MODE) as stream:
            stream.write(json.dumps([turns, voices.tolist()]).encode())
    turns, voices = json.loads(path.read_bytes())
    return Diarization(list(map(merge_segments, turns)), np.float32(voices))


def _get_cache_path(
    recording: Recording, finder: ParticipantFinder, cache: Path
) -> Path:
    key = compute_digest(finder.identifier, *get_recording_key(recording))
    return get_speaker_directory(cache, recording.speaker) / f"{key}-turns.json"


def _diarize_recording(
    recording: Recording, finder: ParticipantFinder
) -> Diarization:
    # Feature extraction reports any damage.
    source = recording.open_audio(lambda _: None)
    return diarize_and_buffer(source, finder.diarize_audio)[0]
