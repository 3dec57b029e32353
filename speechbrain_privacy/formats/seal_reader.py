"""Decrypt a protected file's seal, and restore the original."""

import hashlib
import io
import json
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path, PurePosixPath

from pyrage.x25519 import Identity

from speechbrain_privacy.crypto.age import Sink, decrypt_stream
from speechbrain_privacy.crypto.keys import Keys, list_keys, load_identities
from speechbrain_privacy.crypto.spool import EncryptedSpool
from speechbrain_privacy.formats import riff, seal
from speechbrain_privacy.formats.protected_file import (
    RecordingMetadata,
    get_seal_path,
)
from speechbrain_privacy.utils.errors import ProtectedFileError
from speechbrain_privacy.utils.files import (
    PRIVATE_FILE_MODE,
    Pathlike,
    atomic_write,
    validate_output_path,
)

_MAX_IN_MEMORY_BYTES = 64 << 20


class SealReader:
    """Reads the seal of ``source``: a protected WAV or a detached ``.age``.

    The constructor decrypts only the manifest, with one of ``identities``.
    """

    def __init__(self, source: Pathlike, identities: list[Identity]) -> None:
        self.source = Path(source)
        self._identities = identities
        location = _locate_seal(self.source)
        self.seal_path, self._seal_range, self._waveform_range = location
        self.manifest, self._original_offset = seal.read_manifest(
            self._decrypt, self.seal_path
        )

    @property
    def is_detached(self) -> bool:
        """Whether the seal is a separate file from ``source``."""
        return self.seal_path != self.source

    def get_restored_path(self, relative_path: Path) -> Path:
        """Return where to restore the protected file at ``relative_path``."""
        # Anyone with the public key can create a seal, so validate its path.
        names = [*PurePosixPath(self.manifest.folder).parts, self.manifest.name]
        if any(
            name in ("", "..") or "\0" in name or name != Path(name).name
            for name in names
        ):
            raise ProtectedFileError(
                f"{self.source}: the seal has an invalid file name: {names!r}"
            )
        return relative_path.parent.joinpath(*names)

    def count_recipients(self) -> int:
        """Return the number of X25519 keys in the seal's age header."""
        data = next(_read_file_range(self.seal_path, self._seal_range))
        return data.partition(b"\n---")[0].count(b"\n-> X25519 ")

    def verify_waveform(self) -> None:
        """Raise ``ProtectedFileError`` if the waveform's hash differs."""
        if self._waveform_range:
            digest = hashlib.sha256()
            for data in _read_file_range(self.source, self._waveform_range):
                digest.update(data)
            if digest.hexdigest() != self.manifest.waveform_sha256:
                raise ProtectedFileError(
                    f"{self.source}: the seal does not belong to this "
                    "waveform: the samples are damaged, or the seal is from "
                    "another file"
                )

    def read_original(self, sink: Sink = len) -> RecordingMetadata:
        """Pass the original's bytes to ``sink``, and return its metadata."""
        self.verify_waveform()
        digest = hashlib.sha256()

        def hash_and_forward_chunk(data: bytes) -> None:
            digest.update(data)
            sink(data)

        segments_json = seal.extract_original(
            self._decrypt,
            self.manifest,
            self._original_offset,
            self.seal_path,
            hash_and_forward_chunk,
        )
        try:
            pairs = json.loads(segments_json) if segments_json else ()
            segments = tuple((float(a), float(b)) for a, b in pairs)
        except ValueError, TypeError:
            raise ProtectedFileError(
                f"{self.source}: the sealed segments are not a list of times"
            ) from None
        return RecordingMetadata(
            self.source,
            digest.hexdigest(),
            folder=self.manifest.folder,
            segments=segments if segments_json else None,
            channel=self.manifest.channel,
            note=self.manifest.note,
            origin=self.manifest.origin,
            group=self.manifest.group,
        )

    def restore_original(
        self, target: Pathlike, overwrite: bool, key: Keys
    ) -> None:
        """Write the original to ``target``, never over an input or ``key``."""
        inputs = self.source, get_seal_path(self.source), *list_keys(key)
        validate_output_path(target, overwrite, *inputs)
        with atomic_write(target, overwrite, PRIVATE_FILE_MODE) as stream:
            self.read_original(stream.write)

    def _decrypt(self, sink: Sink) -> None:
        chunks = _read_file_range(self.seal_path, self._seal_range)
        decrypt_stream(chunks, sink, self._identities, self.seal_path)


