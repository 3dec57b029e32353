"""Load DAIC-WOZ and E-DAIC: clinical interviews with PHQ-8 scores."""

import logging
import math
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from speechbrain_privacy.corpora.archives import extract_members, read_members
from speechbrain_privacy.corpora.discovery import resolve_directory
from speechbrain_privacy.corpora.recordings import Corpus, Recording
from speechbrain_privacy.tables.normalization import normalize_sex
from speechbrain_privacy.tables.numeric import parse_number_columns
from speechbrain_privacy.tables.reader import read_table
from speechbrain_privacy.tables.transcripts.loading import read_selection
from speechbrain_privacy.utils.errors import CorpusError
from speechbrain_privacy.utils.files import Pathlike, Readable, walk_directories
from speechbrain_privacy.utils.hashing import get_speaker_directory

logger = logging.getLogger(__name__)
NEGATIVE_LABEL, POSITIVE_LABEL = "not_depressed", "depressed"
PHQ_THRESHOLD = 10
SYNTHETIC_MARKER_FILE = "SYNTHETIC.txt"
SYNTHETIC_NOTICE = (
    "SYNTHETIC DATA: generated syllables in the layout of DAIC-WOZ. These "
    "results check the pipeline, and say nothing about depression. To get the "
    "real corpus, apply at https://dcapswoz.ict.usc.edu, and give its folder "
    "with --data_folder."
)


class CorpusVariant(NamedTuple):
    """The constants that differ between DAIC-WOZ and E-DAIC."""

    name: str
    credit: str
    label_files: dict[str, str]
    """The split of each label file, by lower-case file name."""
    window_seconds: float


DAIC_WOZ = CorpusVariant(
    "DAIC-WOZ",
    "DAIC-WOZ, by Gratch and others (2014), under its end-user licence.",
    {
        "train_split_depression_avec2017.csv": "train",
        "dev_split_depression_avec2017.csv": "valid",
        "test_split_depression_avec2017.csv": "test",
        "full_test_split.csv": "test",
    },
    window_seconds=2,
)
E_DAIC = CorpusVariant(
    "E-DAIC",
    "E-DAIC, by Gratch and others (2014) and Ringeval and others (2019), "
    "under its end-user licence.",
    {
        "train_split.csv": "train",
        "dev_split.csv": "valid",
        "test_split.csv": "test",
    },
    window_seconds=5,
)
_COLUMNS = {
    "participant_id": [],
    "score": ["phq8_score", "phq_score"],
    "binary": ["phq8_binary", "phq_binary"],
    "gender": [],
}
_SEX_CODES = {"0": "f", "1": "m"}
_LABEL_ARCHIVE = re.compile(r"labels\w*\.(tar\.gz|tgz|tar)")
_INTERVIEW_FILE = re.compile(r"(\d{3})_(audio\.wav|p\.(zip|tar\.gz|tgz|tar))")
_CORRUPT_UPSTREAM_ID = "440"
_MAX_SEARCH_DEPTH = 4
_MAX_PHQ_SCORE = 24


class _LabelRow(NamedTuple):
    split: str
    score: float
    sex: str


def load_daic(
    directory: Pathlike,
    cache_directory: Pathlike,
    regression: bool = False,
    skip_speakers: Collection[str] = (),
    prefix: str = "",
) -> Corpus:
    """Load each participant's speech, in the official splits.

    Arguments
    ---------
    directory : str or Path
        Either corpus, as downloaded or extracted. If it contains both,
        E-DAIC's splits are used, and each participant is loaded once.
    cache_directory : str or Path
        The destination of audio and transcripts extracted from archives.
    regression : bool
        Whether the target is the PHQ-8 score, or the class of score >= 10.
    skip_speakers : collection of str
        The participants whose files are not read.
    prefix : str
        The prefix of the speaker IDs in a combined corpus.

    Returns
    -------
    Corpus
    """
    root = resolve_directory(directory)
    files = list(_walk_files(root))
    variant, tables = _find_label_tables(files, root)
    labels = _read_labels(tables)
    sources = defaultdict(list)
    for path in files:
        if match := _INTERVIEW_FILE.fullmatch(path.name.lower()):
            sources[match[1]].append(path)
    speakers = labels.keys() - set(skip_speakers)
    if missing := sorted(speakers - sources.keys()):
        if len(missing) == len(speakers):
            raise CorpusError(
                f"{directory}: contains labels but no interview, such as "
                "300_P.zip or 300_P/300_AUDIO.wav"
            )
        logger.warning("No interview was found for: %s", ", ".join(missing))

    name, dev_split = variant.name, "valid"
    if not any(label.split == "test" for label in labels.values()):
        logger.warning("The test split has no labels; testing on the dev split")
        name, dev_split = f"{name} (dev split)", "test"
    recordings = []
    speakers.intersection_update(sources)
    for speaker in tqdm(sorted(speakers), "Preparing", disable=None):
        cache = get_speaker_directory(cache_directory, prefix + speaker)
        paths = _find_interview(speaker, sources[speaker], variant, cache)
        if not paths:
            continue
        audio, transcript = paths
        split, score, sex = labels[speaker]
        label = POSITIVE_LABEL if score >= PHQ_THRESHOLD else NEGATIVE_LABEL
        recording = Recording(
            id=speaker,
            path=audio,
            speaker=speaker,
            target=score if regression else label,
            split=dev_split if split == "valid" else split,
            sex=sex,
            **read_selection(transcript, audio)._asdict(),
        )
        recordings.append(recording)
    defaults = {
        "positive_label": POSITIVE_LABEL,
        "labels": [NEGATIVE_LABEL, POSITIVE_LABEL],
        "target_range": [0, _MAX_PHQ_SCORE],
        "threshold": 0.4,
        "window_seconds": variant.window_seconds,
    }
    credit = variant.credit
    if is_synthetic := (root / SYNTHETIC_MARKER_FILE).exists():
        name, credit = "synthetic data", SYNTHETIC_NOTICE
    return Corpus(name, credit, recordings, defaults, is_synthetic)


