"""Inference interfaces for trained models."""

from typing import Any

from speechbrain_privacy.bundles import bundle
from speechbrain_privacy.formats.results import NO_SPEECH, Result
from speechbrain_privacy.inference.base import Classifier
from speechbrain_privacy.inference.encryptor import Encryptor
from speechbrain_privacy.inference.sisa import SISAClassifier
from speechbrain_privacy.inference.taac import TAACClassifier
from speechbrain_privacy.utils.files import Pathlike
from speechbrain_privacy.workspace import model_loading
from speechbrain_privacy.workspace.receipt import Receipt

__all__ = [
    "NO_SPEECH",
    "Encryptor",
    "Receipt",
    "Result",
    "SISAClassifier",
    "TAACClassifier",
    "load",
]


def load(
    source: Pathlike | None = None,
    run_opts: Any = None,
    revision: str | None = None,
    trust_code: bool = False,
    force: bool = False,
) -> Classifier:
    """Load a TAAC or SISA++ classifier; see ``from_hparams`` for arguments."""
    stored = bundle.load_bundle(source, revision)
    is_taac = model_loading.get_model_class(stored) is TAACClassifier.MODEL
    interface = TAACClassifier if is_taac else SISAClassifier
    return interface.from_bundle(stored, run_opts, trust_code, force)
