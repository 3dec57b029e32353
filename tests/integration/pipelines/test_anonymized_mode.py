"""The anonymize command, with doubles for the converter and the transcriber."""

import shlex
import shutil
import stat
import wave
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from support.anonymization import install_converter, install_transcriber
from support.files import (
    list_files,
    read_chunks,
    read_code_blocks,
    read_directory,
)
from support.interviews import ANSWERS, QUESTIONS
from support.pipeline_files import delete_cache, read_columns, read_originals
from support.runners import run_cli

import speechbrain_privacy as privacy
from speechbrain_privacy.audio import read_audio
from speechbrain_privacy.audio.synthesis import synthesize_speech
from speechbrain_privacy.pipelines.file_names import is_random_name
from speechbrain_privacy.utils.files import get_cache_root


@pytest.fixture(autouse=True)
def converter(monkeypatch):
    install_transcriber(monkeypatch, "_ my name is Zebedee")
    return install_converter(monkeypatch)


@pytest.fixture(autouse=True)
def tagged_inputs(working_directory):
    Path("in/visit").mkdir(parents=True)
    samples = synthesize_speech(4.0)[:48000]
    for index, name in enumerate(["in/a.wav", "in/visit/b.flac"]):
        with soundfile.SoundFile(name, "w", 16000, 1) as stream:
            stream.artist = "Zebedee"
            stream.write(samples / (index + 1))
    Path("study.csv").write_text(
        "path,speaker\nin/a.wav,007\nin/visit/b.flac,8"
    )


@pytest.fixture
def run_anonymize(capsys):
    """Run ``anonymize``, and return its standard error."""

    def run_command(*options, source="in", output="out", status=0):
        assert run_cli("anonymize", source, "-o", output, *options) == status
        return capsys.readouterr().err

    return run_command


def test_anonymize_writes_plain_redacted_wav(run_anonymize, converter):
    stderr = run_anonymize("--strength", 2.5)
    paths = list(Path("out").iterdir())
    assert [is_random_name(Path(path.name)) for path in paths] == [True] * 2
    with wave.open(str(paths[0])) as stream:
        assert stream.getparams()[:4] == (1, 2, 16000, 48000)
    assert read_chunks(paths[0]).keys() == {b"data", b"anon"}
    output, name = read_audio(paths[0]), slice(19200, 26000)
    source, _, _, strength = converter.calls[0]
    assert strength == 2.5 and (output[8000:16000] == 1 / 8).all()
    assert source[:16000].any() and not (
        source[name].any() or output[name].any()
    )
    lists = list(get_cache_root().glob("redactions/*/*.csv"))
    assert [read_columns(path)["text"] for path in lists] == [["Zebedee"]] * 2
    assert stat.S_IMODE(lists[0].stat().st_mode) == 0o600
    assert str(lists[0].parent) in stderr and "Zebedee" not in stderr
    assert b"Zebedee" not in b"".join(read_directory(Path("out")).values())
    assert "2 done earlier" in run_anonymize("--strength", 2.5)
    assert len(converter.calls) == 2


def test_later_pass_silences_word_that_first_pass_missed(monkeypatch):
    install_transcriber(monkeypatch, "hello", "_ _ _ Dr. Who")
    privacy.anonymize("in/a.wav", "a.wav", redactions="lists")
    output = read_audio("a.wav")
    assert output[8000:16000].all() and not output[19200:26000].any()
    (path,) = Path("lists").iterdir()
    assert read_columns(path)["pass"] == ["2"]


def test_task_code_has_new_noise_in_each_run(converter):
    for name in "1.wav", "2.wav":
        privacy.anonymize("in/a.wav", name, redact=False)
    first, second = (call[2] for call in converter.calls)
    assert first.shape == (1, 6) and first.sum() == pytest.approx(1, abs=1e-4)
    assert not np.array_equal(first, second)


@pytest.mark.parametrize("options", [[], ["--detach"]])
def test_seal_restores_original_and_resumes_without_journal(
    options, run_anonymize, key_path
):
    options = "--key", key_path, *options
    run_anonymize(*options)
    assert read_originals("out", key_path) == read_directory(Path("in"))
    contents = read_directory(Path("out"))
    delete_cache()
    assert "2 done earlier" in run_anonymize(*options)
    assert "other options" in run_anonymize(*options, "--no-redact", status=1)
    assert "not in this machine's journal" in run_anonymize(status=1)
    assert read_directory(Path("out")) == contents
    run_anonymize(*options, "--no-redact", "--overwrite")
    assert len(list_files(Path("out"))) == len(contents)


def test_overwrite_without_key_keeps_sealed_outputs(run_anonymize, key_path):
    run_anonymize("--key", key_path, "--no-redact")
    contents = read_directory(Path("out"))
    stderr = run_anonymize("--overwrite", "--no-redact", status=1)
    assert "would delete the seal" in stderr
    assert read_directory(Path("out")) == contents


def test_encrypt_rejects_directory_with_anonymized_speech(
    run_anonymize, taac_classifier, key_path
):
    run_anonymize("--key", key_path, "--no-redact", source="in/visit")
    with pytest.raises(privacy.PrivacyError, match="contains anonymized"):
        taac_classifier.encrypt("in/a.wav", "out/a.wav", key=key_path)
    with pytest.raises(privacy.PrivacyError, match="contains anonymized"):
        taac_classifier.encrypt_folder("in", "out", key_path)


