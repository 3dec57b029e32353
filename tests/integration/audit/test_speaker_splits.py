"""Audits of a workspace whose final model is trained on every speaker."""

import json
from dataclasses import replace

import pytest
from support.datasets import write_table
from support.runners import run_cli, train_workspace

from speechbrain_privacy import PrivacyError, inference
from speechbrain_privacy.audit.speaker_splits import validate_test_speakers
from speechbrain_privacy.bundles import bundle

pytestmark = pytest.mark.usefixtures("reduce_audit_iterations")


def test_audit_attacks_fold_model_after_cross_validation(
    corpus, tmp_path, capsys, disable_plots
):
    settings = {"fold": "all", "epochs": [1, 1, 1], "audit": True}
    workspace = train_workspace(corpus, tmp_path / "run", "taac", **settings)
    card_path = workspace / "bundle/README.md"
    assert "stood in" in " ".join(card_path.read_text().split())

    recordings = [replace(r, sex="", sentence="") for r in corpus.recordings]
    table = write_table(
        tmp_path / "t.csv", replace(corpus, recordings=recordings), split=False
    )
    output_directory = tmp_path / "audit"
    command = ["audit", table, "--model", workspace, "-o", output_directory]
    command += ["--fold", 1]
    assert run_cli(*command, "--members", "1001") == 1  # 1001 is in fold 1.
    capsys.readouterr()
    assert run_cli(*command, "--members", "1002") == 0
    assert "leaves out fold 1" in capsys.readouterr().out

    assert run_cli(*command) == 0
    page = (output_directory / "audit.html").read_text()
    for output in (capsys.readouterr().out, page, card_path.read_text()):
        text = " ".join(output.split())
        assert "leaves out fold 1" in text and "3 of 15 speakers" in text
        assert "Sex is unknown for all" in text and "same-sex" not in text
        assert "different sentences" not in text
    report = json.loads((output_directory / "audit.json").read_text())
    fold_directory = workspace / "folds/1"
    assert report["model"] == bundle.load_bundle(fold_directory).fingerprint
    assert (report["fold"], report["trials"]["t"]["unknown_sex"]) == (1, 3)
    with pytest.raises(PrivacyError, match="trained on the test speakers"):
        validate_test_speakers(inference.load(fold_directory).model, corpus)
