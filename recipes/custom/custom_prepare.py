"""Load a corpus from a study table.

Authors
 * The speechbrain-privacy maintainers
"""

from typing import Any

from speechbrain_privacy.corpora.custom import load_table
from speechbrain_privacy.corpora.recordings import Corpus
from speechbrain_privacy.utils.errors import CorpusError


def prepare_custom(hparams: dict[str, Any]) -> Corpus:
    r"""Load a table's recordings with speaker-disjoint splits.

    Arguments
    ---------
    hparams : dict
        ``data_folder`` is the table or its directory. ``fold`` selects the test
        speakers if there is no split column. ``task`` determines whether labels
        are numeric, and ``label_column`` optionally names their column. The
        speakers in ``forgotten`` are excluded. ``move_speakers`` allows moving
        speakers between splits so that training has every class.

    Returns
    -------
    Corpus

    Example
    -------
    >>> directory = getfixture("tmp_path")
    >>> import soundfile
    >>> soundfile.write(directory / "a.wav", [0.0] * 1600, 16000)
    >>> text = "Path;Speaker;Label;Split\na.wav;007;2,5;train"
    >>> _ = (directory / "study.csv").write_text(text)
    >>> hparams = {"data_folder": directory, "fold": 0, "forgotten": []}
    >>> hparams |= {"task": "regression", "move_speakers": True}
    >>> corpus = prepare_custom(hparams)
    >>> corpus.recordings[0].speaker, corpus.recordings[0].target
    ('007', 2.5)
    """
    if hparams["data_folder"] is None:
        raise CorpusError("set --data_folder to a study table or its directory")
    return load_table(
        str(hparams["data_folder"]),
        hparams["fold"],
        hparams["task"] == "regression",
        hparams["forgotten"],
        move_speakers=hparams["move_speakers"],
        label_column=hparams.get("label_column"),
    )
