"""Locate a workspace's feature caches, even after a move or a copy."""

import json
import os
import re
import secrets
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, Field

from speechbrain_privacy.bundles.status import RECORD_FILE
from speechbrain_privacy.tables.normalization import get_unicode_variants
from speechbrain_privacy.utils.files import Pathlike, atomic_write, write_text
from speechbrain_privacy.utils.hashing import (
    DIGEST_PATTERN,
    compute_digest,
    get_speaker_directory,
)

_ID_FILE = ".cache-id"
_REGISTRY_DIRECTORY = ".workspaces"
# A speaker's directory has features, turns, words, archives and partial files.
_CACHE_FILE_PATTERN = re.compile(
    rf"{DIGEST_PATTERN}/({DIGEST_PATTERN}([-\w]*\.(npy|json)|/[^/]+)"
    r"|\.\w+\.partial)"
    rf"|{_ID_FILE}|{_REGISTRY_DIRECTORY}/{DIGEST_PATTERN}"
)


class CacheRecord(BaseModel, frozen=True, extra="allow"):
    """The entry of one cache in ``workspace.json``."""

    path: str
    """Relative for a cache inside the workspace, and otherwise absolute."""
    id: str | None = None
    """The contents of the cache's ID file. Older records omit it."""
    relative_path: str | None = Field(default=None, alias="beside")
    """For an external cache, the path to it from the workspace."""
    workspace_path: str | None = Field(default=None, alias="home")
    """For an external cache, the workspace's path at registration."""


class CacheLocations(NamedTuple):
    """The current locations of a workspace's caches."""

    directories: list[Path]
    """The directories that this workspace purges."""
    missing: list[CacheRecord]
    """Caches that were deleted, or moved to an unknown location."""
    originals: list[Path]
    """Caches of the workspace that this one was copied from without them."""


def create_cache_record(cache: Pathlike, workspace: Path) -> CacheRecord:
    """Create ``cache`` and its random ID if missing, and return its record."""
    cache = Path(cache).resolve()
    workspace = workspace.resolve()
    cache.mkdir(0o700, parents=True, exist_ok=True)
    with suppress(FileExistsError), atomic_write(cache / _ID_FILE) as stream:
        stream.write(secrets.token_hex(8).encode())
    cache_id = (cache / _ID_FILE).read_text()
    relative_path = os.path.relpath(cache, workspace)
    if cache.is_relative_to(workspace):
        return CacheRecord(path=relative_path, id=cache_id)
    return CacheRecord(
        path=str(cache), id=cache_id, beside=relative_path, home=str(workspace)
    )


def register_workspace(cache: Pathlike, workspace: Path) -> None:
    """List ``workspace`` in an external ``cache``, for unlearning to find."""
    cache = Path(cache).resolve()
    workspace = workspace.resolve()
    if not cache.is_relative_to(workspace):
        write_text(
            cache / _REGISTRY_DIRECTORY / compute_digest(str(workspace)),
            json.dumps([str(workspace), os.path.relpath(workspace, cache)]),
        )


def find_candidate_workspaces(
    caches: Iterable[Path], workspace: Path
) -> set[Path]:
    """Find other workspaces that may use any of the resolved ``caches``."""
    workspace = workspace.resolve()
    paths: list[Path] = []
    for cache in caches:
        paths += cache.parents
        paths += cache.parent.glob("*")
        paths += workspace.parent.glob("*")
        for entry in (cache / _REGISTRY_DIRECTORY).glob(DIGEST_PATTERN):
            paths += [cache / path for path in json.loads(entry.read_bytes())]
    candidates = set(map(Path.resolve, paths)) - {workspace}
    return {path for path in candidates if os.path.isfile(path / RECORD_FILE)}


def is_cache(directory: Path, cache_id: str | None = None) -> bool:
    """Return whether ``directory`` is a cache, with ``cache_id`` if given."""
    id_path = directory / _ID_FILE
    if cache_id is not None:
        return id_path.is_file() and id_path.read_text() == cache_id
    return id_path.is_file() or any(directory.glob(DIGEST_PATTERN))


def is_cache_file(path: Path, caches: Iterable[Path]) -> bool:
    """Return whether this package created ``path`` in one of ``caches``."""
    return any(
        _CACHE_FILE_PATTERN.fullmatch(path.relative_to(cache).as_posix())
        for cache in caches
        if path.is_relative_to(cache)
    )


def locate_caches(
    records: Iterable[CacheRecord], workspace: Path
) -> CacheLocations:
    """Classify ``records`` by where each cache of ``workspace`` is now."""
    resolved_workspace = workspace.resolve()
    locations = CacheLocations([], [], [])
    for record in records:
        path = workspace / record.path
        is_at_path = is_cache(path, record.id)
        if not os.path.isabs(record.path):
            locations.directories.append(path)
            if not is_at_path:
                locations.missing.append(record)
            continue
        # The cache's location if it was moved or copied with the workspace.
        relocated = resolved_workspace / (record.relative_path or path)
        relocated = Path(os.path.normpath(relocated))
        is_copy = is_relocated = is_cache(relocated, record.id)
        if record.workspace_path is not None:
            origin = Path(record.workspace_path).resolve()
            is_copy = (
                origin != resolved_workspace and (origin / RECORD_FILE).exists()
            )
        # Another run may have created a new cache at the recorded path.
        if is_relocated or relocated == path:
            locations.directories.append(relocated)
        if not is_copy:
            locations.directories.append(path)
        elif is_at_path and not is_relocated:
            locations.originals.append(path)
        if not (is_relocated or is_at_path):
            locations.missing.append(record)
    return locations


def find_speaker_directories(
    caches: Iterable[Path], speakers: Iterable[str]
) -> list[Path]:
    """List the existing directories of ``speakers`` in ``caches``."""
    variants = [v for s in speakers for v in get_unicode_variants(s)]
    paths = (get_speaker_directory(c, v) for c in caches for v in variants)
    unique_paths = {path.resolve(): path for path in paths if path.exists()}
    return list(unique_paths.values())
