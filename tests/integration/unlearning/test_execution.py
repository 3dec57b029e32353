"""Unlearning is exact, crash-safe and serialized, and returns a receipt."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from support.datasets import (
    PITCHES,
    STUDY_LABELS,
    add_validation_split,
    write_study,
    write_table,
)
from support.files import ROOT, find_traces, list_files, read_directory
from support.runners import (
    WIDE_CODE_FNE,
    read_results,
    read_weights,
    run_cli,
    train_study,
    train_workspace,
)

from speechbrain_privacy import inference
from speechbrain_privacy.bundles import bundle
from speechbrain_privacy.corpora.combining import relabel_corpus
from speechbrain_privacy.formats.audio_source import open_audio
from speechbrain_privacy.inference import SISAClassifier, TAACClassifier
from speechbrain_privacy.training import jobs
from speechbrain_privacy.training.hparams import load_hparams
from speechbrain_privacy.utils.devices import choose_device, get_hardware_name
from speechbrain_privacy.utils.errors import ModelError
from speechbrain_privacy.utils.hashing import compute_digest
from speechbrain_privacy.workspace.directory import Workspace

TAAC = {"method": "taac", "epochs": [2, 1, 1], "dfsd": {"hidden": 16}}
SHARDED = {"epochs": 4, "patience": 1, "slices": 2, "opt_class": {"lr": 0.03}}
MODEL_SETTINGS = {
    "ridge": {},
    **{h: {"head": h, **SHARDED} for h in ("svm", "fcn", "cnn", "transformer")},
    "vote": {"head": "fcn", "aggregation": "vote", **SHARDED},
    "taac": TAAC,
    "taac with a ridge code": {**TAAC, "code": "ridge"},
}


@pytest.fixture(scope="module")
def shared_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("features")


@pytest.mark.parametrize("task", ["classification", "regression"])
@pytest.mark.parametrize("name", MODEL_SETTINGS)
def test_unlearn_matches_training_without_the_speakers(
    short_corpus,
    shared_cache,
    train_unevaluated,
    train_reference,
    tmp_path,
    name,
    task,
):
    corpus = add_validation_split(short_corpus)
    if task == "regression":
        recordings = [
            replace(r, target=PITCHES[r.id[9:12]] + int(r.speaker) / 7)
            for r in corpus.recordings
        ]
        corpus = replace(corpus, recordings=recordings)
    settings = MODEL_SETTINGS[name] | {
        "task": task,
        "cache_folder": shared_cache,
    }
    workspace = train_unevaluated(corpus, tmp_path / "run", **settings)
    model = inference.load(workspace)
    distinct_weights = {read_weights(workspace)}
    removed_speakers = []
    # A training speaker, a validation speaker, and a group with a test speaker.
    requests = [["1001"], ["1002"], ["1003", "1004", "1006", "1007", "1005"]]
    for speakers in requests:
        receipt = model.unlearn(speakers, results=speakers is requests[-1])
        removed_speakers += speakers
        expected = train_reference(corpus, removed_speakers, **settings)
        assert read_weights(workspace) == expected
        assert receipt.model_after == model.model.fingerprint
        distinct_weights.add(expected)
    assert len(distinct_weights) >= 3


@pytest.mark.parametrize(
    "flags", [[], ["--head=svm", "--epochs=1", "--slices=1"]]
)
def test_unlearn_is_exact_for_every_fold_model(tmp_path, flags):
    table = write_study(tmp_path, STUDY_LABELS, 0.25)
    workspace = train_study(table, tmp_path / "run", *flags)
    receipt = inference.load(workspace).unlearn("person3", verify=True)
    assert receipt.verified["same_weights"] and not receipt.verified["traces"]
    assert find_traces("person3", workspace) == ["unlearned.json"]
    lines = [
        line
        for line in table.read_text().splitlines()
        if "person3," not in line
    ]
    table.write_text("\n".join(lines))
    reference = train_study(table, tmp_path / "reference", *flags)
    for name in ("bundle", "folds/0", "folds/4"):
        assert read_weights(workspace / name) == read_weights(reference / name)
        expected_config = bundle.load_bundle(reference / name).config
        assert bundle.load_bundle(workspace / name).config == expected_config
    assert read_results(workspace) == read_results(reference)
    assert read_results(workspace)["speakers"] == 69
    assert (
        "69 held-out speakers" in (workspace / "bundle/README.md").read_text()
    )
    train_study(table, workspace, *flags)
    assert read_weights(workspace) == read_weights(reference)


def test_unlearn_validation_speakers_retrains_early_stopped_slices(
    corpus, train_unevaluated, tmp_path
):
    settings = MODEL_SETTINGS["fcn"] | {"shards": 1, "epochs": 20}
    workspace = train_unevaluated(
        add_validation_split(corpus), tmp_path, **settings
    )
    model = SISAClassifier.from_hparams(workspace)
    receipt = model.unlearn(["1002", "1013"], results=False)
    assert receipt.retrained and receipt.model_before != receipt.model_after


def list_shards(workspace):
    return {path.name.split("-")[0] for path in workspace.glob("checkpoints/*")}


def test_unlearn_drops_empty_shard(
    small_corpus, train_unevaluated, train_reference, tmp_path
):
    settings = {"head": "fcn", "shards": 16, "epochs": 2}
    workspace = train_unevaluated(small_corpus, tmp_path, **settings)
    model = SISAClassifier.from_hparams(workspace)
    original_shards = list_shards(workspace)
    removed_speakers = []
    for speaker in sorted({r.speaker for r in small_corpus.get_split("train")}):
        removed_speakers += model.unlearn(speaker).speakers
        if list_shards(workspace) != original_shards:
            break
    assert len(list_shards(workspace)) == len(original_shards) - 1
    expected = train_reference(small_corpus, removed_speakers, **settings)
    assert read_weights(workspace) == expected


@pytest.mark.parametrize("name", ["ridge", "fcn", "taac"])
def test_unlearn_last_speaker_of_class_removes_the_class(
    small_corpus, train_reference, tmp_path, name
):
    recordings = [
        replace(r, target="rare") if r.speaker == "1001" else r
        for r in small_corpus.recordings
    ]
    corpus = replace(small_corpus, recordings=recordings)
    settings = MODEL_SETTINGS[name]
    workspace = train_workspace(corpus, tmp_path, **settings)
    inference.load(workspace).unlearn("1001")
    expected = train_reference(small_corpus, ["1001"], **settings)
    assert read_weights(workspace) == expected
    assert not any(
        b"rare" in data for data in read_directory(workspace).values()
    )


def test_unlearn_retrains_only_the_speakers_shard(fcn_workspace):
    original_files = set(list_files(fcn_workspace / "checkpoints"))
    assert len(list_shards(fcn_workspace)) > 1
    receipt = SISAClassifier.from_hparams(fcn_workspace).unlearn("1001")
    changed = original_files ^ set(list_files(fcn_workspace / "checkpoints"))
    assert len({name.split("-")[0] for name in changed}) == 1
    deleted = {f"checkpoints/{name}" for name in original_files & changed}
    assert deleted <= set(receipt.deleted)


def test_unlearn_on_other_device_retrains_all_shards(fcn_workspace, tmp_path):
    hardware = get_hardware_name(choose_device())
    assert Workspace(fcn_workspace).record.device == hardware
    migrated = shutil.copytree(fcn_workspace, tmp_path / "migrated")
    Workspace(migrated).update_record(device="cuda: another kind")
    # Simulate the other device's rounding.
    for path in (migrated / "checkpoints").iterdir():
        path.write_bytes(path.read_bytes()[:-4] + bytes(4))
    partial_receipt = inference.load(fcn_workspace).unlearn("1001")
    full_receipt = inference.load(migrated).unlearn("1001")
    assert len(partial_receipt.retrained) < len(full_receipt.retrained)
    assert read_weights(migrated) == read_weights(fcn_workspace)
    assert Workspace(migrated).record.device == hardware
    assert Workspace(fcn_workspace).record.device == hardware


def test_unlearn_updates_model_without_feature_cache(fcn_workspace):
    shutil.rmtree(fcn_workspace / "features")
    receipt = SISAClassifier.from_hparams(fcn_workspace).unlearn("1001")
    assert receipt.model_before != receipt.model_after


@pytest.mark.parametrize("missing_speaker", ["1001", "1003"])
def test_unlearn_recovers_from_missing_feature_file(
    small_corpus, ridge_workspace, train_reference, missing_speaker
):
    for speaker in {"1001", missing_speaker}:
        name = f"speakers/{compute_digest(speaker)}.safetensors"
        (ridge_workspace / name).unlink()
    exit_status = run_cli(
        "unlearn", "--model", ridge_workspace, "--speaker", "1001", "--yes"
    )
    assert exit_status == (missing_speaker == "1003")
    if exit_status:
        train_workspace(small_corpus, ridge_workspace, epochs=2)
    expected = train_reference(small_corpus, ["1001"])
    assert read_weights(ridge_workspace) == expected
    assert find_traces("1001", ridge_workspace) == ["unlearned.json"]


@pytest.mark.parametrize("head", ["ridge", "fcn"])
def test_unlearn_recovers_from_kill_at_any_step(
    trained_workspaces, tmp_path, monkeypatch, head
):
    """Resume from a snapshot taken before each rename and each deletion."""
    workspace = shutil.copytree(trained_workspaces[head], tmp_path / "run")
    snapshots = []

    def wrap_with_snapshot(operation):
        def snapshot_and_call(*args, **kwargs):
            contents = read_directory(workspace)
            if not snapshots or contents != read_directory(snapshots[-1]):
                destination = tmp_path / f"snapshot-{len(snapshots)}"
                snapshots.append(shutil.copytree(workspace, destination))
            return operation(*args, **kwargs)

        return snapshot_and_call

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", wrap_with_snapshot(os.replace))
        patch.setattr(Path, "unlink", wrap_with_snapshot(Path.unlink))
        patch.setattr(shutil, "rmtree", wrap_with_snapshot(shutil.rmtree))
        expected = SISAClassifier.from_hparams(workspace).unlearn("1001")
    fingerprints = set()
    for snapshot in snapshots:
        model = SISAClassifier.from_hparams(snapshot / "bundle")
        fingerprints.add(model.model.fingerprint)
        receipt = model.unlearn("1001")
        assert receipt.model_before == expected.model_before
        assert receipt.retrained == expected.retrained
        assert read_weights(snapshot) == read_weights(workspace)
        assert list_files(snapshot) == list_files(workspace)
        card = (snapshot / "bundle/README.md").read_text()
        assert "not been tested" not in card
        assert find_traces("1001", snapshot) == ["unlearned.json"]
    assert fingerprints == {expected.model_before, expected.model_after}


def test_concurrent_commands_are_serialized(
    small_corpus, fcn_workspace, train_reference
):
    command = [sys.executable, "-m", "speechbrain_privacy", "unlearn", "--yes"]
    command += ["--no-results", "--model", fcn_workspace, "--speaker"]
    speakers = ["1001", "1003"]
    processes = [subprocess.Popen([*command, speaker]) for speaker in speakers]
    assert [process.wait() for process in processes] == [0, 0]
    expected = train_reference(small_corpus, speakers, head="fcn", epochs=2)
    assert read_weights(fcn_workspace) == expected
    first, second = json.loads((fcn_workspace / "unlearned.json").read_text())
    assert first["model_after"] == second["model_before"]


def test_cli_prints_the_stored_receipt(fcn_workspace, capsys):
    rng_state = torch.get_rng_state()
    fingerprint = SISAClassifier.from_hparams(fcn_workspace).model.fingerprint
    command = ["unlearn", "--model", fcn_workspace, "--speaker", "1001"]
    journal_path = fcn_workspace / "unlearned.json"
    for _ in range(2):
        assert run_cli(*command, "--yes", "--json") == 0
        receipt = json.loads(capsys.readouterr().out)
        assert [receipt] == json.loads(journal_path.read_text())
    assert receipt["speakers"] == ["1001"]
    assert receipt["model_before"] == fingerprint
    assert receipt["finished"] >= receipt["requested"] > "2025"
    card = (fcn_workspace / "bundle/README.md").read_text()
    assert receipt["model_after"] in card
    assert torch.equal(torch.get_rng_state(), rng_state)


def test_unlearn_defers_evaluation_to_later_request(ridge_workspace, capsys):
    inference.load(ridge_workspace).unlearn("1001", results=False)
    assert not (ridge_workspace / "results.json").exists()
    assert (
        run_cli("publish", "a/b", "--model", ridge_workspace, "--dry-run") == 1
    )
    assert "--force" in capsys.readouterr().err
    inference.load(ridge_workspace).unlearn("1001")
    fingerprint = bundle.load_bundle(ridge_workspace).fingerprint
    assert read_results(ridge_workspace)["model"] == fingerprint


def test_unlearn_preserves_strength_and_overrides(small_corpus, tmp_path):
    corpus = relabel_corpus(small_corpus, {"neutral": None}, True)
    train_workspace(corpus, tmp_path, "taac", epochs=[1, 1, 1], strength=20)
    model = TAACClassifier.from_hparams(tmp_path, overrides={"threshold": 0.3})
    model.unlearn("1001", results=False)
    model.unlearn("1002")
    assert read_results(tmp_path)["strength"] == 20
    assert model.model.task.threshold == 0.3


def test_restored_job_includes_default_settings(taac_workspace):
    workspace = Workspace(taac_workspace)
    defaults = load_hparams(str(ROOT / "hparams/taac.yaml"), "", "x")[
        "settings"
    ]
    with jobs.open_cross_validator(workspace, {"device": "cpu"}) as validator:
        settings = validator.job.settings
    assert settings["channel_weight"] == defaults.channel_weight


@pytest.mark.parametrize("detach", [False, True])
def test_reprotect_converts_files_of_replaced_model(
    small_corpus, train_unevaluated, tmp_path, key_path, clip_path, detach
):
    workspace = tmp_path / "run"
    train_unevaluated(small_corpus, workspace, fne=WIDE_CODE_FNE, **TAAC)
    model = inference.load(workspace)
    old_path = tmp_path / "old/a.wav"
    model.encrypt(clip_path, old_path, key_path, 25, detach, segments=[(0, 2)])
    model.unlearn("1001")
    with pytest.raises(ModelError, match="protected with model"):
        model.classify(old_path)
    command = ["reprotect", old_path.parent, "-o", tmp_path / "new"]
    assert run_cli(*command, "--key", key_path, "--model", workspace) == 0
    (new_path,) = (tmp_path / "new").glob("*.wav")
    assert new_path.name != "a.wav"
    assert new_path.with_suffix(".age").exists() is detach
    payload = model.model.read_payload(open_audio(new_path))
    assert (payload.strength, payload.windows) == (25, 1)
    command = ["decrypt", tmp_path / "new", "-o", tmp_path / "restored"]
    assert run_cli(*command, "--key", key_path) == 0
    restored_path = tmp_path / "restored/clip.wav"
    assert restored_path.read_bytes() == clip_path.read_bytes()


def test_membership_attack_succeeds_only_before_unlearning(corpus, tmp_path):
    # Random labels can only be memorized.
    recordings = [
        replace(
            r,
            target="a" if compute_digest(r.id)[0] < "8" else "b",
            split="test" if r.speaker > "1008" else "train",
        )
        for r in corpus.recordings
    ]
    corpus = replace(corpus, recordings=recordings)
    workspace = train_workspace(
        corpus,
        tmp_path / "run",
        head="fcn",
        shards=1,
        slices=1,
        epochs=150,
        dropout=0,
        label_smoothing=0,
    )
    table = write_table(tmp_path / "study.csv", corpus)
    members = ["1001", "1002", "1003"]
    command = ["audit", table, "--model", workspace, "--members", *members]
    for is_member in (True, False):
        output_directory = tmp_path / str(is_member)
        assert run_cli(*command, "-o", output_directory) == 0
        result = json.loads((output_directory / "membership.json").read_text())
        assert result["detected"] is is_member
        assert result["auc"] > result["chance"][0]
        SISAClassifier.from_hparams(workspace).unlearn(members, results=False)
