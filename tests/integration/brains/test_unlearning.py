"""Unlearn speakers from a user's Brain."""

import json
from dataclasses import replace

import pytest
import torch
from speechbrain.lobes.models.Xvector import Xvector
from support.datasets import write_table
from support.files import find_traces
from support.runners import read_results, read_weights, run_cli
from support.template_recipe import copy_template, fit_template

from speechbrain_privacy import load_brain, unlearn
from speechbrain_privacy.brains import trainer
from speechbrain_privacy.bundles import bundle

pytestmark = pytest.mark.usefixtures("disable_plots")


def get_speaker(corpus, split="train"):
    return corpus.get_split(split)[0].speaker


def fit_without_speaker(corpus, speaker, directory, *args, **overrides):
    table = write_table(
        directory.with_suffix(".csv"), corpus.exclude_speakers([speaker])
    )
    fit_template(table, directory, *args, **overrides)
    return directory


@pytest.fixture(scope="module")
def reference_workspace(small_corpus, tmp_path_factory):
    directory = tmp_path_factory.mktemp("run") / "reference"
    return fit_without_speaker(
        small_corpus, get_speaker(small_corpus), directory
    )


def test_unlearn_matches_run_without_speaker(
    workspace, reference_workspace, small_corpus, study_table
):
    speaker = get_speaker(small_corpus)
    names = " ".join(bundle.load_bundle(workspace).weights)
    assert "running_var" in names and "glob_mean" in names
    assert read_weights(workspace) != read_weights(reference_workspace)
    command = ["unlearn", "--model", workspace, "--speaker", speaker]
    assert run_cli(*command, "--yes", "--verify") == 0
    assert read_weights(workspace) == read_weights(reference_workspace)
    assert read_results(workspace) == read_results(reference_workspace)
    assert find_traces(speaker, workspace) == ["unlearned.json"]
    assert "check passed" in (workspace / "withdrawals/1.html").read_text()
    (receipt,) = json.loads((workspace / "unlearned.json").read_text())
    slices = [name for name in receipt["retrained"] if "shard" in name]
    assert len({name.partition(",")[0] for name in slices}) == 1

    # The script writes manifests that list the speaker again.
    _, datasets = fit_template(study_table, workspace)
    assert read_weights(workspace) == read_weights(reference_workspace)
    assert find_traces(speaker, workspace) == ["unlearned.json"]
    assert speaker not in str(datasets["train"].data)


@pytest.mark.parametrize("split", ["valid", "test"])
def test_unlearn_removes_held_out_speaker(workspace, small_corpus, split):
    speaker = get_speaker(small_corpus, split)
    assert unlearn(workspace, speaker, verify=True).verified["same_weights"]
    assert find_traces(speaker, workspace) == ["unlearned.json"]


def test_interrupted_request_finishes_with_exact_weights(
    workspace, reference_workspace, small_corpus, monkeypatch
):
    def save_and_interrupt(path, weights, save=trainer.save_checkpoint):
        save(path, weights)
        raise KeyboardInterrupt

    speaker = get_speaker(small_corpus)
    old_weights = read_weights(workspace)
    with monkeypatch.context() as patch:
        patch.setattr(trainer, "save_checkpoint", save_and_interrupt)
        with pytest.raises(KeyboardInterrupt):
            unlearn(workspace, speaker)
    assert read_weights(workspace) == old_weights
    unlearn(workspace, speaker)
    assert read_weights(workspace) == read_weights(reference_workspace)


def test_unlearn_removes_label_that_only_the_speaker_had(
    small_corpus, tmp_path
):
    speaker = get_speaker(small_corpus)
    recordings = [
        replace(r, target="boredom") if r.speaker == speaker else r
        for r in small_corpus.recordings
    ]
    corpus = replace(small_corpus, recordings=recordings)
    workspace = tmp_path / "run"
    fit_template(write_table(tmp_path / "study.csv", corpus), workspace)
    assert "boredom" in (workspace / "save/label_encoder.txt").read_text()
    unlearn(workspace, speaker)
    assert not find_traces("boredom", workspace)
    reference = fit_without_speaker(corpus, speaker, tmp_path / "reference")
    assert read_weights(workspace) == read_weights(reference)


def test_unlearn_is_exact_for_fine_tuned_encoder(
    small_corpus, study_table, tmp_path
):
    encoder = Xvector(
        tdnn_channels=[8, 8, 8, 8, 16], in_channels=12, lin_neurons=8
    )
    torch.save(encoder.state_dict(), tmp_path / "encoder.ckpt")
    recipe = copy_template(
        tmp_path / "recipe",
        (
            "    return datasets",
            '    hparams["embedding_model"].blocks[0].requires_grad_(False)\n'
            "    return datasets",
        ),
    )
    with open(recipe / "hparams.yaml", "a") as stream:
        stream.write(
            "pretrainer: !new:speechbrain.utils.parameter_transfer.Pretrainer\n"
            "    loadables: {encoder: !ref <embedding_model>}\n"
            f"    paths: {{encoder: {tmp_path}/encoder.ckpt}}\n"
        )
    speaker, workspace = get_speaker(small_corpus), tmp_path / "run"
    fit_template(study_table, workspace, recipe)
    unlearn(workspace, speaker)
    reference = tmp_path / "reference"
    fit_without_speaker(small_corpus, speaker, reference, recipe)
    assert read_weights(workspace) == read_weights(reference)
    blocks = load_brain(workspace)[0].modules.embedding_model.blocks
    assert blocks[0].conv.weight.equal(encoder.blocks[0].conv.weight)
    change = blocks[3].conv.weight - encoder.blocks[3].conv.weight
    assert 0 < change.abs().max() < 0.02


def test_failure_in_user_code_prints_traceback_and_can_be_retried(
    study_table, small_corpus, tmp_path, monkeypatch, capsys
):
    failure = 'assert "BROKEN" not in __import__("os").environ, "user fault"'
    line = "        targets, _ = batch.label_encoded"
    recipe = copy_template(
        tmp_path / "recipe", (line, f"        {failure}\n{line}")
    )
    workspace = tmp_path / "run"
    fit_template(study_table, workspace, recipe)
    speaker = get_speaker(small_corpus)
    command = ["unlearn", "--model", workspace, "--speaker", speaker, "--yes"]
    monkeypatch.setenv("BROKEN", "1")
    assert run_cli(*command) == 1
    stderr = capsys.readouterr().err
    assert "the recipe's code failed in shard" in stderr
    assert "train.py" in stderr and "in compute_objectives" in stderr
    assert load_brain(workspace)[0].modules.classifier
    monkeypatch.delenv("BROKEN")
    assert run_cli(*command, "--verify") == 0
