"""Tests for the DAIC recipe and audit, on the synthetic corpus."""

import json

import pytest
from support.files import list_files
from support.runners import (
    build_arguments,
    read_results,
    run_cli,
    train_workspace,
)

from speechbrain_privacy import inference
from speechbrain_privacy.corpora.daic import load_daic
from speechbrain_privacy.corpora.daic_synthetic import write_corpus

pytestmark = pytest.mark.usefixtures("disable_plots")


@pytest.mark.parametrize(
    "method, task",
    [
        ("taac", "classification"),
        ("taac", "regression"),
        ("sisa", "regression"),
    ],
)
def test_recipe_marks_outputs_synthetic_without_data_folder(
    run_train_script, tmp_path, capsys, method, task
):
    directory = tmp_path / "run"
    run_train_script("DAIC", build_arguments(method, directory, task=task))
    results = read_results(directory)
    model_card = (directory / "bundle/README.md").read_text()
    for text in (capsys.readouterr().out, json.dumps(results), model_card):
        assert "SYNTHETIC" in text and "dcapswoz" in text
    assert results["unit"] == "participant" and results["intervals"]["clear"]
    classifier = inference.load(directory)
    if task == "regression":
        assert results["clear"]["mae"] < 0.7 * results["baseline"]["mae"]
    else:
        assert results["clear"]["auc"] == 1
        assert classifier.model.task.threshold == 0.4
    assert run_cli("publish", "a/b", "--model", directory, "--dry-run") == 1
    classifier.unlearn("500")
    assert not any("500_" in name for name in list_files(directory))


def test_recipe_rejects_data_folder_without_corpus(run_train_script, tmp_path):
    arguments = build_arguments("taac", tmp_path / "run", data_folder=tmp_path)
    # SystemExit with a message prints it to stderr, and exits with status 1.
    with pytest.raises(SystemExit, match="neither DAIC-WOZ nor E-DAIC"):
        run_train_script("DAIC", arguments)
    assert not list_files(tmp_path)


def test_audit_loads_daic_directory(tmp_path):
    data_directory = write_corpus(
        tmp_path / "data", interview_count=20, seconds=12
    )
    corpus = load_daic(data_directory, tmp_path / "cache")
    workspace = train_workspace(corpus, tmp_path / "run")
    options = ["--model", workspace, "-o", tmp_path, "--members", 500]
    assert run_cli("audit", data_directory, *options) == 0
    membership = json.loads((tmp_path / "membership.json").read_text())
    assert membership["test_speakers"] == 4
