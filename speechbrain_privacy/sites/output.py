"""Validate the output directory of ``merge`` and of ``evaluate``."""

from collections.abc import Collection
from pathlib import Path

from speechbrain_privacy.utils.errors import PrivacyError
from speechbrain_privacy.utils.scratch import find_stale_directories


def validate_output_directory(
    directory: Path, output_names: Collection[str], overwrite: bool
) -> None:
    """Require an empty ``directory``, or ``overwrite`` for ``output_names``."""
    if directory.exists() and not directory.is_dir():
        raise PrivacyError(f"{directory}: is not a directory")
    paths = set(directory.glob("[!.]*")) - set(
        find_stale_directories(directory)
    )
    if others := sorted(p.name for p in paths if p.name not in output_names):
        raise PrivacyError(
            f"{directory}: contains other files, such as {others[0]}; choose "
            "another output directory"
        )
    if paths and not overwrite:
        raise PrivacyError(
            f"{directory}: contains an earlier output; pass --overwrite to "
            "replace it"
        )
