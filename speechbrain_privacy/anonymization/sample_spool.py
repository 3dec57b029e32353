"""Keep a recording's samples for several passes, in constant memory."""

import tempfile
import weakref
from collections.abc import Iterable, Iterator

import numpy as np

from speechbrain_privacy.audio.samples import SAMPLE_RATE
from speechbrain_privacy.crypto.spool import EncryptedSpool

_MAX_IN_MEMORY_BYTES = 8 << 20
_BLOCK_BYTES = 10 * SAMPLE_RATE * np.dtype(np.float32).itemsize


class SampleSpool:
    """The samples of ``blocks``, which reach the disk only encrypted.

    It can be iterated repeatedly, and yields float32 blocks of up to 10 s.
    """

    def __init__(self, blocks: Iterable[np.ndarray]) -> None:
        storage = tempfile.SpooledTemporaryFile(_MAX_IN_MEMORY_BYTES)
        weakref.finalize(self, storage.close)
        self._spool = EncryptedSpool(storage, "samples")
        self.sample_count = 0
        for block in blocks:
            self._spool.write(block.astype(np.float32, copy=False).tobytes())
            self.sample_count += len(block)

    def __iter__(self) -> Iterator[np.ndarray]:
        with self._spool.open("rb") as stream:
            while data := stream.read(_BLOCK_BYTES):
                yield np.frombuffer(bytearray(data), np.float32)
