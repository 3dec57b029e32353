"""Restoring originals from valid, corrupt and crafted seals."""

import gc
import io
import os
import tempfile
from pathlib import Path

import pyrage
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyrage.x25519 import Identity
from support.files import read_chunks, write_chunks

from speechbrain_privacy import PrivacyError, decrypt, keygen
from speechbrain_privacy.crypto import age, keys
from speechbrain_privacy.formats import seal
from speechbrain_privacy.formats.protected_file import (
    RecordingMetadata,
    write_protected_file,
)
from speechbrain_privacy.formats.seal_reader import SealReader
from speechbrain_privacy.utils.errors import KeyFileError, ProtectedFileError
from speechbrain_privacy.utils.files import hash_file

FLOATS = st.floats(-100, 100, width=32)
WAVEFORM_BYTES = 64_000
WAV_HEADER_BYTES = 44


@pytest.fixture
def original_path(tmp_path):
    path = tmp_path / "clip.wav"
    path.write_bytes(os.urandom(128_044))
    return path


@pytest.fixture
def sealed_path(original_path, key_path):
    return seal_file(original_path, key_path).source


def seal_file(path, key_path, **metadata):
    """Seal ``path`` with a random waveform, and return a reader for it."""
    original = RecordingMetadata.from_path(path)._replace(**metadata)
    target = path.with_name("protected.wav")
    waveform = [os.urandom(WAVEFORM_BYTES)]
    recipients = keys.load_recipients(key_path)
    write_protected_file(original, target, waveform, recipients)
    return SealReader(target, keys.load_identities(key_path))


def decrypt_archive(path, key_path):
    identities = keys.load_identities(key_path)
    return pyrage.decrypt(read_chunks(path)[b"seal"], identities)


def assert_decrypt_fails(path, key_path, error=ProtectedFileError, match=None):
    """Assert that the error names ``path``, and that no file is created."""
    expected_files = set(path.parent.iterdir())
    with pytest.raises(error, match=match) as raised:
        decrypt(path, path.with_name("restored"), key_path)
    assert path.stem in str(raised.value)
    assert set(path.parent.iterdir()) == expected_files


@given(
    st.binary(max_size=2000),
    st.none() | st.lists(st.tuples(FLOATS, FLOATS), max_size=3).map(tuple),
    st.none() | st.integers(1, 8),
    st.text(max_size=4000),
    st.booleans(),
)
def test_seal_round_trip(data, segments, channel, note, detach):
    identity = Identity.generate()
    restored = io.BytesIO()
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "é.mp3")
        path.write_bytes(data)
        original = RecordingMetadata.from_path(path)._replace(
            segments=segments, channel=channel, note=note
        )
        target = Path(directory, "protected.wav")
        write_protected_file(
            original, target, [bytes(2)], [identity.to_public()], detach
        )
        metadata = SealReader(target, [identity]).read_original(restored.write)
    assert restored.getvalue() == data
    assert metadata._replace(file=path) == original


@pytest.mark.parametrize(
    "size", [0, 1, 511, 512, 61440, 518656, 518657, 600001]
)
def test_decrypt_restores_sizes_at_padding_boundaries(key_path, tmp_path, size):
    data = os.urandom(size)
    (tmp_path / "original").write_bytes(data)
    path = seal_file(tmp_path / "original", key_path).source
    assert decrypt(path, tmp_path / "restored", key_path).read_bytes() == data
    expected_size = 1 << 20 if size > 518656 else 1 << 19
    assert len(decrypt_archive(path, key_path)) == expected_size


def test_decrypt_rejects_wrong_key(sealed_path, tmp_path):
    other_key_path = tmp_path / "other.key"
    keygen(other_key_path)
    assert_decrypt_fails(sealed_path, other_key_path, KeyFileError, "wrong key")


@pytest.mark.parametrize("end", [0, 20, 44, 1000, 128044, 128100, -70000, -1])
def test_decrypt_rejects_truncated_file(sealed_path, key_path, end):
    sealed_path.write_bytes(sealed_path.read_bytes()[:end])
    assert_decrypt_fails(sealed_path, key_path)


def test_decrypt_rejects_bit_flip_at_any_offset(sealed_path, key_path):
    size = sealed_path.stat().st_size
    seal_start = WAV_HEADER_BYTES + WAVEFORM_BYTES
    header_offsets = [*range(48), *range(seal_start - 2, seal_start + 330)]
    offsets = [*header_offsets, *range(48, size, 9973), size - 2, size - 1]
    with open(sealed_path, "r+b") as stream:
        descriptor = stream.fileno()
        for offset in offsets:
            (value,) = os.pread(descriptor, 1, offset)
            os.pwrite(descriptor, bytes([value ^ (1 << offset % 8)]), offset)
            assert_decrypt_fails(sealed_path, key_path, PrivacyError)
            os.pwrite(descriptor, bytes([value]), offset)


def test_decrypt_ignores_unknown_chunks(sealed_path, key_path, original_path):
    write_chunks(sealed_path, {b"LIST": b"INFOx", **read_chunks(sealed_path)})
    restored = decrypt(sealed_path, sealed_path.with_name("restored"), key_path)
    assert restored.read_bytes() == original_path.read_bytes()


@pytest.mark.parametrize(
    "name, directory", [("../up", ""), ("a", "../up"), ("a", "/tmp"), ("", "b")]
)
def test_get_restored_path_rejects_path_traversal(
    key_path, original_path, monkeypatch, name, directory
):
    def create_manifest(manifest_class=seal.SealManifest, **fields):
        return manifest_class(**fields | {"name": name})

    monkeypatch.setattr(seal, "SealManifest", create_manifest)
    reader = seal_file(original_path, key_path, folder=directory)
    with pytest.raises(ProtectedFileError, match="invalid file name"):
        reader.get_restored_path(Path("p.wav"))


def test_manifest_grows_to_fit_long_path(key_path, original_path):
    directory = "/".join(["\u75c5" * 80] * 15)
    reader = seal_file(original_path, key_path, folder=directory)
    expected_path = Path(directory, "clip.wav")
    assert reader.get_restored_path(Path("p.wav")) == expected_path
    assert reader.read_original().sha256 == hash_file(original_path)
    assert len(decrypt_archive(reader.source, key_path)) == 1 << 19


def test_reading_a_seal_creates_no_reference_cycle(key_path, original_path):
    # Freezing hides all older objects from gc.get_objects.
    gc.freeze()
    gc.disable()
    try:
        seal_file(original_path, key_path).read_original()
        assert age._StreamAdapter not in map(type, gc.get_objects())
    finally:
        gc.enable()
        gc.unfreeze()
