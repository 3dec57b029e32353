"""The ``unlearn`` and ``publish`` commands."""

import json
import sys
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import asdict

from speechbrain_privacy.bundles import publishing
from speechbrain_privacy.cli.printing import escape_control_characters
from speechbrain_privacy.evaluation import summary
from speechbrain_privacy.training import jobs
from speechbrain_privacy.unlearning import planning
from speechbrain_privacy.unlearning.execution import execute_plan
from speechbrain_privacy.unlearning.statement import format_verification
from speechbrain_privacy.utils.errors import PrivacyError
from speechbrain_privacy.utils.text_formatting import format_text
from speechbrain_privacy.workspace.directory import (
    RECEIPTS_FILE,
    RESULTS_FILE,
    Workspace,
)
from speechbrain_privacy.workspace.publication import lock_for_publishing
from speechbrain_privacy.workspace.receipt import Receipt


def handle_unlearn(args: Namespace) -> int:
    """Print the plan, execute it once confirmed, and print the receipt."""
    workspace = Workspace.require_from_model_path(args.model)
    stream = sys.stderr if args.json else sys.stdout
    show_progress = sys.stderr.isatty()
    with (
        planning.lock_for_unlearning(
            workspace, args.device, show_progress
        ) as run_opts,
        jobs.open_cross_validator(workspace, run_opts) as validator,
    ):
        plan = planning.plan_unlearning(
            workspace, validator, args.speaker, args.cache, args.reference
        )
        is_approved = not args.dry_run
        if plan.has_changes:
            print(*_format_plan(plan), sep="\n", file=stream)
            if is_approved:
                is_approved = _confirm_action(
                    "This cannot be undone. Continue?", args.yes
                )
        if is_approved:
            receipt = execute_plan(plan, args.verify, not args.no_results)
        else:
            receipt = plan.preview_receipt()
    for path in map(escape_control_characters, receipt.still_in):
        print(f"{path} still contains them: unlearn there too.", file=stream)
    if args.json:
        print(json.dumps(asdict(receipt)))
    if not receipt.finished:
        if not args.dry_run:
            raise PrivacyError(
                "nothing was changed; to confirm, answer yes or pass --yes"
            )
        print("This was a dry run: nothing was changed.", file=stream)
        return 0
    print(*_format_receipt(plan, receipt), sep="\n", file=stream)
    if args.dry_run:
        return 0
    print(f"Statement: {workspace.directory / receipt.statement}", file=stream)
    for text in summary.format_verdict(workspace.read_json(RESULTS_FILE, {})):
        print(format_text([text]), file=stream)
    if args.verify:
        print(format_text([format_verification(receipt)]), file=stream)
    return int(args.verify and receipt.failed_check)


def _format_plan(plan: planning.UnlearningPlan) -> Iterator[str]:
    speakers = map(escape_control_characters, plan.entry.speakers)
    yield f"Unlearn: {', '.join(speakers)}"
    yield f"Retrain: {'; '.join(plan.entry.retrained) or 'nothing'}"
    yield "Delete (your recordings are not modified):"
    for path in plan.entry.deleted:
        yield f"  {escape_control_characters(path)}"
    yield "  their rows in manifests/ and workspace.json"


def _format_receipt(
    plan: planning.UnlearningPlan, receipt: Receipt
) -> Iterator[str]:
    outcome = "Done" if plan.has_changes else "Already done"
    if receipt.not_swept:
        outcome = "Not every cache was purged. The model was unlearned"
    yield (
        f"{outcome} at {receipt.finished}: model {receipt.model_before} "
        f"became {receipt.model_after}."
    )
    yield f"The receipt is in {plan.workspace.directory / RECEIPTS_FILE}."
    if receipt.epsilon:
        yield f"The total epsilon of all releases is {receipt.epsilon:.3g}."
    if receipt.model_before != receipt.model_after:
        yield "Withdraw every copy of the old model."
        fne_settings = plan.workspace.record.settings.get("fne")
        if fne_settings is not None and fne_settings.get("name") != "votes":
            yield "Files protected with it need the reprotect command."


def handle_publish(args: Namespace) -> int:
    """Upload a bundle to the Hub, and list the uploaded files."""
    with lock_for_publishing(args.model, args.force):
        publication = publishing.publish_bundle(
            args.model,
            args.repo_id,
            not args.public,
            args.dry_run,
            args.erase_history,
            lambda question: _confirm_action(question, args.yes),
        )
    for name, size in publication.files.items():
        print(f"  {name} ({size:,} bytes)")
    if publication.erased_history:
        print("The earlier revisions were erased.")
    visibility = "public" if args.public else "private"
    if args.dry_run:
        print(f"Dry run: would upload to {publication.repo_id} ({visibility}).")
    else:
        print(f"Published, as {visibility}: {publication.url}")
    return 0


def _confirm_action(question: str, assume_yes: bool) -> bool:
    """Ask ``question`` on stderr unless ``assume_yes``; return the answer."""
    if assume_yes:
        return True
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
