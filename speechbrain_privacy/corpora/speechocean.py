"""Load speechocean762: English read by native speakers of Mandarin."""

import re

from speechbrain_privacy.corpora.discovery import resolve_directory
from speechbrain_privacy.corpora.recordings import (
    Corpus,
    Recording,
    assign_fold,
    format_corpus_name,
    is_validation_speaker,
)
from speechbrain_privacy.utils.errors import CorpusError
from speechbrain_privacy.utils.files import Pathlike

CREDIT = "speechocean762, by Zhang and others (2021), CC BY 4.0."
_NAME_PATTERN = re.compile(r"\d(?P<speaker>\d{4})\d{4}\.(wav|flac|opus)", re.I)


def load_speechocean(directory: Pathlike, fold: int = 0) -> Corpus:
    """Load the clips under ``directory``; ``fold`` has the test speakers."""
    recordings = []
    for path in sorted(resolve_directory(directory).rglob("*")):
        if match := _NAME_PATTERN.fullmatch(path.name):
            speaker = match["speaker"]
            split = "valid" if is_validation_speaker(speaker) else "train"
            if assign_fold(speaker) == fold:
                split = "test"
            recordings.append(
                Recording(path.stem, path, speaker, "neutral", split)
            )
    if not recordings:
        raise CorpusError(
            f"{directory}: no speechocean762 clips, such as 000240010.WAV"
        )
    name = format_corpus_name("speechocean762", recordings)
    return Corpus(name, CREDIT, recordings, license="cc-by-4.0")
