"""The ``Recording`` and ``Corpus`` types, and the assignment of folds."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from speechbrain_privacy.audio.decoding import WarningCallback
from speechbrain_privacy.audio.segments import Cue, Segments, Selection
from speechbrain_privacy.formats.audio_source import AudioSource, open_audio
from speechbrain_privacy.formats.results import Target
from speechbrain_privacy.tables.confounder_columns import (
    AdjustFor,
    list_extra_names,
    read_confounder_cells,
)
from speechbrain_privacy.tables.normalization import (
    normalize_label,
    normalize_nfc,
)
from speechbrain_privacy.utils.errors import CorpusError
from speechbrain_privacy.utils.files import hash_file
from speechbrain_privacy.utils.hashing import compute_digest, hash_to_index

OPUS_COPY_SUFFIX = " (Opus copy)"
SPLITS = ("train", "valid", "test")
FOLD_COUNT = 5
_VALIDATION_BUCKET_COUNT = 9


@dataclass(frozen=True)
class Recording:
    """A labelled audio file, or selected segments of one.

    Arguments
    ---------
    id : str
        An identifier that is unique within the corpus.
    path : Path
        The audio file.
    speaker : str
        The speaker ID. It is normalized to NFC.
    target : str or float
        The class label, or the regression target.
    split : str
        "train", "valid" or "test".
    sex, sentence : str
        "f" or "m", and the text or ID of the sentence. Empty if unknown.
    segments : tuple, optional
        The (start, end) times to use, in seconds. None uses the entire file.
    channel : int, optional
        The 1-based channel to use. None mixes all channels.
    corpus : str
        In a combined corpus, the name of the source corpus.
    age : float, optional
        The speaker's age in years.
    fold : int, optional
        The speaker's fold. None if the corpus has predefined splits.
    is_attributed : bool, optional
        Whether all the selected speech is known to be the speaker's, and needs
        no diarization. By default, ``segments`` or ``channel`` implies that.
    cues : tuple of Cue
        A transcript's text for any of ``segments``.
    cells : mapping
        The recording's row in a study table, by header.
    """

    id: str
    path: Path
    speaker: str
    target: Target
    split: str
    sex: str = ""
    sentence: str = ""
    segments: Segments | None = None
    channel: int | None = None
    corpus: str = ""
    age: float | None = None
    fold: int | None = None
    is_attributed: bool | None = None
    cues: tuple[Cue, ...] = ()
    cells: Mapping[str, Any] = field(
        default_factory=dict, compare=False, repr=False
    )

    def __post_init__(self) -> None:
        object.__setattr__(self, "speaker", normalize_nfc(self.speaker))

    def __hash__(self) -> int:
        return hash(self.id)

    @property
    def selection(self) -> Selection:
        """The part of the file to use."""
        is_attributed = self.is_attributed
        if is_attributed is None:
            is_attributed = (self.segments, self.channel) != (None, None)
        return Selection(self.segments, self.channel, is_attributed, self.cues)

    def get_covariates(self, adjust_for: AdjustFor = ()) -> dict[str, Any]:
        """Return the known standard covariates, and those in ``adjust_for``."""
        values: dict[str, Any] = {"sex": self.sex or None, "age": self.age}
        if "corpus" in adjust_for:
            values["corpus"] = self.corpus or None
        cells = read_confounder_cells(self.cells, list_extra_names(adjust_for))
        return cells | {k: v for k, v in values.items() if v is not None}

    def open_audio(self, warn: WarningCallback | None = None) -> AudioSource:
        """Open the selected part of the file, with its cues."""
        source = open_audio(self.path, self.segments, self.channel, warn)
        return replace(source, cues=self.cues)


@dataclass(frozen=True)
class Corpus:
    """A list of recordings with speaker-disjoint splits.

    Arguments
    ---------
    name, credit : str
        Published in results and the model card, so without speakers or paths.
    recordings : sequence of Recording
        Their relative order must not depend on which speakers are present.
    defaults : mapping
        Values for the hyperparameters that are null.
    synthetic : bool
        Whether the speech is generated, and so only useful for testing.
    license : str
        The Hugging Face Hub license ID of a model trained on the corpus.
    names_by_prefix : mapping
        In a combined corpus, each additional corpus's name by its ID prefix.
    label_column : str, optional
        The table column that the user selected for the labels.
    participant_segments : mapping
        By speaker and recording ID, the segments that diarization selected.
    """

    name: str
    credit: str
    recordings: Sequence[Recording]
    defaults: Mapping[str, Any] = field(default_factory=dict)
    synthetic: bool = False
    license: str = "other"
    names_by_prefix: Mapping[str, str] = field(default_factory=dict)
    label_column: str | None = None
    participant_segments: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        splits = defaultdict(set)
        for recording in self.recordings:
            if recording.split not in SPLITS:
                raise CorpusError(
                    f"{recording.path}: split must be one of {SPLITS}, "
                    f"got {recording.split!r}"
                )
            splits[recording.speaker].add(recording.split)
        if speakers := sorted(s for s in splits if len(splits[s]) > 1):
            raise CorpusError(
                f"{self.name}: these speakers are in more than one split: "
                + ", ".join(speakers)
            )
        if not self.get_split("train"):
            raise CorpusError(f"{self.name}: the train split is empty")

    def get_split(self, name: str) -> list[Recording]:
        """Return the recordings in the split ``name``."""
        return [r for r in self.recordings if r.split == name]

    def group_by_speaker(self) -> dict[str, list[Recording]]:
        """Return the recordings of each speaker."""
        groups = defaultdict(list)
        for recording in self.recordings:
            groups[recording.speaker].append(recording)
        return groups

    def get_folds(self) -> dict[str, int]:
        """Return each speaker's fold, regardless of the current split."""
        return {
            r.speaker: assign_fold(r.speaker) if r.fold is None else r.fold
            for r in self.recordings
        }

    def reassign_splits(self, get_split: Callable[[Recording], str]) -> Corpus:
        """Return a copy with each recording's split set by ``get_split``."""
        recordings = [replace(r, split=get_split(r)) for r in self.recordings]
        return replace(self, recordings=recordings)

    def exclude_speakers(self, speakers: Iterable[str]) -> Corpus:
        """Return a copy without the recordings of ``speakers``."""
        excluded = {normalize_nfc(speaker) for speaker in speakers}
        recordings = [r for r in self.recordings if r.speaker not in excluded]
        return replace(self, recordings=recordings)

    def match_label_spelling(self, labels: Iterable[object]) -> Corpus:
        """Return a copy with classes renamed to their match in ``labels``."""
        spellings: dict[Target, str] = {}
        for label in map(str, labels):
            spellings.setdefault(normalize_label(label), label)
        recordings = [
            replace(r, target=spellings.get(r.target, r.target))
            for r in self.recordings
        ]
        return replace(self, recordings=recordings)

    def hash_recordings(
        self,
        get_input_path: Callable[[Path], Path] = Path,
        adjust_for: AdjustFor = (),
    ) -> dict[str, str]:
        """Return a digest of each speaker's metadata and input files.

        ``get_input_path`` maps a recording's path to the file to hash. With
        ``adjust_for``, the covariates affect training, and are hashed too.
        """
        hash_input = cache(lambda path: hash_file(get_input_path(path)))
        entries = defaultdict(list)
        for r in self.recordings:
            entry = (r.id, r.target, r.split, r.sentence, r.segments)
            channel = (r.channel,) if r.channel else ()
            texts = [cue.text for cue in r.cues]
            covariates = [r.get_covariates(adjust_for)] if adjust_for else []
            entries[r.speaker].append(
                (*entry, hash_input(r.path), *channel, *texts, *covariates)
            )
        return {key: compute_digest(value) for key, value in entries.items()}

    def get_speaker_index(self) -> dict[str, dict[str, list[Target]]]:
        """Return the targets as ``{speaker: {split: [target, ...]}}``."""
        return {
            speaker: {recordings[0].split: [r.target for r in recordings]}
            for speaker, recordings in self.group_by_speaker().items()
        }


def format_corpus_name(name: str, recordings: Sequence[Recording]) -> str:
    """Return ``name``, with a suffix if ``recordings`` are lossy Opus files."""
    is_opus = any(r.path.suffix.lower() == ".opus" for r in recordings)
    return name + OPUS_COPY_SUFFIX if is_opus else name


def validate_fold(fold: int) -> None:
    """Raise unless ``fold`` is a valid 0-based fold index."""
    if fold not in range(FOLD_COUNT):
        raise CorpusError(f"fold must be 0 to {FOLD_COUNT - 1}, got {fold!r}")


def assign_fold(speaker: str) -> int:
    """Return a fold index that depends only on the hash of ``speaker``."""
    return hash_to_index(FOLD_COUNT, "test", speaker)


def is_validation_speaker(speaker: str) -> bool:
    """Return whether ``speaker`` hashes to the validation bucket (1 in 9)."""
    return hash_to_index(_VALIDATION_BUCKET_COUNT, "valid", speaker) == 0
