"""Load EmoDB: ten German actors and seven emotions."""

import re

from speechbrain_privacy.corpora.discovery import list_emotion_clips
from speechbrain_privacy.corpora.recordings import Corpus, format_corpus_name
from speechbrain_privacy.utils.errors import CorpusError
from speechbrain_privacy.utils.files import Pathlike

EMOTIONS = {
    "W": "anger",
    "L": "boredom",
    "E": "disgust",
    "A": "fear",
    "F": "happiness",
    "T": "sadness",
    "N": "neutral",
}
CREDIT = (
    "EmoDB, by Burkhardt, Paeschke, Rolfes, Sendlmeier and Weiss (2005), CC0."
)
STEM_PATTERN = re.compile(
    r"(?P<speaker>\d\d)(?P<sentence>[ab]\d\d)(?P<emotion>[WLEAFTN])[a-z]"
)
_MALE_SPEAKERS = (3, 10, 11, 12, 15)


def load_emodb(directory: Pathlike, fold: int = 0) -> Corpus:
    """Load EmoDB. Test speakers are those with ID modulo 5 == ``fold``."""
    clips = list_emotion_clips(
        directory, fold, STEM_PATTERN, EMOTIONS, _MALE_SPEAKERS
    )
    if not clips:
        raise CorpusError(f"{directory}: no EmoDB clips, such as 03a01Fa.wav")
    name = format_corpus_name("EmoDB", clips)
    return Corpus(name, CREDIT, clips, license="cc0-1.0")
