"""Fetch a pretrained front end's files, and verify them by checksum."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

from speechbrain_privacy.utils.errors import FrontEndError, ModelError
from speechbrain_privacy.utils.fetch import fetch_model_file
from speechbrain_privacy.utils.files import hash_file, write_text
from speechbrain_privacy.utils.hashing import compute_digest

Files = dict[str, Path]
"""Maps file names in a model's directory or repository to local paths."""
FetchFile = Callable[[str], Path]
_MIN_CACHED_BYTES = 32 << 20


class PinnedRevision(NamedTuple):
    """The checksum of a known source, and a Hub commit that matches it."""

    checksum: str
    revision: str | None = None


PINS = {
    "student-1": PinnedRevision("db0477f450c1da68c9410f06"),
    "openai/whisper-tiny": PinnedRevision(
        "fe4ef314712b7d25be7110c3", "169d4a4341b33bc18d8881c4b69c2e104e1cc0af"
    ),
    "openai/whisper-base": PinnedRevision(
        "3f17a594efd2b5138d3379c4", "e37978b90ca9030d5170a5c07aadb050351a65bb"
    ),
    "openai/whisper-small": PinnedRevision(
        "7e08561ed17ee758483f77b6", "973afd24965f72e36ca33b3055d56a652f456b4d"
    ),
    "openai/whisper-medium": PinnedRevision(
        "5d2b1b87a5b3ab8e5e2a280b", "abdf7c39ab9d0397620ccaea8974cc764cd0953e"
    ),
    "openai/whisper-large-v3": PinnedRevision(
        "8d40b6c4dd457cf4e65d296c", "06f233fe06e710322aca913c1bc4249a0d71fce1"
    ),
    "openai/whisper-large-v3-turbo": PinnedRevision(
        "2bf872f06038f3ed6ef141d3", "41f01f3fe87f28c78e2fbf8b568835947dd65ed9"
    ),
    "facebook/wav2vec2-base-960h": PinnedRevision(
        "3055721047f1873d9272c12a", "22aad52d435eb6dbaf354bdad9b0da84ce7d6156"
    ),
    "dslim/bert-base-NER": PinnedRevision(
        "f79c9b14c33ee598d816e9b7", "d1a3e8f13f8c3566299d95fcfc9a8d2382a9affc"
    ),
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": (
        PinnedRevision(
            "99fce98c6d08d1d06573d984",
            "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
        )
    ),
}
"""A front end's ID contains only the key, so an entry must never change."""


@dataclass(frozen=True)
class Checkpoint:
    """The files of ``source``. Equal checkpoints share their loaded weights."""

    source: str
    checksum: str
    files: Files = field(compare=False)


def fetch_checkpoint(
    source: str,
    fetch_files: Callable[[FetchFile], Files],
    expected_checksum: str | None = None,
) -> Checkpoint:
    """Fetch ``source``, and verify ``expected_checksum`` or its pinned one.

    A pin's revision is requested only if the main branch has other files, as a
    mirror may serve only that branch.
    """
    pin = PINS.get(source)
    expected_checksum = expected_checksum or (pin.checksum if pin else None)
    for revision in dict.fromkeys([None, pin.revision if pin else None]):
        fetch_file = partial(
            fetch_model_file, source, revision=revision, prefer_cache=True
        )
        try:
            files = fetch_files(fetch_file)
        except ModelError as error:
            if revision:
                break
            raise FrontEndError(str(error)) from error
        hashes = {name: _hash_file_cached(path) for name, path in files.items()}
        checksum = compute_digest(hashes)
        if expected_checksum in (None, checksum):
            return Checkpoint(source, checksum, files)
    raise FrontEndError(
        f"{source}: the front end's weights have the checksum {checksum}, but "
        f"the model needs {expected_checksum}; restore the original "
        f"{', '.join(map(str, files.values()))}"
    )


def fetch_weights(fetch_file: FetchFile, *names: str) -> Files:
    """Fetch the first of ``names`` that exists, as one file or as shards."""
    errors = []
    for stem, suffix in product(names, ["", ".index.json"]):
        name = stem + suffix
        try:
            path = fetch_file(name)
        except ModelError as error:
            errors.append(error)
            continue
        if not suffix:
            return {name: path}
        try:
            weight_map = json.loads(path.read_bytes())["weight_map"]
        except ValueError, KeyError, TypeError:
            raise ModelError(f"{path}: not a valid shard index") from None
        shards = {
            Path(shard).name
            for tensor_name, shard in weight_map.items()
            if "decoder" not in tensor_name.split(".")
        }
        return {name: path} | {s: fetch_file(s) for s in sorted(shards)}
    raise errors[0]


def _hash_file_cached(path: Path) -> str:
    """Return the SHA-256 of ``path``, cached on disk if the file is large."""
    stat = path.stat()
    if stat.st_size < _MIN_CACHED_BYTES:
        return hash_file(path)
    from huggingface_hub import constants

    # Unlike the modification time, no copy or edit preserves st_ctime_ns.
    key = compute_digest(path.resolve(), stat.st_size, stat.st_ctime_ns)
    entry = Path(constants.HF_ASSETS_CACHE, "speechbrain-privacy", key)
    with suppress(OSError):
        return entry.read_text()
    checksum = hash_file(path)
    with suppress(OSError):  # The cache may be read-only.
        write_text(entry, checksum)
    return checksum
