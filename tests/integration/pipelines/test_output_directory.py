"""Name the outputs of ``encrypt``, and resume or replace earlier outputs."""

import os
import re
from pathlib import Path

import pytest
from support.files import (
    flip_bit,
    list_files,
    read_directory,
    write_encoded_audio,
)
from support.pipeline_files import delete_cache, read_originals, write_speech

from speechbrain_privacy import PrivacyError, keygen
from speechbrain_privacy.audio.synthesis import synthesize_speech
from speechbrain_privacy.formats.protected_file import RecordingMetadata
from speechbrain_privacy.utils.files import hash_file

OUTPUT = Path("out")


@pytest.mark.parametrize("options", [[], ["--detach"]])
def test_outputs_and_cache_contain_no_input_names(
    nested_inputs, run_encrypt, key_path, options
):
    run_encrypt(*options)
    run_encrypt(*options, output="second")
    paths = list(OUTPUT.iterdir())
    assert len(paths) == 6 * (1 + len(options))
    assert all(re.fullmatch(r"[a-z]{20}\.(wav|age)", p.name) for p in paths)
    assert set(list_files(OUTPUT)).isdisjoint(list_files(Path("second")))
    assert {path.stat().st_mtime for path in paths} == {946728000}
    for directory in OUTPUT, Path(os.environ["XDG_CACHE_HOME"]):
        for contents in read_directory(directory).values():
            assert b"negative" not in contents and b"positive" not in contents
    assert read_originals(OUTPUT, key_path) == read_directory(nested_inputs)


def test_ctimes_follow_name_order(flat_inputs, taac_classifier, key_path):
    taac_classifier.encrypt_folder("in", OUTPUT, key_path, detach=True)
    ctimes = [path.stat().st_ctime_ns for path in sorted(OUTPUT.iterdir())]
    assert ctimes == sorted(ctimes)


def test_single_input_gets_one_random_name(run_encrypt, key_path):
    source = Path("rec/v_0/negative.wav")
    run_encrypt(source=source, output="out/")
    assert "1 done earlier" in run_encrypt(source=source, output="out/")
    expected = {"negative.wav": source.read_bytes()}
    assert read_originals(OUTPUT, key_path) == expected
    assert "negative.wav" not in list_files(OUTPUT)
    delete_cache()
    stderr = run_encrypt(source=source, output="out/", status=1)
    assert "Pass the key file" in stderr
    assert len(list_files(OUTPUT)) == 1


def test_overlapping_sources_give_one_output_per_file(
    nested_inputs, taac_classifier, key_path
):
    sources = ["rec", "rec/v_0", Path("rec/v_1/negative.wav").absolute()]
    taac_classifier.encrypt_folder(sources, OUTPUT, key_path)
    assert len(list_files(OUTPUT)) == 6


@pytest.mark.parametrize("has_journal", [True, False])
def test_overwrite_distinguishes_seals_without_origin(
    nested_inputs, taac_classifier, key_path, monkeypatch, has_journal
):
    with monkeypatch.context() as patch:  # Imitate a version 1 seal.
        patch.setattr(
            RecordingMetadata,
            "from_path",
            lambda path: RecordingMetadata(path, hash_file(path)),
        )
        for site in ("v_0", "v_1"):
            taac_classifier.encrypt_folder(nested_inputs / site, site, key_path)
    taac_classifier.reprotect_folder("v_0", "out", key_path)
    if not has_journal:
        delete_cache()
    with pytest.raises(PrivacyError, match="contains another recording"):
        taac_classifier.reprotect_folder("v_1", "out", key_path, overwrite=True)
    assert read_originals(OUTPUT, key_path) == read_directory(Path("rec/v_0"))


@pytest.mark.parametrize("options", [[], ["--keep-names"]])
def test_new_input_with_same_stem_gets_separate_output(
    nested_inputs, run_encrypt, key_path, options
):
    write_encoded_audio("rec/a.mp3", synthesize_speech(1), "libmp3lame")
    run_encrypt(*options)
    contents_before = read_directory(OUTPUT)
    write_speech("rec/a.wav", 1, seed=9)
    assert "1 done, 0 failed, 7 done earlier" in run_encrypt(*options)
    assert contents_before.items() < read_directory(OUTPUT).items()
    assert len(list_files(OUTPUT)) == 8
    assert read_originals(OUTPUT, key_path) == read_directory(nested_inputs)
    run_encrypt(*options, "--overwrite")
    assert len(list_files(OUTPUT)) == 8
    assert read_originals(OUTPUT, key_path) == read_directory(nested_inputs)


