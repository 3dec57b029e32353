"""Load the Saarbruecken Voice Database.

Authors
 * The speechbrain-privacy maintainers
"""

from typing import Any

from speechbrain_privacy.corpora.recordings import Corpus
from speechbrain_privacy.corpora.svd import load_svd
from speechbrain_privacy.utils.errors import CorpusError


def prepare_svd(hparams: dict[str, Any]) -> Corpus:
    """Load the recording sessions with speaker-disjoint folds.

    Arguments
    ---------
    hparams : dict
        ``data_folder`` contains ``labels.csv``. ``fold`` selects the test
        speakers, and the speakers in ``forgotten`` are excluded.

    Returns
    -------
    Corpus

    Example
    -------
    >>> prepare_svd({"data_folder": None})
    Traceback (most recent call last):
    speechbrain_privacy.utils.errors.CorpusError: set --data_folder to ...
    """
    if hparams["data_folder"] is None:
        raise CorpusError("set --data_folder to the directory of labels.csv")
    directory = str(hparams["data_folder"])
    return load_svd(directory, hparams["fold"], hparams["forgotten"])
