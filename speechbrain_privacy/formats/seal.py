"""The seal: an age file that contains the original in a padded tar archive."""

import hashlib
import json
import tarfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import cache
from typing import Any

from speechbrain_privacy.crypto.age import Sink
from speechbrain_privacy.formats.riff import READ_SIZE, read_range
from speechbrain_privacy.utils.errors import PrivacyError, ProtectedFileError
from speechbrain_privacy.utils.files import Readable

VERSION = 2
AGE_MAGIC = b"age-encryption.org/v1"
Decryptor = Callable[[Sink], None]
"""Decrypts one seal from its start, and passes the plaintext to a sink."""
_TAR_BLOCK = tarfile.BLOCKSIZE
_MIN_MANIFEST_BYTES = 3072
_MAX_MANIFEST_BYTES = 1 << 20
_MIN_ARCHIVE_BYTES = 1 << 19  # Padding conceals the size of short clips.
_GIB = 1 << 30


@dataclass(frozen=True)
class BlindKey:
    """The secret key that decrypts the predictions for one blind file."""

    digest: str
    """The hash of the file's ciphertext."""
    key: str = field(repr=False)
    """The serialized SEAL secret key, in base64."""
    step: float
    windows: int


@dataclass(frozen=True)
class SealManifest:
    """The contents of ``seal.json``. The field names are its keys.

    Version 1 has only the fields up to ``segments_size``.
    """

    name: str
    size: int
    waveform_sha256: str
    segments_size: int = 0
    folder: str = ""
    """The original's relative directory, if the output path hides it."""
    channel: int | None = None
    note: str = ""
    """The warnings from decoding the original."""
    recipients: Sequence[str] = ()
    origin: str = ""
    """The original's absolute path, which distinguishes equal file names."""
    file_id: str = ""
    """An ID of the input file that survives a rename, but not a copy."""
    answer: dict[str, Any] | None = None
    """The model's noise-free prediction for the original."""
    group: str = ""
    """The ID of the files that share one payload."""
    blind: BlindKey | None = None
    model_source: str = ""
    """The source that the model was loaded from, for looking up its status."""
    anonymization: dict[str, Any] | None = None
    """For an anonymized file, its payload's ``model`` and ``strength``."""


class _StopDecryption(Exception):
    """Raised by a sink to end decryption early."""


def get_payload_id(waveform_sha256: str) -> str:
    """Return a waveform's ID, prefixed so that spreadsheets keep it as text."""
    return f"p{waveform_sha256[:20]}"


def compute_padded_size(size: int) -> int:
    """Return the size of the archive for ``size`` bytes of contents.

    It is a power of two from 512 KiB to 2 GiB, and a multiple of 1 GiB above.

    Example
    -------
    >>> compute_padded_size(1000) == compute_padded_size(500_000) == 512 * 1024
    True
    """
    size = max(_MIN_MANIFEST_BYTES + size + 5 * _TAR_BLOCK, _MIN_ARCHIVE_BYTES)
    return min(1 << (size - 1).bit_length(), size + -size % _GIB)


def generate_archive(
    source: Readable, sha256: str, manifest: SealManifest, segments_json: bytes
) -> Iterator[bytes]:
    """Yield a seal's plaintext; raise unless ``source`` has hash ``sha256``."""
    text = json.dumps({"version": VERSION, **asdict(manifest)}).encode()
    text = text.ljust(max(_align_to_block(len(text)), _MIN_MANIFEST_BYTES))
    size = manifest.size
    yield _pack_tar_header("seal.json", len(text)) + text
    yield _pack_tar_header("recording" + source.suffix[:16], size)
    digest = hashlib.sha256()
    with source.open("rb") as stream:
        for data in read_range(stream, 0, size):
            digest.update(data)
            yield data
        if digest.hexdigest() != sha256 or stream.read(1):
            raise PrivacyError(f"{source}: the file changed while it was read")
    if segments_json:
        header = _pack_tar_header("segments.json", len(segments_json))
        member = bytes(-size % _TAR_BLOCK) + header + segments_json
        size += len(member)
        yield member
    archive_size = compute_padded_size(size + len(text) - _MIN_MANIFEST_BYTES)
    padding_size = archive_size - 2 * _TAR_BLOCK - len(text) - size
    for remaining in range(padding_size, 0, -READ_SIZE):
        yield bytes(min(remaining, READ_SIZE))


