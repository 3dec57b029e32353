"""Unlearn speakers from a workspace of any kind of model."""

import logging
from collections.abc import Sequence

from speechbrain_privacy.training import jobs
from speechbrain_privacy.unlearning import execution, planning, statement
from speechbrain_privacy.utils.errors import WorkspaceError
from speechbrain_privacy.utils.files import Pathlike
from speechbrain_privacy.workspace.directory import Workspace
from speechbrain_privacy.workspace.receipt import Receipt, SpeakerIds

logger = logging.getLogger(__name__)


def unlearn(
    source: Pathlike,
    speakers: SpeakerIds,
    dry_run: bool = False,
    caches: Sequence[Pathlike] = (),
    reference: str = "",
    verify: bool = False,
    results: bool = True,
    device: str | None = None,
) -> Receipt:
    """Remove ``speakers`` from the workspace ``source``.

    ``device`` defaults to that of the training run. The other arguments are
    those of ``TAACClassifier.unlearn``.
    """
    workspace = Workspace.require_from_model_path(source)
    with (
        planning.lock_for_unlearning(workspace, device) as run_opts,
        jobs.open_cross_validator(workspace, run_opts) as validator,
    ):
        plan = planning.plan_unlearning(
            workspace, validator, speakers, caches, str(reference)
        )
        if dry_run:
            return plan.preview_receipt()
        receipt = execution.execute_plan(plan, verify, results)
    for path in receipt.still_in:
        logger.warning(
            "%s still contains the speakers: unlearn there too", path
        )
    if verify and receipt.failed_check:
        message = statement.format_verification(receipt)
        raise WorkspaceError(f"{workspace.directory}: {message}")
    return receipt
