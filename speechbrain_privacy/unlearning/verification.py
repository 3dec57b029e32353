"""Verify an unlearning request by retraining and by searching for traces."""

from pathlib import Path
from typing import Any

from speechbrain_privacy.bundles import bundle
from speechbrain_privacy.learning.cross_validation import NestedCrossValidator
from speechbrain_privacy.unlearning import journal, search
from speechbrain_privacy.unlearning.planning import UnlearningPlan
from speechbrain_privacy.utils.scratch import create_scratch_directory
from speechbrain_privacy.workspace import recipe_files
from speechbrain_privacy.workspace.receipt import Receipt


def verify_unlearning(
    plan: UnlearningPlan, receipt: Receipt, new_reports: set[Path]
) -> dict[str, Any]:
    """Return ``Receipt.verified``. ``new_reports`` are not searched."""
    workspace = plan.workspace
    validator = plan.validator
    # The statement is written next, and only its reference can contain an ID.
    statement_path = workspace.directory / receipt.statement
    clean_paths = {statement_path, *new_reports}
    for path, data in recipe_files.get_expected_files(workspace).items():
        if path.exists() and path.read_bytes() == data:
            clean_paths.add(path)
    same_weights = None
    if workspace.model_directory:
        clean_paths.update(path for _, path in validator.list_checkpoints())
        # Private training uses system randomness, even if epsilon is None.
        if validator.trainer.is_reproducible:
            same_weights = _is_reproducible(workspace.directory, validator)
    speakers = plan.list_speakers()
    traces, unsearched = search.search_workspace(
        workspace, speakers, clean_paths
    )
    if search.has_speaker_id(receipt.reference, speakers):
        traces.append(statement_path)
    return {
        "at": journal.get_timestamp(),
        "same_weights": same_weights,
        "traces": [str(path) for path in traces],
        "unsearched": receipt.not_swept + [str(path) for path in unsearched],
    }


def _is_reproducible(source: Path, validator: NestedCrossValidator) -> bool:
    """Return whether training from scratch reproduces ``source``."""
    with create_scratch_directory(source) as directory:
        job = validator.job._replace(
            checkpoint_directory=directory, removed_store=None
        )
        trainer = type(validator.trainer)(job)
        reference = NestedCrossValidator(trainer, validator.folds)
        bundle.save_bundle(
            directory / bundle.BUNDLE_DIRECTORY, reference.train_model()
        )
        expected = bundle.load_bundle(directory)
    actual = bundle.load_bundle(source)
    # A stored task may lack limits, so only its stored keys are compared.
    is_same_task = (
        actual.config["task"].items() <= expected.config["task"].items()
    )
    return is_same_task and actual.fingerprint == expected.fingerprint
