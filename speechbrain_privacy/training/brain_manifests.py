"""Index a user's manifests by speaker, in a workspace."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import torch

from speechbrain_privacy.brains import manifests
from speechbrain_privacy.corpora.recordings import SPLITS, Corpus, Recording
from speechbrain_privacy.features.background import measure_background
from speechbrain_privacy.features.store import Example, group_targets_by_split
from speechbrain_privacy.learning.task import Task
from speechbrain_privacy.tables.normalization import normalize_sex
from speechbrain_privacy.tables.numeric import parse_age
from speechbrain_privacy.training.settings import BrainSettings
from speechbrain_privacy.utils.errors import CorpusError
from speechbrain_privacy.utils.files import hash_file
from speechbrain_privacy.utils.hashing import compute_digest
from speechbrain_privacy.workspace import directory as layout
from speechbrain_privacy.workspace.manifests import create_row, write_manifest


@dataclass
class ManifestImporter:
    """Converts the files in ``manifest_paths``, which are keyed by split."""

    workspace: layout.Workspace
    options: BrainSettings
    manifest_paths: Mapping[str, Path]

    def read_manifests(self) -> dict[str, manifests.Rows]:
        """Return each split's rows, without the unlearned speakers."""
        removed_speakers = self.workspace.list_removed_speakers()
        options = self.options
        names = ("speaker_key", "label_key", "audio_key")
        keys = {n: key for n in names if (key := getattr(options, n))}
        rows_by_split: dict[str, manifests.Rows] = {}
        for split, path in self.manifest_paths.items():
            rows_by_split[split] = {}
            for row_id, row in manifests.read_rows(path).items():
                for name, key in keys.items():
                    if not str(row.get(key, "")).strip() or row[key] is None:
                        raise CorpusError(
                            f"{path}: row {row_id!r} has no {key!r}; fill it "
                            f"in, or set sisa.{name} to one of {list(row)}"
                        )
                speaker = manifests.get_speaker(row, options.speaker_key)
                if speaker not in removed_speakers:
                    rows_by_split[split][row_id] = row
        return rows_by_split

    def build_corpus(
        self, rows_by_split: Mapping[str, manifests.Rows]
    ) -> Corpus:
        """Return the recordings of ``rows_by_split``, without paths."""
        options = self.options
        recordings = []
        for split, rows in rows_by_split.items():
            for key, row in rows.items():
                recordings.append(
                    Recording(
                        f"{split}/{key}",
                        Path(),
                        manifests.get_speaker(row, options.speaker_key),
                        str(row[options.label_key])
                        if options.label_key
                        else "",
                        split,
                        sex=normalize_sex(str(row.get("sex") or "")),
                        age=parse_age(str(row.get("age"))),
                        cells=row,
                    )
                )
        if options.label_key:
            Task.fit([r.target for r in recordings], options.task)  # Validate.
            if options.task == "regression":
                recordings = [
                    replace(r, target=float(r.target)) for r in recordings
                ]
        return Corpus("Custom corpus", "", recordings)

    def locate_audio(
        self, corpus: Corpus, datasets: Mapping[str, Any]
    ) -> Corpus:
        """Take the paths from ``datasets``, which have replaced variables."""
        if not (audio_key := self.options.audio_key):
            return corpus
        recordings = []
        for recording in corpus.recordings:
            split, _, key = recording.id.partition("/")
            row = datasets[split].data[key]
            value = row[audio_key]
            path = Path(
                str(value["file"] if isinstance(value, dict) else value)
            )
            if not path.is_file():
                raise CorpusError(
                    f"{self.manifest_paths[split]}: row {key!r} has "
                    f"{audio_key} {path}, which is not a file"
                )
            segments = row.get("segments")
            channel = row.get("channel")
            recordings.append(
                replace(
                    recording,
                    path=path.absolute(),
                    segments=tuple(map(tuple, segments))
                    if isinstance(segments, list)
                    else None,
                    channel=channel or None
                    if isinstance(channel, int)
                    else None,
                )
            )
        return replace(corpus, recordings=recordings)

    def hash_speakers(
        self, corpus: Corpus, row_texts: Mapping[str, str]
    ) -> dict[str, str]:
        """Return a digest of the rows and audio files of each speaker."""
        hash_audio = cache(hash_file if self.options.audio_key else str)
        return {
            speaker: compute_digest(
                sorted(
                    (r.id, row_texts[r.id], hash_audio(r.path))
                    for r in recordings
                )
            )
            for speaker, recordings in corpus.group_by_speaker().items()
        }

    def write_index(self, corpus: Corpus, row_texts: Mapping[str, str]) -> None:
        """Write the manifests, the speakers' files and the speaker index."""
        workspace, options = self.workspace, self.options
        store = workspace.get_feature_store()
        measure_cached = cache(measure_background)
        entries: dict[str, dict[str, Any]] = {split: {} for split in SPLITS}
        speaker_index = {}
        for speaker, recordings in sorted(corpus.group_by_speaker().items()):
            # The model reads the audio itself, so an example has no features.
            examples = [
                Example(r.id, speaker, r.target, r.split, "", torch.empty(1, 0))
                for r in recordings
            ]
            store.write_examples(examples)
            speaker_index[speaker] = group_targets_by_split(examples)
            for r in recordings:
                fields: dict[str, Any] = {"row": row_texts[r.id]}
                if not options.audio_key:
                    fields["wav"] = None
                elif options.label_key:
                    fields["background"] = measure_cached(
                        r.path, r.segments, r.channel
                    )
                entries[r.split][r.id] = create_row(
                    r, options.adjust_for, **fields
                )
        for split, rows in entries.items():
            write_manifest(workspace.get_manifest_path(split), rows)
        workspace.update_record(speaker_index=speaker_index)
