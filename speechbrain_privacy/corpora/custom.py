"""Load a user's corpus from a study table, with speaker-disjoint splits."""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path

from speechbrain_privacy.audio.segments import Selection, merge_selections
from speechbrain_privacy.corpora.recordings import (
    Corpus,
    Recording,
    assign_fold,
    is_validation_speaker,
    validate_fold,
)
from speechbrain_privacy.formats.results import Target
from speechbrain_privacy.tables import split_tables, study_table
from speechbrain_privacy.tables.labels import parse_labels
from speechbrain_privacy.tables.normalization import is_missing, normalize_sex
from speechbrain_privacy.tables.numeric import parse_age
from speechbrain_privacy.tables.rows import Row
from speechbrain_privacy.tables.selection import RowSelector
from speechbrain_privacy.utils.errors import CorpusError
from speechbrain_privacy.utils.files import Pathlike
from speechbrain_privacy.utils.hashing import compute_digest

logger = logging.getLogger(__name__)


def load_table(
    source: Pathlike,
    fold: int = 0,
    regression: bool = False,
    skip_speakers: Collection[str] = (),
    move_speakers: bool = True,
    label_column: str | None = None,
    ignore_splits: bool = False,
) -> Corpus:
    """Load a table of path, speaker and label, or SpeechBrain manifests.

    Arguments
    ---------
    source : str or Path
        A CSV, XLSX or JSON file, or a directory with one, or one per split.
    fold : int
        The test fold, from 0 to 4. It is ignored if there is a split column.
    regression : bool
        Whether the labels are numbers.
    skip_speakers : collection of str
        The speakers to exclude. Their files need not exist.
    move_speakers : bool
        Whether to reassign speakers if the ID-based split has no test speaker,
        or no training example of a label. If False, no row depends on other
        rows' labels, so a missing-value code such as -99 is an error.
    label_column : str, optional
        The header of the labels, if it is not a standard one.
    ignore_splits : bool
        Whether to put every speaker in the train split.

    Returns
    -------
    Corpus
    """
    source = Path(source).expanduser().resolve()
    rows = split_tables.read_study_rows(source, label_column)
    study_table.validate_speaker_ids(rows)
    directory = source if source.is_dir() else source.parent
    selector = RowSelector(rows, directory)
    rows, targets = parse_labels(rows, regression, skip_speakers, move_speakers)
    if ignore_splits:
        splits = ["train"] * len(rows)
    elif any(row["split"] for row in rows):
        splits = [_parse_split(row) for row in rows]
    else:
        labels = [] if regression else targets
        splits = _assign_splits(rows, labels, fold, move_speakers)
    indices = [
        i for i, row in enumerate(rows) if row["speaker"] not in skip_speakers
    ]
    files = selector.find_files([rows[index] for index in indices])

    groups: dict[object, dict[str, Recording]] = defaultdict(dict)
    full_tracks = set()
    for index, (file, selection) in zip(indices, files, strict=True):
        row, segments, channel = rows[index], *selection[:2]
        recording_id = _format_id(file, directory, selection)
        track = file.resolve(), channel
        group = groups[row["speaker"], track]
        if recording_id in group or (not segments and track in full_tracks):
            raise CorpusError(f"{row.location}: {row['path']} is listed twice")
        if not segments:
            full_tracks.add(track)
        group[recording_id] = Recording(
            id=recording_id,
            path=file,
            speaker=row["speaker"],
            target=targets[index],
            split=splits[index],
            sex=normalize_sex(row["sex"]),
            sentence=row["sentence"],
            age=parse_age(row["age"]),
            fold=None if row["split"] else assign_fold(row["speaker"]),
            cells=row.raw_cells,
            **selection._asdict(),
        )
    _warn_invalid_cells(rows, "age", "a number of years", parse_age)
    _warn_invalid_cells(rows, "sex", "female or male", normalize_sex)
    recordings = []
    for group in groups.values():
        recordings += _merge_recordings(list(group.values()))
    recordings.sort(key=lambda recording: recording.id)
    return Corpus(source.stem, "", recordings, label_column=label_column)


def _format_id(file: Path, directory: Path, selection: Selection) -> str:
    """Return a recording ID of the form ``path[@start-end][:channel]``."""
    segments, channel = selection.segments, selection.channel
    if file.is_relative_to(directory):
        file = file.relative_to(directory)
    span = "@{:.3f}-{:.3f}".format(*segments[0]) if segments else ""
    return file.as_posix() + span + (f":{channel}" if channel else "")


def _warn_invalid_cells(
    rows: list[Row], column: str, expected: str, parse: Callable[[str], object]
) -> None:
    """Log one warning for all cells in ``column`` that ``parse`` rejects."""
    rows = [row for row in rows if not is_missing(row[column])]
    if invalid := [row for row in rows if parse(row[column]) in (None, "")]:
        logger.warning(
            f"{invalid[0].location}: {column} must be {expected}, got "
            f"{invalid[0][column]!r}; treated as unknown in {len(invalid)} rows"
        )


def _parse_split(row: Row) -> str:
    cell = row["split"]
    if split := split_tables.SPLIT_ALIASES.get(cell.lower()):
        return split
    raise CorpusError(
        f"{row.location}: split must be train, valid or test, got {cell!r}"
    )


def _assign_splits(
    rows: list[Row], labels: Sequence[Target], fold: int, move_speakers: bool
) -> list[str]:
    """Return each row's split, derived from the hash of its speaker ID."""
    validate_fold(fold)
    splits = dict.fromkeys((row["speaker"] for row in rows), "train")
    for speaker in splits:
        if assign_fold(speaker) == fold:
            splits[speaker] = "test"
        elif is_validation_speaker(speaker):
            splits[speaker] = "valid"
    if move_speakers:
        speaker_labels = defaultdict(set)
        for row, label in zip(rows, labels, strict=False):
            speaker_labels[row["speaker"]].add(label)
        _move_speakers(splits, speaker_labels)
    if not {"train", "test"} <= set(splits.values()):
        raise CorpusError(
            f"{rows[0].location}: {len(splits)} speakers are too few to split; "
            "add more speakers, or a split column"
        )
    return [splits[row["speaker"]] for row in rows]


def _move_speakers(
    splits: dict[str, str], labels: dict[str, set[Target]]
) -> None:
    """Edit ``splits`` until train has all labels and test is non-empty."""

    def get_train_labels(excluded: str = "") -> set[Target]:
        speakers = (s for s in splits if splits[s] == "train" and s != excluded)
        return set().union(*(labels[speaker] for speaker in speakers))

    speakers = sorted(splits, key=compute_digest)
    train_labels = get_train_labels()
    for speaker in speakers:
        if labels[speaker] - train_labels:
            splits[speaker] = "train"
            train_labels |= labels[speaker]
    if "test" not in splits.values():
        for speaker in sorted(speakers, key=lambda s: splits[s] == "train"):
            if get_train_labels(excluded=speaker) == train_labels:
                splits[speaker] = "test"
                break


def _merge_recordings(parts: list[Recording]) -> list[Recording]:
    """Merge ``parts`` of one file if they have the same target and split."""
    if len(parts) == 1 or len({(p.target, p.split) for p in parts}) > 1:
        return parts
    if not all(part.segments for part in parts):
        raise CorpusError(f"{parts[0].path}: listed with and without segments")
    first_part = min(parts, key=lambda part: part.id)
    selection = merge_selections([part.selection for part in parts])
    return [replace(first_part, sentence="", **selection._asdict())]
