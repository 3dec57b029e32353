"""Test a model on a table, and refuse its training speakers."""

import json
import re
import shutil

import pytest
from sklearn.metrics import roc_auc_score
from support.runners import run_cli
from support.sites import write_embedding_site

from speechbrain_privacy import PrivacyError, evaluate, inference
from speechbrain_privacy.workspace.directory import Workspace

pytestmark = pytest.mark.usefixtures("disable_plots")


def test_results_match_model_scores_and_name_no_speaker(study):
    model = inference.load(study / "without-north")
    scores = [
        model.classify(study / f"north/{n}.npy").scores["b"] for n in range(30)
    ]
    directory = study / "north-test"
    result = json.loads((directory / "site.json").read_text())
    expected = roc_auc_score([0, 1] * 15, scores)
    assert result["overall"]["value"] == pytest.approx(expected, abs=1e-3)
    paths = sorted(directory.iterdir())
    assert [p.name for p in paths] == [
        "report.html",
        "results.json",
        "site.json",
    ]
    assert not any(re.search(r"north\d|\.npy", p.read_text()) for p in paths)


@pytest.mark.parametrize("model", ["north-run", "without-south"])
def test_evaluate_rejects_training_speakers(study, tmp_path, capsys, model):
    arguments = "--model", study / model, "-o", tmp_path / "test"
    assert run_cli("evaluate", study / "north.csv", *arguments) == 1
    assert re.search(
        r"north.csv: .* trained on \d+ of", capsys.readouterr().err
    )
    assert not (tmp_path / "test").exists()


def test_evaluate_rejects_renamed_copies_of_training_files(study, tmp_path):
    shutil.copytree(study / "north", tmp_path / "north")
    table = tmp_path / "renamed.csv"
    table.write_text((study / "north.csv").read_text().replace(",north", ",x"))
    workspaces = [study / "north-run"]
    with pytest.raises(PrivacyError, match=r"its speakers \(x"):
        evaluate(
            table,
            study / "without-east",
            tmp_path / "test",
            workspaces=workspaces,
        )


def test_evaluate_rejects_training_actor_of_shipped_model(corpus, tmp_path):
    table = tmp_path / "actors.csv"
    table.write_text(f"path,speaker,label\n{corpus.recordings[0].path},x,anger")
    with pytest.raises(PrivacyError, match="trained on 1 of its speakers"):
        evaluate(table, "fast-linear", tmp_path / "test")


def test_site_result_omits_class_with_few_speakers(study, tmp_path):
    table = write_embedding_site(tmp_path, "west", ["a"] + ["b"] * 9)
    evaluate(table, study / "north-run", tmp_path / "test")
    result = json.loads((tmp_path / "test/site.json").read_text())
    assert list(result["moments"]) == ["b"]
    assert result["overall"] is result["p_value"] is None
    with pytest.raises(PrivacyError, match="pass --overwrite"):
        evaluate(table, study / "north-run", tmp_path / "test")


def test_evaluate_rejects_unknown_label(study, tmp_path):
    table = write_embedding_site(tmp_path, "west", ["a", "c"])
    with pytest.raises(PrivacyError, match="west.csv: has the label 'c'"):
        evaluate(table, study / "north-run", tmp_path / "test")


def test_evaluate_registers_cache_for_unlearning(study, tmp_path):
    workspace = shutil.copytree(study / "north-run", tmp_path / "north-run")
    model, cache = study / "without-north", tmp_path / "features"
    table = shutil.copy(study / "north.csv", tmp_path)
    (tmp_path / "north").symlink_to(study / "north")
    evaluate(table, model, tmp_path / "test", cache=cache)
    records = Workspace(workspace).record.caches
    assert str(cache.resolve()) in [record.path for record in records]
