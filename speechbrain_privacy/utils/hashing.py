"""Deterministic digests and indices, identical on every machine."""

import hashlib
import json
from pathlib import Path

from speechbrain_privacy.utils.files import Pathlike

_DIGEST_LENGTH = 24
DIGEST_PATTERN = "[0-9a-f]" * _DIGEST_LENGTH
"""Matches a ``compute_digest`` result, as a glob or a regular expression."""


def compute_digest(*keys: object) -> str:
    """Return the truncated hexadecimal SHA-256 of ``keys`` as JSON."""
    text = json.dumps(keys, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:_DIGEST_LENGTH]


def hash_to_index(bucket_count: int, *keys: object) -> int:
    """Return a deterministic index in ``[0, bucket_count)`` from ``keys``.

    Example
    -------
    >>> hash_to_index(8, "shard", "007") == hash_to_index(8, "shard", "007")
    True
    """
    return int(compute_digest(*keys), 16) % bucket_count


def get_speaker_directory(root: Pathlike, speaker: str) -> Path:
    """Return the subdirectory for ``speaker`` in the cache at ``root``."""
    return Path(root, compute_digest(speaker))
