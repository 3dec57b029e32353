"""Upload the allowlisted files of a bundle to the Hugging Face Hub."""

import hashlib
import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from speechbrain_privacy.bundles import bundle, model_card
from speechbrain_privacy.crypto.keys import SECRET_PREFIX
from speechbrain_privacy.utils.errors import HubError, PrivacyError
from speechbrain_privacy.utils.files import Pathlike

logger = logging.getLogger(__name__)
PUBLISHED_FILES = (
    bundle.SETTINGS_FILE,
    bundle.WEIGHTS_FILE,
    bundle.CARD_FILE,
    bundle.AUDIT_PLOT_FILE,
    bundle.FOREST_PLOT_FILE,
)
_ERASURE_MARKER_FILE = "erasing-history.txt"
_STALE_HISTORY_REASON = (
    "Earlier revisions were trained on the unlearned speakers."
)
_OTHER_RUN_REASON = (
    "Speakers were unlearned from the published model, and this model is from "
    "another run: verify that it was trained without them."
)


@dataclass(frozen=True)
class PublishResult:
    """The result of an upload or a dry run.

    Arguments
    ---------
    repo_id : str
        The Hub repository.
    files : dict
        The size in bytes of each file, by name.
    url : str, optional
        The repository URL, or None for a dry run.
    erased_history : bool
        Whether the earlier revisions were deleted.
    """

    repo_id: str
    files: dict[str, int]
    url: str | None = None
    erased_history: bool = False


def publish_bundle(
    source: Pathlike | None,
    repo_id: str,
    private: bool,
    dry_run: bool,
    erase_history: bool,
    confirm: Callable[[str], bool] = lambda question: False,
) -> PublishResult:
    """Upload a bundle; after unlearning, also delete the earlier revisions.

    Arguments
    ---------
    source : str or Path
        A bundle directory or a workspace.
    repo_id : str
        The repository, as "owner/name".
    private : bool
        Whether the repository must be private.
    dry_run : bool
        Validate the bundle without network access.
    erase_history : bool
        Delete the earlier revisions unconditionally.
    confirm : callable
        Called with a question if the history must be deleted and
        ``erase_history`` is False. If it returns False, nothing is uploaded.

    Returns
    -------
    PublishResult
    """
    import huggingface_hub as hub

    files, metadata = _read_files(Path(bundle.locate_bundle(source)), repo_id)
    sizes = {name: len(data) for name, data in files.items()}
    if dry_run:
        return PublishResult(repo_id, sizes)
    try:
        url, erased_history = _upload_files(
            hub.HfApi(),
            repo_id,
            files,
            metadata,
            private,
            erase_history,
            confirm,
        )
    except PrivacyError:
        raise
    except Exception as error:  # The client's errors have no common base class.
        raise HubError(
            f"{repo_id}: publishing did not finish, and can be run again. "
            f"Check the name, the network and 'hf auth login' ({error})"
        ) from error
    return PublishResult(repo_id, sizes, url, erased_history)


def _read_files(
    directory: Path, repo_id: str
) -> tuple[dict[str, bytes], dict[str, Any]]:
    """Validate the bundle in ``directory``; return its files and metadata."""
    if not directory.is_dir():
        raise HubError(f"{directory}: publishing requires a local bundle")
    stored = bundle.load_bundle(directory)
    if stored.metadata.get("synthetic"):
        raise HubError(
            f"{directory}: the model was trained on synthetic data and would "
            "mislead its users; train on the real corpus first"
        )
    if stored.kind == bundle.BRAIN_KIND:
        raise HubError(
            f"{directory}: a Brain's weights need its recipe's code, so they "
            "cannot be published as a bundle; export them with load_brain"
        )
    is_ensemble = stored.config.get("members", 1) > 1
    if is_ensemble or directory.name == bundle.ENSEMBLE_DIRECTORY:
        raise HubError(
            f"{directory}: a vote requires per-shard models, which must not "
            "be published; train with --aggregation average"
        )
    if (directory / bundle.PENDING_SETTINGS_FILE).exists():
        raise HubError(
            f"{directory}: unlearning is unfinished; run unlearn again"
        )
    files = {}
    for name in PUBLISHED_FILES:
        path = directory / name
        if path.is_symlink():
            raise HubError(f"{path}: is a symbolic link; replace it by a file")
        if path.exists():
            files[name] = path.read_bytes()
            if SECRET_PREFIX.encode() in files[name].upper():
                raise HubError(f"{path}: contains a private key")
    # An earlier release wrote no keys for SpeechBrain's loader.
    settings = bundle.read_settings(directory / bundle.SETTINGS_FILE, directory)
    files[bundle.SETTINGS_FILE] = bundle.format_settings(settings).encode()
    if bundle.CARD_FILE in files:
        files[bundle.CARD_FILE] = files[bundle.CARD_FILE].replace(
            model_card.SOURCE_PLACEHOLDER.encode(), repo_id.encode()
        )
    return files, stored.metadata


