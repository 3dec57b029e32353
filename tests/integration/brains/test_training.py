"""Train a user's Brain with fit_sharded."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import speechbrain as sb
import torch
from speechbrain.utils.checkpoints import Checkpointer
from support.datasets import add_validation_split, write_table
from support.files import ROOT, read_code_blocks
from support.runners import read_results, read_weights, run_cli
from support.shell import run_script
from support.template_recipe import (
    SMALL_MODEL,
    TEMPLATE_DIRECTORY,
    copy_template,
    fit_template,
)

from speechbrain_privacy import PrivacyError, load_brain, unlearn
from speechbrain_privacy.bundles import bundle
from speechbrain_privacy.utils.errors import UserCodeError

pytestmark = pytest.mark.usefixtures("disable_plots")

SMALL_MODEL_FLAGS = [f"--{k}={v}" for k, v in SMALL_MODEL.items()]


def test_report_matches_returned_brain_for_both_aggregations(corpus, tmp_path):
    table = write_table(tmp_path / "study.csv", add_validation_split(corpus))
    workspace = tmp_path / "run"
    brain, datasets = fit_template(
        table, workspace, channels=16, number_of_epochs=8, lr=0.01
    )
    results = read_results(workspace)
    assert results["clear"] == results[results["aggregation"]]
    assert results["clear"]["accuracy"] > 0.9
    assert "length_and_background" in results
    page = (workspace / "report.html").read_text()
    assert "Weight average" in page and "Ensemble" in page
    brain.evaluate(datasets["test"], test_loader_kwargs={"batch_size": 16})
    error_rate = brain.error_metrics.summarize("average")
    assert 1 - error_rate == pytest.approx(results["clear"]["accuracy"])


def test_ensemble_brain_averages_the_shards(workspace):
    brain, datasets = load_brain(workspace)
    assert bundle.load_bundle(workspace).config["aggregation"] == "ensemble"
    batch = sb.dataio.batch.PaddedBatch([datasets["test"][0]])
    scores = brain.compute_forward(batch, sb.Stage.TEST).softmax(-1)
    predictions = json.loads((workspace / "predictions.json").read_text())
    recording_id = f"test/{batch.id[0]}"
    (row,) = (row for row in predictions if row["id"] == recording_id)
    expected = torch.tensor(list(row["ensemble"]["scores"].values()))
    torch.testing.assert_close(scores.flatten(), expected, atol=1e-3, rtol=0)


def test_torchrun_matches_single_process(
    trained_workspace, study_table, tmp_path, monkeypatch
):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    command = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
    command += ["--nproc_per_node=2", "--local-addr=127.0.0.1"]
    command += [TEMPLATE_DIRECTORY / n for n in ("train.py", "hparams.yaml")]
    command += [f"--data_folder={study_table}", "--output_folder=run"]
    command += ["--distributed_backend=gloo", "--device=cpu"]
    command += ["--sisa={shards: 2}", *SMALL_MODEL_FLAGS]
    subprocess.run(command, cwd=tmp_path, check=True, timeout=300)
    actual, expected = (
        bundle.load_bundle(path).weights
        for path in (tmp_path / "run", trained_workspace)
    )
    # Rounding depends on the thread count, which torchrun sets to 1.
    tolerance = 0 if torch.get_num_threads() == 1 else 1e-2
    torch.testing.assert_close(actual, expected, atol=tolerance, rtol=tolerance)


def test_documented_diff_converts_a_plain_recipe(
    study_table, small_corpus, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    plain = copy_template(Path("plain"))
    added_line_count = 0
    for diff in read_code_blocks("docs/your-own-brain.md", "diff"):
        header, *lines = diff.splitlines(keepends=True)
        path = plain / header.split()[-1]
        for hunk in "".join(lines).split("@@\n"):
            new, old = (
                re.sub(r"(?m)^.", "", re.sub(rf"(?m)^[{sign}].*\n", "", hunk))
                for sign in "-+"
            )
            assert new in path.read_text()
            path.write_text(path.read_text().replace(new, old))
        added_line_count += sum(line.startswith("+") for line in lines)
    assert added_line_count <= 10
    assert "fit_sharded" not in (plain / "train.py").read_text()
    flags = shlex.join([f"--data_folder={study_table}", *SMALL_MODEL_FLAGS])
    run_script(f"python plain/train.py plain/hparams.yaml {flags}")
    assert list(Path("results").rglob("CKPT+*"))

    Path("recipes").symlink_to(ROOT / "recipes")
    shutil.copy(study_table, "study.csv")
    (script,) = read_code_blocks("docs/your-own-brain.md", "sh")
    speaker = small_corpus.get_split("train")[0].speaker
    script = script.replace(".yaml", f".yaml {shlex.join(SMALL_MODEL_FLAGS)}")
    run_script(script.replace("007", speaker))
    assert "check passed" in Path("mine/withdrawals/1.html").read_text()
    example = read_code_blocks("docs/your-own-brain.md", "python")[0]
    exec(example, namespace := {})
    assert namespace["brain"].error_metrics.ids


def test_corrected_script_resumes_in_the_same_directory(study_table, tmp_path):
    line = "        targets, _ = batch.label_encoded"
    failure = "assert not list(Path('checkpoints').glob('*')), 'user fault'"
    failure = failure.replace("checkpoints", f"{tmp_path}/run/checkpoints")
    recipe = copy_template(
        tmp_path / "recipe",
        (line, f"        from pathlib import Path\n        {failure}\n{line}"),
    )
    with pytest.raises(UserCodeError, match="user fault") as error:
        fit_template(study_table, tmp_path / "run", recipe)
    assert isinstance(error.value.__cause__, AssertionError)
    fit_template(study_table, tmp_path / "run", copy_template(recipe))
    assert (tmp_path / "run/report.html").exists()


def test_checkpoint_cleanup_does_not_grow_with_the_slice_count(
    study_table, tmp_path
):
    fit_template(study_table, tmp_path / "run")
    defaults = Checkpointer.save_and_keep_only.__defaults__
    key_count = sum(len(value) for value in defaults if isinstance(value, list))
    assert key_count <= SMALL_MODEL["number_of_epochs"]


def test_rerun_rejects_changed_settings(workspace, study_table):
    weights = read_weights(workspace)
    with pytest.raises(PrivacyError, match="trained with other code files"):
        fit_template(study_table, workspace, lr=0.5)
    assert read_weights(workspace) == weights


def test_shard_with_other_label_indices_is_rejected(small_corpus, tmp_path):
    first = small_corpus.get_split("train")[0]
    recordings = [replace(first, target="aaa"), *small_corpus.recordings[1:]]
    corpus = replace(small_corpus, recordings=recordings)
    recipe = copy_template(
        tmp_path / "recipe",
        (
            'hparams["label_encoder_file"]',
            'hparams["test_annotation"] + ".txt"',
        ),
    )
    table = write_table(tmp_path / "study.csv", corpus)
    with pytest.raises(PrivacyError, match="encodes the labels differently"):
        fit_template(table, tmp_path / "run", recipe)


def test_recipe_without_label_key_trains_and_unlearns(
    study_table, small_corpus, tmp_path
):
    options = {"label_key": None, "audio_key": None, "aggregation": "average"}
    fit_template(study_table, tmp_path / "run", sisa=options)
    speaker = small_corpus.get_split("train")[0].speaker
    receipt = unlearn(tmp_path / "run", speaker, verify=True)
    assert receipt.model_before != receipt.model_after
    assert receipt.verdict_before == "not tested"


@pytest.mark.parametrize(
    "options, message",
    [
        ({"speaker_key": "spk_id"}, "has no 'spk_id'.*sisa.speaker_key"),
        ({"audio_key": "label"}, "which is not a file"),
        ({"shard": 3}, "shard: Extra inputs"),
        ({"speaker_key": "label"}, "more than one split"),
    ],
)
def test_fit_sharded_rejects_invalid_option(
    study_table, tmp_path, options, message
):
    with pytest.raises(PrivacyError, match=message):
        fit_template(study_table, tmp_path / "run", sisa=options)


def test_fit_sharded_rejects_directory_with_plain_checkpoints(
    study_table, tmp_path
):
    (tmp_path / "run/save/CKPT+1").mkdir(parents=True)
    with pytest.raises(PrivacyError, match=r"contains .*CKPT\+1"):
        fit_template(study_table, tmp_path / "run")


def test_classify_and_publish_point_to_load_brain(workspace, clip_path, capsys):
    for command in (["classify", clip_path], ["publish", "a/b", "--force"]):
        assert run_cli(*command, "--model", workspace) == 1
        assert "load_brain" in capsys.readouterr().err
