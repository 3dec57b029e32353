"""Locate model files in a local directory or on the Hugging Face Hub."""

import re
from pathlib import Path

from speechbrain_privacy.utils.errors import ModelError
from speechbrain_privacy.utils.files import Pathlike

_HUB_ID_PATTERN = re.compile(r"\w[\w.-]*/\w[\w.-]*")


def fetch_model_file(
    source: Pathlike,
    filename: str,
    revision: str | None = None,
    prefer_cache: bool = False,
) -> Path:
    """Return the local path of ``filename`` in the model at ``source``.

    ``source`` is a directory or a Hub ID such as ``"owner/name"``. A ``Path``,
    or a string whose first component is a local directory, is never fetched.
    ``revision`` is a branch, tag or commit on the Hub. With ``prefer_cache``,
    a cached copy is returned without checking the Hub for a newer one.
    """
    directory = Path(source)
    is_hub_id = isinstance(source, str) and _HUB_ID_PATTERN.fullmatch(source)
    if is_hub_id and not directory.parent.is_dir():
        return _download_from_hub(str(source), filename, revision, prefer_cache)
    if not directory.is_dir():
        raise ModelError(f"{source}: no such model directory")
    if not (directory / filename).is_file():
        raise ModelError(f"{source}: not a model directory: no {filename}")
    return directory / filename


def _download_from_hub(
    repo_id: str, filename: str, revision: str | None, prefer_cache: bool
) -> Path:
    import huggingface_hub as hub

    if prefer_cache:
        path = hub.try_to_load_from_cache(repo_id, filename, revision=revision)
        if isinstance(path, str):
            return Path(path)
    try:
        return Path(hub.hf_hub_download(repo_id, filename, revision=revision))
    except Exception as error:  # The client's errors share no base class.
        raise ModelError(
            f"{repo_id}: not a local directory, and {filename} is neither in "
            "the Hugging Face cache nor reachable on the Hub "
            f"({type(error).__name__})"
        ) from error
