"""Resolve the segments and the channel to use in each recording."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from speechbrain_privacy.audio.decoding import validate_channel
from speechbrain_privacy.audio.segments import (
    Selection,
    merge_selections,
)
from speechbrain_privacy.pipelines.inputs import InputFile, InputSet, Paths
from speechbrain_privacy.tables import study_table
from speechbrain_privacy.tables.rows import Row
from speechbrain_privacy.tables.selection import RowSelector
from speechbrain_privacy.tables.transcripts.index import TranscriptIndex
from speechbrain_privacy.tables.transcripts.loading import (
    TRANSCRIPT_SUFFIXES,
    SegmentSource,
    resolve_selection,
)
from speechbrain_privacy.utils.errors import CorpusError, PrivacyError
from speechbrain_privacy.utils.files import Pathlike

if TYPE_CHECKING:
    from speechbrain_privacy.pipelines.participants import ParticipantResolver


class StudyIndex:
    """The rows of the study ``table``, by the real path of their recording."""

    def __init__(self, table: Path) -> None:
        rows = study_table.read_rows(table, require_label=False)
        study_table.validate_speaker_ids(rows)
        self._table, self._selector = table, RowSelector(rows, table.parent)
        self.rows_by_path: dict[str, list[Row]] = defaultdict(list)
        for row in rows:
            path = study_table.resolve_path(row["path"], table.parent)
            self.rows_by_path[os.path.realpath(path)].append(row)

    @cached_property
    def paths_by_speaker(self) -> dict[str, list[str]]:
        """The real paths of each speaker's recordings, in speaker order."""
        paths = defaultdict(list)
        for path, rows in self.rows_by_path.items():
            paths[rows[0]["speaker"]].append(path)
        return dict(sorted(paths.items()))

    def resolve_selection(self, path: Path) -> Selection:
        """Return the union of the segments that the rows of ``path`` select."""
        if not (rows := self.rows_by_path.get(os.path.realpath(path))):
            raise CorpusError(f"{path}: is not in {self._table}")
        if len({row["speaker"] for row in rows}) > 1:
            raise CorpusError(
                f"{path}: {self._table} lists several speakers for it, but a "
                "recording gets only one answer"
            )
        selections = set()
        for row in rows:
            try:
                selections.add(self._selector.select_speech(row, path))
            except CorpusError as error:
                raise CorpusError(f"{row.location}: {error}") from None
        if len(selections) == 1:
            return selections.pop()
        segment_lists, channels, *_ = zip(*selections, strict=True)
        if None in segment_lists or len(set(channels)) > 1:
            raise CorpusError(
                f"{path}: its rows in {self._table} disagree on the channel, "
                "or on whether to use segments"
            )
        return merge_selections(list(selections))


@dataclass(frozen=True)
class SegmentOptions:
    """The options that select the participant's speech.

    ``segments`` is a transcript, a directory of them, or times in seconds.
    A study ``table`` replaces ``segments``, ``speaker`` and ``channel``.
    Where they do not identify the participant, diarization with ``embedder``
    and the ``interviewer`` samples does, unless ``all_speakers`` is set.
    """

    segments: SegmentSource = None
    speaker: str | None = None
    channel: int | None = None
    table: Pathlike | None = None
    interviewer: Paths | None = None
    all_speakers: bool = False
    embedder: str | None = None

    def validate_inputs(self, inputs: InputSet) -> None:
        """Raise if the options cannot apply to ``inputs``.

        Also remove the transcripts from the skip list of ``inputs``.
        """
        validate_channel(self.channel)
        if self.interviewer:
            finder = self.participant_resolver.finder
            inputs.exclude_from_directories(finder.sample_paths)
        if not self._study and self.segments is None:
            if self.speaker is not None:
                raise PrivacyError(f"--speaker {self.speaker} needs --segments")
            return
        if not (self._study or self._directory) and len(inputs.files) > 1:
            raise PrivacyError(
                f"{self.segments}: for several recordings, --segments must be "
                "a directory with a transcript named after each recording"
            )
        inputs.ignore_paths(
            lambda path: path.suffix.lower() in TRANSCRIPT_SUFFIXES
        )

    def resolve_input(self, file: InputFile) -> Selection:
        """Return the segments and the channel of ``file``."""
        return self.resolve_selection(file.path, file.relative_path.parent)

    def resolve_selection(
        self, path: Pathlike, subdirectory: Pathlike = ""
    ) -> Selection:
        """Return the segments and the channel of the recording at ``path``.

        If ``segments`` is a directory, its ``subdirectory`` is searched.
        """
        validate_channel(self.channel)
        if self._study:
            selection = self._study.resolve_selection(Path(path))
        else:
            selection = self._read_selection(path, subdirectory)
        is_attributed = selection.is_attributed or self.all_speakers
        return selection._replace(is_attributed=is_attributed)

    def _read_selection(
        self, path: Pathlike, subdirectory: Pathlike
    ) -> Selection:
        source = self.segments
        if self._directory:
            directory = self._directory / subdirectory
            source = self._transcripts.find_transcript(
                directory, Path(path), self.speaker
            )
        return resolve_selection(source, path, self.speaker, self.channel)

    def get_speakers(self, files: Sequence[InputFile]) -> dict[InputFile, str]:
        """Return each file's speaker in ``table``, or one speaker for all.

        Raise if a speaker has other recordings, which need a second release.
        """
        if not self._study:
            return dict.fromkeys(files, "")
        speakers = {
            path: rows[0]["speaker"]
            for path, rows in self._study.rows_by_path.items()
        }
        real_paths = {file: os.path.realpath(file.path) for file in files}
        input_speakers = {speakers.get(path) for path in real_paths.values()}
        for path in sorted(speakers.keys() - real_paths.values()):
            if speakers[path] in input_speakers:
                raise PrivacyError(
                    f"{path}: belongs to speaker {speakers[path]!r} in "
                    f"{self.table}, but is not an input; --one-release needs "
                    "all of a speaker's recordings"
                )
        return {
            file: speakers.get(path, f"not listed: {path}")
            for file, path in real_paths.items()
        }

    @cached_property
    def participant_resolver(self) -> ParticipantResolver:
        """The diarization step. Its import is deferred, as it needs torch."""
        from speechbrain_privacy.pipelines import participants

        if self.interviewer and self.all_speakers:
            raise PrivacyError("give --interviewer or --all-speakers, not both")
        finder = participants.ParticipantFinder(self.interviewer, self.embedder)
        finder.validate_samples()
        return participants.ParticipantResolver(finder, self._study)

    @cached_property
    def _study(self) -> StudyIndex | None:
        if self.table is None:
            return None
        if any(
            v is not None for v in (self.segments, self.speaker, self.channel)
        ):
            raise PrivacyError(
                "--table replaces --segments, --speaker and --channel; "
                "omit those options"
            )
        return StudyIndex(Path(self.table))

    @cached_property
    def _directory(self) -> Path | None:
        if isinstance(path := self.segments, (str, os.PathLike)):
            return Path(path) if Path(path).is_dir() else None
        return None

    @cached_property
    def _transcripts(self) -> TranscriptIndex:
        return TranscriptIndex()
