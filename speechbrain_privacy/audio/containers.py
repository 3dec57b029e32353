"""Split concatenated audio files, and open each as an FFmpeg container."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import BinaryIO

import av
from av.container import InputContainer

from speechbrain_privacy.audio.samples import validate_duration
from speechbrain_privacy.utils.errors import AudioError, UndecodableError
from speechbrain_privacy.utils.files import Readable

# A playlist references other files or URLs. With no protocol allowed, FFmpeg
# can read only the stream that is passed to it.
_NO_PROTOCOLS = {"protocol_whitelist": "none"}
_G711_OPTIONS = {"sample_rate": "8000"}  # FFmpeg would assume 44.1 kHz.
_RAW_PCM_FORMAT = re.compile(r"[suf]\d+([lb]e)?")
G711_SUFFIXES = {
    **dict.fromkeys([".ul", ".ulaw", ".mulaw", ".pcmu"], ".ul"),
    **dict.fromkeys([".al", ".alaw", ".pcma"], ".al"),
}
"""Maps each suffix of headerless G.711 to the one that FFmpeg recognizes."""
_LFS_POINTER = b"version https://git-lfs"
_ID3_HEADER = rb"ID3[\x02-\x04]\0.[\0-\x7f]{4}(?:[A-Z][A-Z0-9]{2}|\0{3})"
# Per format: the first file's signature, and an appended file's if it differs.
_SIGNATURES = [
    (re.compile(first, re.S), re.compile(appended or first, re.S))
    for first, appended in [
        (rb"OggS\0\x02\0{8}", None),
        (rb"RIFF....WAVE(?:fmt |JUNK|bext|LIST)", None),
        (rb"fLaC[\0\x80]\0\0\x22", None),
        (rb"\x1a\x45\xdf\xa3.{1,8}\x42\x86\x81\x01", None),
        (rb"FORM....AIF[FC]", None),
        (rb"caff\0\x01\0\0desc", None),
        (rb"\0\0\0.ftyp[ -~]{4}", None),
        (rb"\x30\x26\xb2\x75\x8e\x66\xcf\x11", None),  # WMA
        (rb"ID3|\xff[\xe0-\xff]", _ID3_HEADER),
    ]
]
_MAX_SIGNATURE_BYTES = 32
_MIN_PART_BYTES = 256  # Closer signatures are the tracks of one Ogg file.
_SCAN_BYTES = 1 << 20


class StreamSlice(io.RawIOBase):
    """A file object for bytes ``start`` to ``end`` of ``stream``."""

    def __init__(
        self, stream: BinaryIO, start: int, end: int, suffix: str
    ) -> None:
        self._stream, self._start, self._suffix = stream, start, suffix
        self._position = 0
        self.size = end - start
        self.name = "recording" + G711_SUFFIXES.get(suffix.lower(), suffix)

    def reopen(self) -> StreamSlice:
        """Return a slice of the same bytes, with an independent position."""
        end = self._start + self.size
        return StreamSlice(self._stream, self._start, end, self._suffix)

    def read(self, size: int = -1) -> bytes:
        """Return up to ``size`` bytes, and advance the position."""
        data = self.read_at(self._position, self.size if size < 0 else size)
        self._position += len(data)
        return data

    def read_at(self, offset: int, size: int) -> bytes:
        """Return up to ``size`` bytes at ``offset``; keep the position."""
        self._stream.seek(self._start + min(offset, self.size))
        return self._stream.read(max(min(size, self.size - offset), 0))

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        """Set and return the position, ``offset`` bytes from ``whence``."""
        self._position = max(offset + (0, self._position, self.size)[whence], 0)
        return self._position

    def readable(self) -> bool:
        """Return True, where ``RawIOBase`` returns False."""
        return True

    seekable = readable


@contextmanager
def split_concatenated_files(file: Readable) -> Iterator[list[StreamSlice]]:
    """Open ``file``, and yield a slice for each audio file that it contains."""
    with file.open("rb") as stream:
        header = stream.read(_MAX_SIGNATURE_BYTES)
        if not header:
            raise AudioError(f"{file}: the file is empty")
        if header.startswith(_LFS_POINTER):
            raise AudioError(
                f"{file}: this is a Git LFS pointer, not audio; "
                "run 'git lfs pull' to fetch the recording"
            )
        offsets = [0]
        for first, appended in _SIGNATURES:
            if first.match(header):
                for offset in _find_offsets(appended, stream):
                    if offset - offsets[-1] >= _MIN_PART_BYTES:
                        offsets.append(offset)
        spans = pairwise([*offsets, stream.seek(0, os.SEEK_END)])
        yield [StreamSlice(stream, *span, file.suffix) for span in spans]


def open_container(part: StreamSlice, name: object) -> InputContainer:
    """Open ``part``, or raise ``AudioError``. The caller closes the result."""
    try:
        container = av.open(part, "r", container_options=_NO_PROTOCOLS)
        if container.format.name in ("mulaw", "alaw"):
            container.close()
            options = _NO_PROTOCOLS | _G711_OPTIONS
            container = av.open(part.reopen(), "r", container_options=options)
    except av.FFmpegError as error:
        raise create_decode_error(name, error.strerror) from None
    try:
        if not container.streams.audio:
            raise UndecodableError(name, "the file has no audio stream")
        if _RAW_PCM_FORMAT.fullmatch(container.format.name):
            raise UndecodableError(
                name, "raw PCM has no sample rate; convert it to WAV"
            )
        validate_duration((container.duration or 0) / av.time_base, name)
    except AudioError:
        container.close()
        raise
    return container


def create_decode_error(name: object, cause: str | None) -> UndecodableError:
    """Return the error for a file ``name`` that FFmpeg fails to decode."""
    return UndecodableError(name, f"cannot be decoded as audio ({cause})")


def _find_offsets(pattern: re.Pattern, stream: BinaryIO) -> Iterator[int]:
    for start in range(0, stream.seek(0, os.SEEK_END), _SCAN_BYTES):
        stream.seek(start)
        data = stream.read(_SCAN_BYTES + _MAX_SIGNATURE_BYTES)
        yield from (start + match.start() for match in pattern.finditer(data))
