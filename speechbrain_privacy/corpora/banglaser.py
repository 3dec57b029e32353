"""Load BanglaSER: 34 Bangla speakers, three sentences and five emotions."""

import re

from speechbrain_privacy.corpora.discovery import list_emotion_clips
from speechbrain_privacy.corpora.recordings import Corpus, format_corpus_name
from speechbrain_privacy.utils.errors import CorpusError
from speechbrain_privacy.utils.files import Pathlike

EMOTIONS = {
    "1": "happiness",
    "2": "sadness",
    "3": "anger",
    "4": "surprise",
    "5": "neutral",
}
CREDIT = "BanglaSER, by Das, Islam, Ahmed and others (2022), CC BY 4.0."
STEM_PATTERN = re.compile(
    r"0\d-01-0(?P<emotion>[1-5])-0\d-(?P<sentence>0\d)-0\d-(?P<speaker>\d\d)"
)
_MALE_SPEAKERS = range(1, 100, 2)


def load_banglaser(directory: Pathlike, fold: int = 0) -> Corpus:
    """Load BanglaSER. Test speakers are those with ID modulo 5 == ``fold``."""
    clips = list_emotion_clips(
        directory, fold, STEM_PATTERN, EMOTIONS, _MALE_SPEAKERS, "bangla "
    )
    if not clips:
        raise CorpusError(
            f"{directory}: no BanglaSER clips, such as 03-01-01-01-01-01-01.wav"
        )
    name = format_corpus_name("BanglaSER", clips)
    return Corpus(name, CREDIT, clips, license="cc-by-4.0")