def read_manifest(decrypt: Decryptor, name: object) -> tuple[SealManifest, int]:
    """Return the manifest of the seal ``name``, and the original's offset."""
    prefix = bytearray()

    @cache
    def get_manifest_end() -> int:
        info = tarfile.TarInfo.frombuf(prefix[:_TAR_BLOCK], "utf-8", "replace")
        return _TAR_BLOCK + min(info.size, _MAX_MANIFEST_BYTES)

    def collect_prefix(data: bytes) -> None:
        prefix.extend(data)
        if len(prefix) >= _TAR_BLOCK and len(prefix) >= get_manifest_end():
            raise _StopDecryption

    try:
        with suppress(_StopDecryption):
            decrypt(collect_prefix)
        fields = json.loads(prefix[_TAR_BLOCK : get_manifest_end()])
        if (version := fields["version"]) in (1, VERSION):
            return _parse_manifest(fields), get_manifest_end() + _TAR_BLOCK
    except PrivacyError:
        raise
    except ValueError, KeyError, TypeError, tarfile.TarError:
        raise ProtectedFileError(
            f"{name}: this age file is not the seal of a recording"
        ) from None
    raise ProtectedFileError(
        f"{name}: the seal has format version {version}; "
        "upgrade speechbrain-privacy to open it"
    )


def extract_original(
    decrypt: Decryptor,
    manifest: SealManifest,
    original_offset: int,
    name: object,
    sink: Sink,
) -> bytes:
    """Pass the original's bytes to ``sink``, and return ``segments.json``.

    The entire seal is decrypted, so the padding is authenticated too.
    """
    position = -original_offset  # Offsets here are relative to the original.
    json_offset = _align_to_block(manifest.size) + _TAR_BLOCK
    segments = bytearray()

    def slice_member(data: bytes, start: int, size: int) -> bytes:
        return data[max(start - position, 0) : max(start + size - position, 0)]

    def route_chunk(data: bytes) -> None:
        nonlocal position
        sink(slice_member(data, 0, manifest.size))
        segments.extend(slice_member(data, json_offset, manifest.segments_size))
        position += len(data)

    decrypt(route_chunk)
    if not 0 <= manifest.size <= position:
        raise ProtectedFileError(f"{name}: the seal is incomplete")
    return bytes(segments)


def _parse_manifest(fields: dict[str, Any]) -> SealManifest:
    answer, blind = fields.get("answer"), fields.get("blind")
    return SealManifest(
        name=str(fields["name"]),
        size=int(fields["size"]),
        waveform_sha256=str(fields["waveform_sha256"]),
        segments_size=int(fields["segments_size"]),
        folder=str(fields.get("folder", "")),
        channel=int(fields.get("channel") or 0) or None,
        note=str(fields.get("note", "")),
        recipients=[str(key) for key in fields.get("recipients", ())],
        origin=str(fields.get("origin", "")),
        file_id=str(fields.get("file_id", "")),
        answer=_parse_answer(answer) if answer else None,
        group=str(fields.get("group", "")),
        blind=_parse_key(**blind) if blind else None,
        model_source=str(fields.get("model_source", "")),
        anonymization=_parse_anonymization(fields.get("anonymization")),
    )


def _parse_anonymization(fields: Any) -> dict[str, Any] | None:
    if not fields:
        return None
    return {
        "model": str(fields["model"]),
        "strength": float(fields["strength"]),
    }


def _parse_key(digest: str, key: str, step: float, windows: int) -> BlindKey:
    return BlindKey(str(digest), str(key), float(step), int(windows))


def _parse_answer(fields: dict[str, Any]) -> dict[str, Any]:
    return {
        **{name: str(fields[name]) for name in ("model", "family")},
        "scores": {k: float(v) for k, v in dict(fields["scores"]).items()},
        "windows": int(fields["windows"]),
        "threshold": float(fields.get("threshold", 0.5)),
        "verdict": str(fields.get("verdict", "")),
    }


def _align_to_block(size: int) -> int:
    return size + -size % _TAR_BLOCK


def _pack_tar_header(name: str, size: int) -> bytes:
    member = tarfile.TarInfo(name)
    member.size, member.mode = size, 0o600
    return member.tobuf(tarfile.GNU_FORMAT)
