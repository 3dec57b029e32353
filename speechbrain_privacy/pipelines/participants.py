"""Open a command's input without the interviewer's speech."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from speechbrain_privacy.audio.decoding import WarningCallback
from speechbrain_privacy.audio.segments import Selection, restrict_selection
from speechbrain_privacy.diarization.buffering import diarize_and_buffer
from speechbrain_privacy.diarization.diarizer import NO_SPEAKERS, Diarization
from speechbrain_privacy.diarization.participant import ParticipantFinder
from speechbrain_privacy.formats.audio_source import AudioSource, open_audio
from speechbrain_privacy.utils import errors
from speechbrain_privacy.utils.files import Pathlike
from speechbrain_privacy.utils.hashing import compute_digest

if TYPE_CHECKING:
    from speechbrain_privacy.pipelines.segment_options import StudyIndex

_INPUT_ERRORS = (
    errors.AudioError,
    errors.CorpusError,
    errors.ProtectedFileError,
    OSError,
)


class ParticipantResolver:
    """Applies ``finder``, and compares voices across ``study`` if it is set."""

    def __init__(
        self, finder: ParticipantFinder, study: StudyIndex | None
    ) -> None:
        self.finder, self._study = finder, study
        self._diarizations: dict[str, Diarization] = {}

    @cached_property
    def identifier(self) -> str:
        """A digest of the options. Editing the study does not change it."""
        return compute_digest(self.finder.identifier, bool(self._study))

    def open_audio(
        self,
        path: Pathlike,
        selection: Selection,
        warn: WarningCallback | None = None,
    ) -> AudioSource:
        """Open ``selection`` of ``path``, without any other speaker's turns.

        Raises ``ParticipantError`` if the participant's voice is unknown.
        """
        source = open_audio(path, selection.segments, selection.channel, warn)
        if selection.is_attributed or source.protected:
            return replace(source, cues=selection.cues)
        real_path, unread_source = os.path.realpath(path), source
        if (diarization := self._diarizations.get(real_path)) is None:
            diarization, buffered = diarize_and_buffer(
                source, self.finder.diarize_audio
            )
            unread_source = buffered or open_audio(path, warn=lambda _: None)
            if self._study:
                self._diarizations[real_path] = diarization
        segments = self.finder.select_participant(
            path, selection, diarization, self.iterate_other_participants(path)
        )
        cues = restrict_selection(selection, segments).cues
        return replace(unread_source, segments=segments, cues=cues)

    def iterate_other_participants(
        self, path: Pathlike
    ) -> Iterator[list[Diarization]]:
        """Diarize, on demand, the recordings of the study's other speakers."""
        if not (study := self._study):
            return
        own_speaker = study.rows_by_path[os.path.realpath(path)][0]["speaker"]
        for speaker, paths in study.paths_by_speaker.items():
            if speaker != own_speaker:
                yield [self._diarize_file(study, other) for other in paths]

    def _diarize_file(self, study: StudyIndex, path: str) -> Diarization:
        if path not in self._diarizations:
            diarization = NO_SPEAKERS
            with suppress(*_INPUT_ERRORS):  # The file's own job reports them.
                selection = study.resolve_selection(Path(path))
                if not selection.is_attributed:
                    source = open_audio(
                        path, selection.segments, warn=lambda _: None
                    )
                    diarization, _ = diarize_and_buffer(
                        source, self.finder.diarize_audio
                    )
            self._diarizations[path] = diarization
        return self._diarizations[path]
