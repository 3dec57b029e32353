"""The markup of a statement is not mistaken for a speaker ID."""

import re
import shutil

from speechbrain_privacy.unlearning import journal, search
from speechbrain_privacy.unlearning.statement import render_statement
from speechbrain_privacy.workspace.directory import Workspace
from speechbrain_privacy.workspace.receipt import Receipt


def test_search_ignores_style_sheet_of_statement(samples_directory, tmp_path):
    sample = samples_directory / "release-0.2.0/sisa"
    workspace = Workspace(shutil.copytree(sample, tmp_path / "run"))
    receipt = Receipt(
        speakers=["1001"],
        requested="2026-01-01T00:00:00+00:00",
        finished="2026-01-01T00:00:01+00:00",
        retrained=[],
        deleted=[],
        model_before=None,
        reference="The owner's letter 4711",
        statement="statement.html",
    )
    journal.write_journal(workspace, [receipt])
    page = render_statement(workspace, receipt)
    path = workspace.directory / receipt.statement
    path.write_text(page)
    style_numbers = re.findall(r"\b\d{3,}\b", page.partition("</style>")[0])
    assert "100" in style_numbers
    assert (
        path not in search.search_workspace(workspace, style_numbers, []).traces
    )
    assert path in search.search_workspace(workspace, ["4711"], []).traces
