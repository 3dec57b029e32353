"""Load CREMA-D: 91 actors, 12 sentences and 6 emotions."""

import re
from pathlib import Path

from speechbrain_privacy.corpora.discovery import resolve_directory
from speechbrain_privacy.corpora.recordings import (
    FOLD_COUNT,
    Corpus,
    Recording,
    format_corpus_name,
    validate_fold,
)
from speechbrain_privacy.tables.normalization import normalize_sex
from speechbrain_privacy.tables.numeric import parse_age
from speechbrain_privacy.tables.reader import read_table
from speechbrain_privacy.utils.errors import CorpusError
from speechbrain_privacy.utils.files import Pathlike

EMOTIONS = {
    "ANG": "anger",
    "DIS": "disgust",
    "FEA": "fear",
    "HAP": "happiness",
    "NEU": "neutral",
    "SAD": "sadness",
}
CREDIT = (
    "CREMA-D, by Cao, Cooper, Keutmann, Gur, Nenkova and Verma (2014), under "
    "the Open Database License and the Database Contents License. The labels "
    "are the emotions that the actors were asked to perform."
)
# One published file name has a one-letter intensity code.
STEM_PATTERN = re.compile(
    r"(?P<speaker>\d{4})_([A-Z]{3})_"
    rf"({'|'.join(EMOTIONS)})_[A-Z]{{1,2}}"
)
_AUDIO_SUFFIXES = (".wav", ".flac", ".opus", ".ogg", ".mp3")
_COLUMNS: dict[str, list[str]] = {"actorid": [], "sex": [], "age": []}
_SILENT_CLIP = "1076_MTI_SAD_XX"
_VALIDATION_GROUP_COUNT = 9


def load_crema_d(directory: Pathlike, fold: int = 0) -> Corpus:
    """Load CREMA-D, with each actor in one split.

    Arguments
    ---------
    directory : str or Path
        The corpus, or its ``AudioWAV`` directory.
    fold : int
        The test split has the actors whose ID modulo 5 is ``fold``. About one
        ninth of the other actors form the validation split.

    Returns
    -------
    Corpus
    """
    validate_fold(fold)
    root = resolve_directory(directory)
    matches = (p for p in root.iterdir() if p.name.lower() == "audiowav")
    audio_directory = next(matches, root)
    demographics = _read_demographics(audio_directory.parent)
    recordings: dict[str, Recording] = {}
    for path in sorted(audio_directory.iterdir()):
        if path.name[0] == "." or path.suffix.lower() not in _AUDIO_SUFFIXES:
            continue
        stem = path.stem.upper()
        if not (match := STEM_PATTERN.fullmatch(stem)):
            raise CorpusError(
                f"{path}: not a CREMA-D file name, such as 1001_DFA_ANG_XX.wav"
            )
        if clip := recordings.get(stem):
            raise CorpusError(f"{path}: duplicates {clip.path}; remove one")
        actor, sentence, emotion = match.groups()
        sex, age = demographics.get(actor, ("", None))
        recordings[stem] = Recording(
            id=stem,
            path=path,
            speaker=actor,
            target=EMOTIONS[emotion],
            split=_assign_split(int(actor), fold),
            sex=sex,
            sentence=sentence,
            age=age,
            fold=int(actor) % FOLD_COUNT,
            is_attributed=True,
        )
    recordings.pop(_SILENT_CLIP, None)
    if not recordings:
        raise CorpusError(
            f"{directory}: no CREMA-D clips, as in AudioWAV/1001_DFA_ANG_XX.wav"
        )
    clips = [recordings[stem] for stem in sorted(recordings)]
    name = format_corpus_name("CREMA-D", clips)
    defaults = {"labels": list(EMOTIONS.values())}
    return Corpus(name, CREDIT, clips, defaults, license="odbl")


def _read_demographics(root: Path) -> dict[str, tuple[str, float | None]]:
    """Return each actor's sex and age, if ``root`` has the table."""
    table = root / "VideoDemographics.csv"
    rows = read_table(table, _COLUMNS, ["actorid"]) if table.exists() else []
    return {
        row["actorid"]: (normalize_sex(row["sex"]), parse_age(row["age"]))
        for row in rows
    }


def _assign_split(actor: int, fold: int) -> str:
    group, actor_fold = divmod(actor, FOLD_COUNT)
    if actor_fold == fold:
        return "test"
    return "valid" if group % _VALIDATION_GROUP_COUNT == fold else "train"
