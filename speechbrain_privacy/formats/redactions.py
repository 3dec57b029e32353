"""The owner's list of the words that were removed from one recording."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from speechbrain_privacy.tables.sheets import Cell, write_sheet
from speechbrain_privacy.utils.files import (
    Pathlike,
    delete_paths,
    get_cache_root,
)
from speechbrain_privacy.utils.hashing import compute_digest

VERSION = 1
_COLUMNS = "path", "start", "end", "category", "text", "pass", "format"
_DIRECTORY_NAME = "redactions"
_MAX_STEM_LENGTH = 50


@dataclass(frozen=True, order=True)
class Redaction:
    """A silenced span, in seconds, and its words, which no ``repr`` shows."""

    start: float
    end: float
    category: str
    """One of "name", "place", "date", "number" and "listed"."""
    text: str = field(repr=False)
    pass_number: int = 1
    """1 if it was found in the source, or more if in the converted speech."""


def get_default_directory(output: Pathlike) -> Path:
    """Return the cache directory for the lists of the files in ``output``."""
    name = compute_digest(os.path.realpath(output))
    return get_cache_root() / _DIRECTORY_NAME / name


def write_redactions(
    directory: Path, recording: Path, redactions: Iterable[Redaction]
) -> Path:
    """Write the list for ``recording`` in ``directory``; return its path."""
    origin = os.path.abspath(recording)
    rows: list[list[Cell]] = [list(_COLUMNS)]
    rows += [
        [origin, r.start, r.end, r.category, r.text, r.pass_number, VERSION]
        for r in sorted(redactions)
    ]
    stem = recording.stem[:_MAX_STEM_LENGTH]
    path = directory / f"{stem}.{compute_digest(origin)}.csv"
    write_sheet(path, rows, overwrite=True)
    return path


def delete_cached_redactions(origin_hashes: Iterable[str]) -> None:
    """Delete the lists of the absolute paths with these digests."""
    suffixes = tuple(f".{digest}.csv" for digest in origin_hashes)
    paths = (get_cache_root() / _DIRECTORY_NAME).glob("*/*")
    delete_paths(path for path in paths if path.name.endswith(suffixes))
