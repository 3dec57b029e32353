"""Reconstruct the training job of a workspace, and resume its unlearning."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from speechbrain_privacy.bundles.trust import verify_code_directory
from speechbrain_privacy.features.front_end import COMMON_SETTINGS
from speechbrain_privacy.learning.cross_validation import NestedCrossValidator
from speechbrain_privacy.learning.trainer import TrainingJob
from speechbrain_privacy.training.hparams import load_stored_yaml
from speechbrain_privacy.training.settings import METHODS
from speechbrain_privacy.unlearning.execution import execute_plan
from speechbrain_privacy.unlearning.planning import plan_unlearning
from speechbrain_privacy.utils import plugins, processes
from speechbrain_privacy.utils.errors import WorkspaceError
from speechbrain_privacy.workspace.directory import (
    CHECKPOINTS_DIRECTORY,
    Workspace,
)


@contextmanager
def open_cross_validator(
    workspace: Workspace, run_opts: Mapping[str, Any], train_logger: Any = None
) -> Iterator[NestedCrossValidator]:
    """Yield the cross-validator of ``workspace``, with its code importable."""
    record = workspace.record
    settings_class = METHODS[record.settings["method"]]
    settings = {  # The record omits values that equal their default.
        name: field.default
        for name, field in settings_class.model_fields.items()
        if not field.is_required() and name not in COMMON_SETTINGS
    }
    code_directory = verify_code_directory(workspace.directory)
    with plugins.allow_imports_from(code_directory, prepend=True):
        settings |= record.settings
        settings |= load_stored_yaml(record.yaml, workspace.directory)
        settings["train_logger"] = train_logger
        settings["output_folder"] = str(workspace.directory)
        store = workspace.get_feature_store()
        checkpoint_directory = workspace.directory / CHECKPOINTS_DIRECTORY
        job = TrainingJob(store, settings, checkpoint_directory, run_opts)
        if settings["adjust_for"]:
            job = job._replace(manifest=workspace.read_manifests("train"))
        trainer = settings_class.trainer(job)
        yield NestedCrossValidator(trainer, record.folds)


def validate_pending_request(workspace: Workspace) -> None:
    """Reject an interrupted request under torchrun, which cannot finish it."""
    if processes.get_world_size() > 1 and workspace.has_unfinished_request():
        raise WorkspaceError(
            f"{workspace.directory}: unlearning was interrupted; run unlearn "
            "again to finish it"
        )


def finish_pending_request(
    workspace: Workspace, run_opts: Mapping[str, Any]
) -> None:
    """Finish any interrupted request of the locked ``workspace``."""
    if workspace.has_unfinished_request():
        with open_cross_validator(workspace, run_opts) as validator:
            plan = plan_unlearning(workspace, validator, [])
            execute_plan(plan, evaluate=False)
