"""Store training examples in one safetensors file per speaker."""

import json
from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open

from speechbrain_privacy.formats.results import Target
from speechbrain_privacy.utils.errors import CorpusError
from speechbrain_privacy.utils.files import atomic_write
from speechbrain_privacy.utils.hashing import compute_digest

SpeakerIndex = Mapping[str, Mapping[str, Sequence[Target]]]
"""Maps speaker and split to the distinct targets of nonempty examples."""


class Example(NamedTuple):
    """A recording's float16 [windows, features], and its metadata.

    A speaker's file stores the fields as a list, so their order is fixed.
    """

    id: str
    speaker: str
    target: Target
    split: str
    sentence: str
    features: torch.Tensor
    copy_of: str = ""
    """For an augmented copy, the ``id`` of its original."""

    def get_recording_id(self, recording_ids: Container[str]) -> str:
        """Return the one of ``recording_ids`` that this example is from."""
        original_id = self.copy_of or self.id
        is_window = original_id not in recording_ids  # It ends in "#<index>".
        return original_id.rpartition("#")[0] if is_window else original_id


class SpeakerFeatureStore:
    """The examples in ``directory`` of the speakers in ``speaker_index``.

    Training reads only this store, and never the recordings.
    """

    def __init__(self, directory: Path, speaker_index: SpeakerIndex) -> None:
        self.directory, self.speaker_index = directory, speaker_index

    def get_path(self, speaker: str) -> Path:
        """Return the path of the file for ``speaker``."""
        return self.directory / f"{compute_digest(speaker)}.safetensors"

    def list_speakers(self, split: str) -> list[str]:
        """Return the sorted speakers that have speech in ``split``."""
        items = self.speaker_index.items()
        return sorted(speaker for speaker, splits in items if splits.get(split))

    def exclude_speakers(
        self, speakers: Collection[str]
    ) -> SpeakerFeatureStore:
        """Return a view of the store without ``speakers``."""
        items = self.speaker_index.items()
        index = {name: splits for name, splits in items if name not in speakers}
        return SpeakerFeatureStore(self.directory, index)

    def list_targets(self, split: str) -> list[Target]:
        """Return one target per distinct (speaker, target) in ``split``."""
        return [
            target
            for speaker in self.list_speakers(split)
            for target in self.speaker_index[speaker][split]
        ]

    def write_examples(self, examples: Sequence[Example]) -> None:
        """Replace a speaker's file with ``examples``, all of that speaker."""
        # A record has the row count instead of features, and no empty copy_of.
        records = [
            [*fields, len(features), *([copy_of] if copy_of else [])]
            for *fields, features, copy_of in examples
        ]
        tensors = [e.features for e in examples if len(e.features)]
        rows = torch.cat(tensors) if tensors else torch.empty(0, 0)
        metadata = {"examples": json.dumps(records)}
        path = self.get_path(examples[0].speaker)
        with atomic_write(path, overwrite=True) as stream:
            stream.write(safetensors.torch.save({"features": rows}, metadata))

    def read_examples(self, speaker: str) -> list[Example]:
        """Return all examples of ``speaker``, or raise ``CorpusError``."""
        path = self.get_path(speaker)
        try:
            with safe_open(path, "pt") as file:
                records = json.loads(file.metadata()["examples"])
                rows = file.get_tensor("features")
        except SafetensorError, FileNotFoundError:
            raise CorpusError(
                f"{path}: the features of speaker {speaker} are missing or "
                "damaged; delete the file if it exists, and rerun the recipe"
            ) from None
        examples = [Example(*record) for record in records]
        row_counts = [record[5] for record in records]
        pairs = zip(examples, rows.split(row_counts), strict=True)
        return [example._replace(features=tensor) for example, tensor in pairs]

    def read_originals(self, speakers: Iterable[str]) -> list[Example]:
        """Return the examples of ``speakers``, except augmented copies."""
        speakers = sorted(speakers)
        examples = chain.from_iterable(map(self.read_examples, speakers))
        return [example for example in examples if not example.copy_of]

    def read_speech_examples(
        self, split: str, speakers: Iterable[str] | None = None
    ) -> list[Example]:
        """Return ``split``'s nonempty examples, for ``speakers`` if set."""
        speakers = self.list_speakers(split) if speakers is None else speakers
        examples = chain.from_iterable(map(self.read_examples, speakers))
        return [e for e in examples if e.split == split and len(e.features)]


def group_targets_by_split(
    examples: Sequence[Example],
) -> dict[str, list[Target]]:
    """Return the ``SpeakerIndex`` entry for one speaker's ``examples``."""
    groups: dict[str, list[Target]] = {e.split: [] for e in examples}
    for example in examples:
        if len(example.features):
            groups[example.split].append(example.target)
    return {split: list(dict.fromkeys(groups[split])) for split in groups}
