"""Generate and load age key files. Error messages never include a key."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyrage
from pyrage.x25519 import Identity, Recipient

from speechbrain_privacy.utils.errors import KeyFileError
from speechbrain_privacy.utils.files import (
    PRIVATE_FILE_MODE,
    Pathlike,
    atomic_write,
)

Keys = Pathlike | Sequence[Pathlike]
SECRET_PREFIX = "AGE-SECRET-KEY-"
_PUBLIC_KEY_PATTERN = re.compile(r"age1[a-z0-9]+", re.IGNORECASE)
_MAX_KEY_FILE_BYTES = 1 << 20
_SSH_MESSAGE = "an SSH key, which is unsupported; create an age key with keygen"
_UNSUPPORTED_FORMATS = {
    r"\A(\ufffd\ufffd|\0)?[^\0]\0[^\0]\0": "saved as UTF-16; save it as UTF-8",
    r"^(ssh-|ecdsa-sha2-|sk-ssh-)\S+ AAAA|^PuTTY-User-Key": _SSH_MESSAGE,
    r"^-+ ?BEGIN (OPENSSH|RSA|EC|SSH2) ": _SSH_MESSAGE,
    r"^age-encryption\.org/|^-----BEGIN AGE ENCRYPTED": (
        "encrypted, possibly with a passphrase; decrypt it with "
        "'age --decrypt', and pass the resulting file"
    ),
    r"^AGE-PLUGIN-": "an age plugin key, which is unsupported",
}


def keygen(path: Pathlike) -> str:
    """Write a new key file, readable by its owner only.

    Arguments
    ---------
    path : str or Path
        The key file to create. An existing file is never replaced.

    Returns
    -------
    str
        The public key, which is sufficient for encryption.
    """
    identity = Identity.generate()
    public_key = str(identity.to_public())
    with atomic_write(path, mode=PRIVATE_FILE_MODE) as stream:
        stream.write(f"# public key: {public_key}\n{identity}\n".encode())
    return public_key


def list_keys(keys: Keys) -> list[Pathlike]:
    """Return ``keys``, a single key or a sequence, as a list."""
    return [keys] if isinstance(keys, (str, os.PathLike)) else list(keys)


def load_recipients(keys: Keys) -> list[Recipient]:
    """Return the public keys of ``keys``: key files or ``age1...`` strings."""
    recipients = [
        key.to_public() if isinstance(key, Identity) else key
        for key in _load_keys(keys)
    ]
    if not recipients:
        raise KeyFileError("key is empty; pass a key file or a public key")
    return recipients


def list_recipients(keys: Keys) -> list[str]:
    """Return the public keys of ``keys`` as ``age1...`` strings."""
    return [str(recipient) for recipient in load_recipients(keys)]


def load_identities(keys: Keys, required: bool = True) -> list[Identity]:
    """Return the private keys in ``keys``: at least one if ``required``."""
    identities = [key for key in _load_keys(keys) if isinstance(key, Identity)]
    if required and not identities:
        raise KeyFileError(
            "a public key can only encrypt; to decrypt, pass the key file "
            "that keygen wrote"
        )
    return identities


def contains_private_key(path: Path) -> bool:
    """Return whether the first MiB of ``path`` contains an age private key."""
    if not path.is_file():
        return False
    with open(path, "rb") as stream:
        return (
            SECRET_PREFIX.encode() in stream.read(_MAX_KEY_FILE_BYTES).upper()
        )


def _load_keys(keys: Keys) -> Iterator[Identity | Recipient]:
    for key in list_keys(keys):
        text = os.fspath(key).strip()
        if SECRET_PREFIX in text.upper():
            raise KeyFileError(
                "pass the path of the key file, not the private key itself"
            )
        _reject_unsupported_format(text, "the key argument")
        if _PUBLIC_KEY_PATTERN.fullmatch(text) and not os.path.exists(key):
            yield _parse_key(text, "the public key argument")
        else:
            yield from _read_key_file(key)


def _read_key_file(path: Pathlike) -> list[Identity | Recipient]:
    with open(path, encoding="utf-8-sig", errors="replace") as stream:
        text = stream.read(_MAX_KEY_FILE_BYTES)
    _reject_unsupported_format(text, path)
    lines = [line.strip() for line in text.split("\n")]
    keys = [
        _parse_key(line, f"{path}, line {number}")
        for number, line in enumerate(lines, start=1)
        if line and not line.startswith("#")
    ]
    if not keys:
        raise KeyFileError(f"{path}: the file contains no key")
    return keys


def _reject_unsupported_format(text: str, name: object) -> None:
    for pattern, cause in _UNSUPPORTED_FORMATS.items():
        if re.search(pattern, text, re.MULTILINE):
            raise KeyFileError(f"{name}: is {cause}")


def _parse_key(text: str, source: str) -> Identity | Recipient:
    key_type = Identity if text.upper().startswith(SECRET_PREFIX) else Recipient
    try:
        return key_type.from_str(text)
    except pyrage.IdentityError, pyrage.RecipientError:
        raise KeyFileError(f"{source}: not a valid age X25519 key") from None
