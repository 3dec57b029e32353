"""Load the training corpora of the shipped emotion model.

Authors
 * The speechbrain-privacy maintainers
"""

from typing import Any

from speechbrain_privacy.corpora.emotion import load_emotion
from speechbrain_privacy.corpora.recordings import Corpus
from speechbrain_privacy.utils.errors import CorpusError


def prepare_emotion(hparams: dict[str, Any]) -> Corpus:
    """Load the corpora as one corpus with speaker-disjoint splits.

    Arguments
    ---------
    hparams : dict
        ``data_folder`` has a subdirectory for each corpus, and ``fold``
        selects the test speakers.

    Returns
    -------
    Corpus

    Example
    -------
    >>> prepare_emotion({"data_folder": getfixture("tmp_path"), "fold": 0})
    Traceback (most recent call last):
    speechbrain_privacy.utils.errors.CorpusError: ... CREMA-D
    """
    if hparams["data_folder"] is None:
        raise CorpusError("set --data_folder to the directory of corpora")
    return load_emotion(str(hparams["data_folder"]), hparams["fold"])
