"""Error propagation through pyrage's streams."""

import errno
import io

import pytest
from pyrage.x25519 import Identity

from speechbrain_privacy.crypto.age import encrypt_stream


def test_encrypt_stream_raises_on_full_disk_at_last_write():
    plaintext = bytes(1 << 19)
    output = io.BytesIO()

    def write_until_full(data):
        if output.tell() + len(data) > len(plaintext):
            raise OSError(errno.ENOSPC, "No space left on device")
        output.write(data)

    recipients = [Identity.generate().to_public()]
    with pytest.raises(OSError, match="No space"):
        encrypt_stream([plaintext], write_until_full, recipients)
