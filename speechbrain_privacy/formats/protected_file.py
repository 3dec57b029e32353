"""Write a protected file: a waveform and the sealed original."""

import hashlib
import json
import os
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from pyrage.x25519 import Recipient

from speechbrain_privacy.crypto.age import encrypt_stream
from speechbrain_privacy.formats import riff, seal
from speechbrain_privacy.utils.errors import PrivacyError
from speechbrain_privacy.utils.files import (
    Pathlike,
    Readable,
    atomic_write,
    get_file_size,
    hash_file,
)

_AGE_OVERHEAD = 2 << 20  # The header, and 16 bytes per 64 KiB of 4 GiB.


class RecordingMetadata(NamedTuple):
    """A recording, its hash before encoding, and its ``SealManifest`` data."""

    file: Readable
    sha256: str
    folder: str = ""
    segments: tuple[tuple[float, float], ...] | None = None
    channel: int | None = None
    note: str = ""
    origin: str = ""
    file_id: str = ""
    answer: dict[str, Any] | None = None
    group: str = ""
    blind: seal.BlindKey | None = None
    model_source: str = ""
    anonymization: dict[str, Any] | None = None

    @classmethod
    def from_path(cls, path: Path) -> RecordingMetadata:
        """Hash the file at ``path``, so that later changes are detected."""
        return cls(path, hash_file(path), origin=os.path.abspath(path))


def get_seal_path(path: Pathlike) -> Path:
    """Return the path of the detached seal for the WAV at ``path``."""
    return Path(path).with_suffix(".age")


def has_seal(path: Path) -> bool:
    """Return whether the WAV file ``path`` has a seal, in it or beside it."""
    with open(path, "rb") as stream:
        index = riff.read_riff_index(stream)
    is_embedded = index is not None and riff.SEAL in index.chunks
    return is_embedded or get_seal_path(path).exists()


def list_output_paths(target: Pathlike, detach: bool) -> list[Path]:
    """Return the path of the WAV ``target``, and of its seal if ``detach``."""
    if Path(target).suffix.lower() != ".wav":
        raise PrivacyError(f"{target}: a protected file must end in .wav")
    return [Path(target), get_seal_path(target)] if detach else [Path(target)]


def validate_seal_size(source: Readable) -> None:
    """Raise ``PrivacyError`` if a seal of ``source`` cannot fit in a WAV."""
    _validate_wav_size(source, get_file_size(source), 0)


def write_protected_file(
    original: RecordingMetadata,
    target: Pathlike,
    waveform: Iterable[bytes],
    recipients: list[Recipient],
    detach: bool = False,
    overwrite: bool = False,
    last_chunk: riff.Chunk | None = None,
) -> None:
    """Write ``waveform`` and the sealed ``original`` to the WAV ``target``.

    ``waveform`` yields 16-bit little-endian PCM. The seal is encrypted to
    ``recipients``, if any, and is a separate file if ``detach`` is set.
    ``last_chunk`` is a blind file's ciphertext, or an anonymized file's marker.
    Raises ``PrivacyError`` if ``original`` has changed since it was hashed.
    """
    manifest_fields = original._asdict()
    file = manifest_fields.pop("file")
    sha256 = manifest_fields.pop("sha256")
    segments = manifest_fields.pop("segments")
    segments_json = b"" if segments is None else json.dumps(segments).encode()
    with ExitStack() as stack:
        wav = stack.enter_context(atomic_write(target, overwrite))
        streams = [wav]
        riff_start = riff.begin_file(wav)
        chunk_start = riff.begin_chunk(wav, riff.DATA)
        digest = hashlib.sha256()
        for block in waveform:
            digest.update(block)
            wav.write(block)
        riff.end_chunk(wav, chunk_start)
        manifest = seal.SealManifest(
            name=file.name,
            size=get_file_size(file),
            waveform_sha256=digest.hexdigest(),
            segments_size=len(segments_json),
            recipients=sorted(set(map(str, recipients))),
            **manifest_fields,
        )
        archive = seal.generate_archive(file, sha256, manifest, segments_json)
        if detach:
            # The seal is renamed first, so a WAV never exists without it.
            seal_writer = atomic_write(get_seal_path(target), overwrite)
            streams.append(stack.enter_context(seal_writer))
            encrypt_stream(archive, streams[-1].write, recipients)
        elif recipients:
            # The blind key, in the manifest, is shorter than its ciphertext.
            chunk_size = len(last_chunk.data) if last_chunk else 0
            sealed_size = manifest.size + len(segments_json) + chunk_size
            _validate_wav_size(file, sealed_size, wav.tell() + chunk_size)
            chunk_start = riff.begin_chunk(wav, riff.SEAL)
            encrypt_stream(archive, wav.write, recipients)
            riff.end_chunk(wav, chunk_start)
        if last_chunk:
            chunk_start = riff.begin_chunk(wav, last_chunk.tag)
            wav.write(last_chunk.data)
            riff.end_chunk(wav, chunk_start)
        riff.end_chunk(wav, riff_start)
        for stream in streams:  # Syncing now shortens the gap between renames.
            stream.flush()
            os.fsync(stream.fileno())


def _validate_wav_size(name: object, sealed_size: int, other_size: int) -> None:
    seal_size = seal.compute_padded_size(sealed_size) + _AGE_OVERHEAD
    if seal_size + other_size > riff.MAX_SIZE:
        raise PrivacyError(
            f"{name}: too large to seal inside a WAV file, whose limit is "
            "4 GiB; detach the seal (--detach)"
        )
