"""Load the reference voices and the speech corpora for the synthesizer.

Authors
 * The speechbrain-privacy maintainers
"""

from typing import Any

from speechbrain_privacy.corpora.discovery import find_child
from speechbrain_privacy.corpora.emotion import load_speech
from speechbrain_privacy.corpora.recordings import Corpus, Recording
from speechbrain_privacy.corpora.speechocean import load_speechocean
from speechbrain_privacy.synthesizer_training.job import REFERENCE_CORPUS
from speechbrain_privacy.utils.errors import CorpusError


def prepare_synthesizer(hparams: dict[str, Any]) -> dict[str, Corpus]:
    """Load the corpora by name. Training uses only their train splits.

    Arguments
    ---------
    hparams : dict
        ``data_folder`` has a subdirectory for each corpus, and ``voices``,
        which has a directory of WAV files for each reference voice. ``fold``
        selects the test speakers.

    Returns
    -------
    dict

    Example
    -------
    >>> prepare_synthesizer({"data_folder": getfixture("tmp_path"), "fold": 0})
    Traceback (most recent call last):
    speechbrain_privacy.utils.errors.CorpusError: ... voices
    """
    directory, fold = hparams["data_folder"], hparams["fold"]
    if directory is None:
        raise CorpusError("set --data_folder to the directory of corpora")
    root = find_child(directory, REFERENCE_CORPUS)
    recordings = [
        Recording(
            f"{path.parent.name}/{path.stem}",
            path,
            path.parent.name,
            "neutral",
            "train",
        )
        for path in sorted(root.glob("*/[!.]*.wav"))
    ]
    if not recordings:
        raise CorpusError(f"{root}: has no VOICE/*.wav; run generate_speech.py")
    ocean = load_speechocean(find_child(directory, "speechocean762"), fold)
    return load_speech(directory, fold) | {
        "speechocean762": ocean,
        REFERENCE_CORPUS: Corpus(REFERENCE_CORPUS, "", recordings),
    }
