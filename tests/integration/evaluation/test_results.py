"""Train on small studies; check their folds, verdicts and reports."""

import json
import re
from dataclasses import replace
from datetime import UTC, date, datetime

import numpy as np
import pytest
import soundfile
import torch
from sklearn.metrics import roc_auc_score
from support.datasets import STUDY_LABELS, write_study
from support.runners import read_results, run_cli, train_study, train_workspace

from speechbrain_privacy import PrivacyError, __version__, inference
from speechbrain_privacy.bundles import bundle
from speechbrain_privacy.corpora.recordings import assign_fold
from speechbrain_privacy.formats.results import (
    BETTER_THAN_CHANCE,
    NO_BETTER_THAN_CHANCE,
    TOO_FEW_SPEAKERS,
)


def read_predictions(workspace):
    return json.loads((workspace / "predictions.json").read_text())


def compute_reference_auc(predictions):
    return roc_auc_score(
        [row["target"] == "ill" for row in predictions],
        [row["clear"]["scores"]["ill"] for row in predictions],
    )


def remove_speech(directory, indices):
    for index in indices:
        np.save(directory / f"{index}.npy", np.zeros((0, 60)))


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    """A model that beats chance, beside its table, ``study.csv``."""
    directory = tmp_path_factory.mktemp("study")
    table = write_study(directory, STUDY_LABELS, 0.25)
    return train_study(table, directory / "run")


def test_small_corpus_is_cross_validated_and_fully_trained(workspace):
    results, predictions = read_results(workspace), read_predictions(workspace)
    assert (results["fold"], len(results["folds"])) == ("all", 5)
    assert results["speakers"] == 70
    assert results["counts"] == {"<b>well": 56, "ill": 14}
    assert all(p["fold"] == assign_fold(p["speaker"]) for p in predictions)
    expected_auc = compute_reference_auc(predictions)
    assert results["clear"]["auc"] == pytest.approx(expected_auc)
    manifest = json.loads((workspace / "manifests/train.json").read_text())
    assert len(manifest) == 70
    assert results["verdict"] == BETTER_THAN_CHANCE
    assert results["clear"]["sensitivity"] > 0.7
    assert results["voice_adds"] == {"age_and_sex": BETTER_THAN_CHANCE}
    assert results["groups"]["Women"]["speakers"] == 35


def test_cross_validation_fold_equals_single_split(
    workspace, tmp_path, disable_plots
):
    header, *rows = (workspace.parent / "study.csv").read_text().splitlines()
    lines = [f"{header},split"]
    for row in rows:
        split = "test" if assign_fold(row.split(",")[1]) == 2 else "train"
        lines.append(f"{row},{split}")
    table = workspace.parent / "split.csv"
    table.write_text("\n".join(lines))
    actual = read_predictions(train_study(table, tmp_path / "run"))
    expected = [row for row in read_predictions(workspace) if row["fold"] == 2]
    assert [row["clear"] for row in actual] == [
        row["clear"] for row in expected
    ]


def test_threshold_ignores_labels_of_test_fold(
    workspace, tmp_path, disable_plots
):
    lines = (workspace.parent / "study.csv").read_text().splitlines()
    for index, line in enumerate(lines[1:], start=1):
        if assign_fold(line.split(",")[1]) == 1:
            lines[index] = line.replace("<b>well", "ill")
    table = workspace.parent / "relabeled.csv"
    table.write_text("\n".join(lines))
    relabeled = train_study(table, tmp_path / "run")

    def read_task(directory, fold):
        return bundle.load_bundle(directory / f"folds/{fold}").config["task"]

    assert read_task(workspace, 1) == read_task(relabeled, 1)
    assert read_task(workspace, 0) != read_task(relabeled, 0)


def test_significant_model_does_not_require_force_flag(workspace, capsys):
    input_path = workspace.parent / "0.npy"
    assert run_cli("classify", input_path, "--model", workspace) == 0
    assert run_cli("publish", "a/b", "--model", workspace, "--dry-run") == 0
    assert "warning" not in capsys.readouterr().err.lower()


def test_unconfounded_model_has_no_confounding_warning(workspace):
    for name in ("report.html", "bundle/README.md"):
        assert "confounded" not in (workspace / name).read_text()


def test_report_is_self_contained_and_escapes_labels(workspace):
    page = (workspace / "report.html").read_text()
    assert "&lt;b&gt;well" in page and "<b>" not in page
    assert "person" not in page  # The prefix of the speaker IDs.
    (source,) = re.findall('src="(.*?)"', page)
    assert source.startswith("data:image")
    assert all(word in page for word in ("Verdict", "PPV", "Age and sex"))


