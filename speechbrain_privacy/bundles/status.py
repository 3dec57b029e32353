"""Read a model's verdict and replacement status, without importing torch."""

import json
import os
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from speechbrain_privacy.bundles import bundle
from speechbrain_privacy.evaluation.verdict import get_verdict
from speechbrain_privacy.formats.results import (
    BETTER_THAN_CHANCE,
    CONFOUNDED,
    NO_BETTER_THAN_CHANCE,
    NOT_TESTED,
    TOO_FEW_SPEAKERS,
    UNKNOWN,
)
from speechbrain_privacy.utils.errors import ModelError, WorkspaceError
from speechbrain_privacy.utils.fetch import fetch_model_file
from speechbrain_privacy.utils.files import Pathlike

FAILED_VERDICTS = (NO_BETTER_THAN_CHANCE, CONFOUNDED)
VERDICTS = (BETTER_THAN_CHANCE, TOO_FEW_SPEAKERS, NOT_TESTED, *FAILED_VERDICTS)
RECORD_FILE = "workspace.json"
RECEIPTS_FILE = "unlearned.json"
RESULTS_FILE = "results.json"
TRAIN_LOG_FILE = "train_log.txt"
MANIFESTS_DIRECTORY = "manifests"
FOLDS_DIRECTORY = "folds"
FOLD_MODEL_PATTERN = f"{FOLDS_DIRECTORY}/[0-4]"


class ModelStatus(NamedTuple):
    """The model status columns of a result row."""

    verdict: str = UNKNOWN
    replaced: str = UNKNOWN
    """Whether unlearning has replaced the model: "yes", "no" or "unknown"."""


def require_passing_verdict(model_name: object, verdict: str) -> None:
    """Raise ``ModelError`` if ``verdict`` is one of ``FAILED_VERDICTS``."""
    if verdict in FAILED_VERDICTS:
        raise ModelError(
            f"{model_name}: the model's verdict is {verdict!r}, so its answers "
            "would mislead; to use it anyway, pass --force, or force=True"
        )


def find_workspace(source: Pathlike | None) -> Path | None:
    """Return the workspace that is or contains the bundle ``source``."""
    if source is None or not os.path.isdir(source):
        return None
    directory = Path(source).resolve()
    if not (directory / RECORD_FILE).exists():
        if directory.match(FOLD_MODEL_PATTERN):
            directory = directory.parents[1]
        elif directory.name in (
            bundle.BUNDLE_DIRECTORY,
            bundle.ENSEMBLE_DIRECTORY,
        ):
            directory = directory.parent
    return directory if (directory / RECORD_FILE).exists() else None


def read_workspace_json(path: Path, default: Any = None) -> Any:
    """Return the JSON in ``path``, or ``default`` if there is no such file."""
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError:
        return default
    except ValueError:
        raise WorkspaceError(f"{path}: the file is damaged") from None


def get_replaced_verdicts(
    receipts: Iterable[Mapping[str, Any]],
) -> dict[str, str]:
    """Return the verdict of each model that was unlearned, by fingerprint."""
    return {
        receipt["model_before"]: receipt.get("verdict_before") or UNKNOWN
        for receipt in receipts
        if receipt["model_before"]
    }


def get_untested_verdict(receipts: list[Mapping[str, Any]]) -> str:
    """Return an untested model's verdict, which inherits a failed one."""
    previous = receipts[-1].get("verdict_before", "") if receipts else ""
    return previous if previous in FAILED_VERDICTS else NOT_TESTED


def get_statuses(
    source: Pathlike, fingerprint: str, metadata: Mapping[str, Any]
) -> dict[str, ModelStatus]:
    """Return the status of a model and of its predecessors, by fingerprint.

    ``source``, ``fingerprint`` and ``metadata`` describe a bundle. Only its
    workspace can show that the model has not been replaced, and only the
    workspace stores a DP model's verdict, which the budget does not cover.
    """
    verdict = metadata.get("verdict", NOT_TESTED)
    predecessors = dict(metadata.get("replaced", {}))
    replaced = (
        "no" if Path(source) in bundle.SHIPPED_MODELS.values() else UNKNOWN
    )
    if source and (workspace := find_workspace(source)):
        receipts = read_workspace_json(workspace / RECEIPTS_FILE, [])
        results = read_workspace_json(workspace / RESULTS_FILE, {})
        predecessors |= get_replaced_verdicts(receipts)
        replaced = "no"
        is_fold_model = Path(source).resolve().match(FOLD_MODEL_PATTERN)
        if results and (is_fold_model or results["model"] == fingerprint):
            if verdict not in FAILED_VERDICTS:
                verdict = get_verdict(results)
        elif verdict == NOT_TESTED:
            verdict = get_untested_verdict(receipts)
    statuses = {
        str(key): ModelStatus(str(value), "yes")
        for key, value in predecessors.items()
    }
    return statuses | {fingerprint: ModelStatus(str(verdict), replaced)}


def read_statuses(source: Pathlike) -> dict[str, ModelStatus]:
    """Run ``get_statuses`` for a bundle or workspace, without its weights."""
    source = bundle.locate_bundle(source)
    settings = bundle.read_settings(
        fetch_model_file(source, bundle.SETTINGS_FILE), source
    )
    fingerprint = bundle.compute_fingerprint(
        settings["fingerprint"], settings["model"]
    )
    return get_statuses(source, fingerprint, settings["facts"])


@cache
def get_shipped_status(fingerprint: str) -> ModelStatus:
    """Return the status of a shipped ``fingerprint``, or an unknown status."""
    for directory in bundle.SHIPPED_MODELS.values():
        if status := read_statuses(directory).get(fingerprint):
            return status
    return ModelStatus()
