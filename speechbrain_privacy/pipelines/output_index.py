"""Index the existing files in an output directory, and verify them."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from speechbrain_privacy.audio import is_audio_file
from speechbrain_privacy.crypto.keys import Keys, load_identities
from speechbrain_privacy.formats.journal import Journal, JournalEntry
from speechbrain_privacy.formats.protected_file import list_output_paths
from speechbrain_privacy.formats.seal_reader import SealReader
from speechbrain_privacy.pipelines.disclosure import format_paths
from speechbrain_privacy.pipelines.encryption_jobs import (
    EncryptionJob,
    get_model_family,
    is_output_file,
    read_output_payload,
)
from speechbrain_privacy.pipelines.file_names import is_random_name
from speechbrain_privacy.pipelines.inputs import walk_files
from speechbrain_privacy.utils import processes
from speechbrain_privacy.utils.errors import PrivacyError
from speechbrain_privacy.utils.files import hash_file
from speechbrain_privacy.utils.hashing import compute_digest

logger = logging.getLogger(__name__)


class OutputIndex:
    """Maps originals to their outputs, by name relative to ``directory``.

    A file that ``journal`` lacks is identified by its seal, if ``key`` has a
    private key that opens it.
    """

    def __init__(self, directory: Path, journal: Journal, key: Keys) -> None:
        self._directory, self._journal = directory, journal
        self._identities = load_identities(key, required=False)
        # The inner dicts are ordered sets.
        self._names_by_path_hash: dict[str, dict] = defaultdict(dict)
        self._names_by_file_id: dict[str, Path] = {}
        self._unknown_paths: list[Path] = []
        paths = list(walk_files(directory))
        # After the listing, because an entry is written before its file.
        journal.load_entries()
        for path in paths:
            with suppress(FileNotFoundError):  # Another process replaced it.
                self._index_file(path)

    def validate_random_names(self) -> None:
        """Raise for unidentified outputs, and warn of non-random names."""
        directory = self._directory
        if self._unknown_paths:
            raise PrivacyError(
                f"{directory}: contains protected files that are not in this "
                "machine's journal, so a recording could be protected twice: "
                f"{format_paths(self._unknown_paths)}. Pass the key file that "
                "opens them as --key, delete those of participants who have "
                "withdrawn, or choose another directory; nothing was changed"
            )
        names = self.list_names()
        paths = [directory / name for name in names if not is_random_name(name)]
        if paths and processes.get_rank() == 0:
            listing = format_paths(paths)
            logger.warning("%s has non-random names: %s", directory, listing)

    def list_names(self) -> list[Path]:
        """Return the names of the outputs whose originals are identified."""
        return [n for names in self._names_by_path_hash.values() for n in names]

    def find_outputs(self, entry: JournalEntry) -> list[Path]:
        """Return the outputs of the original of ``entry``, even if renamed."""
        if names := self._names_by_path_hash.get(entry.restored_path_hash):
            return list(names)
        name = self._names_by_file_id.get(entry.file_id)
        return [name] if name else []

    def list_files(self, name: Path) -> list[Path]:
        """Return the paths of the output ``name`` and any detached seal."""
        if entry := self._journal.get_entry(name):
            is_detached = len(entry.output_hashes) > 1
        else:
            is_detached = self._open_seal(name).is_detached
        return list_output_paths(self._directory / name, is_detached)

    def read_job_id(self, name: Path, recipients: Sequence[str]) -> str:
        """Return the job ID of the output ``name``. Raise if it is damaged."""
        if (entry := self._journal.get_entry(name)) is None:
            seal = self._open_seal(name)
            payload = read_output_payload(seal)
            job = EncryptionJob.from_output(name, seal, payload)
            # A version 1 seal does not list its recipients.
            job = job._replace(recipients=job.recipients or recipients)
            return job.compute_id(get_model_family(seal, payload))
        paths = self.list_files(name)
        for path, expected_hash in zip(paths, entry.output_hashes, strict=True):
            if not path.exists() or hash_file(path) != expected_hash:
                raise PrivacyError(
                    f"{path}: is missing, damaged or replaced; to write it "
                    f"again, delete {' and '.join(map(str, paths))}"
                )
        return entry.job_id

    def has_other_original(self, name: Path, entry: JournalEntry) -> bool:
        """Return whether ``name`` and ``entry`` differ in origin and hash."""
        hashes = set(entry.original_hashes)
        if existing_entry := self._journal.get_entry(name):
            return hashes.isdisjoint(existing_entry.original_hashes)
        seal = self._open_seal(name)
        origin = seal.manifest.origin
        if origin and compute_digest(origin) in hashes:
            return False
        return seal.read_original().sha256 not in hashes

    def is_orphan_seal(self, name: Path, job_id: str) -> bool:
        """Return whether the missing WAV ``name`` left an intact seal."""
        entry = self._journal.get_entry(name)
        seal_path = self.list_files(name)[-1]
        return (
            entry is not None
            and entry.job_id == job_id
            and seal_path.exists()
            and hash_file(seal_path) == entry.output_hashes[-1]
        )

    def _open_seal(self, name: Path) -> SealReader:
        return SealReader(self._directory / name, self._identities)

    def _index_file(self, path: Path) -> None:
        name, is_seal = path.relative_to(self._directory), path.suffix == ".age"
        if is_seal:
            name = name.with_suffix(".wav")
        if entry := self._journal.get_entry(name):
            self._add_name(name, entry.restored_path_hash, entry.file_id)
            return
        if self._identities and path.suffix == ".wav":
            with suppress(PrivacyError):
                seal = self._open_seal(name)
                path_hash = compute_digest(seal.get_restored_path(name))
                self._add_name(name, path_hash, seal.manifest.file_id)
                return
        if not is_seal and is_audio_file(path) and is_output_file(path):
            self._unknown_paths.append(path)

    def _add_name(self, name: Path, path_hash: str, file_id: str) -> None:
        self._names_by_path_hash[path_hash][name] = None
        self._names_by_file_id[file_id] = name
