"""Cache each recording's features on disk."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import astuple, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from speechbrain_privacy.audio.segments import Cue
from speechbrain_privacy.corpora.recordings import Recording
from speechbrain_privacy.features.front_end import BaseFrontEnd, stack_features
from speechbrain_privacy.features.words import complete_transcript
from speechbrain_privacy.utils.files import (
    PRIVATE_FILE_MODE,
    Pathlike,
    atomic_write,
)
from speechbrain_privacy.utils.hashing import (
    compute_digest,
    get_speaker_directory,
)

# Increment it when a change to decoding, windowing or pooling alters features.
_FEATURES_VERSION = 2


class FeatureCache:
    """Stores the features of ``front_end`` in ``directory``, by speaker.

    An entry is reused only for the same unmodified file and the same front
    end, with the same weights and source code. Features identify their
    speaker, so the cache is as sensitive as the recordings.
    """

    def __init__(self, directory: Pathlike, front_end: BaseFrontEnd) -> None:
        self.directory = Path(directory)
        self.front_end = front_end

    @cached_property
    def _config(self) -> dict[str, Any]:
        config = self.front_end.get_pinned_config()
        if checksum := self.front_end.code_checksum:
            return config | {"code checksum": checksum}
        return config

    def get_entry_path(self, recording: Recording, variant: str = "") -> Path:
        """Return the path of the entry for ``recording``; it may not exist."""
        path = self.front_end.get_input_path(recording.path)
        key = compute_digest(
            _FEATURES_VERSION,
            self._config,
            self.front_end.dtype,
            *get_recording_key(replace(recording, path=path)),
        )
        directory = get_speaker_directory(self.directory, recording.speaker)
        return directory / f"{key}{variant}.npy"

    def get_features(
        self,
        recording: Recording,
        variant: str = "",
        rows: Iterable[torch.Tensor] | None = None,
    ) -> torch.Tensor:
        """Return float16 [windows, features] for ``recording``.

        ``variant`` identifies derived features, such as an augmented copy's.
        They come from ``rows``, which is consumed only on a cache miss.
        """
        path = self.get_entry_path(recording, variant)
        if path.exists():
            return torch.from_numpy(np.load(path))
        if rows is None and "words" in self.front_end.auxiliary_options:
            source = recording.open_audio()
            cues = self._load_cues(recording)
            rows = self.front_end.extract(replace(source, cues=cues))
        elif rows is None:
            rows = self.front_end.extract_file(
                recording.path, recording.segments, recording.channel
            )
        _, features = stack_features(enumerate(row.half() for row in rows))
        features = features.half()  # With no rows, it is float32.
        self.directory.mkdir(parents=True, exist_ok=True, mode=0o700)
        with atomic_write(path, overwrite=True) as stream:
            np.save(stream, features.numpy())
        return features

    def _load_cues(self, recording: Recording) -> tuple[Cue, ...]:
        """Return the complete transcript, which all front ends share."""
        options = self.front_end.auxiliary_options["words"]
        key = compute_digest(options, *get_recording_key(recording))
        directory = get_speaker_directory(self.directory, recording.speaker)
        path = directory / f"{key}-words.json"
        if not path.exists():
            source = recording.open_audio(lambda _: None)
            cues = complete_transcript(source, options)
            self.directory.mkdir(parents=True, exist_ok=True, mode=0o700)
            with atomic_write(path, True, PRIVATE_FILE_MODE) as stream:
                stream.write(json.dumps(list(map(astuple, cues))).encode())
        return tuple(Cue(*fields) for fields in json.loads(path.read_bytes()))


def get_recording_key(recording: Recording) -> list[Any]:
    """Return values that change with the file, or with its selected part."""
    path = recording.path.resolve()
    stat = path.stat()
    return [
        path,
        stat.st_size,
        stat.st_mtime_ns,
        recording.segments,
        recording.channel,
        *map(astuple, recording.cues),
    ]


def reread_blocks(recording: Recording) -> Iterator[np.ndarray]:
    """Decode ``recording`` for a variant, without repeating its warnings."""
    return recording.open_audio(lambda _: None).read_clear_blocks()