def test_report_has_provenance_and_bundle_has_no_date(workspace):
    results = json.loads((workspace / "results.json").read_text())
    page = (workspace / "report.html").read_text()
    age = datetime.now(UTC).date() - date.fromisoformat(results["date"])
    assert age.days in (0, 1)
    assert (results["version"], results["seed"]) == (__version__, 1234)
    assert results["front_end"]["name"] == "precomputed"
    assert results["date"] in page and __version__ in page
    # The search for speaker IDs skips this line by its form.
    assert re.search(r"Front end: precomputed [^<\n]*\. Seed: 1234", page)
    for path in (workspace / "bundle").iterdir():
        assert results["date"].encode() not in path.read_bytes()


def test_results_omit_directories_of_front_end(
    taac_workspace, whisper_directory
):
    front_end = read_results(taac_workspace)["front_end"]
    assert front_end["source"] == whisper_directory.name


def test_verdict_is_too_few_speakers_with_three_test_speakers(sisa_workspace):
    results = read_results(sisa_workspace)
    assert (results["speakers"], results["verdict"]) == (3, TOO_FEW_SPEAKERS)


def test_chance_level_model_is_reported_and_requires_force_flag(
    tmp_path, capsys, disable_plots
):
    table = write_study(tmp_path, STUDY_LABELS, 0)
    workspace = train_study(table, tmp_path / "run")
    assert read_results(workspace)["verdict"] == NO_BETTER_THAN_CHANCE
    scores = [p["clear"]["scores"]["ill"] for p in read_predictions(workspace)]
    assert 0.03 < min(scores) < max(scores) < 0.5
    card = (workspace / "bundle/README.md").read_text().split("\n# ")[1]
    assert card.split("\n\n")[1].startswith("Verdict: no better than chance")
    capsys.readouterr()
    classify = ["classify", tmp_path / "0.npy", "--model", workspace / "bundle"]
    assert (run_cli(*classify), run_cli(*classify, "--force")) == (1, 0)
    assert NO_BETTER_THAN_CHANCE in capsys.readouterr().err
    publish = ["publish", "a/b", "--model", workspace, "--dry-run"]
    assert (run_cli(*publish), run_cli(*publish, "--force")) == (1, 0)
    with pytest.raises(PrivacyError, match=NO_BETTER_THAN_CHANCE):
        inference.load(workspace).push_to_hub("a/b", dry_run=True)


@pytest.mark.parametrize("sensitivity", [0.5, 0.9])
def test_calibration_reaches_requested_sensitivity(
    tmp_path, disable_plots, sensitivity
):
    table = write_study(tmp_path, ["yes", "no"] * 100, 0.1)
    flag = f"--sensitivity={sensitivity}"
    metrics = read_results(train_study(table, tmp_path / "run", flag))["clear"]
    assert metrics["sensitivity"] == pytest.approx(sensitivity, abs=0.1)
    assert metrics["ece"] < 0.12


def test_recipe_rejects_sensitivity_with_threshold(tmp_path):
    table = write_study(tmp_path, ["yes", "no"] * 5, 0.1)
    with pytest.raises(SystemExit, match="not both"):
        train_study(
            table, tmp_path / "run", "--sensitivity=0.9", "--threshold=0.3"
        )


def test_model_that_encodes_only_age_has_no_added_value(
    tmp_path, disable_plots
):
    rng = np.random.default_rng(0)
    ages = rng.integers(20, 70, 200)
    table = write_study(tmp_path, ages, 1.0)
    is_ill = ages + rng.normal(0, 8, 200) > 45
    rows = (f"{i}.npy,p{i},{is_ill[i]},{ages[i]}" for i in range(200))
    table.write_text("\n".join(["path,speaker,label,Age", *rows]))
    flags = "--calibrate=False", "--adjust_for=[]"
    workspace = train_study(table, tmp_path / "run", *flags)
    results = read_results(workspace)
    assert results["matched"]["clear"]["auc"] < 0.7
    assert results["verdict"] == BETTER_THAN_CHANCE
    assert results["age_and_sex"]["auc"] > 0.85
    assert results["voice_adds"] == {"age_and_sex": NO_BETTER_THAN_CHANCE}
    page = (workspace / "report.html").read_text()
    assert "Predictive value beyond age and sex was not established." in page


@pytest.mark.parametrize("head", ["ridge", "fcn"])
def test_regression_without_signal_predicts_mean(tmp_path, disable_plots, head):
    table = write_study(tmp_path, np.arange(83) * 7 % 25, 0)
    flags = "--task=regression", f"--head={head}", "--epochs=2", "--slices=1"
    workspace = train_study(table, tmp_path / "run", *flags)
    results = read_results(workspace)
    assert results["clear"]["mae"] < 1.05 * results["baseline"]["mae"]
    task = inference.load(workspace).model.task
    limits = [
        task.create_result(torch.tensor([output]), 1, False).label
        for output in (-1e9, 1e9)
    ]
    assert limits == [0, 24]


