"""The journal, which maps each file in an output directory to its input.

Output names are random, and a public key cannot decrypt a seal. The journal is
stored in the owner's cache directory, and contains only hashes.
"""

import json
import os
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from speechbrain_privacy.utils.files import (
    create_cache_directory,
    get_cache_root,
    write_text,
)
from speechbrain_privacy.utils.hashing import compute_digest
from speechbrain_privacy.utils.processes import get_rank

_NO_ENTRY = 0, None


class JournalEntry(NamedTuple):
    """Hashes that describe one protected file."""

    restored_path_hash: str
    """The hash of the original's path, relative to the input directory."""
    file_id: str
    """The input's identity on this filesystem, which survives a rename."""
    original_hashes: list[str]
    """The hashes of the original's contents and, if known, absolute path."""
    job_id: str
    """The hash of the original's contents and all the options."""
    output_hashes: list[str]
    """The hashes of the WAV and of any detached seal."""


class Journal:
    """The entries of one output directory, keyed by relative output path.

    They are stored in ``directory``, or only in memory if that is None.
    """

    def __init__(self, directory: Path | None) -> None:
        self._directory = directory
        self._entries: dict[str, tuple[int, JournalEntry]] = {}

    @classmethod
    @contextmanager
    def open_locked(cls, output_directory: Path) -> Iterator[Journal]:
        """Lock the journal of ``output_directory``, and yield it."""
        with ExitStack() as stack:
            journal = cls(None)
            # Without a writable cache, a rerun requires the private key.
            with suppress(OSError):
                name = _get_journal_name(output_directory)
                directory = create_cache_directory(name)
                stack.enter_context(FileLock(directory / f"{get_rank()}.lock"))
                journal = cls(directory)
            yield journal

    def load_entries(self) -> None:
        """Load the latest entry for each path from the files of all ranks."""
        for path in self._directory.glob("*.jsonl") if self._directory else ():
            for line in path.read_bytes().splitlines():
                with suppress(ValueError, TypeError):  # A truncated line.
                    key, revision, *fields = json.loads(line)
                    if revision > self._entries.get(key, _NO_ENTRY)[0]:
                        self._entries[key] = revision, JournalEntry(*fields)

    def get_entry(self, relative_path: Path) -> JournalEntry | None:
        """Return the latest entry for the output at ``relative_path``."""
        return self._entries.get(compute_digest(relative_path), _NO_ENTRY)[1]

    def append_entry(self, relative_path: Path, entry: JournalEntry) -> None:
        """Record ``entry`` before the output ``relative_path`` is created."""
        key = compute_digest(relative_path)
        revision = self._entries.get(key, _NO_ENTRY)[0] + 1
        self._entries[key] = revision, entry
        if self._directory:
            with open(self._directory / f"{get_rank()}.jsonl", "a") as stream:
                stream.write("\n" + json.dumps([key, revision, *entry]))


def has_journal(output_directory: Path) -> bool:
    """Return whether this user has written outputs to ``output_directory``."""
    directory = get_cache_root() / _get_journal_name(output_directory)
    return any(directory.glob("*.jsonl"))


def delete_journal_entries(hashes: Collection[str]) -> set[str]:
    """Delete, in every journal, the entries of the originals with ``hashes``.

    Each hash is of an original's contents or path. Returns the union of the
    ``original_hashes`` of the deleted entries.
    """
    deleted_hashes = set()
    for path in get_cache_root().glob("journals/*/*.jsonl"):
        if not any(value in path.read_text() for value in hashes):
            continue
        with FileLock(path.with_suffix(".lock")):
            remaining_lines = []
            for line in path.read_text().splitlines():
                if not any(value in line for value in hashes):
                    remaining_lines.append(line)
                    continue
                with suppress(ValueError, TypeError):  # A truncated line.
                    entry = JournalEntry(*json.loads(line)[2:])
                    deleted_hashes.update(entry.original_hashes)
            write_text(path, "\n".join(remaining_lines))
    return deleted_hashes


def _get_journal_name(output_directory: Path) -> str:
    return f"journals/{compute_digest(os.path.realpath(output_directory))}"