def decrypt(
    source: Pathlike, target: Pathlike, key: Keys, overwrite: bool = False
) -> Path:
    """Restore the original of a protected file, byte for byte.

    Arguments
    ---------
    source : str or Path
        A protected WAV, or a detached ``.age`` seal on its own.
    target : str or Path
        The file to create. Only its owner can read it.
    key : str, Path or a list of them
        A key file from ``keygen``.
    overwrite : bool
        Whether an existing ``target`` may be replaced.

    Returns
    -------
    Path
        The restored file.
    """
    reader = SealReader(source, load_identities(key))
    reader.restore_original(target, overwrite, key)
    return Path(target)


def is_seal_candidate(path: Path) -> bool:
    """Return whether ``path`` is a WAV, or a detached seal without its WAV."""
    if path.suffix.lower() == ".age":
        return not any(path.with_suffix(s).exists() for s in (".wav", ".WAV"))
    return path.suffix.lower() == ".wav"


def _locate_seal(
    source: Path,
) -> tuple[Path, riff.ByteRange, riff.ByteRange | None]:
    """Return the seal's file, its byte range, and the waveform's range."""
    with open(source, "rb") as stream:
        if stream.read(len(seal.AGE_MAGIC)) == seal.AGE_MAGIC:
            return source, riff.ByteRange(0, source.stat().st_size), None
        index = riff.read_riff_index(stream)
    if index is None:
        raise ProtectedFileError(
            f"{source}: not a protected file, or its header is damaged"
        )
    index.require_complete_file(source)
    waveform_range = index.chunks[riff.DATA]
    if riff.SEAL in index.chunks:
        return source, index.chunks[riff.SEAL], waveform_range
    seal_path = get_seal_path(source)
    if not seal_path.is_file() and riff.ANONYMIZED in index.chunks:
        raise ProtectedFileError(
            f"{source}: no seal in the file, and no {seal_path.name} beside "
            "it: anonymize seals the original only with --key"
        )
    if not seal_path.is_file():
        raise ProtectedFileError(
            f"{source}: no seal in the file, and no {seal_path.name} beside "
            "it: it was never protected, or a tool removed the seal"
        )
    seal_range = riff.ByteRange(0, seal_path.stat().st_size)
    return seal_path, seal_range, waveform_range


def _read_file_range(path: Path, byte_range: riff.ByteRange) -> Iterator[bytes]:
    with open(path, "rb") as stream:
        yield from riff.read_range(stream, *byte_range)


class SealedRecording:
    """A seal's original as a readable file, decrypted when it is opened."""

    def __init__(self, reader: SealReader) -> None:
        self.name = reader.get_restored_path(Path()).name
        self.suffix = Path(self.name).suffix
        self._reader = reader
        self._resources = ExitStack()
        self._spool: EncryptedSpool | None = None

    def __str__(self) -> str:
        return f"{self._reader.source} ({self.name!r})"

    def open(self, mode: str) -> io.BufferedReader:
        """Return a seekable stream of the original's bytes."""
        if self._spool is None:
            storage = self._resources.enter_context(
                tempfile.SpooledTemporaryFile(_MAX_IN_MEMORY_BYTES)
            )
            spool = EncryptedSpool(storage, self.name)
            self._reader.read_original(spool.write)
            self._spool = spool
        return self._spool.open(mode)

    def close(self) -> None:
        """Discard the decrypted copy. The next ``open`` decrypts again."""
        self._spool = None
        self._resources.close()
