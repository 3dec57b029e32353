"""Decide which speaker of a recording is the participant."""

import logging
import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from speechbrain_privacy.audio.segments import (
    Segments,
    Selection,
    mask_blocks,
    measure_overlap,
    merge_segments,
    subtract_segments,
)
from speechbrain_privacy.diarization import clustering
from speechbrain_privacy.diarization.diarizer import (
    NO_SPEAKERS,
    Diarization,
    create_diarization,
    embed_recording,
)
from speechbrain_privacy.diarization.embedders import (
    SpeakerEmbedder,
    load_embedder,
)
from speechbrain_privacy.formats.audio_source import AudioSource, open_audio
from speechbrain_privacy.utils.errors import AudioError, ParticipantError
from speechbrain_privacy.utils.files import Pathlike, hash_file
from speechbrain_privacy.utils.hashing import compute_digest

logger = logging.getLogger(__name__)
_VERSION = 1  # Increment it when a change alters the turns.
_MIN_SAMPLE_SECONDS = 3.0
# These are cosines. A sample from another room can have a low one.
_MIN_SIMILARITY, _LOW_SIMILARITY, _MIN_MARGIN = 0.1, 0.35, 0.03
_MIN_SPLIT_SIMILARITY, _MIN_SPLIT_MARGIN = 0.4, 0.08
_HIGH_SIMILARITY, _CERTAIN_SIMILARITY = 0.6, 0.85
_MIN_RECURRENCE, _MIN_RECURRENCE_MARGIN = 0.6, 0.1
_MIN_SPLIT_EVIDENCE = -0.4
_MIN_COMPARED_PARTICIPANTS, _MAX_AVERAGED_MATCHES = 20, 3


