"""The ``diarize`` command: write each recording's turns, and a timeline."""

import logging
import math
import os
import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

from speechbrain_privacy.audio import is_audio_file
from speechbrain_privacy.audio.segments import Segments
from speechbrain_privacy.diarization.clustering import MAX_SPEAKERS
from speechbrain_privacy.formats.audio_source import open_audio
from speechbrain_privacy.pipelines.inputs import (
    BatchResult,
    InputFile,
    InputSet,
    Paths,
    require_directory,
)
from speechbrain_privacy.pipelines.segment_options import SegmentOptions
from speechbrain_privacy.utils.errors import ParticipantError, PrivacyError
from speechbrain_privacy.utils.files import (
    PRIVATE_FILE_MODE,
    Pathlike,
    atomic_write,
    create_foreign_file_error,
)
from speechbrain_privacy.utils.templates import render_template

logger = logging.getLogger(__name__)
SpeakerTurns = dict[str, Segments]
"""The (start, end) times of each speaker, by name."""
_ROW_SECONDS = 60
_PAGE_MARKER = b"<title>Speakers in "


def diarize(
    source: Paths,
    output: Pathlike | None = None,
    num_speakers: int | None = None,
    overwrite: bool = False,
    **segment_options: Any,
) -> dict[str, SpeakerTurns]:
    """Find who speaks when. If any file fails, raise after the others.

    Arguments
    ---------
    source : str, Path or a list of them
        Recordings, or directories of recordings.
    output : str or Path, optional
        The directory for each recording's ``.rttm`` and ``.html`` file.
    num_speakers : int, optional
        The number of speakers in each recording. By default it is estimated.
    overwrite : bool
        Whether to replace existing outputs. Otherwise they are skipped.
    **segment_options
        ``interviewer``, ``table``, ``channel`` or ``embedder``, as in the CLI.

    Returns
    -------
    dict
        For each processed file's relative path, the turns by speaker name.
    """
    options = SegmentOptions(**segment_options)
    turns, batch = diarize_files(
        source, output, num_speakers, overwrite, options
    )
    batch.raise_for_failures()
    return turns


def diarize_files(
    sources: Paths,
    output: Pathlike | None,
    speaker_count: int | None,
    overwrite: bool,
    options: SegmentOptions,
) -> tuple[dict[str, SpeakerTurns], BatchResult]:
    """Return the result of ``diarize``, and the status of each input."""
    if speaker_count not in (None, *range(1, MAX_SPEAKERS + 1)):
        raise PrivacyError(
            f"num_speakers must be from 1 to {MAX_SPEAKERS}, "
            f"got {speaker_count!r}"
        )
    if output is not None:
        require_directory(output)
    inputs = InputSet(sources, is_audio_file, output)
    options.validate_inputs(inputs)
    stems = Counter(
        str(file.relative_path.with_suffix("")).casefold()
        for file in inputs.files
    )
    inputs.select_process_shard()
    results = {}

    def process_file(file: InputFile) -> bool:
        stem = file.relative_path.with_suffix("")
        if stems[str(stem).casefold()] > 1:
            stem = file.relative_path
        rttm_path = Path(output or "", f"{stem}.rttm")
        if output is not None and rttm_path.exists() and not overwrite:
            return False
        turns = _find_turns(file, speaker_count, options)
        if output is not None:
            _write_outputs(rttm_path, file.path, turns)
        results[file.relative_path.as_posix()] = turns
        return True

    return results, inputs.process_files(process_file, "Diarizing")


def _find_turns(
    file: InputFile, speaker_count: int | None, options: SegmentOptions
) -> SpeakerTurns:
    """Return the turns, with role names if ``options`` determine the roles."""
    source = open_audio(file.path, channel=options.resolve_input(file).channel)
    finder = options.participant_resolver.finder
    diarization = finder.diarize_audio(source, speaker_count)
    count = len(diarization.turns)
    names = [f"SPEAKER_{index:02}" for index in range(count)]
    if not count:
        logger.warning("%s: no speech found", file.path)
    elif options.interviewer or options.table:
        others = options.participant_resolver.iterate_other_participants(
            file.path
        )
        try:
            index = finder.identify_participant(file.path, diarization, others)
        except ParticipantError as error:
            logger.warning("%s: %s; numbering the speakers", *error.args)
        else:
            suffixes = [f"_{n}" if count > 2 else "" for n in range(1, count)]
            names = [f"Interviewer{suffix}" for suffix in suffixes]
            names.insert(index or 0, "Participant")
    return dict(zip(names, diarization.turns, strict=True))


def _write_outputs(
    rttm_path: Path, audio_path: Path, turns: Mapping[str, Segments]
) -> None:
    """Write the page, and then the RTTM file, which marks completion."""
    page_path = rttm_path.with_suffix(".html")
    if page_path.exists():
        with open(page_path, "rb") as stream:
            if _PAGE_MARKER not in stream.read(400):
                raise create_foreign_file_error(page_path, "a timeline")
    recording_id = re.sub(r"\s", "_", audio_path.stem)
    rttm = "".join(
        f"SPEAKER {recording_id} 1 {start:.2f} {end - start:.2f} <NA> <NA> "
        f"{name} <NA> <NA>\n"
        for start, end, name in sorted(
            (*span, name) for name, spans in turns.items() for span in spans
        )
    )
    relative_path = os.path.relpath(
        audio_path.resolve(), page_path.parent.resolve()
    )
    page = render_template(
        "speaker_timeline.html",
        name=audio_path.name,
        audio_url=quote(os.fsencode(relative_path)),
        turns=turns,
        rows=_split_into_rows(turns),
        row_seconds=_ROW_SECONDS,
    )
    for path, text in (page_path, page), (rttm_path, rttm):
        with atomic_write(path, True, PRIVATE_FILE_MODE) as stream:
            stream.write(text.encode(errors="replace"))


def _split_into_rows(
    turns: Mapping[str, Segments],
) -> list[list[tuple[int, float, float]]]:
    """Return (speaker index, start, end) for each minute's part of a turn."""
    rows: list[list[tuple[int, float, float]]] = []
    for speaker_index, spans in enumerate(turns.values()):
        for start, end in spans:
            last_row = math.ceil(end / _ROW_SECONDS)
            rows += [[] for _ in range(last_row - len(rows))]
            for index in range(int(start // _ROW_SECONDS), last_row):
                offset = index * _ROW_SECONDS
                span = max(start, offset), min(end, offset + _ROW_SECONDS)
                rows[index].append((speaker_index, *span))
    return rows
