"""Protect the originals in existing seals again."""

import tempfile
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
import soundfile
from support.files import list_files, read_directory, write_encoded_audio
from support.pipeline_files import read_originals

from speechbrain_privacy import PrivacyError, decrypt, keygen
from speechbrain_privacy.audio.synthesis import synthesize_speech
from speechbrain_privacy.crypto.keys import load_identities
from speechbrain_privacy.crypto.spool import EncryptedSpool
from speechbrain_privacy.formats import seal, seal_reader


def read_manifest(path, key):
    return seal_reader.SealReader(path, load_identities(key)).manifest


@pytest.mark.parametrize("encrypt_options", [[], ["--keep-names"]])
def test_reprotect_randomizes_names_and_resumes(
    nested_inputs, run_encrypt, taac_classifier, key_path, encrypt_options
):
    run_encrypt(*encrypt_options)
    old_names = list_files(Path("out"))
    reprotect_folder = taac_classifier.reprotect_folder
    assert len(reprotect_folder("out", "new", key_path).done) == 6
    assert len(reprotect_folder("out", "new", key_path).earlier) == 6
    assert set(old_names).isdisjoint(list_files(Path("new")))
    assert read_originals("new", key_path) == read_directory(nested_inputs)
    reprotect_folder("out", "named", key_path, keep_names=True)
    assert list_files(Path("named")) == old_names
    assert read_originals("named", key_path) == read_directory(nested_inputs)
    with pytest.raises(PrivacyError, match="never overwritten"):
        reprotect_folder("out", "out", key_path, overwrite=True)


def test_reprotect_writes_no_clear_audio(
    taac_classifier, key_path, tmp_path, monkeypatch
):
    source = Path("a.wav")
    audio = np.c_[synthesize_speech(20, 330), synthesize_speech(20, 80)]
    soundfile.write(source, audio, 16000)
    taac_classifier.encrypt(source, "old.wav", key_path, channel=2)
    original = source.read_bytes()
    source.unlink()
    model, spool_files, snapshots = taac_classifier.model, [], []
    initialize_spool = EncryptedSpool.__init__
    encode_recording = model.encode_recording

    def record_spool_file(spool, file, *args):
        spool_files.append(file)
        initialize_spool(spool, file, *args)

    def snapshot_and_encode(audio_source):
        spool_files[0].seek(0)
        snapshots.append(spool_files[0].read())
        snapshots.extend(read_directory(tmp_path).values())
        return encode_recording(audio_source)

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(seal_reader, "_MAX_IN_MEMORY_BYTES", 1)
    monkeypatch.setattr(EncryptedSpool, "__init__", record_spool_file)
    monkeypatch.setattr(model, "encode_recording", snapshot_and_encode)
    output = taac_classifier.reprotect("old.wav", "new.wav", key_path)
    assert len(snapshots[0]) > 1e6
    assert not any(original[9000:9032] in contents for contents in snapshots)
    assert read_manifest(output, key_path).channel == 2
    restored = taac_classifier.decrypt(output, source, key_path)
    assert restored.read_bytes() == original


def test_reprotect_decodes_format_that_requires_seeking(
    taac_classifier, key_path
):
    write_encoded_audio("a.m4a", synthesize_speech(4), "aac")
    taac_classifier.encrypt("a.m4a", "old.wav", key_path)
    output = taac_classifier.reprotect("old.wav", "new.wav", key_path)
    assert read_manifest(output, key_path).answer["windows"] == 2


@pytest.mark.parametrize("options", [[], ["--segments", "turns.csv"]])
def test_undecodable_input_is_sealed_and_reprotected(
    run_encrypt, taac_classifier, key_path, options
):
    contents = b"from a dictaphone" * 99
    Path("a.dss").write_bytes(contents)
    Path("turns.csv").write_text("start,end\n0,1")
    stderr = run_encrypt(*options, source="a.dss", output="old.wav")
    assert "warning: a.dss: cannot be decoded" in stderr and "sealed" in stderr
    output = taac_classifier.reprotect("old.wav", "new.wav", key_path)
    assert taac_classifier.classify(output).label == "no_speech"
    restored = taac_classifier.decrypt(output, "restored", key_path)
    assert restored.read_bytes() == contents


def test_reprotect_keeps_other_recipients_by_default(
    flat_inputs, taac_classifier, key_path
):
    keys = [key_path, keygen("2.key")]
    taac_classifier.encrypt_folder("in", "out", keys, keep_names=True)
    taac_classifier.reprotect_folder("out", "new", key_path, keep_names=True)
    assert decrypt("new/a.wav", "a", "2.key").read_bytes()[:4] == b"RIFF"
    taac_classifier.reprotect(
        "out/a.wav", "dropped.wav", key_path, drop_other_keys=True
    )
    with pytest.raises(PrivacyError, match="wrong key"):
        decrypt("dropped.wav", "b", "2.key")


def test_reprotect_requires_keys_that_seal_does_not_list(
    flat_inputs, taac_classifier, key_path, monkeypatch
):
    keys = [key_path, keygen("2.key")]
    with monkeypatch.context() as patch:  # Imitate a version 1 seal.
        patch.setattr(
            seal, "asdict", lambda fields: asdict(fields) | {"recipients": []}
        )
        taac_classifier.encrypt("in/a.wav", "old.wav", keys)
    with pytest.raises(PrivacyError, match="2 keys open this seal"):
        taac_classifier.reprotect("old.wav", "new.wav", key_path)
    output = taac_classifier.reprotect("old.wav", "new.wav", keys)
    assert decrypt(output, "a", "2.key")
