"""Load the CREMA-D corpus.

Authors
 * The speechbrain-privacy maintainers
"""

from typing import Any

from speechbrain_privacy.corpora.crema_d import load_crema_d
from speechbrain_privacy.corpora.recordings import Corpus
from speechbrain_privacy.utils.errors import CorpusError


def prepare_crema_d(hparams: dict[str, Any]) -> Corpus:
    """Load the corpus with speaker-disjoint splits.

    Arguments
    ---------
    hparams : dict
        ``data_folder`` is the corpus, and ``fold`` selects the test speakers.

    Returns
    -------
    Corpus

    Example
    -------
    >>> directory = getfixture("tmp_path")
    >>> for actor in (1005, 1006):
    ...     (directory / f"{actor}_DFA_SAD_XX.wav").touch()
    >>> corpus = prepare_crema_d({"data_folder": directory, "fold": 0})
    >>> [(r.speaker, r.target, r.split) for r in corpus.recordings]
    [('1005', 'sadness', 'test'), ('1006', 'sadness', 'train')]
    """
    if hparams["data_folder"] is None:
        raise CorpusError("set --data_folder to the CREMA-D directory")
    return load_crema_d(str(hparams["data_folder"]), hparams["fold"])
