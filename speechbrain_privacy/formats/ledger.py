"""Store each recording's noisy payload, so that noise is sampled only once.

Two payloads of one recording leak more than one. The ledger is in the user's
cache, with a directory for each recording's hash and a file for each payload.
"""

import logging
import os
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from speechbrain_privacy.formats import selection_cache
from speechbrain_privacy.formats.journal import delete_journal_entries
from speechbrain_privacy.formats.payloads import Payload, unpack_payload
from speechbrain_privacy.formats.protected_file import RecordingMetadata
from speechbrain_privacy.formats.redactions import delete_cached_redactions
from speechbrain_privacy.utils.errors import PrivacyError, format_error
from speechbrain_privacy.utils.files import (
    create_cache_directory,
    delete_paths,
    get_cache_root,
    hash_file,
)
from speechbrain_privacy.utils.hashing import compute_digest

logger = logging.getLogger(__name__)
_DIRECTORY_NAME = "payloads"
_UNKNOWN_ID = "unknown"
_SECOND_RELEASE_WARNING = (
    "were protected before, with another model or with other or unknown "
    "options. Two releases leak more than one, so give a processor only one"
)
_REPLACED_MODEL_WARNING = (
    "keep the tally of an earlier model of this workspace, since a second "
    "release would leak more; --overwrite creates one with the current model"
)


class _EntryKey(NamedTuple):
    """The parts of an entry's file name."""

    family_id: str
    options_id: str
    group_id: str
    model_fingerprint: str


class PayloadLedger:
    """The payloads that this user has created, stored in ``directory``.

    ``model_family`` and ``model_fingerprint`` identify the current model.
    """

    def __init__(
        self, directory: Path, model_family: str, model_fingerprint: str
    ) -> None:
        self._directory = directory
        self._lock = FileLock(directory / ".lock")
        self._model_family = model_family
        self._model_fingerprint = model_fingerprint
        self.recordings_by_warning: dict[str, list[object]] = defaultdict(list)

    def has_payload(self, sha256: str) -> bool:
        """Return whether ``sha256`` has a payload with known options."""
        paths = (self._directory / compute_digest(sha256)).glob("*")
        return any(not path.name.startswith(_UNKNOWN_ID) for path in paths)

    def register_payload(
        self,
        originals: Sequence[RecordingMetadata],
        payload: Payload,
        model_family: str,
    ) -> None:
        """Record a ``payload`` that ``originals`` already share."""
        key = _create_key(
            originals, payload.strength, model_family, payload.model
        )
        with self._lock:
            for original in originals:
                self._write_entry(original.sha256, key, payload)

    def register_unknown_payload(self, sha256: str, payload: Payload) -> None:
        """Record a ``payload`` whose seal, with its options, is unreadable."""
        key = _EntryKey(_UNKNOWN_ID, _UNKNOWN_ID, "", payload.model)
        with self._lock:
            self._write_entry(sha256, key, payload)

    def get_or_store_payload(
        self,
        originals: Sequence[RecordingMetadata],
        strength: float,
        new_payload: Payload,
        renew: bool,
    ) -> Payload:
        """Return the stored payload of ``originals`` at ``strength``.

        If there is none, store and return ``new_payload``. With
        ``renew``, the payload of a model that unlearning has replaced is not
        reused, and a member of a shared release may get a second payload.
        """
        key = _create_key(
            originals, strength, self._model_family, self._model_fingerprint
        )
        with self._lock:
            entries = dict(self._read_entries(originals))
            payloads_by_model = {
                payload.model: payload
                for other_key, payload in entries.items()
                if other_key.options_id == key.options_id
            }
            payload = payloads_by_model.get(key.model_fingerprint)
            warning = None
            if payload is None and payloads_by_model and not renew:
                payload = payloads_by_model[min(payloads_by_model)]
                warning = _REPLACED_MODEL_WARNING
            elif payload is None:
                if not renew:
                    _reject_shared_release(originals[0], key, entries)
                payload = new_payload
                if any(getattr(p, "windows", 1) for p in entries.values()):
                    warning = _SECOND_RELEASE_WARNING
            key = key._replace(model_fingerprint=payload.model)
            for original in originals:
                self._write_entry(original.sha256, key, payload)
                if warning:
                    self.recordings_by_warning[warning].append(original.file)
        return payload

    def _read_entries(
        self, originals: Sequence[RecordingMetadata]
    ) -> Iterator[tuple[_EntryKey, Payload]]:
        for original in originals:
            directory = self._directory / compute_digest(original.sha256)
            for path in directory.glob("*-*-*-*"):
                # A crash can truncate an entry, but only before it is used.
                data = path.read_bytes()
                if data and (payload := unpack_payload(data)):
                    yield _EntryKey(*path.name.split("-")), payload

    def _write_entry(
        self, sha256: str, key: _EntryKey, payload: Payload
    ) -> None:
        path = self._directory / compute_digest(sha256) / "-".join(key)
        data = payload.pack()
        if not path.exists() or path.stat().st_size != len(data):
            path.parent.mkdir(0o700, exist_ok=True)
            path.write_bytes(data)


def _create_key(
    originals: Sequence[RecordingMetadata],
    strength: float,
    model_family: str,
    model_fingerprint: str,
) -> _EntryKey:
    members = {
        compute_digest(original.sha256, original.segments, original.channel)
        for original in originals
    }
    return _EntryKey(
        compute_digest(model_family),
        compute_digest(model_family, sorted(members), round(100 * strength)),
        originals[0].group,
        model_fingerprint,
    )


def _reject_shared_release(
    original: RecordingMetadata, key: _EntryKey, other_keys: Iterable[_EntryKey]
) -> None:
    for other in other_keys:
        if other.family_id == key.family_id and other.group_id:
            raise PrivacyError(
                f"{original.file}: this recording, or one in its group, is in "
                "an earlier shared release with other members or options; a "
                "second release leaks as much again, and needs --overwrite"
            )


@contextmanager
def open_ledger(
    model_family: str, model_fingerprint: str
) -> Iterator[PayloadLedger]:
    """Yield the user's ledger, and log its warnings on exit."""
    with ExitStack() as stack:
        try:
            directory = create_cache_directory(_DIRECTORY_NAME)
            (directory / ".lock").touch()
        except OSError as error:
            logger.warning(
                "%s; a later run cannot reuse this run's releases. Set "
                "XDG_CACHE_HOME to a writable directory",
                format_error(error),
            )
            directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        ledger = PayloadLedger(directory, model_family, model_fingerprint)
        yield ledger
    for warning, names in ledger.recordings_by_warning.items():
        logger.warning(
            "%d recording(s), such as %s, %s", len(names), names[0], warning
        )


def purge_recordings(
    paths: Iterable[Path], content_hashes: Iterable[str] = ()
) -> None:
    """Delete recordings from this user's ledger, journals and other caches.

    They are identified by ``paths``, or by SHA-256 in ``content_hashes``.
    """
    if not any(get_cache_root().glob("*/*")):
        return
    hashes = set(content_hashes)
    for path in paths:
        hashes.add(compute_digest(os.path.abspath(path)))
        hashes.add(compute_digest(path.resolve()))
        if path.is_file():
            hashes.add(hash_file(path))
    # The journals supply the content hashes of deleted recordings.
    hashes |= delete_journal_entries(hashes)
    delete_cached_redactions(hashes)
    for digest in hashes:
        delete_paths(
            get_cache_root() / name / compute_digest(digest)
            for name in (_DIRECTORY_NAME, selection_cache.DIRECTORY_NAME)
        )
