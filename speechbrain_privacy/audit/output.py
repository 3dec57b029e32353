"""Write an audit's files, and add its main results to the model card."""

import json
from pathlib import Path

from speechbrain_privacy.audit.plots import plot_trade_off
from speechbrain_privacy.audit.report import render_page
from speechbrain_privacy.audit.summary import Report, list_eers
from speechbrain_privacy.bundles import bundle
from speechbrain_privacy.utils.files import atomic_write, write_text
from speechbrain_privacy.workspace.directory import (
    AUDIT_SUMMARY_FILE,
    Workspace,
)

JSON_FILE = "audit.json"
HTML_FILE = "audit.html"


def write_report(
    report: Report, directory: Path, workspace: Workspace | None
) -> Path:
    """Write ``report`` to ``directory``, and return the path of the page.

    The card of ``workspace`` is updated too; the caller must hold its lock.
    """
    write_text(directory / JSON_FILE, json.dumps(report, indent=1) + "\n")
    write_text(directory / HTML_FILE, render_page(report))
    if workspace:
        _update_card(report, workspace)
    return directory / HTML_FILE


def _update_card(report: Report, workspace: Workspace) -> None:
    final_bundle = bundle.load_bundle(workspace.directory)
    folds = {
        bundle.load_bundle(directory).fingerprint: int(directory.name)
        for directory in workspace.list_fold_models()
    }
    is_current = report["model"] in (final_bundle.fingerprint, *folds)
    # The privacy budget of a differentially private model excludes the audit.
    if not is_current or "privacy" in final_bundle.metadata:
        return
    with atomic_write(
        Path(final_bundle.name, bundle.AUDIT_PLOT_FILE), True
    ) as stream:
        plot_trade_off(report).savefig(stream, format="png", dpi=90)
    summary = {key: report[key] for key in ("format", "strength", "trials")}
    summary["model"] = final_bundle.fingerprint
    if report["model"] in folds:
        summary["fold"] = folds[report["model"]]
    workspace.write_json(
        AUDIT_SUMMARY_FILE, summary | {"linking": list_eers(report)}
    )
    workspace.write_card(final_bundle)
