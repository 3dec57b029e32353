"""Execute an unlearning plan, and write its receipt and statement.

The journal entry is written first and marked finished last. Every step in
between is idempotent, so a second run completes an interrupted one.
"""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from speechbrain_privacy.formats.ledger import purge_recordings
from speechbrain_privacy.formats.noise_strength import DEFAULT_STRENGTH
from speechbrain_privacy.unlearning import deletion, journal, search, statement
from speechbrain_privacy.unlearning.planning import UnlearningPlan
from speechbrain_privacy.unlearning.purging import purge_caches
from speechbrain_privacy.unlearning.verification import verify_unlearning
from speechbrain_privacy.utils.files import delete_paths, write_text
from speechbrain_privacy.workspace import directory as layout
from speechbrain_privacy.workspace import recipe_files
from speechbrain_privacy.workspace.directory import Workspace
from speechbrain_privacy.workspace.receipt import Receipt


def execute_plan(
    plan: UnlearningPlan, verify: bool = False, evaluate: bool = True
) -> Receipt:
    """Apply ``plan``, and return its receipt.

    Arguments
    ---------
    plan : UnlearningPlan
        The result of ``plan_unlearning``, under the same workspace lock.
    verify : bool
        Whether to retrain from scratch and search for the speakers.
    evaluate : bool
        Whether to evaluate the model if it has no report.
    """
    workspace = plan.workspace
    strength = _get_evaluation_strength(plan)
    initial_reports = _stat_reports(workspace)
    if plan.earlier_receipt:
        purge_caches(workspace, plan.cache_purge)
        recipe_files.update_files(workspace)
        receipt = plan.earlier_receipt
    else:
        receipt = _remove_speakers(plan)
    still_in = search.find_other_workspaces(workspace, plan.list_speakers())
    delete_paths(deletion.find_stale_files(workspace.directory))
    has_report = (workspace.directory / layout.REPORT_FILE).exists()
    if evaluate and workspace.model_directory and not has_report:
        # Importing the plots and baselines takes longer than ridge unlearning.
        from speechbrain_privacy.workspace.assessment import assess_model

        assess_model(workspace, plan.validator, strength)
    receipts, _ = journal.read_journal(workspace)
    index = [r.speakers for r in receipts].index(receipt.speakers)
    receipt = replace(
        receipt,
        reference=plan.reference or receipt.reference,
        still_in=still_in,
        statement=f"{layout.STATEMENTS_DIRECTORY}/{index + 1}.html",
    )
    if verify:
        new_reports = {p for p, _ in _stat_reports(workspace) - initial_reports}
        verified = verify_unlearning(plan, receipt, new_reports)
        receipt = replace(receipt, verified=verified)
    page = statement.render_statement(workspace, receipt)
    write_text(workspace.directory / receipt.statement, page)
    receipts[index] = receipt
    journal.write_journal(workspace, receipts)
    return receipt


def _remove_speakers(plan: UnlearningPlan) -> Receipt:
    """Replace the model and delete the speakers' data, under the journal."""
    workspace = plan.workspace
    receipts, _ = journal.read_journal(workspace)
    receipt = plan.entry.to_receipt()
    journal.write_journal(workspace, [*receipts, receipt])
    # The new model card must not include the old metrics.
    for name in (layout.RESULTS_FILE, layout.AUDIT_SUMMARY_FILE):
        (workspace.directory / name).unlink(missing_ok=True)
    if plan.needs_training:
        workspace.switch_device(plan.validator.trainer)
    if workspace.model_directory:
        trained_model = plan.validator.train_model()
        recipe_files.delete_model_files(workspace)
        receipt = replace(
            receipt,
            model_after=workspace.install_model(trained_model),
            epsilon=trained_model.metadata.get("privacy", {}).get(
                "total_epsilon"
            ),
        )
    delete_paths(plan.dependent_files)
    with suppress(OSError):  # The directory may contain user files.
        (workspace.directory / layout.AUDIT_DIRECTORY).rmdir()
    purge_caches(workspace, plan.cache_purge)
    purge_recordings(deletion.list_recordings(workspace, receipt.speakers))
    deletion.remove_speakers(workspace, receipt.speakers)
    recipe_files.update_files(workspace)
    receipt = replace(
        receipt, finished=journal.get_timestamp(), purged_encrypt_cache=True
    )
    journal.write_journal(workspace, [*receipts, receipt])
    return receipt


def _get_evaluation_strength(plan: UnlearningPlan) -> float | None:
    """Return the protection strength of the last evaluation, or the default."""
    results = plan.workspace.read_json(layout.RESULTS_FILE)
    default = DEFAULT_STRENGTH if "fne" in plan.validator.job.settings else None
    return (results or plan.workspace.record.to_dict()).get("strength", default)


def _stat_reports(workspace: Workspace) -> set[tuple[Path, int]]:
    """Return each report with its ``st_ctime_ns``, which any write changes."""
    reports = search.list_reports(workspace)
    return {(path, path.stat().st_ctime_ns) for path in reports}
