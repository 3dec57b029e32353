"""Read and write the output directory of one training run."""

import json
import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock

from speechbrain_privacy.bundles import bundle, model_card, status
from speechbrain_privacy.bundles.status import (
    FOLD_MODEL_PATTERN,
    RECEIPTS_FILE,
    RECORD_FILE,
    RESULTS_FILE,
)
from speechbrain_privacy.bundles.status import (
    FOLDS_DIRECTORY as FOLDS_DIRECTORY,
)
from speechbrain_privacy.bundles.status import (
    MANIFESTS_DIRECTORY as MANIFESTS_DIRECTORY,
)
from speechbrain_privacy.bundles.status import TRAIN_LOG_FILE as TRAIN_LOG_FILE
from speechbrain_privacy.bundles.trust import CODE_DIRECTORY as CODE_DIRECTORY
from speechbrain_privacy.features.store import SpeakerFeatureStore
from speechbrain_privacy.formats.results import NOT_TESTED
from speechbrain_privacy.tables.normalization import normalize_nfc
from speechbrain_privacy.utils import devices, processes
from speechbrain_privacy.utils.errors import WorkspaceError
from speechbrain_privacy.utils.files import Pathlike, delete_paths, write_text
from speechbrain_privacy.utils.hashing import DIGEST_PATTERN
from speechbrain_privacy.workspace import caches
from speechbrain_privacy.workspace.record import WorkspaceRecord, parse_record

if TYPE_CHECKING:
    from speechbrain_privacy.learning.trainer import TrainedModel, Trainer

logger = logging.getLogger(__name__)
HYPERPARAMS_FILE = "hyperparams.yaml"
PREDICTIONS_FILE = "predictions.json"
REPORT_FILE = "report.html"
LOG_FILE = "log.txt"
ENVIRONMENT_LOG_FILE = "env.log"
AUDIT_SUMMARY_FILE = "audit-summary.json"
AUDIT_DIRECTORY = "audit"
AUDIT_FILES = tuple(
    f"{AUDIT_DIRECTORY}/{name}"
    for name in ("audit.json", "audit.html", "membership.json")
)
CHECKPOINTS_DIRECTORY = "checkpoints"
SPEAKERS_DIRECTORY = "speakers"
STATEMENTS_DIRECTORY = "withdrawals"


