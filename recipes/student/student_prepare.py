"""Load the speech corpora for distillation.

Authors
 * The speechbrain-privacy maintainers
"""

from typing import Any

from speechbrain_privacy.corpora.emotion import load_speech
from speechbrain_privacy.corpora.recordings import Corpus
from speechbrain_privacy.utils.errors import CorpusError


def prepare_student(hparams: dict[str, Any]) -> dict[str, Corpus]:
    """Load the corpora by name. Distillation uses only their train splits.

    Arguments
    ---------
    hparams : dict
        ``data_folder`` has a subdirectory for each corpus, and ``fold``
        selects the test speakers.

    Returns
    -------
    dict

    Example
    -------
    >>> prepare_student({"data_folder": getfixture("tmp_path"), "fold": 0})
    Traceback (most recent call last):
    speechbrain_privacy.utils.errors.CorpusError: ... CREMA-D
    """
    if hparams["data_folder"] is None:
        raise CorpusError("set --data_folder to the directory of corpora")
    return load_speech(str(hparams["data_folder"]), hparams["fold"])
