"""Streaming age encryption, from an iterable of chunks to a callback."""

import io
from collections.abc import Callable, Iterable
from typing import Any

import pyrage
from pyrage.x25519 import Identity, Recipient

from speechbrain_privacy.utils.errors import KeyFileError, ProtectedFileError

Sink = Callable[[bytes], object]


def encrypt_stream(
    chunks: Iterable[bytes], sink: Sink, recipients: list[Recipient]
) -> None:
    """Encrypt ``chunks`` to ``recipients``, and pass the result to ``sink``."""
    _StreamAdapter(chunks, sink).run_operation(pyrage.encrypt_io, recipients)


def decrypt_stream(
    chunks: Iterable[bytes],
    sink: Sink,
    identities: list[Identity],
    name: object,
) -> None:
    """Decrypt ``chunks`` into ``sink``. Errors call the input ``name``."""
    adapter = _StreamAdapter(chunks, sink)
    try:
        adapter.run_operation(pyrage.decrypt_io, identities)
    except (pyrage.DecryptError, OSError) as error:
        if getattr(error, "errno", None):  # An I/O error, not a corrupt seal.
            raise
        if "No matching keys" in str(error):
            raise KeyFileError(
                f"{name}: wrong key: the seal was encrypted to another key, "
                "or its header is damaged"
            ) from None
        raise ProtectedFileError(
            f"{name}: the seal is damaged or truncated"
        ) from None


class _StreamAdapter:
    """A reader and writer for pyrage that re-raises its first exception.

    pyrage wraps the exceptions of its reader and writer, and discards one from
    its last write, so a full disk would otherwise go undetected.
    """

    def __init__(self, chunks: Iterable[bytes], sink: Sink) -> None:
        self._chunks = iter(chunks)
        self._sink = sink
        self._buffer = io.BytesIO()
        self._error: BaseException | None = None

    def run_operation(self, operation: Callable[..., None], keys: Any) -> None:
        try:
            operation(self, self, keys)
        finally:
            try:
                if self._error:
                    raise self._error from None
            finally:
                self._error = None  # Its traceback forms a reference cycle.

    def read(self, size: int) -> bytes:
        try:
            if data := self._buffer.read(size):
                return data
            self._buffer = io.BytesIO(next(self._chunks, b""))
            return self._buffer.read(size)
        except BaseException as error:
            self._error = self._error or error
            raise

    def write(self, data: bytes) -> int:
        try:
            self._sink(data)
        except BaseException as error:
            self._error = self._error or error
            raise
        return len(data)
