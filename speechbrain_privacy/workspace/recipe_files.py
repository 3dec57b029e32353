"""The files that a user's recipe has in its workspace: manifests, encoders."""

from pathlib import Path

from safetensors import safe_open

from speechbrain_privacy.brains import manifests
from speechbrain_privacy.brains.trainer import FILE_PREFIX
from speechbrain_privacy.bundles import bundle
from speechbrain_privacy.utils.files import Pathlike, atomic_write, delete_paths
from speechbrain_privacy.workspace.directory import Workspace


def get_expected_files(workspace: Workspace) -> dict[Path, bytes]:
    """Return the contents of these files without the unlearned speakers."""
    settings = workspace.record.settings
    if settings["method"] != bundle.BRAIN_KIND:
        return {}
    removed_speakers = workspace.list_removed_speakers()
    files = {}
    for name in settings["manifest files"]:
        if (path := workspace.directory / name).exists():
            rows = {
                key: row
                for key, row in manifests.read_rows(path).items()
                if manifests.get_speaker(row, settings["speaker_key"])
                not in removed_speakers
            }
            files[path] = manifests.format_rows(rows, path.suffix)
    if directory := workspace.model_directory:
        for name, data in read_bundle_files(directory).items():
            files[workspace.directory / name] = data
    return files


def read_bundle_files(directory: Pathlike) -> dict[str, bytes]:
    """Return the files of ``dataio_prep`` that a bundle was trained with.

    This skips the weights, so the caller must have loaded the bundle before.
    """
    with safe_open(Path(directory, bundle.WEIGHTS_FILE), "numpy") as tensors:
        return {
            key.removeprefix(FILE_PREFIX): tensors.get_tensor(key).tobytes()
            for key in tensors.keys()
            if key.startswith(FILE_PREFIX)
        }


def delete_model_files(workspace: Workspace) -> None:
    """Delete the current model's files, which its successor may not have."""
    if workspace.record.settings["method"] == bundle.BRAIN_KIND:
        names = read_bundle_files(bundle.locate_bundle(workspace.directory))
        delete_paths(workspace.directory / name for name in names)


def update_files(workspace: Workspace) -> None:
    """Write the files of ``get_expected_files``."""
    for path, data in get_expected_files(workspace).items():
        with atomic_write(path, overwrite=True) as stream:
            stream.write(data)
