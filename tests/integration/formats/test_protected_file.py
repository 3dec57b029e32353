"""Writing protected files with a trained model, and restoring originals."""

import io
import os
import shutil
import stat
import subprocess
import tarfile
from functools import partial

import pytest
from support.files import (
    flip_bit,
    list_files,
    read_chunks,
    read_directory,
    write_chunks,
    write_encoded_audio,
)

from speechbrain_privacy import PrivacyError, decrypt, keygen
from speechbrain_privacy.audio.synthesis import synthesize_speech
from speechbrain_privacy.formats import seal
from speechbrain_privacy.utils.errors import KeyFileError, ProtectedFileError


@pytest.fixture
def encrypt(taac_classifier, key_path):
    return partial(taac_classifier.encrypt, key=key_path)


def assert_decrypt_fails(path, key_path, match):
    """Assert that the error names ``path``, and that no file is created."""
    expected_files = list_files(path.parent)
    with pytest.raises(ProtectedFileError, match=match) as raised:
        decrypt(path, path.with_name("restored"), key_path)
    assert path.stem in str(raised.value)
    assert list_files(path.parent) == expected_files


@pytest.mark.parametrize(
    "name, codec",
    [
        ("a.wav", "pcm_s24le"),
        ("a.flac", "flac"),
        ("a.mp3", "libmp3lame"),
        ("a.m4a", "aac"),
        ("a.opus", "libopus"),
        ("a b é.webm", "libopus"),
    ],
)
def test_decrypt_restores_exact_bytes_of_any_codec(
    taac_classifier, encrypt, key_path, tmp_path, name, codec
):
    source = write_encoded_audio(tmp_path / name, synthesize_speech(2), codec)
    path = encrypt(source, tmp_path / "p.wav")
    assert taac_classifier.classify(path).windows == 1
    restored = taac_classifier.decrypt(path, tmp_path / "restored", key_path)
    assert restored.read_bytes() == source.read_bytes()
    assert stat.S_IMODE(restored.stat().st_mode) == 0o600


@pytest.mark.skipif(not shutil.which("age"), reason="age is not installed")
@pytest.mark.parametrize("detach", [False, True])
def test_age_cli_decrypts_seal(encrypt, key_path, clip_path, tmp_path, detach):
    path = encrypt(clip_path, tmp_path / "p.wav", detach=detach)
    if detach:
        ciphertext = (tmp_path / "p.age").read_bytes()
    else:
        ciphertext = read_chunks(path)[b"seal"]
    command = ["age", "-d", "-i", key_path]
    plaintext = subprocess.check_output(command, input=ciphertext)
    with tarfile.open(fileobj=io.BytesIO(plaintext)) as archive:
        assert archive.getnames() == ["seal.json", "recording.wav"]
        recording = archive.extractfile("recording.wav").read()
    assert recording == clip_path.read_bytes()


def test_each_recipient_can_decrypt(encrypt, key_path, clip_path, tmp_path):
    public_key = keygen(tmp_path / "second.key")
    path = encrypt(clip_path, tmp_path / "p.wav", key=[key_path, public_key])
    for index, key in enumerate([key_path, tmp_path / "second.key"]):
        restored = decrypt(path, tmp_path / str(index), key)
        assert restored.read_bytes() == clip_path.read_bytes()
    with pytest.raises(KeyFileError, match="public key can only encrypt"):
        decrypt(path, tmp_path / "x", public_key)


def test_detached_seal_decrypts_with_or_without_its_wav(
    encrypt, key_path, clip_path, tmp_path
):
    expected = clip_path.read_bytes()
    path = encrypt(clip_path, tmp_path / "p.wav", detach=True)
    assert list(read_chunks(path)) == [b"data"]
    assert decrypt(path, tmp_path / "a", key_path).read_bytes() == expected
    seal_path = (tmp_path / "p.age").rename(tmp_path / "q.age")
    assert decrypt(seal_path, tmp_path / "b", key_path).read_bytes() == expected
    assert_decrypt_fails(path, key_path, "no seal")


def test_decrypt_rejects_seal_of_another_waveform(
    encrypt, key_path, clip_path, protected_path
):
    path = encrypt(clip_path, clip_path.with_name("other.wav"), strength=25)
    other_seal = read_chunks(protected_path)[b"seal"]
    write_chunks(path, {**read_chunks(path), b"seal": other_seal})
    assert_decrypt_fails(path, key_path, "does not belong")


def test_encrypt_rejects_input_modified_after_encoding(
    taac_classifier, encrypt, clip_path, monkeypatch
):
    encode = taac_classifier.model.encode_recording

    def encode_and_modify(source):
        output = encode(source)
        status = clip_path.stat()
        flip_bit(clip_path, 9999)
        os.utime(clip_path, ns=(status.st_atime_ns, status.st_mtime_ns))
        return output

    monkeypatch.setattr(
        taac_classifier.model, "encode_recording", encode_and_modify
    )
    with pytest.raises(PrivacyError, match="clip.wav: the file changed"):
        encrypt(clip_path, clip_path.with_name("p.wav"))
    assert list_files(clip_path.parent) == ["clip.wav"]


def test_overwrite_replaces_only_protected_files(encrypt, clip_path, tmp_path):
    shutil.copy(clip_path, tmp_path / "other.wav")
    (tmp_path / "secret.age").write_bytes(seal.AGE_MAGIC)
    expected_files = read_directory(tmp_path)
    for name in ("other.wav", "secret.wav"):
        with pytest.raises(FileExistsError, match="never overwritten"):
            encrypt(clip_path, tmp_path / name, detach=True, overwrite=True)
    assert read_directory(tmp_path) == expected_files


def test_encrypt_rejects_oversized_input_before_decoding(encrypt, tmp_path):
    with open(tmp_path / "huge.wav", "wb") as stream:
        stream.truncate(3 << 30)
    with pytest.raises(PrivacyError, match="huge.wav.*--detach"):
        encrypt(tmp_path / "huge.wav", tmp_path / "p.wav")


def test_outputs_require_overwrite_and_never_replace_inputs(
    encrypt, key_path, clip_path, protected_path
):
    paths = key_path, clip_path, protected_path
    expected = {path: path.read_bytes() for path in paths}
    link_path = clip_path.with_name("link.wav")
    link_path.symlink_to(clip_path)
    for operation in (
        lambda: encrypt(clip_path, protected_path),
        lambda: encrypt(clip_path, clip_path, overwrite=True),
        lambda: encrypt(link_path, clip_path, overwrite=True),
        lambda: decrypt(protected_path, clip_path, key_path),
        lambda: decrypt(
            protected_path, protected_path, key_path, overwrite=True
        ),
        lambda: decrypt(protected_path, key_path, key_path, overwrite=True),
        lambda: keygen(key_path),
    ):
        with pytest.raises(FileExistsError):
            operation()
    assert {path: path.read_bytes() for path in paths} == expected
    encrypt(clip_path, protected_path, overwrite=True)
    assert protected_path.read_bytes() != expected[protected_path]


@pytest.mark.parametrize("detach", [False, True])
def test_interrupted_encrypt_leaves_no_files(
    encrypt, clip_path, monkeypatch, detach
):
    def read_and_interrupt(*_):
        yield b"started"
        raise KeyboardInterrupt

    monkeypatch.setattr(seal, "read_range", read_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        encrypt(clip_path, clip_path.with_name("p.wav"), detach=detach)
    assert list_files(clip_path.parent) == ["clip.wav"]
