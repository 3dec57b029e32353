"""Private temporary directories for features and extracted audio.

They are never under ``TMPDIR``, where the files of a killed process would
remain unnoticed.
"""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

SCRATCH_LOCK_FILE = ".scratch.lock"
_DIRECTORY_GLOB = "scratch-" + "[0-9a-f]" * 16


@contextmanager
def create_scratch_directory(parent: Path) -> Iterator[Path]:
    """Yield a temporary directory in ``parent``, after deleting stale ones."""
    directory = parent / f"scratch-{secrets.token_hex(8)}"
    with FileLock(parent / SCRATCH_LOCK_FILE):
        for stale_directory in find_stale_directories(parent):
            shutil.rmtree(stale_directory)
        directory.mkdir(0o700)
        usage_lock = FileLock(directory / ".lock")
        usage_lock.acquire()
    try:
        yield directory
    finally:
        with FileLock(parent / SCRATCH_LOCK_FILE):
            usage_lock.release()
            shutil.rmtree(directory)


def find_stale_directories(parent: Path) -> list[Path]:
    """Return the scratch directories in ``parent`` that no process locks."""
    stale_directories = []
    for directory in sorted(parent.glob(_DIRECTORY_GLOB)):
        with suppress(Timeout), FileLock(directory / ".lock", timeout=0):
            stale_directories.append(directory)
    return stale_directories
