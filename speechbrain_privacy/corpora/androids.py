"""Load the Androids corpus: Italian speech with psychiatric diagnoses."""

import logging
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from speechbrain_privacy.audio import read_duration
from speechbrain_privacy.audio.segments import (
    Segments,
    merge_segments,
    validate_segment_bounds,
)
from speechbrain_privacy.corpora.daic import NEGATIVE_LABEL, POSITIVE_LABEL
from speechbrain_privacy.corpora.discovery import find_child
from speechbrain_privacy.corpora.recordings import (
    FOLD_COUNT,
    Corpus,
    Recording,
    assign_fold,
)
from speechbrain_privacy.tables.normalization import normalize_header
from speechbrain_privacy.tables.sheets import Line, read_sheets
from speechbrain_privacy.utils.errors import AudioError, CorpusError
from speechbrain_privacy.utils.files import Pathlike

logger = logging.getLogger(__name__)
CREDIT = (
    "The Androids corpus, by Tao, Esposito and Vinciarelli (2023), for "
    "academic research. Psychiatrists made the diagnoses."
)
_TASK_DIRECTORIES = {"interview": "Interview-Task", "reading": "Reading-Task"}
_STEM_PATTERN = re.compile(r"(\d+_([PC]))([MF])(\d\d|X+)_[\dX]")
_FOLD_HEADER = re.compile(r"fold([1-5])")


def load_androids(
    directory: Pathlike, fold: int = 0, skip_speakers: Collection[str] = ()
) -> Corpus:
    """Load the recordings of one task, in that task's official folds.

    Arguments
    ---------
    directory : str or Path
        The extracted corpus, for the interview task, or a task's directory.
    fold : int
        The 0-based test fold: 0 is the corpus's ``fold1``.
    skip_speakers : collection of str
        IDs such as ``01_C``, whose files are not read.

    Returns
    -------
    Corpus
    """
    source = Path(directory).expanduser().resolve()
    if not (root := find_androids_root(source)):
        raise CorpusError(
            f"{directory}: not the Androids corpus, which contains "
            f"{' and '.join(_TASK_DIRECTORIES.values())}; unzip it first"
        )
    is_reading = normalize_header(source.name) == "readingtask"
    task = "reading" if is_reading else "interview"
    folds = _read_folds(root, task)
    segments = {}
    if task == "interview":
        segment_table = find_child(root, "interview_timedata.csv")
        segments = _read_segments(segment_table)
    recordings: dict[str, Recording] = {}
    for path, match in _list_audio(find_child(root, _TASK_DIRECTORIES[task])):
        speaker, group, sex, age = match.groups()
        if speaker in skip_speakers:
            continue
        if duplicate := recordings.get(speaker):
            raise CorpusError(f"{path}: same speaker as {duplicate.path}")
        if task == "interview":
            if not segments.get(speaker):
                raise CorpusError(f"{segment_table}: no turns for {path.name}")
            duration = read_duration(path)
            validate_segment_bounds(segments[speaker], duration, path)
        if speaker not in folds:
            logger.warning("%s: has no official fold; assigning by ID", path)
        speaker_fold = folds.get(speaker, assign_fold(speaker))
        recordings[speaker] = Recording(
            id=match[0],
            path=path,
            speaker=speaker,
            target=POSITIVE_LABEL if group == "P" else NEGATIVE_LABEL,
            split="test" if speaker_fold == fold else "train",
            sex=sex.lower(),
            segments=segments.get(speaker),
            age=float(age) if age.isdigit() else None,
            fold=speaker_fold,
        )
    if not recordings:
        raise CorpusError(f"{directory}: no audio, such as HC/01_CF56_1.wav")
    if missing := sorted(folds.keys() - recordings.keys() - set(skip_speakers)):
        logger.warning("No recording was found for: %s", ", ".join(missing))
    sorted_recordings = [recordings[speaker] for speaker in sorted(recordings)]
    labels = [NEGATIVE_LABEL, POSITIVE_LABEL]
    defaults = {"positive_label": POSITIVE_LABEL, "labels": labels}
    return Corpus(f"Androids ({task})", CREDIT, sorted_recordings, defaults)


def find_androids_root(directory: Path) -> Path | None:
    """Return the parent of the task directory at or below ``directory``."""
    keys = {normalize_header(name) for name in _TASK_DIRECTORIES.values()}
    if normalize_header(directory.name) in keys:
        return directory.parent
    for path in sorted(directory.glob("*")) + sorted(directory.glob("*/*")):
        is_metadata = path.parent.name == "__MACOSX"
        if normalize_header(path.name) in keys and not is_metadata:
            return path.parent
    return None


def _list_audio(directory: Path) -> Iterator[tuple[Path, re.Match[str]]]:
    for path in sorted(directory.rglob("[!.]*")):
        is_full_recording = path.parent.name.upper() in ("HC", "PT")
        if is_full_recording and path.suffix.lower() in (".wav", ".flac"):
            if not (match := _STEM_PATTERN.fullmatch(path.stem.upper())):
                raise CorpusError(
                    f"{path}: not an Androids file name, such as 01_CF56_1.wav"
                )
            yield path, match


def _read_lines(table: Path) -> list[Line]:
    """Return the lines of ``table``, with the separator giving most cells."""
    sheets = [list(sheet.lines) for sheet in read_sheets(table)]
    return max(sheets, key=lambda lines: sum(len(line[1]) for line in lines))


def _parse_speaker(cell: str) -> str:
    match = _STEM_PATTERN.match(cell.strip("'\" ").upper())
    return match[1] if match else ""


def _read_folds(root: Path, task: str) -> dict[str, int]:
    """Return each speaker's fold. Reading has the first five fold columns."""
    table = find_child(root, "fold-lists.csv", "fold-list.csv")
    columns: list[tuple[int, int]] = []
    folds: dict[str, int] = {}
    for location, cells in _read_lines(table):
        if not columns:
            for index, cell in enumerate(cells):
                if match := _FOLD_HEADER.fullmatch(normalize_header(cell)):
                    columns.append((index, int(match[1]) - 1))
            if task == "reading":
                columns = columns[:FOLD_COUNT]
            else:
                columns = columns[FOLD_COUNT:]
        for index, fold in columns:
            speaker = _parse_speaker(cells[index]) if index < len(cells) else ""
            if speaker and folds.setdefault(speaker, fold) != fold:
                raise CorpusError(f"{location}: {speaker} is in two folds")
    if not folds:
        raise CorpusError(f"{table}: lists no folds for the {task} task")
    return folds


def _read_segments(table: Path) -> dict[str, Segments]:
    segments = {}
    for location, cells in _read_lines(table):
        if speaker := _parse_speaker(cells[0]):
            try:
                times = [float(c.replace(",", ".")) for c in cells[1:] if c]
                spans = zip(times[::2], times[1::2], strict=True)
                segments[speaker] = merge_segments(
                    (start, end) for start, end in spans if start != end
                )
            except ValueError, AudioError:
                raise CorpusError(
                    f"{location}: expected pairs of start < end, in seconds"
                ) from None
    return segments
