"""Load the Saarbruecken Voice Database: healthy and pathological voices."""

from collections.abc import Collection
from dataclasses import replace

from speechbrain_privacy.corpora.custom import load_table
from speechbrain_privacy.corpora.recordings import Corpus, format_corpus_name
from speechbrain_privacy.utils.errors import CorpusError
from speechbrain_privacy.utils.files import Pathlike

CREDIT = (
    "The Saarbruecken Voice Database, by Pützer and Barry, CC BY 4.0. Its "
    "label is a voice disorder, and not depression."
)
HEALTHY, PATIENT = "healthy", "pathological"


def load_svd(
    source: Pathlike, fold: int = 0, skip_speakers: Collection[str] = ()
) -> Corpus:
    """Load SVD from ``source``, a table of sessions or its directory."""
    corpus = load_table(source, fold, False, skip_speakers, move_speakers=False)
    if unknown := {r.target for r in corpus.recordings} - {HEALTHY, PATIENT}:
        raise CorpusError(
            f"{source}: label must be {HEALTHY} or {PATIENT}, "
            f"got {unknown.pop()!r}"
        )
    return replace(
        corpus,
        name=format_corpus_name("SVD", corpus.recordings),
        credit=CREDIT,
        defaults={"positive_label": PATIENT, "labels": [HEALTHY, PATIENT]},
        license="cc-by-4.0",
    )