class Workspace:
    """A model's private training state: settings, features and checkpoints.

    Arguments
    ---------
    directory : str or Path
        A recipe's output directory. Hold ``create_lock()`` while using it.
    """

    def __init__(self, directory: Pathlike) -> None:
        self.directory = Path(directory)
        self._record_cache: tuple[bytes, WorkspaceRecord] | None = None

    @classmethod
    def from_model_path(cls, source: Pathlike | None) -> Workspace | None:
        """Return the workspace that contains the model ``source``, or None."""
        directory = status.find_workspace(source)
        return cls(directory) if directory else None

    @classmethod
    def require_from_model_path(cls, source: Pathlike | None) -> Workspace:
        """Return the workspace of ``source``, or raise ``WorkspaceError``."""
        if workspace := cls.from_model_path(source):
            return workspace
        raise WorkspaceError(
            f"{source or 'the shipped model'}: not a workspace. Unlearning "
            "requires the recipe's output directory, with its features, "
            f"checkpoints and {RECORD_FILE}; a bundle does not contain them"
        )

    def create_lock(self, wait: bool = True) -> FileLock:
        """Return the exclusive lock. Unless ``wait``, its timeout is zero."""
        return FileLock(self.directory / ".lock", timeout=-1 if wait else 0)

    def read_json(self, name: str, default: Any = None) -> Any:
        """Parse the file ``name``, or return ``default`` if it is missing."""
        return status.read_workspace_json(self.directory / name, default)

    def write_json(self, name: str, data: Any, indent: int | None = 1) -> None:
        """Atomically replace the file ``name`` with ``data`` as JSON."""
        text = json.dumps(data, indent=indent)
        write_text(self.directory / name, text + "\n")

    @property
    def record(self) -> WorkspaceRecord:
        """The current ``workspace.json``, parsed only when it has changed."""
        path = self.directory / RECORD_FILE
        # Compare the bytes: another process can replace the file without
        # changing its size, inode number or timestamp.
        try:
            data = path.read_bytes()
        except FileNotFoundError:
            raise WorkspaceError(f"{path}: the file is missing") from None
        if not self._record_cache or self._record_cache[0] != data:
            record = parse_record(data, path, self.directory / HYPERPARAMS_FILE)
            self._record_cache = (data, record)
        return self._record_cache[1]

    def update_record(self, **fields: Any) -> None:
        """Replace ``fields`` in ``workspace.json``."""
        self._record_cache = None  # A caller may have mutated a nested value.
        record = self.record.model_copy(update=fields)
        self.write_json(RECORD_FILE, record.to_dict(), indent=None)

    def list_removed_speakers(self) -> set[str]:
        """Return the IDs in all unlearning requests, as stored and in NFC."""
        receipts = self.read_json(RECEIPTS_FILE, [])
        speakers = {s for receipt in receipts for s in receipt["speakers"]}
        return speakers | set(map(normalize_nfc, speakers))

    def has_unfinished_request(self) -> bool:
        """Return whether an unlearning request was interrupted."""
        receipts = self.read_json(RECEIPTS_FILE, [])
        return not all(receipt["finished"] for receipt in receipts)

    def register_cache(self, cache_directory: Pathlike) -> None:
        """Record ``cache_directory``, so that unlearning can purge it."""
        new_record = caches.create_cache_record(cache_directory, self.directory)
        caches.register_workspace(cache_directory, self.directory)
        if new_record not in self.record.caches:
            other_caches = [
                record
                for record in self.record.caches
                if record.path != new_record.path
                or record.id not in (None, new_record.id)
            ]
            self.update_record(caches=[*other_caches, new_record])

    def find_caches(self) -> caches.CacheLocations:
        """Return the current locations of the registered caches."""
        return caches.locate_caches(self.record.caches, self.directory)

    def list_checkpoints(self) -> list[Path]:
        """List the checkpoint files, excluding user files beside them."""
        return self._list_tensor_files(
            f"{CHECKPOINTS_DIRECTORY}/*-{DIGEST_PATTERN}"
        )

    def list_speaker_files(self) -> list[Path]:
        """List the feature files, including any not in the speaker index."""
        return self._list_tensor_files(f"{SPEAKERS_DIRECTORY}/{DIGEST_PATTERN}")

    def _list_tensor_files(self, stem_pattern: str) -> list[Path]:
        return sorted(
            path
            for suffix in (".pt", ".safetensors")
            for path in self.directory.glob(stem_pattern + suffix)
        )

    def list_fold_models(self) -> list[Path]:
        """List the bundle directories of the cross-validation models."""
        return sorted(self.directory.glob(FOLD_MODEL_PATTERN))

    def get_manifest_path(self, split: str) -> Path:
        """Return the path of the manifest of ``split``."""
        return self.directory / MANIFESTS_DIRECTORY / f"{split}.json"

    def read_manifests(self, *splits: str) -> dict[str, dict[str, Any]]:
        """Return the manifest rows of ``splits``, by recording ID."""
        rows: dict[str, dict[str, Any]] = {}
        for path in map(self.get_manifest_path, splits):
            rows |= status.read_workspace_json(path, {})
        return rows

    def get_feature_store(self) -> SpeakerFeatureStore:
        """Return the feature store of the speakers in the record."""
        return SpeakerFeatureStore(
            self.directory / SPEAKERS_DIRECTORY, self.record.speaker_index
        )

    @property
    def model_directory(self) -> Path | None:
        """The trained model's directory, or None before training finishes."""
        for name in (bundle.BUNDLE_DIRECTORY, bundle.ENSEMBLE_DIRECTORY):
            if (self.directory / name / bundle.SETTINGS_FILE).exists():
                return self.directory / name
        return None

    def has_device_mismatch(self, trainer: Trainer) -> bool:
        """Return whether ``trainer``'s device would change the checkpoints."""
        hardware = devices.get_hardware_name(trainer.job.run_opts["device"])
        is_different = self.record.device not in (None, hardware)
        return is_different and trainer.is_reproducible

    def switch_device(self, trainer: Trainer) -> None:
        """Record ``trainer``'s device, deleting irreproducible checkpoints."""
        hardware = devices.get_hardware_name(trainer.job.run_opts["device"])
        if processes.get_rank() == 0 and self.record.device != hardware:
            if self.has_device_mismatch(trainer):
                logger.warning(
                    "The device changed from %s to %s, so the checkpoints are "
                    "deleted and training restarts",
                    self.record.device,
                    hardware,
                )
                delete_paths(self.list_checkpoints())
            self.update_record(device=hardware)
        processes.wait_for_processes()

    def install_model(self, trained_model: TrainedModel) -> str:
        """Save ``trained_model`` with its card, and return its fingerprint."""
        record = self.record
        receipts = self.read_json(RECEIPTS_FILE, [])
        metadata = trained_model.metadata | {
            "synthetic": record.corpus["synthetic"],
            "lineage": record.lineage,
            "unlearned": len(receipts),
        }
        if record.settings.get("int8"):
            metadata["int8"] = True
        predecessors = status.get_replaced_verdicts(receipts)
        if "privacy" in metadata:  # A verdict is outside the privacy budget.
            predecessors = dict.fromkeys(predecessors, NOT_TESTED)
        else:
            metadata["verdict"] = status.get_untested_verdict(receipts)
        if predecessors:
            metadata["replaced"] = predecessors
        name = (
            bundle.BUNDLE_DIRECTORY
            if trained_model.is_public
            else bundle.ENSEMBLE_DIRECTORY
        )
        fingerprint = bundle.save_bundle(
            self.directory / name, trained_model, **metadata
        )
        model = bundle.create_unsaved_bundle(trained_model)
        self.write_card(
            model._replace(fingerprint=fingerprint, metadata=metadata)
        )
        return fingerprint

    def write_card(self, model: bundle.Bundle) -> None:
        """Write the card of ``model``, with the metrics measured on it."""
        results = self._read_metrics(RESULTS_FILE, model.fingerprint)
        audit = self._read_metrics(AUDIT_SUMMARY_FILE, model.fingerprint)
        text = model_card.format_card(
            model, dict(self.record.corpus), results, audit
        )
        model_directory = bundle.locate_bundle(self.directory)
        write_text(Path(model_directory, bundle.CARD_FILE), text)

    def _read_metrics(self, name: str, fingerprint: str) -> Any:
        """Parse the file ``name`` if its model matches ``fingerprint``."""
        metrics = self.read_json(name)
        return metrics if metrics and metrics["model"] == fingerprint else None


def get_model_fold(source: Pathlike) -> int | None:
    """Return the held-out fold of the model ``source``, or None."""
    directory = Path(source).resolve()
    return int(directory.name) if directory.match(FOLD_MODEL_PATTERN) else None
