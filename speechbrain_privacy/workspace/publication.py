"""Validate and lock a model's workspace while the model is published."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from speechbrain_privacy.bundles import bundle, status
from speechbrain_privacy.formats.results import BETTER_THAN_CHANCE
from speechbrain_privacy.utils.errors import HubError, WorkspaceError
from speechbrain_privacy.utils.files import Pathlike
from speechbrain_privacy.workspace.directory import Workspace, get_model_fold


@contextmanager
def lock_for_publishing(source: Pathlike | None, force: bool) -> Iterator[None]:
    """Lock any workspace of ``source``. ``force`` skips the verdict check."""
    workspace = Workspace.from_model_path(source)
    with workspace.create_lock() if workspace else nullcontext():
        if workspace and workspace.has_unfinished_request():
            raise WorkspaceError(
                f"{source}: an unlearning request was interrupted; run unlearn "
                "again to finish it"
            )
        if workspace and get_model_fold(source or "") is not None:
            if "privacy" in bundle.load_bundle(workspace.directory).metadata:
                raise HubError(
                    f"{source}: a fold's model is outside the privacy budget; "
                    f"publish {workspace.directory}"
                )
        if not force and os.path.isdir(path := bundle.locate_bundle(source)):
            model = bundle.load_bundle(path)
            verdict = status.read_statuses(path)[model.fingerprint].verdict
            # A synthetic model is rejected later, with a more specific error.
            is_synthetic = model.metadata.get("synthetic")
            if verdict != BETTER_THAN_CHANCE and not is_synthetic:
                raise HubError(
                    f"{source}: the model's verdict is {verdict!r}, so its "
                    "predictions could mislead; to publish it anyway, pass "
                    "--force, or force=True"
                )
        yield
