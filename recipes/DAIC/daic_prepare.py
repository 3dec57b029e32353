"""Load DAIC-WOZ or E-DAIC, or generate a synthetic corpus in its layout.

Authors
 * The speechbrain-privacy maintainers
"""

import atexit
import shutil
import tempfile
from pathlib import Path
from typing import Any

from speechbrain_privacy.corpora.daic import load_daic
from speechbrain_privacy.corpora.daic_synthetic import write_corpus
from speechbrain_privacy.corpora.recordings import Corpus


def prepare_daic(hparams: dict[str, Any]) -> Corpus:
    """Load each participant's speech segments, with the official splits.

    Arguments
    ---------
    hparams : dict
        ``data_folder`` is either corpus, or None for a synthetic corpus.
        Archives are unpacked to ``cache_folder``, except for the speakers in
        ``forgotten``. ``task`` selects the binary label or the PHQ score.

    Returns
    -------
    Corpus

    Example
    -------
    >>> cache = getfixture("tmp_path")
    >>> hparams = {"data_folder": None, "cache_folder": cache, "forgotten": []}
    >>> corpus = prepare_daic({**hparams, "task": "classification"})
    >>> corpus.synthetic, corpus.recordings[0].segments[0]
    (True, (2.0, 6.0))
    """
    directory = hparams["data_folder"]
    if directory is None:
        directory = tempfile.mkdtemp()
        atexit.register(shutil.rmtree, directory, ignore_errors=True)
        write_corpus(Path(directory))
    return load_daic(
        str(directory),
        hparams["cache_folder"],
        hparams["task"] == "regression",
        hparams["forgotten"],
    )
