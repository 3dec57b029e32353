"""File utilities: atomic writes, hashing, traversal and cache paths."""

import errno
import hashlib
import os
import re
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, Literal, Protocol

Pathlike = str | os.PathLike[str]
PRIVATE_FILE_MODE = 0o600
_PARTIAL_NAME_PATTERN = re.compile(r"\.[0-9a-f]{16}\.partial")


class Readable(Protocol):
    """The subset of ``Path`` for reading. Errors identify it by ``str``."""

    @property
    def name(self) -> str:
        """The final path component."""

    @property
    def suffix(self) -> str:
        """The file extension, with its leading dot."""

    def open(self, mode: Literal["rb"]) -> Any:
        """Return a seekable binary stream, positioned at offset 0."""


def to_readable(file: Pathlike | Readable) -> Readable:
    """Return ``file``, converted to ``Path`` if it is a string or path-like."""
    return Path(file) if isinstance(file, (str, os.PathLike)) else file


def hash_file(file: Readable) -> str:
    """Return the hexadecimal SHA-256 of the contents of ``file``."""
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def get_file_size(file: Readable) -> int:
    """Return the size of ``file`` in bytes."""
    if isinstance(file, Path) and file.is_file():
        return file.stat().st_size
    with file.open("rb") as stream:
        return stream.seek(0, os.SEEK_END)


def get_cache_root() -> Path:
    """Return this package's user cache directory, without creating it."""
    root = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(root, "speechbrain-privacy")


def create_cache_directory(*names: str) -> Path:
    """Create and return the cache subdirectory ``names``, with mode 700."""
    directory = get_cache_root().joinpath(*names)
    for path in (get_cache_root(), directory):
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    return directory


def is_partial_file(path: Path) -> bool:
    """Return whether ``path`` is a temporary file of ``atomic_write``."""
    return bool(_PARTIAL_NAME_PATTERN.fullmatch(path.name))


def create_foreign_file_error(path: Pathlike, kind: str) -> FileExistsError:
    """Return the error for overwriting a ``path`` that is not of ``kind``."""
    cause = f"is not {kind}, and is never overwritten"
    return FileExistsError(errno.EEXIST, cause, str(path))


def validate_output_path(
    path: Pathlike, overwrite: bool, *inputs: Pathlike | None
) -> None:
    """Reject an existing ``path`` in ``inputs``, or without ``overwrite``."""
    if not os.path.lexists(path):
        return
    if os.path.isdir(path):
        raise IsADirectoryError(errno.EISDIR, "is a directory", str(path))
    if os.path.exists(path) and any(
        name and os.path.exists(name) and os.path.samefile(name, path)
        for name in inputs
    ):
        cause = "is an input, and is never overwritten"
        raise FileExistsError(errno.EEXIST, cause, str(path))
    if not overwrite:
        cause = "already exists, and was not overwritten"
        raise FileExistsError(errno.EEXIST, cause, str(path))


@contextmanager
def atomic_write(
    path: Pathlike, overwrite: bool = False, mode: int = 0o666
) -> Iterator[BinaryIO]:
    """Yield a temporary file that is renamed to ``path`` if the block succeeds.

    The file is seekable and readable, with permissions ``mode`` before the
    umask. Parent directories are created. An existing ``path`` raises
    ``FileExistsError`` unless ``overwrite`` is set.
    """
    path = Path(path)
    validate_output_path(path, overwrite)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial_path = path.with_name(f".{secrets.token_hex(8)}.partial")
    opener = partial(os.open, mode=mode)
    try:
        with open(partial_path, "x+b", opener=opener) as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        if overwrite:
            os.replace(partial_path, path)
        else:
            _create_exclusive_link(partial_path, path)
    except OSError as error:
        if error.errno and error.filename in (None, str(partial_path)):
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise
    finally:
        partial_path.unlink(missing_ok=True)


def delete_paths(paths: Iterable[Path]) -> None:
    """Delete ``paths`` recursively. Missing paths are ignored."""
    for path in paths:
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)


def write_text(path: Pathlike, text: str) -> None:
    """Atomically write ``text`` to ``path``, replacing any existing file."""
    with atomic_write(path, overwrite=True) as stream:
        stream.write(text.encode())


def walk_directories(
    root: Path,
    on_error: Callable[[OSError], object] | None = None,
    visited: set[Path] | None = None,
) -> Iterator[tuple[Path, list[str], list[str]]]:
    """Walk ``root`` like ``Path.walk``, in sorted order and following symlinks.

    Each directory is yielded once: its resolved path is added to ``visited``,
    and a directory that is already there is skipped with its subtree.
    """
    visited = set() if visited is None else visited
    for directory, subdirectories, filenames in root.walk(
        on_error=on_error, follow_symlinks=True
    ):
        if (resolved := directory.resolve()) in visited:
            subdirectories.clear()
            continue
        visited.add(resolved)
        subdirectories.sort()
        yield directory, subdirectories, sorted(filenames)


def _create_exclusive_link(source: Path, target: Path) -> None:
    """Link ``source`` to ``target``, unless that was created concurrently."""
    try:
        os.link(source, target)
    except OSError:  # The target exists, or the filesystem has no hard links.
        validate_output_path(target, overwrite=False)
        os.replace(source, target)
