"""Load the speech corpora for the speaker embedder.

Authors
 * The speechbrain-privacy maintainers
"""

from typing import Any

from speechbrain_privacy.corpora.discovery import find_child
from speechbrain_privacy.corpora.emotion import load_speech
from speechbrain_privacy.corpora.recordings import Corpus
from speechbrain_privacy.corpora.speechocean import load_speechocean
from speechbrain_privacy.utils.errors import CorpusError


def prepare_embedder(hparams: dict[str, Any]) -> dict[str, Corpus]:
    """Load the corpora by name. Training uses only their train splits.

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
    >>> prepare_embedder({"data_folder": getfixture("tmp_path"), "fold": 0})
    Traceback (most recent call last):
    speechbrain_privacy.utils.errors.CorpusError: ... CREMA-D
    """
    directory, fold = hparams["data_folder"], hparams["fold"]
    if directory is None:
        raise CorpusError("set --data_folder to the directory of corpora")
    return load_speech(directory, fold) | {
        "speechocean762": load_speechocean(
            find_child(directory, "speechocean762"), fold
        )
    }