def is_daic(directory: Path, has_table: bool) -> bool:
    """Return whether ``directory`` contains DAIC-WOZ or E-DAIC.

    A study may use the same file names, so if ``has_table``, a DAIC label file
    must also be present.
    """
    names = {path.name.lower() for path in _walk_files(directory)}
    label_files = DAIC_WOZ.label_files.keys() | E_DAIC.label_files.keys()
    has_archive = any(map(_LABEL_ARCHIVE.fullmatch, names))
    has_labels = has_archive or not names.isdisjoint(label_files)
    has_interviews = any(map(_INTERVIEW_FILE.fullmatch, names))
    return has_interviews and (has_labels or not has_table)


def _walk_files(root: Path) -> Iterator[Path]:
    for directory, subdirectories, names in walk_directories(root):
        depth = len(directory.relative_to(root).parts)
        # A workspace contains extracted copies, which are not corpus files.
        if depth >= _MAX_SEARCH_DEPTH or "workspace.json" in names:
            subdirectories.clear()
        subdirectories[:] = [
            d for d in subdirectories if d[0] != "." and d != "__MACOSX"
        ]
        yield from (directory / name for name in names)


def _find_label_tables(
    files: list[Path], root: Path
) -> tuple[CorpusVariant, dict[Readable, str]]:
    """Return the variant that ``files`` belong to, and each table's split."""
    # Among duplicates, prefer the shallowest path, and archive members last.
    candidates: list[Readable] = [*sorted(files, key=lambda p: len(p.parts))]
    for path in files:
        if _LABEL_ARCHIVE.fullmatch(path.name.lower()):
            candidates += read_members(path, E_DAIC.label_files)
    tables = {file.name.lower(): file for file in reversed(candidates)}
    for variant in (E_DAIC, DAIC_WOZ):
        train_name, dev_name, *_ = variant.label_files
        if train_name in tables:
            if dev_name not in tables:
                raise CorpusError(f"{root}: {dev_name} is missing")
            splits = variant.label_files.items()
            return variant, {tables[n]: s for n, s in splits if n in tables}
    raise CorpusError(
        f"{root}: neither DAIC-WOZ nor E-DAIC: it contains no "
        "train_split_Depression_AVEC2017.csv and no train_split.csv"
    )


def _read_labels(tables: dict[Readable, str]) -> dict[str, _LabelRow]:
    labels: dict[str, _LabelRow] = {}
    splits: dict[str, str] = {}
    inconsistent_speakers = []
    for path, split in tables.items():
        rows = read_table(path, _COLUMNS, ["participant_id"])
        numbers = parse_number_columns(rows, "participant_id", "score")
        for row, (participant_id, score) in zip(rows, numbers, strict=True):
            speaker = f"{participant_id:g}"
            if splits.setdefault(speaker, split) != split:
                raise CorpusError(
                    f"{row.location}: participant {speaker} is also in the "
                    f"{splits[speaker]} split"
                )
            if math.isnan(score):
                continue  # An empty cell means unlabelled, not a score of 0.
            if not 0 <= score <= _MAX_PHQ_SCORE:
                raise CorpusError(
                    f"{row.location}: PHQ-8 must be 0 to 24, got {score:g}"
                )
            sex = _SEX_CODES.get(row["gender"]) or normalize_sex(row["gender"])
            label = labels.setdefault(speaker, _LabelRow(split, score, sex))
            if label.score != score:
                raise CorpusError(f"{row.location}: {speaker} has two scores")
            if row["binary"].startswith("1" if score < PHQ_THRESHOLD else "0"):
                inconsistent_speakers.append(speaker)
        if split == "train" and not labels:
            raise CorpusError(f"{path}: has no PHQ8_Score or PHQ_Score values")
    if inconsistent_speakers:
        logger.warning(
            "Ignoring the binary label, which contradicts the score, for: %s",
            ", ".join(inconsistent_speakers),
        )
    return labels


def _find_interview(
    speaker: str, sources: list[Path], variant: CorpusVariant, cache: Path
) -> tuple[Path, Path] | None:
    """Return the audio and transcript from the first valid of ``sources``."""
    names = f"{speaker}_audio.wav", f"{speaker}_transcript.csv"

    def get_priority(path: Path) -> tuple[bool, bool]:
        is_archive = path.suffix.lower() != ".wav"
        is_daic_woz = path.suffix.lower() == ".zip"
        if not is_archive:
            is_daic_woz = f"{speaker}_TRANSCRIPT.csv" in os.listdir(path.parent)
        return is_daic_woz != (variant is DAIC_WOZ), is_archive

    last_error = None
    for source in sorted(sources, key=get_priority):
        try:
            if source.suffix.lower() == ".wav":
                paths = list(source.parent.iterdir())
            else:
                paths = extract_members(source, names, cache)
            files = {path.name.lower(): path for path in paths}
            if missing := [name for name in names if name not in files]:
                raise CorpusError(f"{source}: {missing[0]} is missing")
            return files[names[0]], files[names[1]]
        except CorpusError as error:
            last_error = error
    if last_error and speaker != _CORRUPT_UPSTREAM_ID:
        raise last_error
    logger.warning("Skipped, as the upstream file is corrupt: %s", last_error)
    return None
