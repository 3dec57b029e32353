"""A seekable temporary file whose plaintext never reaches the disk."""

import io
import os
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

import pyrage
from pyrage.x25519 import Identity

_BLOCK_BYTES = 1 << 20


class EncryptedSpool:
    """A file kept in ``storage`` as age blocks under an ephemeral key.

    Audio decoders seek, but a seal can only be decrypted sequentially.
    """

    def __init__(self, storage: IO[bytes], name: str) -> None:
        self.name = name
        self.suffix = Path(name).suffix
        self.size = 0
        self._storage = storage
        self._key = Identity.generate()
        self._offsets = [0]
        self._buffer = bytearray()

    def write(self, data: bytes) -> None:
        """Append ``data``. All writes must precede the first read."""
        self._buffer += data
        self.size += len(data)
        while len(self._buffer) >= _BLOCK_BYTES:
            block = bytes(self._buffer[:_BLOCK_BYTES])
            del self._buffer[:_BLOCK_BYTES]
            self._storage.write(pyrage.encrypt(block, [self._key.to_public()]))
            self._offsets.append(self._storage.tell())

    def read_block(self, index: int) -> bytes:
        """Return the plaintext of the block at ``index``."""
        if index + 1 == len(self._offsets):
            return bytes(self._buffer)
        start, end = self._offsets[index : index + 2]
        self._storage.seek(start)
        return pyrage.decrypt(self._storage.read(end - start), [self._key])

    def open(self, mode: str) -> io.BufferedReader:
        """Return a stream of the plaintext, positioned at offset 0."""
        return io.BufferedReader(_SpoolReader(self))


class _SpoolReader(io.RawIOBase):
    def __init__(self, spool: EncryptedSpool) -> None:
        self._spool = spool
        self._position = 0
        self._read_block = lru_cache(maxsize=1)(spool.read_block)

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._spool.size:
            return 0
        index, start = divmod(self._position, _BLOCK_BYTES)
        data = self._read_block(index)[start : start + len(buffer)]
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._spool.size)[whence]
        return self._position

    def readable(self) -> bool:
        return True

    seekable = readable
