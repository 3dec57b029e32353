"""Classify with a SISA++ model, and unlearn speakers from it."""

from speechbrain_privacy.inference.base import Classifier
from speechbrain_privacy.sisa.model import SISA


class SISAClassifier(Classifier):
    """A model from ``hparams/sisa.yaml``, with fast, exact unlearning.

    Example
    -------
    >>> sisa = SISAClassifier.from_hparams("my-workspace")  # doctest: +SKIP
    >>> sisa.unlearn(["1001"]).retrained  # doctest: +SKIP
    ["the ridge head's sums"]
    """

    MODEL = SISA
