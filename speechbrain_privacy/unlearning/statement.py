"""Render the statement of withdrawal, which contains no speaker ID."""

from collections import Counter
from pathlib import Path

from speechbrain_privacy.utils.hashing import DIGEST_PATTERN
from speechbrain_privacy.utils.templates import render_template
from speechbrain_privacy.workspace import directory as layout
from speechbrain_privacy.workspace.directory import Workspace
from speechbrain_privacy.workspace.receipt import Receipt

_CATEGORIES_BY_DIRECTORY = {
    layout.SPEAKERS_DIRECTORY: (
        "Their features, from which the model was trained"
    ),
    layout.CHECKPOINTS_DIRECTORY: "Training checkpoints that depended on them",
    layout.FOLDS_DIRECTORY: "Cross-validation models",
}
_WEIGHT_COMPARISON_TEXT = {
    True: "A model retrained from scratch on the remaining participants' "
    "features has bit-identical weights.",
    False: "A model retrained from scratch on the remaining participants' "
    "features has DIFFERENT weights. On another machine or with other library "
    "versions, the least significant bits may differ.",
    None: "The weights were not compared: there is no model, or it is trained "
    "with new random noise each time.",
}


def render_statement(workspace: Workspace, receipt: Receipt) -> str:
    """Return an HTML page that lists the deleted and the remaining data."""
    return render_template(
        "statement.html",
        receipt=receipt,
        record=workspace.record,
        workspace_path=workspace.directory.resolve(),
        receipts_file=layout.RECEIPTS_FILE,
        deleted_counts=Counter(map(_classify_path, receipt.deleted)),
        verification=format_verification(receipt, show_paths=False),
    )


def format_verification(receipt: Receipt, show_paths: bool = True) -> str:
    """Describe ``receipt.verified``. Paths may contain speaker IDs."""
    if not receipt.verified:
        return "No check was requested. To perform one, run unlearn --verify."
    failures = {
        "Files that contain their data or IDs": receipt.verified["traces"],
        "Caches or files that could not be searched": receipt.unsearched,
    }
    outcome = "FAILED" if receipt.failed_check else "passed"
    sentences = [
        f"The check {outcome} at {receipt.verified['at']}.",
        _WEIGHT_COMPARISON_TEXT[receipt.verified["same_weights"]],
    ]
    for title, paths in failures.items():
        if paths and show_paths:
            sentences.append(f"{title}: {len(paths)}: {', '.join(paths)}.")
        elif paths:
            sentences.append(f"{title}: {len(paths)}, which the receipt lists.")
    if not any(failures.values()):
        sentences.append(
            "A search of the workspace and its caches found no trace but the "
            "receipt."
        )
    return " ".join(sentences)


def _classify_path(deleted_path: str) -> str:
    """Return the statement's category for ``deleted_path``."""
    path = Path(deleted_path)
    if path.parts[0] in _CATEGORIES_BY_DIRECTORY:
        return _CATEGORIES_BY_DIRECTORY[path.parts[0]]
    if path.match(DIGEST_PATTERN):
        return "Their cached features, copies and unpacked audio"
    return "Earlier results, predictions, audits and logs"
