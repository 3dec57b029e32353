"""Store the segments that diarization selected in each encrypted recording.

A resumed run then needs no diarization, and cannot select slightly different
segments, which would be a second release. An entry holds no voiceprint.
"""

import json
from contextlib import suppress
from pathlib import Path

from speechbrain_privacy.audio.segments import Segments, merge_segments
from speechbrain_privacy.utils.files import (
    create_cache_directory,
    get_cache_root,
)
from speechbrain_privacy.utils.hashing import compute_digest

DIRECTORY_NAME = "selections"


def read_segments(sha256: str, key: str) -> Segments | None:
    """Return the entry ``key`` of file ``sha256``, or raise ``KeyError``."""
    try:
        spans = json.loads(_get_path(sha256, key).read_bytes())
    except OSError, ValueError:  # A crash can truncate an entry.
        raise KeyError(key) from None
    return None if spans is None else merge_segments(spans)


def write_segments(sha256: str, key: str, segments: Segments | None) -> None:
    """Store ``segments`` for ``read_segments``, if the cache is writable."""
    with suppress(OSError):  # The ledger warns of that.
        create_cache_directory(DIRECTORY_NAME, compute_digest(sha256))
        _get_path(sha256, key).write_text(json.dumps(segments))


def _get_path(sha256: str, key: str) -> Path:
    return get_cache_root() / DIRECTORY_NAME / compute_digest(sha256) / key