@pytest.mark.parametrize("has_journal", [True, False])
@pytest.mark.parametrize(
    "is_detached, is_emptied", [(True, True), (True, False), (False, False)]
)
def test_resume_rejects_damaged_seal(
    nested_inputs, run_encrypt, key_path, is_detached, is_emptied, has_journal
):
    options = ["--detach"] if is_detached else []
    run_encrypt(*options)
    wav_path = min(OUTPUT.glob("*.wav"))
    seal_path = wav_path.with_suffix(".age") if is_detached else wav_path
    if is_emptied:
        seal_path.write_bytes(b"")
    else:
        flip_bit(seal_path, -5000)
    if not has_journal:
        delete_cache()
    assert seal_path.stem in run_encrypt(*options, key=key_path, status=1)
    for path in {wav_path, seal_path}:
        path.unlink()
    stderr = run_encrypt(*options, key=key_path)
    assert "1 done, 0 failed, 5 done earlier" in stderr
    assert read_originals(OUTPUT, key_path) == read_directory(nested_inputs)


def test_resume_reuses_name_of_orphan_seal(run_encrypt):
    run_encrypt("--detach")
    expected_names = list_files(OUTPUT)
    min(OUTPUT.glob("*.wav")).unlink()
    Path("out/.0123456789abcdef.partial").touch()
    assert "1 done, 0 failed" in run_encrypt("--detach")
    assert list_files(OUTPUT) == expected_names


def test_resume_without_journal_writes_no_duplicate(run_encrypt, key_path):
    run_encrypt()
    contents_before = read_directory(OUTPUT)
    delete_cache()
    assert "Pass the key file" in run_encrypt(status=1)
    assert "6 done earlier" in run_encrypt(key=key_path)
    for options in ("--key", keygen("2.key")), ("--strength", 25):
        assert "6 failed" in run_encrypt(*options, key=key_path, status=1)
    assert read_directory(OUTPUT) == contents_before


@pytest.mark.parametrize("has_journal", [True, False])
def test_overwrite_keeps_other_recording_with_same_name(
    run_encrypt, key_path, has_journal
):
    run_encrypt(source="rec/v_0")
    if not has_journal:
        delete_cache()
    stderr = run_encrypt(
        "--overwrite", source="rec/v_1", key=key_path, status=1
    )
    assert "contains another recording" in stderr
    assert read_originals(OUTPUT, key_path) == read_directory(Path("rec/v_0"))


def test_resume_identifies_renamed_input_from_seal(run_encrypt, key_path):
    run_encrypt()
    delete_cache()
    Path("rec/v_0").rename("rec/v_00")
    assert "0 done, 2 failed" in run_encrypt(key=key_path, status=1)


@pytest.mark.parametrize("change", ["contents", "name"])
def test_changed_input_requires_overwrite(
    nested_inputs, run_encrypt, key_path, change
):
    run_encrypt()
    names_before = list_files(OUTPUT)
    source = Path("rec/v_0/negative.wav")
    if change == "contents":
        flip_bit(source, 999)
    else:
        source.rename("rec/b.wav")
    assert "1 failed, 5 done earlier" in run_encrypt(status=1)
    assert list_files(OUTPUT) == names_before
    run_encrypt("--overwrite")
    assert len(list_files(OUTPUT)) == 6
    assert read_originals(OUTPUT, key_path) == read_directory(nested_inputs)


def test_switch_to_random_names_requires_overwrite(
    nested_inputs, run_encrypt, key_path
):
    run_encrypt("--keep-names")
    stderr = run_encrypt(status=1)
    assert "6 failed" in stderr
    assert "non-random names: out/v_0/negative" in stderr
    run_encrypt("--overwrite")
    assert all(len(path.name) == 24 for path in OUTPUT.rglob("*"))
    assert read_originals(OUTPUT, key_path) == read_directory(nested_inputs)
