"""Screen speech for a task without revealing the speaker or the words."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from speechbrain_privacy.utils.version import __version__ as __version__

if TYPE_CHECKING:
    from speechbrain_privacy.crypto.keys import keygen
    from speechbrain_privacy.dp.brain import PrivateBrainMixin
    from speechbrain_privacy.features.transcription import transcribe
    from speechbrain_privacy.formats.seal_reader import decrypt
    from speechbrain_privacy.inference.anonymizer import Anonymizer
    from speechbrain_privacy.inference.encryptor import Encryptor
    from speechbrain_privacy.inference.linear_import import import_linear_model
    from speechbrain_privacy.inference.pretrainer import BundlePretrainer
    from speechbrain_privacy.inference.unlearning import unlearn
    from speechbrain_privacy.pipelines.anonymization import anonymize
    from speechbrain_privacy.pipelines.decryption import decrypt_folder
    from speechbrain_privacy.pipelines.diarization import diarize
    from speechbrain_privacy.pipelines.encryption import encrypt_blind
    from speechbrain_privacy.pipelines.revealing import reveal
    from speechbrain_privacy.pipelines.seal_records import protected_files
    from speechbrain_privacy.sites.merging import merge
    from speechbrain_privacy.sites.table_evaluation import evaluate
    from speechbrain_privacy.training.sharded_brain import (
        fit_sharded,
        load_brain,
    )
    from speechbrain_privacy.utils.errors import PrivacyError

__all__ = [
    "Anonymizer",
    "BundlePretrainer",
    "Encryptor",
    "PrivacyError",
    "PrivateBrainMixin",
    "anonymize",
    "decrypt",
    "decrypt_folder",
    "diarize",
    "encrypt_blind",
    "evaluate",
    "fit_sharded",
    "import_linear_model",
    "keygen",
    "load_brain",
    "merge",
    "protected_files",
    "reveal",
    "transcribe",
    "unlearn",
]

# Resolved on first use, so that keygen and decrypt never import torch.
_MODULES_BY_NAME = {
    "Anonymizer": "inference.anonymizer",
    "BundlePretrainer": "inference.pretrainer",
    "Encryptor": "inference.encryptor",
    "PrivacyError": "utils.errors",
    "PrivateBrainMixin": "dp.brain",
    "anonymize": "pipelines.anonymization",
    "decrypt": "formats.seal_reader",
    "decrypt_folder": "pipelines.decryption",
    "diarize": "pipelines.diarization",
    "encrypt_blind": "pipelines.encryption",
    "evaluate": "sites.table_evaluation",
    "fit_sharded": "training.sharded_brain",
    "import_linear_model": "inference.linear_import",
    "keygen": "crypto.keys",
    "load_brain": "training.sharded_brain",
    "merge": "sites.merging",
    "protected_files": "pipelines.seal_records",
    "reveal": "pipelines.revealing",
    "transcribe": "features.transcription",
    "unlearn": "inference.unlearning",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES_BY_NAME[name]}"), name)
