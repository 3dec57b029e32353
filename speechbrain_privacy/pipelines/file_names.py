"""Generate and recognise the names of the files in an output directory."""

import secrets
from pathlib import Path

from speechbrain_privacy.utils.files import is_partial_file

_ALPHABET = "bcdfghjkmnpqrstvwxz"  # Cannot form a word or a number.
_NAME_LENGTH = 20


def generate_random_name() -> Path:
    """Return a random WAV file name."""
    letters = (secrets.choice(_ALPHABET) for _ in range(_NAME_LENGTH))
    return Path("".join(letters) + ".wav")


def is_random_name(name: Path) -> bool:
    """Return whether ``generate_random_name`` could have returned ``name``."""
    stem = str(name).removesuffix(".wav")
    return len(stem) == _NAME_LENGTH and not stem.strip(_ALPHABET)


def generate_temporary_name() -> str:
    """Return a hidden name for an output that is not committed yet."""
    return f".{secrets.token_hex(8)}.partial.wav"


def is_temporary_file(path: Path) -> bool:
    """Return whether ``path`` is a partial or an uncommitted output."""
    return is_partial_file(path) or is_partial_file(Path(path.stem))