def test_regression_excludes_silent_recording(corpus, tmp_path):
    silent_path = tmp_path / "silent.wav"
    soundfile.write(silent_path, np.zeros(16000), 16000)
    recordings = [
        replace(recording, target=100 + index % 2)
        for index, recording in enumerate(corpus.recordings)
    ]
    index = corpus.recordings.index(corpus.get_split("test")[0])
    recordings[index] = replace(recordings[index], path=silent_path)
    corpus = replace(corpus, recordings=recordings)
    workspace = train_workspace(corpus, tmp_path / "run", task="regression")
    results = read_results(workspace)
    assert results["clear"]["rmse"] < 1 and results["no_speech"] == 1
    page = (workspace / "report.html").read_text()
    assert "No speech was found for 1 recording." in page
    assert "from -1 to 1" in page


def test_silent_positives_do_not_make_model_significant(
    tmp_path, disable_plots
):
    table = write_study(tmp_path, ["ill"] * 20 + ["well"] * 60, 0)
    remove_speech(tmp_path, range(15))
    workspace = train_study(table, tmp_path / "run")
    results = read_results(workspace)
    scored = [p for p in read_predictions(workspace) if p["clear"]["windows"]]
    assert results["verdict"] == NO_BETTER_THAN_CHANCE and len(scored) == 65
    expected_auc = compute_reference_auc(scored)
    assert results["clear"]["auc"] == pytest.approx(expected_auc)
    assert results["no_speech_counts"] == {"well": 0, "ill": 15}
    for name in ("clear", "age_and_sex"):
        assert results[name]["sensitivity"] <= 5 / 20
    for name in ("report.html", "bundle/README.md"):
        text = " ".join((workspace / name).read_text().split())
        assert "No speech was found for 15 participants (15 ill)" in text


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_split_without_speech_has_too_few_speakers(tmp_path, task):
    table = write_study(tmp_path, [0, 1] * 30, 0.25)
    test_indices = [i for i in range(60) if assign_fold(f"person{i}") == 0]
    remove_speech(tmp_path, test_indices)
    flags = "--fold=0", "--calibrate=False", f"--task={task}"
    results = read_results(train_study(table, tmp_path / "run", *flags))
    assert results["verdict"] == TOO_FEW_SPEAKERS
    assert results["no_speech"] == results["speakers"]
    assert not {"auc", "mae"} & results["clear"].keys()


@pytest.mark.parametrize(
    ("task", "metric", "chance"),
    [("classification", "auc", 0.5), ("regression", "ccc", 0)],
)
def test_pooled_constant_baseline_is_at_chance(
    tmp_path, disable_plots, task, metric, chance
):
    table = write_study(tmp_path, [0, 1] * 20, 0)
    flags = "--calibrate=False", f"--task={task}"
    results = read_results(train_study(table, tmp_path / "run", *flags))
    assert results["fold"] == "all"
    assert results["baseline"][metric] == pytest.approx(chance, abs=1e-9)


@pytest.mark.parametrize(
    "labels",
    [
        ["well", "depressed"],
        ["control", "case"],
        ["not ill", "ill"],
        ["no", "yes"],
        ["a", "b"],
    ],
)
def test_patient_label_is_positive_class(tmp_path, disable_plots, labels):
    table = write_study(tmp_path, labels * 10, 0.25)
    flags = "--fold=0", "--calibrate=False"
    workspace = train_study(table, tmp_path / "run", *flags)
    assert inference.load(workspace).model.task.labels == labels


@pytest.mark.parametrize(
    ("age_counts", "expected_titles"),
    [
        ({20: 9, 30: 8, 50: 7, 70: 2}, {"Under 25", "25 to 39", "40 and over"}),
        ({20: 1, 30: 8, 50: 14}, {"40 and over", "40 to 59"}),
        ({20: 12, 30: 3, 50: 5, 70: 5}, {"Under 25"}),
    ],
)
def test_subgroups_do_not_reveal_small_group_by_differencing(
    tmp_path, disable_plots, age_counts, expected_titles
):
    ages = np.repeat(list(age_counts), list(age_counts.values()))
    table = write_study(tmp_path, np.arange(len(ages)) % 2, 1.0)
    rows = (
        f"{index}.npy,p{index},{index % 2},{age},{'f' if index < 2 else 'm'}"
        for index, age in enumerate(ages)
    )
    table.write_text("\n".join(["path,speaker,label,age,sex", *rows]))
    workspace = train_study(table, tmp_path / "run", "--calibrate=False")
    assert read_results(workspace)["groups"].keys() == expected_titles


def test_output_directory_expands_tilde(tmp_path, monkeypatch, disable_plots):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    table = write_study(tmp_path, STUDY_LABELS, 0.25)
    flags = "--head=svm", "--epochs=1", "--slices=1", "--fold=0"
    train_study(table, "~/run", *flags)
    assert (tmp_path / "run/train_log.txt").exists()
    assert not (tmp_path / "~").exists()