def _upload_files(
    api: Any,
    repo_id: str,
    files: dict[str, bytes],
    metadata: dict[str, Any],
    private: bool,
    erase_history: bool,
    confirm: Callable[[str], bool],
) -> tuple[str, bool]:
    """Commit ``files``; return the URL and whether the history was erased."""
    from huggingface_hub import CommitOperationAdd, CommitOperationDelete

    url = api.create_repo(repo_id, private=private, exist_ok=True)
    repo_id = url.repo_id
    info = api.model_info(repo_id)
    if private and not info.private:
        raise HubError(f"{repo_id}: is public; to publish there, pass --public")
    remote_files = {sibling.rfilename for sibling in info.siblings or ()}
    published = reason = None
    if bundle.SETTINGS_FILE in remote_files:
        path = api.hf_hub_download(
            repo_id, bundle.SETTINGS_FILE, revision=info.sha
        )
        published = bundle.read_settings(Path(path), repo_id)["facts"]
        reason = _get_erasure_reason(repo_id, published, metadata)
    if _ERASURE_MARKER_FILE in remote_files:  # An erasure was interrupted.
        reason = reason or _STALE_HISTORY_REASON
    if reason and not erase_history:
        erase_history = confirm(
            f"{reason} Permanently delete the history, other branches and "
            f"tags of {repo_id}?"
        )
        if not erase_history:
            raise HubError(
                f"{repo_id}: nothing was uploaded. {reason} To erase the "
                "history and continue, pass --yes, or erase_history=True"
            )
    operations: list[Any] = [CommitOperationAdd(*i) for i in files.items()]
    if erase_history:
        marker = b"The history is being erased.\n"
        operations.append(CommitOperationAdd(_ERASURE_MARKER_FILE, marker))
    elif published and published.get("lineage") != metadata.get("lineage"):
        logger.warning(
            "%s keeps the earlier revisions of another run. If they were "
            "trained on a withdrawn speaker, publish with --erase-history",
            repo_id,
        )
    obsolete_files = remote_files.intersection(PUBLISHED_FILES) - files.keys()
    operations += map(CommitOperationDelete, sorted(obsolete_files))
    api.create_commit(repo_id, operations, commit_message="Publish the model")
    if erase_history:
        _erase_history(api, repo_id, files)
        api.delete_file(_ERASURE_MARKER_FILE, repo_id)
    if not private and info.private:
        api.update_repo_settings(repo_id, private=False)
    return str(url), erase_history


def _get_erasure_reason(
    repo_id: str, published: dict[str, Any], metadata: dict[str, Any]
) -> str | None:
    """Return why replacing ``published`` requires erasing history, or None."""
    published_count = published.get("unlearned", 0)
    local_count = metadata.get("unlearned", 0)
    if published_count and published.get("lineage") != metadata.get("lineage"):
        return _OTHER_RUN_REASON
    if published_count > local_count:
        raise HubError(
            f"{repo_id}: speakers were unlearned from the published model "
            "after this one was trained; publishing would restore them"
        )
    return _STALE_HISTORY_REASON if local_count > published_count else None


def _erase_history(api: Any, repo_id: str, files: dict[str, bytes]) -> None:
    refs = api.list_repo_refs(repo_id, include_pull_requests=True)
    for branch in refs.branches:
        if branch.name != "main":
            api.delete_branch(repo_id, branch=branch.name)
    for tag in refs.tags:
        api.delete_tag(repo_id, tag=tag.name)
    api.super_squash_history(repo_id, commit_message="Publish the model")
    # LFS objects outlive the commits that referenced them.
    current_oids = {hashlib.sha256(data).hexdigest() for data in files.values()}

    def list_stale_files() -> list[Any]:
        return [
            file
            for file in api.list_lfs_files(repo_id)
            if file.filename in PUBLISHED_FILES
            and file.file_oid not in current_oids
        ]

    if stale_files := list_stale_files():
        api.permanently_delete_lfs_files(repo_id, stale_files)
    if list_stale_files():
        raise HubError(
            f"{repo_id}: the model is published, but the Hub still lists the "
            "old weights; publish again, or delete the repository"
        )
    remaining_refs = [ref.ref for ref in refs.pull_requests + refs.converts]
    if remaining_refs:
        raise HubError(
            f"{repo_id}: the model is published, but the history is not "
            f"erased: pull requests ({', '.join(remaining_refs)}) refer to it. "
            "Close them on the Hub and delete their refs, then publish again"
        )
