"""Each recording has a single noisy payload, across runs and interfaces."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.files import list_files, read_directory
from support.pipeline_files import delete_cache, read_payloads, write_speech
from support.runners import run_cli

from speechbrain_privacy import PrivacyError
from speechbrain_privacy.crypto.keys import list_recipients
from speechbrain_privacy.formats.journal import Journal
from speechbrain_privacy.formats.ledger import purge_recordings
from speechbrain_privacy.pipelines import job_runner
from speechbrain_privacy.utils.files import get_cache_root, hash_file
from speechbrain_privacy.utils.hashing import compute_digest

pytestmark = pytest.mark.usefixtures("flat_inputs")


def assert_cache_has_only_second_hash(purged_hash, retained_hash):
    cache = repr(read_directory(get_cache_root()))
    assert purged_hash not in cache
    assert compute_digest(purged_hash) not in cache
    assert retained_hash in cache
    assert compute_digest(retained_hash) in cache


def test_copy_at_other_path_reuses_payload(taac_classifier, key_path):
    shutil.copytree("in", "in/backup")
    taac_classifier.encrypt_folder("in", "out", key_path)
    assert len(list_files(Path("out"))) == 6
    assert len(read_payloads("out")) == 3


def test_every_interface_reuses_payload(taac_classifier, key_path):
    taac_classifier.encrypt_folder("in", "first", key_path)
    taac_classifier.encrypt_folder("in", "second", key_path, detach=True)
    taac_classifier.encrypt_folder("in", "second", key_path, overwrite=True)
    taac_classifier.encrypt("in/a.wav", "third/a.wav", key_path)
    delete_cache()
    taac_classifier.reprotect_folder("first", "fourth", key_path)
    assert len(read_payloads("first", "second", "third", "fourth")) == 3


def test_encrypt_rebuilds_ledger_from_outputs(taac_classifier, key_path):
    taac_classifier.encrypt_folder("in", "out", key_path)
    delete_cache()
    shutil.copytree("in", "in/backup")
    assert len(taac_classifier.encrypt_folder("in", "out", key_path).done) == 3
    assert len(read_payloads("out")) == 3


@pytest.mark.parametrize("has_private_key", [False, True])
def test_overwrite_reuses_payloads_missing_from_ledger(
    taac_classifier, key_path, has_private_key
):
    key = key_path if has_private_key else list_recipients(key_path)
    taac_classifier.encrypt_folder("in", "out", key)
    expected = read_payloads("out")
    shutil.rmtree(get_cache_root() / "payloads")
    taac_classifier.encrypt_folder("in", "out", key, overwrite=True)
    assert read_payloads("out") == expected


def test_encrypt_reuses_payloads_of_other_users(taac_classifier, key_path):
    taac_classifier.encrypt_folder("in", "out", key_path)
    taac_classifier.encrypt("in/a.wav", "named/a.wav", key_path)
    delete_cache()
    taac_classifier.encrypt("in/a.wav", "named/a.wav", key_path, overwrite=True)
    shutil.copy("in/b.wav", "copy.wav")
    taac_classifier.encrypt_folder("copy.wav", "out", key_path)
    assert len(read_payloads("out", "named")) == 3


def test_other_strength_creates_new_payload_with_warning(
    taac_classifier, key_path, capsys
):
    flags = ["--key", key_path, "--model", taac_classifier.source]
    assert run_cli("encrypt", "in", "-o", "first", *flags) == 0
    assert "recording(s)" not in capsys.readouterr().err
    flags += ["--strength", 25]
    assert run_cli("encrypt", "in", "-o", "second", *flags) == 0
    assert "3 recording(s)" in capsys.readouterr().err
    assert len(read_payloads("first", "second")) == 6


@pytest.mark.parametrize("outputs", [["out", "out"], ["first", "second"]])
def test_concurrent_runs_share_one_payload(taac_classifier, key_path, outputs):
    def encrypt_inputs(output):
        taac_classifier.encrypt_folder("in", output, key_path, one_release=True)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(encrypt_inputs, outputs))
    assert len(read_payloads(*outputs)) == 1
    assert all(len(list_files(Path(output))) == 3 for output in outputs)


def test_encrypt_rejects_second_payload_for_group_member(
    taac_classifier, key_path
):
    sources = ["in/a.wav", "in/b.wav"]
    taac_classifier.encrypt_folder(sources, "first", key_path, one_release=True)
    with pytest.raises(PrivacyError, match="earlier shared release"):
        taac_classifier.encrypt_folder(
            "in", "second", key_path, one_release=True
        )
    assert not Path("second").exists()
    with pytest.raises(PrivacyError, match="earlier shared release"):
        taac_classifier.encrypt("in/a.wav", "single.wav", key_path)


def test_interrupted_overwrite_resumes_with_same_payload(
    taac_classifier, key_path, monkeypatch
):
    options = {"one_release": True, "overwrite": True}
    taac_classifier.encrypt_folder("in", "out", key_path, **options)
    old_payloads = read_payloads("out")
    write_output, written_paths = job_runner.write_output, []

    def interrupt_second_write(*arguments):
        if written_paths:
            raise KeyboardInterrupt
        written_paths.extend(write_output(*arguments))
        return written_paths

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(job_runner, "write_output", interrupt_second_write)
        taac_classifier.encrypt_folder("in", "out", key_path, 20, **options)
    new_payloads = read_payloads("out") - old_payloads
    assert len(new_payloads) == 1
    taac_classifier.encrypt_folder("in", "out", key_path, 20, **options)
    assert read_payloads("out") == new_payloads


def test_write_order_is_independent_of_file_size(
    taac_classifier, key_path, monkeypatch
):
    write_speech("in/long.wav", 2)
    monkeypatch.setattr(job_runner, "_MAX_SHORT_FILE_BYTES", 40_000)
    path_hashes, append_entry = [], Journal.append_entry

    def record_entry(journal, name, entry):
        path_hashes.append(entry.restored_path_hash)
        append_entry(journal, name, entry)

    monkeypatch.setattr(Journal, "append_entry", record_entry)
    indices = set()
    for attempt in range(100):  # An index is missed with probability 1e-12.
        path_hashes.clear()
        output = f"out{attempt}"
        taac_classifier.encrypt_folder("in", output, key_path, detach=True)
        indices.add(path_hashes.index(compute_digest("long.wav")))
        if len(indices) == 4:
            break
    assert indices == {0, 1, 2, 3}


@pytest.mark.parametrize("is_deleted", [False, True])
def test_purge_recordings_deletes_hashes(taac_classifier, key_path, is_deleted):
    taac_classifier.encrypt_folder("in", "out", key_path)
    hashes = [hash_file(Path("in", name)) for name in ("a.wav", "b.wav")]
    if is_deleted:
        Path("in/a.wav").unlink()
    purge_recordings([Path("in/a.wav")])
    assert_cache_has_only_second_hash(*hashes)


def test_reveal_purges_speaker_from_cache(taac_classifier, key_path):
    taac_classifier.encrypt_folder("in", "out", key_path)
    hashes = [hash_file(Path("in", name)) for name in ("a.wav", "b.wav")]
    shutil.rmtree("in")
    Path("study.csv").write_text("path,speaker\nin/a.wav,1\nin/b.wav,2")
    flags = ["--protected", "out", "--key", key_path, "--table", "study.csv"]
    assert run_cli("reveal", *flags, "--speaker", 1, "--purge-cache") == 0
    assert_cache_has_only_second_hash(*hashes)


def test_copies_share_payload_with_unwritable_cache(
    taac_classifier, key_path, monkeypatch
):
    monkeypatch.setenv("XDG_CACHE_HOME", os.path.abspath("in/a.wav"))
    shutil.copy("in/a.wav", "in/copy.wav")
    assert len(taac_classifier.encrypt_folder("in", "out", key_path).done) == 4
    assert len(read_payloads("out")) == 3
