"""Find the directories and audio files of a downloaded corpus."""

import re
from collections.abc import Container, Mapping
from pathlib import Path

from speechbrain_privacy.corpora.recordings import FOLD_COUNT, Recording
from speechbrain_privacy.tables.normalization import normalize_header
from speechbrain_privacy.utils.errors import CorpusError
from speechbrain_privacy.utils.files import Pathlike


def resolve_directory(directory: Pathlike) -> Path:
    """Return ``directory`` as an absolute path; raise if it does not exist."""
    if not (root := Path(directory).expanduser().resolve()).is_dir():
        raise CorpusError(f"{directory}: no such directory")
    return root


def find_child(directory: Pathlike, *names: str) -> Path:
    """Return the entry with one of ``names``, ignoring case and punctuation."""
    keys = {normalize_header(name) for name in names}
    for path in sorted(Path(directory).expanduser().iterdir()):
        if normalize_header(path.name) in keys and path.name[0] != ".":
            return path
    raise CorpusError(f"{directory}: no file or directory named {names[0]}")


def list_emotion_clips(
    directory: Pathlike,
    fold: int,
    stem_pattern: re.Pattern[str],
    emotions: Mapping[str, str],
    male_speakers: Container[int],
    sentence_prefix: str = "",
) -> list[Recording]:
    """Return the clips under ``directory`` that match ``stem_pattern``.

    The pattern has the groups ``speaker`` (a number), ``sentence`` and
    ``emotion`` (a key of ``emotions``). The test split has the speakers whose
    number modulo 5 is ``fold``.
    """
    clips: dict[str, Recording] = {}
    for path in sorted(Path(directory).expanduser().resolve().rglob("*")):
        match = stem_pattern.fullmatch(path.stem)
        if not match or path.suffix.lower() not in (".wav", ".flac", ".opus"):
            continue
        if clip := clips.get(path.stem):
            raise CorpusError(f"{path}: duplicates {clip.path}; remove one")
        speaker_number = int(match["speaker"])
        clips[path.stem] = Recording(
            id=path.stem,
            path=path,
            speaker=match["speaker"],
            target=emotions[match["emotion"]],
            split="test" if speaker_number % FOLD_COUNT == fold else "train",
            sex="m" if speaker_number in male_speakers else "f",
            sentence=sentence_prefix + match["sentence"],
            fold=speaker_number % FOLD_COUNT,
            is_attributed=True,
        )
    return [clips[stem] for stem in sorted(clips)]