def test_ranks_write_each_recording_once(run_anonymize, converter, monkeypatch):
    for rank in "01":
        variables = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": "2"}
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        assert "earlier" not in run_anonymize("--keep-names", "--no-redact")
    assert list_files(Path("out")) == ["a.wav", "visit/b.wav"]
    assert len(converter.calls) == 2


def test_reveal_maps_classify_answers_and_processor_table(key_path):
    privacy.anonymize("in", "out", key_path)
    assert run_cli("classify", "out", "--model", "fast", "-o", "our.csv") == 0
    rows = privacy.reveal("our.csv", "out", key_path, table="study.csv")
    assert [row["speaker"] for row in rows] == ["007", "8"]
    assert {row["answered_by"] for row in rows} == {"processor"}
    assert rows[0]["participant_label"] == rows[0]["label"] != ""
    stem = Path(rows[1]["protected_file"]).stem
    text = f"speaker,clip,phq\n=1+1,{stem}.mp3,12\nx,{stem},3\nx,other.wav,0"
    Path("their.csv").write_text(text)
    with pytest.raises(
        privacy.PrivacyError, match="line 4: 'other.wav' is not"
    ):
        privacy.reveal("their.csv", "out", key_path, "r.csv", "study.csv")
    columns = read_columns("r.csv")
    assert columns["path"] == ["a.wav", "visit/b.flac", "visit/b.flac"]
    assert columns["speaker"] == ["007", "8", "8"]
    assert columns["processor_speaker"] == ["", "'=1+1", "x"]
    assert columns["phq"] == ["", "12", "3"]
    assert columns["note"] == ["no answer", "", ""]
    with pytest.raises(privacy.PrivacyError, match="no column names"):
        privacy.reveal("study.csv", "out", key_path)
    privacy.protected_files("out", key_path, "study.csv", "007", True)
    (remaining,) = get_cache_root().glob("redactions/*/*")
    assert remaining.name.startswith("b.")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--redactions", "out/lists"], "would put the removed words in out"),
        (["--strength", "10"], "strength must be a number from 0 to 4"),
        (["--detach"], "--detach needs --key"),
        (["--redact-list", "study.csv", "--no-redact"], "not both"),
        (["--redact-list", "missing.txt"], "missing.txt: No such file"),
    ],
)
def test_anonymize_rejects_invalid_options(options, cause, run_anonymize):
    assert cause in run_anonymize(*options, status=1)
    assert not Path("out").exists()


def test_anonymize_continues_after_invalid_inputs(run_anonymize, key_path):
    run_anonymize("--no-redact", source="in/a.wav", output="done.wav")
    shutil.copy("done.wav", "in")
    Path("in/broken.wav").write_bytes(b"RIFF")
    soundfile.write("in/silent.wav", np.zeros(8000), 16000)
    stderr = run_anonymize("--keep-names", status=1)
    assert "error: in/done.wav: is already anonymized" in stderr
    assert "error: in/broken.wav" in stderr
    assert "in/silent.wav: no speech found" in stderr
    assert list_files(Path("out")) == ["a.wav", "silent.wav", "visit/b.wav"]
    with pytest.raises(privacy.PrivacyError, match="only with --key"):
        privacy.decrypt("done.wav", "back.wav", key_path)
    options = "--overwrite", "--no-redact"
    paths = {"source": "in/visit/b.flac", "output": "in/a.wav"}
    assert "never overwritten" in run_anonymize(*options, **paths, status=1)


@pytest.mark.parametrize(
    ("options", "expected_levels"),
    [
        ({}, [1, 2]),
        ({"segments": ANSWERS}, [0, 1]),
        ({"segments": ANSWERS, "all_speakers": True}, [2, 1]),
        ({"interviewer": True}, [0, 1]),
    ],
)
def test_options_select_speakers(options, expected_levels, interviews):
    if "interviewer" in options:
        options = {"interviewer": interviews.sample}
    source = interviews.directory / "p0.wav"
    privacy.anonymize(source, "a.wav", redact=False, **options)
    output = read_audio("a.wav") * 8
    levels = [
        np.median([output[int(a * 16000) : int(b * 16000)] for a, b in spans])
        for spans in (QUESTIONS, ANSWERS)
    ]
    assert levels == expected_levels


def test_module_keeps_shape_lengths_and_padding():
    wavs = torch.from_numpy(read_audio("in/a.wav")).repeat(2, 1)
    output, lengths = privacy.Anonymizer()(wavs, torch.tensor([1, 0.75]))
    assert output.shape == wavs.shape and lengths.tolist() == [1, 0.75]
    assert (output[:, 8000:16000] == 1 / 8).all()
    assert not output[:, 19200:26000].any()
    assert output[0, 36000:].any() and not output[1, 36000:].any()


def test_documented_commands_round_trip(key_path):
    Path("in").rename("recordings")
    shutil.copy(key_path, "owner.key")
    (script,) = read_code_blocks("docs/anonymization.md", "sh")
    for line in script.splitlines():
        assert run_cli(*shlex.split(line, comments=True)[1:]) == 0
    assert read_columns("named.csv")["path"] == ["a.wav", "visit/b.flac"]
    assert read_directory(Path("originals")) == read_directory(
        Path("recordings")
    )
