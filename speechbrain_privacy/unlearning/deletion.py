"""Find and delete the data that a workspace stores about given speakers."""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from speechbrain_privacy.bundles import bundle
from speechbrain_privacy.corpora.recordings import SPLITS
from speechbrain_privacy.utils.files import is_partial_file
from speechbrain_privacy.utils.scratch import find_stale_directories
from speechbrain_privacy.workspace import directory as layout
from speechbrain_privacy.workspace import manifests
from speechbrain_privacy.workspace.directory import Workspace

_REPORT_FILES = (
    layout.RESULTS_FILE,
    layout.PREDICTIONS_FILE,
    layout.LOG_FILE,
    layout.ENVIRONMENT_LOG_FILE,
    layout.AUDIT_SUMMARY_FILE,
    layout.TRAIN_LOG_FILE,
    layout.REPORT_FILE,
    *layout.AUDIT_FILES,
    f"{bundle.BUNDLE_DIRECTORY}/{bundle.AUDIT_PLOT_FILE}",
    f"{bundle.ENSEMBLE_DIRECTORY}/{bundle.AUDIT_PLOT_FILE}",
)


def find_dependent_files(
    workspace: Workspace,
    speakers: Iterable[str],
    valid_checkpoints: Collection[Path],
) -> list[Path]:
    """List the paths that depend on ``speakers``, excluding the caches."""
    paths = [
        *(
            p
            for p in workspace.list_checkpoints()
            if p not in valid_checkpoints
        ),
        *map(workspace.get_feature_store().get_path, speakers),
        *(workspace.directory / name for name in _REPORT_FILES),
        *workspace.list_fold_models(),
        *find_stale_files(workspace.directory),
    ]
    return [path for path in paths if path.exists()]


def list_recordings(
    workspace: Workspace, speakers: Collection[str]
) -> Iterator[Path]:
    """Yield the audio paths that the manifests list for ``speakers``."""
    for row in workspace.read_manifests(*SPLITS).values():
        if row["speaker"] in speakers and "wav" in row:
            yield Path(row["wav"])


def find_stale_files(directory: Path) -> list[Path]:
    """List the unused scratch directories and partial files in a workspace."""
    hidden_paths = [*directory.glob(".*"), *directory.glob("*/.*")]
    partial_files = [path for path in hidden_paths if is_partial_file(path)]
    return find_stale_directories(directory) + partial_files


def remove_speakers(workspace: Workspace, speakers: Collection[str]) -> None:
    """Remove ``speakers`` from the manifests and from ``workspace.json``."""
    record = workspace.record
    index = record.speaker_index
    splits = {split for s in speakers for split in index.get(s, ())}
    for path in map(workspace.get_manifest_path, splits if index else SPLITS):
        if path.exists():
            manifests.remove_speakers(path, speakers)
    changes = {
        name: {s: value for s, value in mapping.items() if s not in speakers}
        for name, mapping in record.get_speaker_fields().items()
    }
    workspace.update_record(**changes)
