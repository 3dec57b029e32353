"""Compute the changes of an unlearning request, without applying them."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from speechbrain_privacy.bundles import bundle, status
from speechbrain_privacy.learning.cross_validation import NestedCrossValidator
from speechbrain_privacy.tables.normalization import normalize_nfc
from speechbrain_privacy.unlearning import deletion, journal, purging, search
from speechbrain_privacy.utils import processes
from speechbrain_privacy.utils.devices import choose_device
from speechbrain_privacy.utils.errors import CorpusError, WorkspaceError
from speechbrain_privacy.utils.files import Pathlike
from speechbrain_privacy.workspace.directory import Workspace
from speechbrain_privacy.workspace.receipt import Receipt, SpeakerIds


@dataclass(frozen=True)
class UnlearningPlan:
    """The input of ``execute_plan``, valid until the workspace is unlocked."""

    workspace: Workspace
    validator: NestedCrossValidator
    """The training job for the remaining speakers."""
    entry: journal.JournalEntry
    """The planned changes, merged with those of any interrupted request."""
    requested_speakers: set[str]
    """The IDs in NFC, including those that earlier requests removed."""
    cache_purge: purging.CachePurge
    reference: str
    earlier_receipt: Receipt | None = None
    """Set if earlier requests removed all the requested speakers."""
    has_changes: bool = True
    """False if only the receipt, results and statement would be updated."""
    dependent_files: Sequence[Path] = ()
    needs_training: bool = False

    def list_speakers(self) -> list[str]:
        """List the IDs to search for: the entry's, then any others."""
        entry_ids = _normalize_ids(self.entry.speakers)
        return self.entry.speakers + sorted(self.requested_speakers - entry_ids)

    def preview_receipt(self) -> Receipt:
        """Return the receipt of a dry run."""
        receipt = self.earlier_receipt or self.entry.to_receipt()
        if self.has_changes:
            receipt = replace(
                receipt,
                finished=None,
                retrained=self.entry.retrained,
                deleted=self.entry.deleted,
            )
        speakers = self.list_speakers()
        still_in = search.find_other_workspaces(self.workspace, speakers)
        return replace(receipt, still_in=still_in)


@contextmanager
def lock_for_unlearning(
    workspace: Workspace, device: str | None, show_progress: bool = False
) -> Iterator[dict[str, Any]]:
    """Wait for the lock of ``workspace``, and yield the run options."""
    if processes.get_world_size() > 1:
        raise WorkspaceError("unlearning runs as one process, without torchrun")
    with workspace.create_lock():
        # The weights are reproducible only on the same type of device.
        if not device and workspace.record.device == "cpu":
            device = "cpu"
        yield {
            "device": choose_device(device),
            "noprogressbar": not show_progress,
        }


