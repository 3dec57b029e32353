"""Train TAAC end to end, and resume or protect an existing workspace."""

import os
import shutil
import subprocess
import sys
import time
from dataclasses import replace

import pytest
import torch
from support.datasets import PITCHES
from support.files import ROOT, flip_bit, list_files
from support.runners import (
    build_taac_arguments,
    read_results,
    read_weights,
    run_recipe,
    train_workspace,
)

from speechbrain_privacy.inference import TAACClassifier

pytestmark = pytest.mark.usefixtures("disable_plots")


@pytest.fixture
def train_taac(corpus, whisper_directory, shared_cache, tmp_path):
    def train_taac(
        get_target=lambda recording: recording.target,
        directory=tmp_path / "run",
        **overrides,
    ):
        relabeled = [
            replace(recording, target=get_target(recording))
            for recording in corpus.recordings
        ]
        arguments = build_taac_arguments(
            whisper_directory, directory, cache_folder=shared_cache, **overrides
        )
        run_recipe(replace(corpus, recordings=relabeled), arguments)
        return TAACClassifier.from_hparams(directory), read_results(directory)

    return train_taac


def read_all_files(directory):
    return {
        name: (directory / name).read_bytes() for name in list_files(directory)
    }


def test_taac_reaches_minimum_accuracy(taac_workspace):
    results = read_results(taac_workspace)
    assert results["clear"]["accuracy"] > 0.85
    assert results["protected"]["accuracy"] > 0.7


def test_bundle_contains_no_speaker_id_or_key(taac_workspace):
    text_files = ["README.md", "hyperparams.yaml"]
    directory = taac_workspace / "bundle"
    assert list_files(directory) == [*text_files, "model.safetensors"]
    weights = TAACClassifier.from_hparams(taac_workspace).model.state_dict()
    assert {name.split(".")[0] for name in weights} == {"dfsd", "vpm"}
    speakers = {str(actor) for actor in range(1001, 1016)}
    for name in text_files:
        assert speakers.isdisjoint((directory / name).read_text().split())
    for data in read_all_files(taac_workspace).values():
        assert b"AGE-SECRET" not in data


def test_binary_task_uses_positive_label_and_threshold(
    train_taac, crema_d_directory
):
    classifier, results = train_taac(
        lambda recording: "low" if recording.target == "sadness" else "other",
        positive_label="low",
        threshold=0.4,
    )
    assert results["protected"]["accuracy"] > 0.75
    path = crema_d_directory / "AudioWAV" / "1005_DFA_SAD_XX.wav"
    result = classifier.classify(path)
    assert result.label == "low"
    assert list(result.scores) == ["other", "low"]
    logits = torch.tensor([0.55, 0.45]).log()
    assert classifier.model.task.create_result(logits, 1, True).label == "low"


def test_regression_task_predicts_pitch(train_taac, crema_d_directory):
    classifier, results = train_taac(
        lambda recording: PITCHES[recording.id[9:12]], task="regression"
    )
    assert results["protected"]["mae"] < 50  # Predicting the mean gives 91.
    path = crema_d_directory / "AudioWAV" / "1005_DFA_ANG_XX.wav"
    value = classifier.classify(path).label
    assert value == pytest.approx(330, abs=70)
    values = classifier.classify_file(path)[0]
    assert values.tolist() == [[pytest.approx(value)]]


def test_killed_run_resumes_to_identical_weights(
    corpus,
    crema_d_directory,
    whisper_directory,
    taac_workspace,
    tmp_path,
    capsys,
):
    arguments = build_taac_arguments(
        whisper_directory, tmp_path, data_folder=crema_d_directory
    )
    with subprocess.Popen(
        [sys.executable, ROOT / "recipes/CREMA-D/train.py", *arguments],
        stdout=subprocess.DEVNULL,
        env=os.environ | {"OMP_NUM_THREADS": str(torch.get_num_threads())},
    ) as process:
        while not any(tmp_path.glob("checkpoints/phase1*")):
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
    assert not (tmp_path / "bundle").exists()
    run_recipe(corpus, arguments)
    output = capsys.readouterr().out
    assert "resumes after epoch" in output
    assert "Clear" in output and "Protected" in output
    assert read_weights(tmp_path) == read_weights(taac_workspace)


def test_run_rejects_workspace_with_other_settings_or_data(
    corpus, whisper_directory, taac_workspace, tmp_path
):
    def run_training(directory, corpus, **overrides):
        run_recipe(
            corpus,
            build_taac_arguments(whisper_directory, directory, **overrides),
        )

    workspace = shutil.copytree(taac_workspace, tmp_path / "copy")
    expected_files = read_all_files(workspace)
    with pytest.raises(SystemExit, match="other seed"):
        run_training(workspace, corpus, seed=1)
    relabeled = [replace(r, target=r.target.upper()) for r in corpus.recordings]
    with pytest.raises(SystemExit, match="other recordings"):
        run_training(workspace, replace(corpus, recordings=relabeled))
    assert read_all_files(workspace) == expected_files
    with pytest.raises(SystemExit, match="not a workspace"):
        run_training(tmp_path, corpus)


def test_run_detects_modified_recording_of_same_size(small_corpus, tmp_path):
    first, *others = small_corpus.recordings
    copy = replace(first, path=shutil.copy(first.path, tmp_path / "a.wav"))
    corpus = replace(small_corpus, recordings=[copy, *others])
    train_workspace(corpus, tmp_path / "run")
    flip_bit(copy.path, 999)
    with pytest.raises(SystemExit, match="other recordings"):
        train_workspace(corpus, tmp_path / "run")


def test_later_phases_update_only_their_modules(taac_workspace):
    def find_changed_modules(before, after):
        return {
            ".".join(key.split(".")[1:3])
            for key in after
            if not torch.equal(before[key], after[key])
        }

    phase_1, phase_2, phase_3 = (
        torch.load(path)["modules"]
        for path in sorted(taac_workspace.glob("checkpoints/phase*"))
    )
    expected_modules = {"dfsd.code_scale", "vpm.clear"}
    assert find_changed_modules(phase_1, phase_2) == expected_modules
    assert find_changed_modules(phase_2, phase_3) == {"vpm.protected"}


def test_clip_split_is_disclosed_in_model_card(train_taac, tmp_path):
    _, results = train_taac(split_by="clip", epochs=[2, 1, 1])
    assert results["speakers"] > 10
    assert 20 < results["recordings"] < 55
    card = (tmp_path / "run/bundle/README.md").read_text()
    assert "shares speakers" in " ".join(card.split())
