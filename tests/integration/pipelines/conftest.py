from dataclasses import replace
from pathlib import Path

import pytest
from support.pipeline_files import write_speech
from support.runners import run_cli, train_workspace

from speechbrain_privacy.crypto.keys import list_recipients


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch, disable_plots):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def small_corpus(corpus):
    """One recording per speaker and emotion, which trains faster."""
    return replace(corpus, recordings=corpus.recordings[::4])


@pytest.fixture(scope="session")
def ridge_workspace(small_corpus, tmp_path_factory):
    """A linear model, which can classify blind files."""
    directory = tmp_path_factory.mktemp("run") / "ridge"
    return train_workspace(small_corpus, directory)


@pytest.fixture
def flat_inputs(working_directory):
    """Write a.wav, b.wav and c.wav into the directory ``in``."""
    for seed, name in enumerate("abc"):
        write_speech(f"in/{name}.wav", 1, seed=seed)


@pytest.fixture
def nested_inputs(working_directory):
    """Three subdirectories, whose two recordings have the same names."""
    for speaker in range(3):
        for index, name in enumerate(["negative.wav", "positive.flac"]):
            write_speech(f"rec/v_{speaker}/{name}", 1, seed=2 * speaker + index)
    return Path("rec")


@pytest.fixture
def run_encrypt(nested_inputs, taac_workspace, key_path, capsys):
    """Run ``encrypt``, by default with a public key, and return its stderr."""
    (public_key,) = list_recipients(key_path)

    def run_command(
        *options, source=nested_inputs, output="out", key=public_key, status=0
    ):
        flags = ["-o", output, "--key", key, "--model", taac_workspace]
        assert run_cli("encrypt", source, *flags, *options) == status
        return capsys.readouterr().err

    return run_command