def plan_unlearning(
    workspace: Workspace,
    validator: NestedCrossValidator,
    speakers: SpeakerIds,
    caches: Sequence[Pathlike] = (),
    reference: str = "",
) -> UnlearningPlan:
    """Plan the removal of ``speakers``, together with any interrupted request.

    Arguments
    ---------
    workspace : Workspace
        The workspace of the model. The caller holds its lock.
    validator : NestedCrossValidator
        The training job for all the workspace's speakers.
    speakers : str or iterable of str
        The IDs to remove. An unknown ID raises ``WorkspaceError``.
    caches : sequence of str or Path
        Additional caches to purge, as in ``plan_cache_purge``.
    reference : str
        The owner's identifier for the request.
    """
    receipts, pending_entry = journal.read_journal(workspace)
    requested_ids = _normalize_ids(speakers)
    ids_to_remove = _resolve_speakers(
        workspace, requested_ids, receipts, pending_entry
    )
    # Speakers who were already unlearned are purged too, because another run
    # may have refilled a shared cache.
    ids_to_purge = sorted(requested_ids.union(ids_to_remove))
    purge = purging.plan_cache_purge(workspace, ids_to_purge, caches)
    cache_paths = _format_paths(purge.speaker_directories, workspace)
    if not ids_to_remove:
        earlier_receipt = next(
            receipt
            for receipt in reversed(receipts)
            if requested_ids & _normalize_ids(receipt.speakers)
        )
        earlier_receipt = replace(earlier_receipt, not_swept=purge.not_swept)
        entry = journal.JournalEntry.from_receipt(earlier_receipt)
        return UnlearningPlan(
            workspace,
            validator.remove_speakers(earlier_receipt.speakers),
            replace(entry, retrained=[], deleted=cache_paths),
            requested_ids,
            purge,
            reference,
            earlier_receipt=earlier_receipt,
            has_changes=bool(cache_paths or caches),
        )

    validator = validator.remove_speakers(ids_to_remove)
    model_directory = workspace.model_directory
    try:
        checkpoints = validator.list_checkpoints() if model_directory else []
    except CorpusError as error:
        raise WorkspaceError(
            f"{workspace.directory}: no model can be trained on the remaining "
            f"speakers ({error}); delete the workspace and its cache"
        ) from None
    retrained_parts = [name for name, path in checkpoints if not path.exists()]
    if retrained_parts and workspace.has_device_mismatch(validator.trainer):
        retrained_parts = [name for name, _ in checkpoints]
    dependent_files = deletion.find_dependent_files(
        workspace, ids_to_remove, {path for _, path in checkpoints}
    )
    deleted_paths = _format_paths(dependent_files, workspace) + cache_paths
    entry = pending_entry or _create_empty_entry(model_directory)
    entry = replace(
        entry,
        speakers=ids_to_remove,
        retrained=list(dict.fromkeys(entry.retrained + retrained_parts)),
        deleted=list(dict.fromkeys(entry.deleted + deleted_paths)),
        not_swept=purge.not_swept,
        reference=reference or entry.reference,
    )
    return UnlearningPlan(
        workspace,
        validator,
        entry,
        requested_ids,
        purge,
        reference,
        dependent_files=dependent_files,
        needs_training=bool(retrained_parts),
    )


def _normalize_ids(speakers: SpeakerIds) -> set[str]:
    """Return one or several speaker IDs as a set of strings in NFC."""
    if isinstance(speakers, (str, int)):
        speakers = [speakers]
    return {normalize_nfc(str(speaker)) for speaker in speakers}


def _resolve_speakers(
    workspace: Workspace,
    requested_ids: set[str],
    receipts: list[Receipt],
    pending_entry: journal.JournalEntry | None,
) -> list[str]:
    """Return the stored IDs in ``requested_ids`` or ``pending_entry``.

    A workspace in format 1 may store one ID in both NFC and NFD.
    """
    stored_ids = workspace.record.recordings
    ids_to_remove = {s for s in stored_ids if normalize_nfc(s) in requested_ids}
    if pending_entry:
        ids_to_remove.update(pending_entry.speakers)
    known_ids = ids_to_remove.union(*(receipt.speakers for receipt in receipts))
    if unknown_ids := sorted(requested_ids - _normalize_ids(known_ids)):
        raise WorkspaceError(
            f"{workspace.directory}: there is no speaker "
            f"{', '.join(map(repr, unknown_ids))}; nothing was changed"
        )
    if not requested_ids and not ids_to_remove:
        raise WorkspaceError("speakers is empty; pass at least one speaker ID")
    return sorted(ids_to_remove)


def _create_empty_entry(model_directory: Path | None) -> journal.JournalEntry:
    """Return an entry with only the time and the current model's status."""
    fingerprint = None
    model_status = status.ModelStatus()
    if model_directory:
        fingerprint = bundle.load_bundle(model_directory).fingerprint
        statuses = status.read_statuses(model_directory)
        model_status = statuses.get(fingerprint, model_status)
    return journal.JournalEntry(
        journal.get_timestamp(), fingerprint, model_status.verdict
    )


def _format_paths(paths: Iterable[Path], workspace: Workspace) -> list[str]:
    """Return ``paths`` as strings, relative to ``workspace`` if inside it."""
    root = workspace.directory
    return [
        str(p.relative_to(root) if p.is_relative_to(root) else p) for p in paths
    ]
