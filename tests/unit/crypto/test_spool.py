"""The encrypted temporary file."""

import io
import random

from speechbrain_privacy.crypto.spool import EncryptedSpool


def test_spool_supports_random_access_and_stores_no_plaintext():
    rng = random.Random(0)
    data = rng.randbytes(3_300_000)
    storage = io.BytesIO()
    spool = EncryptedSpool(storage, "a.m4a")
    for start in range(0, len(data), 65536):
        spool.write(data[start : start + 65536])
    stream = spool.open("rb")
    for _ in range(30):
        start, size = rng.randrange(len(data) + 9), rng.randrange(1_500_000)
        stream.seek(start)
        assert stream.read(size) == data[start : start + size]
    assert len(storage.getvalue()) > 3_000_000
    assert data[:16] not in storage.getvalue()
