"""Generating and loading age key files."""

import stat

import pyrage
import pytest

from speechbrain_privacy.crypto import keys
from speechbrain_privacy.utils.errors import KeyFileError

SSH_PUBLIC_KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5 me@clinic"


@pytest.fixture
def private_key(key_path):
    return key_path.read_text().splitlines()[1]


def test_keygen_writes_mode_600(key_path):
    assert stat.S_IMODE(key_path.stat().st_mode) == 0o600


def test_load_identities_accepts_bom_and_crlf(private_key, tmp_path):
    path = tmp_path / "windows.key"
    path.write_bytes(f"\ufeff\r\n {private_key} \r\n".encode())
    assert str(keys.load_identities(path)[0]) == private_key


def test_errors_omit_the_private_key(private_key, tmp_path):
    truncated_path = tmp_path / "truncated.key"
    truncated_path.write_text(private_key[:-1])
    for invalid_key in (private_key, truncated_path):
        with pytest.raises(KeyFileError) as error:
            keys.load_recipients(invalid_key)
        assert private_key[20:40] not in str(error.value)


def test_errors_name_the_unsupported_key_format(key_path, tmp_path):
    text = key_path.read_text()
    # It starts like a passphrase-encrypted file, without a second of scrypt.
    encrypted = pyrage.encrypt(text.encode(), keys.load_recipients(key_path))
    for contents, cause in [
        (text.encode("utf-16"), "UTF-16"),
        (text.encode("utf-16-le"), "UTF-16"),
        (text.encode("utf-16-be"), "UTF-16"),
        (SSH_PUBLIC_KEY.encode(), "SSH key"),
        (b"-----BEGIN OPENSSH PRIVATE KEY-----\nb3BlbnNz\n", "SSH key"),
        (encrypted, "passphrase"),
        (b"-----BEGIN AGE ENCRYPTED FILE-----\nYWdl\n", "passphrase"),
    ]:
        (tmp_path / "k").write_bytes(contents)
        with pytest.raises(KeyFileError, match=f"k: is .*{cause}") as error:
            keys.load_recipients(tmp_path / "k")
        assert text[-30:-10] not in str(error.value)
    with pytest.raises(KeyFileError, match="SSH key"):
        keys.load_recipients(SSH_PUBLIC_KEY)
