"""Write SpeechBrain manifests from a study table.

Authors
 * The speechbrain-privacy maintainers
"""

import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from speechbrain_privacy.audio.segments import merge_segments
from speechbrain_privacy.corpora.custom import load_table
from speechbrain_privacy.corpora.recordings import Corpus
from speechbrain_privacy.training.participants import select_participants
from speechbrain_privacy.utils.files import write_text


def prepare_study(
    data_folder: str,
    manifest_paths: Mapping[str, str],
    fold: int = 0,
    interviewer: str | list[str] | None = None,
    all_speakers: bool = False,
) -> None:
    """Write a JSON manifest for each speaker-disjoint split of a table.

    Arguments
    ---------
    data_folder : str
        The study table, or its directory.
    manifest_paths : dict
        The output path for "train", "valid" and "test".
    fold : int
        The fold of test speakers, if the table has no split column.
    interviewer : str or list of str, optional
        A sample of each interviewer, whose speech is then excluded.
    all_speakers : bool
        Whether to use every voice in a recording, without diarization.
    """
    corpus = load_table(str(data_folder), fold)
    if not all_speakers:
        corpus = _reuse_segments(corpus, manifest_paths.values())
        corpus = select_participants(corpus, interviewer)
    for split, path in manifest_paths.items():
        rows = {
            recording.id: {
                "wav": str(recording.path),
                "segments": recording.segments,
                "channel": recording.channel,
                "speaker": recording.speaker,
                "label": recording.target,
                "sex": recording.sex,
                "age": recording.age,
                **recording.get_covariates(),  # Any site, room and device.
            }
            for recording in corpus.get_split(split)
            if recording.segments != ()  # The participant is unknown.
        }
        write_text(path, json.dumps(rows, indent=2))


def _reuse_segments(corpus: Corpus, manifest_paths: Iterable[str]) -> Corpus:
    """Keep an earlier run's segments, which a withdrawal must not change."""
    rows: dict[str, dict] = {}
    for path in filter(Path.exists, map(Path, manifest_paths)):
        rows |= json.loads(path.read_bytes())
    recordings = []
    for recording in corpus.recordings:
        spans = rows.get(recording.id, {}).get("segments")
        if spans and not recording.selection.is_attributed:
            segments = merge_segments(spans)
            recording = replace(
                recording, segments=segments, is_attributed=True
            )
        recordings.append(recording)
    return replace(corpus, recordings=recordings)
