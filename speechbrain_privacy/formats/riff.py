"""Read and write the RIFF chunks of a protected WAV file."""

import os
import struct
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from speechbrain_privacy.utils.errors import ProtectedFileError

SEAL = b"seal"
DATA = b"data"
BLIND = b"blnd"
ANONYMIZED = b"anon"
MAX_SIZE = (1 << 32) - 1
READ_SIZE = 1 << 18
_FMT_CHUNK = b"fmt " + struct.pack("<IHHIIHH", 16, 1, 1, 16000, 32000, 2, 16)
_CHUNK_HEADER = struct.Struct("<4sI")
_MAX_CHUNKS = 64


class Chunk(NamedTuple):
    """A chunk to write."""

    tag: bytes
    data: bytes


class ByteRange(NamedTuple):
    """The offset and size of a chunk's contents, in bytes."""

    start: int
    size: int


class RiffIndex(NamedTuple):
    """A WAV's chunks by tag, and whether their sizes match its length."""

    chunks: dict[bytes, ByteRange]
    is_complete: bool

    def require_complete_file(self, name: object) -> None:
        """Raise ``ProtectedFileError`` for bad sizes or no ``data`` chunk."""
        if not self.is_complete or DATA not in self.chunks:
            raise ProtectedFileError(
                f"{name}: the file is truncated or damaged"
            )


def read_riff_index(stream: BinaryIO) -> RiffIndex | None:
    """Index the chunks of ``stream``; None unless it is 16 kHz 16-bit mono."""
    stream.seek(0)
    header = stream.read(12 + len(_FMT_CHUNK))
    if header[:4] != b"RIFF" or header[8:] != b"WAVE" + _FMT_CHUNK:
        return None
    file_size = stream.seek(0, os.SEEK_END)
    is_complete = int.from_bytes(header[4:8], "little") == file_size - 8
    chunks: dict[bytes, ByteRange] = {}
    position = len(header)
    for _ in range(_MAX_CHUNKS):
        if position + _CHUNK_HEADER.size > file_size:
            break
        stream.seek(position)
        tag, size = _CHUNK_HEADER.unpack(stream.read(_CHUNK_HEADER.size))
        chunks.setdefault(tag, ByteRange(stream.tell(), size))
        position = stream.seek(size, os.SEEK_CUR) + size % 2
        is_complete &= size % 2 == 0 or stream.read(1) == b"\0"
    return RiffIndex(chunks, is_complete and position == file_size)


def read_range(stream: BinaryIO, start: int, size: int) -> Iterator[bytes]:
    """Yield up to ``size`` bytes of ``stream`` from offset ``start``."""
    stream.seek(start)
    while size > 0 and (data := stream.read(min(size, READ_SIZE))):
        size -= len(data)
        yield data


def begin_file(stream: BinaryIO) -> int:
    """Write the WAV header, and return the offset for ``end_chunk``."""
    start = begin_chunk(stream, b"RIFF")
    stream.write(b"WAVE" + _FMT_CHUNK)
    return start


def begin_chunk(stream: BinaryIO, tag: bytes) -> int:
    """Write the header of chunk ``tag``, and return its contents' offset."""
    stream.write(_CHUNK_HEADER.pack(tag, 0))
    return stream.tell()


def end_chunk(stream: BinaryIO, start: int) -> None:
    """Write the size of the chunk at ``start``, and pad it to even length."""
    size = stream.tell() - start
    stream.seek(start - 4)
    stream.write(size.to_bytes(4, "little"))
    stream.seek(start + size)
    stream.write(bytes(size % 2))
