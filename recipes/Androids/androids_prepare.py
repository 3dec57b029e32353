"""Load the Androids corpus.

Authors
 * The speechbrain-privacy maintainers
"""

from typing import Any

from speechbrain_privacy.corpora.androids import load_androids
from speechbrain_privacy.corpora.recordings import Corpus
from speechbrain_privacy.utils.errors import CorpusError


def prepare_androids(hparams: dict[str, Any]) -> Corpus:
    """Load the recordings of one speech task, with the official folds.

    Arguments
    ---------
    hparams : dict
        ``data_folder`` is the corpus root, for the interviews, or its
        ``Reading-Task`` directory. ``fold`` selects the test speakers, and the
        speakers in ``forgotten`` are excluded.

    Returns
    -------
    Corpus

    Example
    -------
    >>> prepare_androids({"data_folder": None})
    Traceback (most recent call last):
    speechbrain_privacy.utils.errors.CorpusError: set --data_folder to ...
    """
    if hparams["data_folder"] is None:
        raise CorpusError("set --data_folder to the unzipped Androids corpus")
    if hparams["task"] == "regression":
        raise CorpusError("task cannot be regression: Androids has no scores")
    directory = str(hparams["data_folder"])
    return load_androids(directory, hparams["fold"], hparams["forgotten"])
