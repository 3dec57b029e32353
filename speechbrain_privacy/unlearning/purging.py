"""Plan and execute the deletion of speakers from the feature caches."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from speechbrain_privacy.utils.errors import WorkspaceError
from speechbrain_privacy.utils.files import Pathlike, delete_paths
from speechbrain_privacy.workspace.caches import (
    CacheRecord,
    find_speaker_directories,
    is_cache,
)
from speechbrain_privacy.workspace.directory import Workspace

logger = logging.getLogger(__name__)


class CachePurge(NamedTuple):
    """The changes that a request makes to the caches and their records."""

    speaker_directories: list[Path]
    caches_to_register: list[Path]
    records_to_remove: list[CacheRecord]
    declared_deleted: list[str]
    not_swept: list[str]
    """Caches that may contain the speakers, but that are not purged."""


def plan_cache_purge(
    workspace: Workspace, speakers: list[str], extra_paths: Sequence[Pathlike]
) -> CachePurge:
    """Locate ``speakers`` in the registered caches and in ``extra_paths``.

    An empty directory in ``extra_paths`` declares the missing caches deleted.
    """
    extra_caches = []
    is_deletion_declared = False
    for directory in (Path(path).resolve() for path in extra_paths):
        if is_cache(directory):
            extra_caches.append(directory)
        elif any(directory.iterdir()):
            raise WorkspaceError(
                f"{directory}: is not a feature cache or an empty directory; "
                "nothing was changed"
            )
        else:
            is_deletion_declared = True
    locations = workspace.find_caches()
    directories = locations.directories + extra_caches
    purge = CachePurge(
        find_speaker_directories(directories, speakers),
        extra_caches,
        [],
        [],
        [],
    )
    for record in locations.missing:
        path = str(workspace.directory / record.path)
        if any(is_cache(cache, record.id) for cache in extra_caches):
            purge.records_to_remove.append(record)
        elif is_deletion_declared:
            purge.records_to_remove.append(record)
            purge.declared_deleted.append(path)
        else:
            purge.not_swept.append(path)
            logger.warning(
                "The cache %s was not found, and may still contain the "
                "speakers' features: run unlearn again with --cache and its "
                "new location, or an empty directory if it was deleted",
                path,
            )
    for cache in dict.fromkeys(locations.originals):
        has_speakers = bool(find_speaker_directories([cache], speakers))
        if has_speakers and cache not in directories:
            purge.not_swept.append(str(cache))
            logger.warning(
                "The cache %s belongs to the workspace that this one was "
                "copied from, and still contains the speakers' features: run "
                "unlearn there too",
                cache,
            )
    return purge


def purge_caches(workspace: Workspace, purge: CachePurge) -> None:
    """Delete the directories in ``purge``, and update the cache records."""
    delete_paths(purge.speaker_directories)
    if obsolete := purge.records_to_remove:
        record = workspace.record
        workspace.update_record(
            caches=[cache for cache in record.caches if cache not in obsolete],
            deleted_caches=[*record.deleted_caches, *purge.declared_deleted],
        )
    for cache in purge.caches_to_register:
        workspace.register_cache(cache)
