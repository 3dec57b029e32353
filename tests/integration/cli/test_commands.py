"""Run the commands in this process, and check their output and status."""

import json
from pathlib import Path

import pytest
import soundfile
from support.anonymization import install_converter, install_transcriber
from support.files import list_files, read_directory, write_encoded_audio
from support.pipeline_files import write_speech
from support.runners import run_cli

from speechbrain_privacy.audio.synthesis import synthesize_speech


@pytest.fixture
def run_command(taac_workspace, key_path, tmp_path, monkeypatch, capsys):
    """Run a command, and return its exit status, stdout and stderr."""
    monkeypatch.chdir(tmp_path)

    def run_with_defaults(command, *arguments):
        if command in ("encrypt", "decrypt"):
            arguments += ("--key", key_path)
        if command in ("encrypt", "classify", "demo"):
            arguments += ("--model", taac_workspace)
        return run_cli(command, *arguments), *capsys.readouterr()

    return run_with_defaults


@pytest.fixture
def input_directory(tmp_path):
    directory = tmp_path / "in"
    write_speech(directory / "a.wav", seed=1)
    write_speech(directory / "day 2/é:1.FLAC")
    audio = synthesize_speech(seed=2)
    write_encoded_audio(directory / "a.mp3", audio, "libmp3lame")
    audio = synthesize_speech()
    soundfile.write(directory / "odd.dat", audio, 16000, format="WAV")
    return directory


def test_commands_round_trip_single_file(run_command, clip_path):
    flags = ["-o", "p.wav", "--strength", 12.5]
    assert run_command("encrypt", clip_path, *flags)[0] == 0
    status, stdout, _ = run_command("classify", "p.wav")
    path, label, scores = stdout.rstrip("\n").split("\t")
    assert (status, path) == (0, "p.wav") and f"{label}=" in scores
    record = json.loads(run_command("classify", "p.wav", "--json")[1])
    assert (record["label"], record["windows"]) == (label, 1)
    assert run_command("decrypt", "p.wav", "-o", "restored.wav")[0] == 0
    assert Path("restored.wav").read_bytes() == clip_path.read_bytes()
    status, _, stderr = run_command("decrypt", "p.wav", "-o", "restored.wav")
    assert status == 1 and "restored.wav: already exists" in stderr


@pytest.mark.parametrize("options", [[], ["--detach"]])
def test_commands_round_trip_directory(run_command, input_directory, options):
    flags = ["-o", "out", "--keep-names", *options]
    assert run_command("encrypt", "in", *flags)[0] == 0
    names = [n for n in list_files(Path("out")) if not n.endswith(".age")]
    assert names == ["a.mp3.wav", "a.wav", "day 2/é:1.wav", "odd.wav"]
    status, stdout, stderr = run_command("classify", "out")
    assert (status, len(stdout.splitlines())) == (0, 4)
    assert "error" not in stderr
    assert run_command("decrypt", "out", "-o", "restored")[0] == 0
    assert read_directory(Path("restored")) == read_directory(input_directory)


def test_commands_continue_after_invalid_file(run_command, input_directory):
    Path("in/0-broken.wav").touch()
    Path("in/._a.wav").write_bytes(b"resource fork")
    Path("in/notes.txt").write_text("notes")
    flags = ["-o", "out", "--keep-names"]
    status, _, stderr = run_command("encrypt", "in", *flags)
    assert status == 1 and len(list_files(Path("out"))) == 4
    assert "error: in/0-broken.wav" in stderr
    assert "skipped: in/notes.txt" in stderr
    assert "4 done, 1 failed" in stderr and "._a" not in stderr
    Path("out/a.wav").write_bytes(b"RIFF")
    for arguments in ["classify", "out"], ["decrypt", "out", "-o", "restored"]:
        status, _, stderr = run_command(*arguments)
        assert status == 1
        assert "out/a.wav" in stderr and "3 done, 1 failed" in stderr


def test_command_never_overwrites_its_inputs_or_outputs(
    run_command, input_directory
):
    write_speech("a.wav", 8)
    assert run_command("encrypt", "in/a.wav", "a.wav", "-o", "out")[0] == 0
    assert run_command("decrypt", "out", "-o", "restored")[0] == 0
    assert list_files(Path("restored")) == ["a.wav", "in/a.wav"]
    for index, source in enumerate(["a.wav", "in/a.wav"]):
        assert run_command("encrypt", source, "-o", f"two/{index}.wav")[0] == 0
    status, _, stderr = run_command("decrypt", "two", "-o", "x", "--overwrite")
    assert status == 1 and "would replace" in stderr
    contents_before = read_directory(input_directory)
    assert run_command("encrypt", "in", "-o", "in", "--overwrite")[0] == 1
    assert read_directory(input_directory) == contents_before


def test_encrypt_excludes_output_inside_input(run_command, input_directory):
    flags = ["-o", "in/out", "--overwrite"]
    for _ in range(2):
        assert run_command("encrypt", "in", *flags)[0] == 0
    assert len(list_files(input_directory / "out")) == 4


def test_demo_writes_each_run_to_new_directory(
    run_command, clip_path, monkeypatch
):
    install_converter(monkeypatch)
    install_transcriber(monkeypatch, "my name is Zebedee")
    status, stdout, _ = run_command("demo")
    assert status == 0
    assert "THE PROCESSOR" in stdout and "byte for byte" in stdout
    names = ["protected.wav", "restored.wav", "sample.wav", "spectrograms.png"]
    assert list_files(Path("demo")) == ["anonymized.wav", *names]
    status, stdout, _ = run_command("demo", clip_path, "--all-speakers")
    assert status == 0 and "no names" in stdout
    assert Path("demo-2/restored.wav").read_bytes() == clip_path.read_bytes()
