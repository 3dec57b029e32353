"""Find out whether a model was trained on the speakers of a table."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from speechbrain_privacy.audio.segments import measure_overlap
from speechbrain_privacy.bundles import bundle
from speechbrain_privacy.bundles.status import RECORD_FILE
from speechbrain_privacy.bundles.stored_model import StoredModel
from speechbrain_privacy.corpora import banglaser, crema_d, emodb
from speechbrain_privacy.corpora.recordings import (
    FOLD_COUNT,
    SPLITS,
    Recording,
)
from speechbrain_privacy.tables.normalization import normalize_name
from speechbrain_privacy.utils.errors import CorpusError, PrivacyError
from speechbrain_privacy.utils.files import Pathlike, hash_file
from speechbrain_privacy.workspace.directory import Workspace, get_model_fold

_SEARCH_PATTERNS = (f"*/{RECORD_FILE}", f"results/*/*/{RECORD_FILE}")
_MAX_LISTED_SPEAKERS = 5


def find_workspaces(
    sources: Sequence[Pathlike], model: StoredModel, table_directory: Path
) -> list[Workspace]:
    """Return ``sources``, the model's workspace and the nearby workspaces."""
    workspaces = list(map(Workspace.require_from_model_path, sources))
    workspaces += filter(None, [Workspace.from_model_path(model.source)])
    for root in {Path.cwd(), table_directory}:
        for path in (
            p for pattern in _SEARCH_PATTERNS for p in root.glob(pattern)
        ):
            with suppress(PrivacyError, OSError):
                if (workspace := Workspace(path.parent.resolve())).record:
                    workspaces.append(workspace)
    return list({w.directory: w for w in workspaces}.values())


def has_any_recording(workspace: Workspace, paths: Collection[Path]) -> bool:
    """Return whether ``workspace`` lists one of the resolved ``paths``."""
    rows = workspace.read_manifests(*SPLITS).values()
    return any(
        Path(row["wav"]).resolve() in paths for row in rows if "wav" in row
    )


def validate_held_out(
    table: Pathlike,
    recordings: Sequence[Recording],
    model: StoredModel,
    workspaces: Sequence[Workspace],
) -> None:
    """Raise if ``model`` is known to be trained on any of ``recordings``.

    ``workspaces`` are those that trained the model, or one of its parts.
    """
    speakers = set(_find_shipped_speakers(recordings, model))
    for workspace in workspaces:
        speakers.update(_find_workspace_speakers(recordings, model, workspace))
    if speakers:
        names = sorted(speakers)[:_MAX_LISTED_SPEAKERS]
        suffix = ", ..." if len(speakers) > len(names) else ""
        raise CorpusError(
            f"{table}: the model was trained on {len(speakers)} of its "
            f"speakers ({', '.join(names)}{suffix}); remove their rows, or "
            "test a model that was trained without them. Other people with "
            "the same IDs need other IDs, or another value in a site column"
        )


def _find_workspace_speakers(
    recordings: Sequence[Recording], model: StoredModel, workspace: Workspace
) -> Iterator[str]:
    """Yield the speakers with a training speaker's ID and site, or file."""
    is_in_workspace = Path(model.source).is_relative_to(workspace.directory)
    fold = get_model_fold(model.source) if is_in_workspace else None
    folds = workspace.record.folds
    rows = [
        row
        for row in workspace.read_manifests("train").values()
        if fold is None or folds.get(row["speaker"]) != fold
    ]
    sites, rows_by_size = defaultdict(set), defaultdict(list)
    for row in rows:
        sites[normalize_name(row["speaker"])].add(row.get("site"))
        if (path := Path(row.get("wav", ""))).is_file():
            rows_by_size[path.stat().st_size].append(row)
    hash_cached = cache(hash_file)
    for recording in recordings:
        speaker_sites = sites.get(normalize_name(recording.speaker))
        site, path = recording.get_covariates().get("site"), recording.path
        if speaker_sites and (site is None or speaker_sites & {None, site}):
            yield recording.speaker
        elif path.is_file() and any(
            _overlaps_row(recording, row)
            and hash_cached(Path(row["wav"])) == hash_cached(path)
            for row in rows_by_size[path.stat().st_size]
        ):
            yield recording.speaker


def _overlaps_row(recording: Recording, row: Mapping[str, Any]) -> bool:
    """Return whether both select a common channel and time of one file."""
    channels = {recording.channel, row.get("channel")} - {None}
    if len(channels) > 1:
        return False
    if recording.segments is None or "segments" not in row:
        return True
    return any(measure_overlap(recording.segments, *s) for s in row["segments"])


def _find_shipped_speakers(
    recordings: Sequence[Recording], model: StoredModel
) -> Iterator[str]:
    """Yield the shipped models' training speakers, by their file names."""
    if Path(model.source) not in bundle.SHIPPED_MODELS.values():
        return
    patterns = [crema_d.STEM_PATTERN]
    if model.fingerprint not in bundle.LEGACY_MODELS:
        patterns += [emodb.STEM_PATTERN, banglaser.STEM_PATTERN]
    for recording in recordings:
        for pattern in patterns:
            match = pattern.fullmatch(recording.path.stem)
            # Fold 0 has the test speakers.
            if match and int(match["speaker"]) % FOLD_COUNT:
                yield recording.speaker
