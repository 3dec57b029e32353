"""Create a workspace, or validate that a run can resume an existing one."""

import secrets
from pathlib import Path
from typing import Any

from speechbrain_privacy.corpora.recordings import Corpus
from speechbrain_privacy.dp.projection import PROJECTION_FILE
from speechbrain_privacy.features.front_end import WEIGHTS_CHECKSUM
from speechbrain_privacy.utils.errors import WorkspaceError
from speechbrain_privacy.utils.files import Pathlike, atomic_write, delete_paths
from speechbrain_privacy.workspace.caches import find_speaker_directories
from speechbrain_privacy.workspace.directory import (
    CODE_DIRECTORY,
    RECORD_FILE,
    Workspace,
)
from speechbrain_privacy.workspace.record import FORMAT_VERSION, WorkspaceRecord

FRONT_END_CODE = "front_end code"
"""The setting that stores the checksum of a custom front end's source."""
_LAUNCH_SETTINGS = ("replicas", "threads")
"""Settings that a resumed run takes from the first run."""
_UNCOMPARED_SETTINGS = {*_LAUNCH_SETTINGS, "working directory"}


def validate_output_directory(workspace: Workspace, cache: Pathlike) -> None:
    """Reject a non-workspace directory with files other than ``cache``."""
    cache = Path(cache).resolve()
    if (workspace.directory / RECORD_FILE).exists():
        return
    for path in workspace.directory.glob("*"):
        if not path.name.startswith(".") and path.resolve() != cache:
            raise WorkspaceError(
                f"{workspace.directory}: is not a workspace, but contains "
                f"{path.name}; choose another --output_folder"
            )


def initialize_workspace(
    workspace: Workspace,
    settings: dict[str, Any],
    yaml: str,
    code: dict[str, bytes],
    corpus: Corpus,
    recordings: dict[str, str],
) -> None:
    """Write this run's record, unless ``workspace`` has a matching one.

    Protected files can be classified only with the model that made them, so a
    run never replaces or resumes a model trained with other settings or data.

    Arguments
    ---------
    workspace : Workspace
        The output directory.
    settings : dict
        The hyperparameters that determine the weights.
    yaml, code : str and dict
        The YAML of the training objects, and the user modules that it imports.
    corpus : Corpus
        The corpus, excluding unlearned speakers.
    recordings : dict
        The digest of each speaker's recordings.
    """
    needs_record = True
    cache_records = []
    if (workspace.directory / RECORD_FILE).exists():
        record = workspace.record
        cache_records = list(record.caches)
        changes = list_changes(workspace, settings, recordings)
        if not changes:
            needs_record = False
        elif workspace.model_directory or workspace.list_checkpoints():
            raise WorkspaceError(
                f"{workspace.directory}: contains a model trained with other "
                f"{', '.join(changes)}; choose another --output_folder"
            )
        else:
            _delete_features(workspace, recordings)
            settings = settings | {
                k: record.settings[k] for k in _LAUNCH_SETTINGS
            }
    if needs_record:
        workspace.directory.chmod(0o700)  # Features identify their speakers.
        record = WorkspaceRecord(
            format=FORMAT_VERSION,
            lineage=secrets.token_hex(8),
            settings=settings,
            yaml=yaml,
            corpus={
                "name": corpus.name,
                "credit": corpus.credit,
                "synthetic": corpus.synthetic,
                "license": corpus.license,
                "others": dict(corpus.names_by_prefix),
            },
            caches=cache_records,
            device=None,
            recordings=recordings,
            roster={},
            participant_segments=corpus.participant_segments,
        )
        workspace.write_json(RECORD_FILE, record.to_dict())
    for name, source in code.items():
        with atomic_write(
            workspace.directory / CODE_DIRECTORY / name, True
        ) as stream:
            stream.write(source)


def _get_remaining_recordings(workspace: Workspace) -> dict[str, str]:
    """Return the recorded digests of the speakers who were not unlearned."""
    removed_speakers = workspace.list_removed_speakers()
    digests = workspace.record.recordings
    return {s: digests[s] for s in digests.keys() - removed_speakers}


def list_changes(
    workspace: Workspace, settings: dict[str, Any], recordings: dict[str, str]
) -> list[str]:
    """List the settings, and "recordings", that differ from the record."""
    old_settings = workspace.record.settings | {
        "recordings": _get_remaining_recordings(workspace)
    }
    front_end = dict(settings["front_end"])
    new_settings = settings | {"front_end": front_end, "recordings": recordings}
    # A workspace of release 0.2.0 or earlier lacks these two checksums.
    if FRONT_END_CODE not in old_settings:
        new_settings.pop(FRONT_END_CODE, None)
    if WEIGHTS_CHECKSUM not in old_settings["front_end"]:
        front_end.pop(WEIGHTS_CHECKSUM, None)
    names = sorted((old_settings | new_settings).keys() - _UNCOMPARED_SETTINGS)
    return [n for n in names if old_settings.get(n) != new_settings.get(n)]


def _delete_features(workspace: Workspace, recordings: dict[str, str]) -> None:
    """Delete the features of an earlier run that saved no checkpoint."""
    # A speaker who is not in the new record could not be unlearned later.
    dropped_speakers = _get_remaining_recordings(workspace).keys() - recordings
    cache_directories = workspace.find_caches().directories
    delete_paths(find_speaker_directories(cache_directories, dropped_speakers))
    delete_paths(workspace.list_speaker_files())
    delete_paths([workspace.directory / PROJECTION_FILE])
