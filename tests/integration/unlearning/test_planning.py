"""Planning resolves speaker IDs, rejects bad requests and changes nothing."""

import io
import shutil
import sys
from dataclasses import replace

import pytest
from support.files import list_files, read_directory
from support.runners import read_weights, run_cli

from speechbrain_privacy import inference
from speechbrain_privacy.corpora import recordings
from speechbrain_privacy.inference import SISAClassifier
from speechbrain_privacy.training import jobs
from speechbrain_privacy.unlearning.execution import execute_plan
from speechbrain_privacy.unlearning.planning import plan_unlearning
from speechbrain_privacy.utils.errors import WorkspaceError
from speechbrain_privacy.utils.hashing import compute_digest
from speechbrain_privacy.workspace.directory import Workspace


def test_plan_does_not_modify_workspace_until_executed(fcn_workspace):
    original_files = read_directory(fcn_workspace)
    workspace = Workspace(fcn_workspace)
    run_opts = {"device": "cpu", "noprogressbar": True}
    with jobs.open_cross_validator(workspace, run_opts) as validator:
        plan = plan_unlearning(workspace, validator, "1001")
        preview = plan.preview_receipt()
        assert read_directory(fcn_workspace) == original_files
        receipt = execute_plan(plan, evaluate=False)
    assert preview.finished is None and receipt.finished
    assert preview.retrained == receipt.retrained
    assert preview.deleted == receipt.deleted
    assert not any((fcn_workspace / path).exists() for path in receipt.deleted)


def test_rejected_and_unconfirmed_requests_do_not_modify_workspace(
    fcn_workspace, small_corpus, capsys, monkeypatch
):
    original_files = read_directory(fcn_workspace)
    command = ["unlearn", "--model", fcn_workspace, "--speaker"]
    assert run_cli(*command, "1001", "01002", "--yes") == 1
    assert "no speaker '01002'" in capsys.readouterr().err
    all_speakers = {r.speaker for r in small_corpus.recordings}
    assert run_cli(*command, *all_speakers, "--yes") == 1
    assert "no model can be trained" in capsys.readouterr().err
    assert run_cli(*command, "1001", "--dry-run") == 0
    assert f"speakers/{compute_digest('1001')}" in capsys.readouterr().out
    monkeypatch.setattr(sys, "stdin", io.StringIO())
    assert run_cli(*command, "1001") == 1
    model = SISAClassifier.from_hparams(fcn_workspace)
    assert model.unlearn("1001", dry_run=True).finished is None
    assert read_directory(fcn_workspace) == original_files


def test_dry_run_after_previous_request_does_not_modify_workspace(
    fcn_workspace,
):
    model = inference.load(fcn_workspace)
    model.unlearn("1001")
    original_files = read_directory(fcn_workspace)
    for speaker in ("1001", "1002"):
        model.unlearn(speaker, dry_run=True, reference="new", verify=True)
    assert read_directory(fcn_workspace) == original_files


def test_unlearn_rejects_bundle_outside_workspace(fcn_workspace, tmp_path):
    directory = shutil.copytree(fcn_workspace / "bundle", tmp_path / "bundle")
    for model in (SISAClassifier.from_hparams(directory), inference.load()):
        with pytest.raises(WorkspaceError, match="recipe's output directory"):
            model.unlearn("1001")


@pytest.mark.parametrize("requested_id", ["Zo\u00eb", "Zoe\u0308"])
@pytest.mark.parametrize("version", [1, 2])
def test_unlearn_matches_id_in_nfc_and_nfd(
    small_corpus,
    train_unevaluated,
    tmp_path,
    monkeypatch,
    requested_id,
    version,
):
    new_ids = {"1001": "Zo\u00eb", "1003": "Zoe\u0308"}
    with monkeypatch.context() as patch:
        if version == 1:  # Format 1 stored the two forms as two speakers.
            patch.setattr(recordings, "normalize_nfc", str)
        renamed = [
            replace(r, speaker=new_ids.get(r.speaker, r.speaker))
            for r in small_corpus.recordings
        ]
        corpus = replace(small_corpus, recordings=renamed)
        workspace = train_unevaluated(corpus, tmp_path / "run")
    receipt = inference.load(workspace).unlearn(requested_id, results=False)
    remaining = small_corpus.exclude_speakers(new_ids)
    reference = train_unevaluated(remaining, tmp_path / "reference")
    assert len(receipt.speakers) == (2 if version == 1 else 1)
    assert read_weights(workspace) == read_weights(reference)
    expected_files = list_files(reference / "features")
    assert list_files(workspace / "features") == expected_files
