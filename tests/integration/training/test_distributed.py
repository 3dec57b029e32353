"""Run recipes and commands as two CPU processes."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import soundfile
import torch
from support.files import ROOT, list_files, read_directory
from support.runners import (
    build_arguments,
    read_results,
    read_weights,
    run_cli,
    train_workspace,
)

from speechbrain_privacy import inference, reveal
from speechbrain_privacy.audio.synthesis import synthesize_speech

pytestmark = pytest.mark.usefixtures("disable_plots")

TORCHRUN = [
    sys.executable,
    "-m",
    "torch.distributed.run",
    "--nproc_per_node=2",
    "--standalone",
    "--local-addr=127.0.0.1",
]


def build_torchrun_command(method, output_directory, **overrides):
    arguments = build_arguments(method, output_directory, **overrides)
    return [*TORCHRUN, ROOT / "recipes/CREMA-D/train.py", *arguments]


def set_rank(monkeypatch, rank):
    """Set the environment that torchrun gives to one of two processes."""
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("RANK", str(rank))
    monkeypatch.setenv("LOCAL_RANK", str(rank))


@pytest.fixture
def input_directory(tmp_path):
    directory = tmp_path / "input"
    directory.mkdir()
    for index in range(12):
        audio = synthesize_speech(1, seed=index)
        soundfile.write(directory / f"{index}.flac", audio, 16000)
    return directory


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "output"


@pytest.fixture
def encrypt_arguments(input_directory, output_directory, key_path):
    return [
        "encrypt",
        input_directory,
        "-o",
        output_directory,
        "--key",
        key_path,
    ]


def test_distributed_sisa_matches_single_process(
    crema_d_directory, sisa_workspace, tmp_path
):
    command = build_torchrun_command(
        "sisa", tmp_path, data_folder=crema_d_directory, head="fcn"
    )
    subprocess.run(command, check=True)
    assert read_weights(tmp_path) == read_weights(sisa_workspace)


@pytest.mark.skipif(sys.platform != "linux", reason="reads PIDs from /proc")
def test_distributed_taac_resumes_after_worker_kill_and_unlearns_exactly(
    crema_d_directory, corpus, tmp_path
):
    workspace = tmp_path / "run"
    overrides = {
        "epochs": [20, 2, 2],
        "batch_size": 32,
        "encoder_lr": 0.003,
        "cache_folder": tmp_path / "features",
    }
    command = build_torchrun_command(
        "taac", workspace, data_folder=crema_d_directory, **overrides
    )
    with subprocess.Popen(command) as launcher:
        while not any(workspace.glob("checkpoints/phase1*")):
            assert launcher.poll() is None
            time.sleep(0.01)
        children = Path(f"/proc/{launcher.pid}/task/{launcher.pid}/children")
        os.kill(int(children.read_text().split()[-1]), signal.SIGKILL)
    assert launcher.returncode
    assert not (workspace / "bundle").exists()
    subprocess.run(command, check=True)
    assert read_results(workspace)["clear"]["accuracy"] > 0.8

    # Without checkpoints, unlearning a test speaker retrains in one process.
    distributed_weights = read_weights(workspace)
    shutil.rmtree(workspace / "checkpoints")
    assert len(inference.load(workspace).unlearn("1005").retrained) == 3
    assert read_weights(workspace) == distributed_weights
    single = train_workspace(corpus, tmp_path / "single", "taac", **overrides)
    assert read_weights(single) != distributed_weights


def test_dp_training_rejects_multiple_processes(corpus, tmp_path, monkeypatch):
    monkeypatch.setattr(
        torch.distributed, "init_process_group", lambda *_, **__: None
    )
    for rank in (0, 1):
        set_rank(monkeypatch, rank)
        with pytest.raises(SystemExit, match="runs as one process"):
            train_workspace(corpus, tmp_path / "run", "taac_dp")
    assert not list_files(tmp_path)


def test_encrypt_shards_files_and_resumes_missing_ones(
    encrypt_arguments,
    input_directory,
    output_directory,
    taac_workspace,
    key_path,
    tmp_path,
    capsys,
):
    arguments = [*encrypt_arguments, "--model", taac_workspace]
    process = subprocess.run(
        [*TORCHRUN, "-m", "speechbrain_privacy", *arguments],
        capture_output=True,
        text=True,
        check=True,
    )
    initial_files = read_directory(output_directory)
    assert len(initial_files) == 12
    assert "12 done" not in process.stderr
    (output_directory / min(initial_files)).unlink()
    assert run_cli(*arguments) == 0
    assert "1 done, 0 failed, 11 done earlier" in capsys.readouterr().err
    resumed_files = read_directory(output_directory)
    assert len(resumed_files) == 12
    assert len(initial_files.items() & resumed_files.items()) == 11
    restored = tmp_path / "restored"
    options = ["-o", restored, "--key", key_path]
    assert run_cli("decrypt", output_directory, *options) == 0
    assert read_directory(restored) == read_directory(input_directory)


def test_blind_commands_shard_files_by_rank(
    encrypt_arguments,
    output_directory,
    small_corpus,
    key_path,
    tmp_path,
    monkeypatch,
):
    """The ranks of these commands do not communicate, so they run serially."""
    workspace = train_workspace(small_corpus, tmp_path / "ridge")
    answers = tmp_path / "answers"
    for arguments, directory in [
        ([*encrypt_arguments, "--blind"], output_directory),
        (["classify", output_directory, "-o", answers], answers),
    ]:
        file_counts = []
        for rank in (0, 1):
            with monkeypatch.context() as patch:
                set_rank(patch, rank)
                assert run_cli(*arguments, "--model", workspace) == 0
            file_counts.append(len(list_files(directory)))
        assert 0 < file_counts[0] < file_counts[1] == 12
    rows = reveal(answers, output_directory, key_path)
    assert all(row["label"] for row in rows)


def test_encrypt_does_not_resume_from_mismatched_outputs(
    encrypt_arguments, input_directory, output_directory, taac_workspace, capsys
):
    arguments = [*encrypt_arguments, "--model", taac_workspace, "--keep-names"]
    assert run_cli(*arguments) == 0
    soundfile.write(input_directory / "0.flac", synthesize_speech(2), 16000)
    shutil.copy(output_directory / "2.wav", output_directory / "1.wav")
    truncated = output_directory / "4.wav"
    truncated.write_bytes(truncated.read_bytes()[:-9])
    expected_files = read_directory(output_directory)
    assert run_cli(*arguments) == 1
    assert "3 failed, 9 done earlier" in capsys.readouterr().err
    assert run_cli(*arguments, "--strength", "25") == 1
    assert "12 failed" in capsys.readouterr().err
    assert read_directory(output_directory) == expected_files