class ParticipantFinder:
    """Diarizes recordings, given any ``interviewer`` samples.

    ``embedder`` is passed to ``load_embedder``, on first use.
    """

    def __init__(
        self,
        interviewer: Pathlike | Sequence[Pathlike] | None = None,
        embedder: Pathlike | None = None,
    ) -> None:
        if isinstance(interviewer, (str, os.PathLike)):
            interviewer = [interviewer]
        self.sample_paths = [Path(p).expanduser() for p in interviewer or ()]
        self.embedder_source = os.fspath(embedder) if embedder else None

    @cached_property
    def embedder(self) -> SpeakerEmbedder:
        """The speaker embedder."""
        return load_embedder(self.embedder_source)

    @cached_property
    def identifier(self) -> str:
        """A digest of all that determines the turns, except the recording."""
        hashes = sorted(map(hash_file, self.sample_paths))
        return compute_digest(_VERSION, self.embedder.identifier, hashes)

    @cached_property
    def interviewer_embeddings(self) -> np.ndarray:
        """[samples, size] unit vectors. An unusable sample raises."""
        return np.array([self._embed_sample(p) for p in self.sample_paths])

    def validate_samples(self) -> None:
        """Raise ``AudioError`` if an interviewer's sample is unusable."""
        _ = self.interviewer_embeddings

    def diarize_audio(
        self, source: AudioSource, speaker_count: int | None = None
    ) -> Diarization:
        """Return the speakers within the segments of ``source``."""
        blocks = replace(source, segments=None).read_clear_blocks()
        blocks = mask_blocks(blocks, source.segments)
        cells = embed_recording(blocks, self.embedder)
        return self.diarize_cells(cells, speaker_count)

    def diarize_cells(
        self, cells: clustering.Cells | None, speaker_count: int | None = None
    ) -> Diarization:
        """Return the speakers of the result of ``embed_recording``."""
        if not cells:
            return NO_SPEAKERS
        labels = clustering.cluster_cells(cells, speaker_count)
        if self.sample_paths and not (speaker_count or labels.any()):
            # A sample can separate voices that are too similar without one.
            split_labels = clustering.cluster_cells(
                cells, None, _MIN_SPLIT_EVIDENCE
            )
            scores = self._compute_similarities(
                create_diarization(cells, split_labels)
            )
            if (
                np.ptp(scores) >= _MIN_SPLIT_MARGIN
                and scores.max() >= _MIN_SPLIT_SIMILARITY
            ):
                labels = split_labels
        return create_diarization(cells, labels)

    def identify_participant(
        self,
        name: object,
        diarization: Diarization,
        other_participants: Iterable[Sequence[Diarization]] = (),
    ) -> int | None:
        """Return the participant's index, or None if nobody else speaks.

        ``other_participants`` has the recordings of each other participant in
        the study. It is consumed only if there is no sample, and only until the
        interviewer is found. ``ParticipantError`` names the recording ``name``.
        """
        if not (count := len(diarization.turns)):
            return None
        if self.sample_paths:
            return self._match_samples(
                name, self._compute_similarities(diarization)
            )
        if count == 1:
            return None
        index = _find_unique_voice(diarization, other_participants)
        if index is None:
            raise ParticipantError(
                name, f"has {count} voices, and the participant's is unknown"
            )
        return index

    def select_participant(
        self,
        name: object,
        selection: Selection,
        diarization: Diarization,
        other_participants: Iterable[Sequence[Diarization]] = (),
    ) -> Segments | None:
        """Return the segments of ``identify_participant`` in ``selection``."""
        index = self.identify_participant(name, diarization, other_participants)
        if index is None:
            return selection.segments
        turns = diarization.turns[index]
        all_indices = range(len(diarization.turns))
        other_turns = diarization.get_segments(set(all_indices) - {index})
        # A cue that no other speaker overlaps stays whole, to keep its text.
        spans = [
            (cue.start, cue.end)
            for cue in selection.cues
            if measure_overlap(turns, cue.start, cue.end)
            and not measure_overlap(other_turns, cue.start, cue.end)
        ]
        if selection.segments is not None:
            excluded = subtract_segments(turns, selection.segments)
            turns = subtract_segments(turns, excluded)
        return merge_segments([*turns, *spans])

    def _match_samples(self, name: object, scores: np.ndarray) -> int | None:
        """Return the index of the only voice whose score is not a match."""
        if scores.min() >= _CERTAIN_SIMILARITY:
            raise ParticipantError(name, "has only an interviewer's voice")
        if len(scores) == 1:
            return None
        # With more voices, a weak match could be the participant, split in two.
        is_pair = len(scores) == 2
        min_score = _MIN_SIMILARITY if is_pair else _HIGH_SIMILARITY
        if (index := _find_min_index(scores, min_score, _MIN_MARGIN)) is None:
            values = ", ".join(f"{score:.2f}" for score in scores)
            raise ParticipantError(
                name,
                f"has {len(scores)} voices, whose similarities to the "
                f"interviewer's sample ({values}) identify no participant",
            )
        if scores.max() < _LOW_SIMILARITY:
            logger.warning(
                "%s: the interviewer's sample matches only weakly (cosine "
                "%.2f); check the roles with diarize, or record a sample in "
                "the same room",
                name,
                scores.max(),
            )
        return index

    def _compute_similarities(self, diarization: Diarization) -> np.ndarray:
        """Return each speaker's similarity to the closest sample."""
        return (diarization.centroids @ self.interviewer_embeddings.T).max(1)

    def _embed_sample(self, path: Pathlike) -> np.ndarray:
        finder = ParticipantFinder((), self.embedder_source)
        turns, voices = finder.diarize_audio(open_audio(path))
        if len(turns) > 1:
            raise AudioError(
                f"{path}: an interviewer's sample must have one voice, but "
                f"this has {len(turns)}"
            )
        seconds = sum(end - start for spans in turns for start, end in spans)
        if seconds < _MIN_SAMPLE_SECONDS:
            raise AudioError(
                f"{path}: an interviewer's sample needs at least "
                f"{_MIN_SAMPLE_SECONDS:g} s of speech, but this has "
                f"{seconds:.1f} s; 10 s is better"
            )
        return voices[0]


def _find_unique_voice(
    diarization: Diarization,
    other_participants: Iterable[Sequence[Diarization]],
) -> int | None:
    """Return the index of the only voice that does not recur, if any."""
    matches, index = [], None
    for recordings in other_participants:
        # The only voice of a recording is its participant's.
        voices = [
            other.centroids for other in recordings if len(other.turns) > 1
        ]
        if not voices:
            continue
        matches.append(
            (np.concatenate(voices) @ diarization.centroids.T).max(0)
        )
        # Among more participants, a single match is more likely to be chance.
        count = min(math.ceil(len(matches) / 6), _MAX_AVERAGED_MATCHES)
        scores = np.sort(matches, axis=0)[-count:].mean(0)
        index = _find_min_index(scores, _MIN_RECURRENCE, _MIN_RECURRENCE_MARGIN)
        if index is not None and len(matches) >= _MIN_COMPARED_PARTICIPANTS:
            break
    return index


def _find_min_index(
    scores: np.ndarray, min_score: float, min_margin: float
) -> int | None:
    """Return the lowest score's index, if all others are high and distant."""
    lowest, second_lowest = np.sort(scores)[:2]
    is_unambiguous = second_lowest >= max(min_score, lowest + min_margin)
    return int(scores.argmin()) if is_unambiguous else None
