"""Manage an output directory, which has one output file for each recording."""

import fcntl
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from speechbrain_privacy.formats.journal import Journal, JournalEntry
from speechbrain_privacy.formats.protected_file import (
    has_seal,
    list_output_paths,
)
from speechbrain_privacy.pipelines import disclosure, file_names
from speechbrain_privacy.pipelines.encryption_jobs import (
    EncryptionJob,
    validate_target,
)
from speechbrain_privacy.pipelines.inputs import (
    InputFile,
    InputSet,
    get_name_stem,
)
from speechbrain_privacy.pipelines.options import OutputOptions
from speechbrain_privacy.pipelines.output_index import OutputIndex
from speechbrain_privacy.utils import processes
from speechbrain_privacy.utils.errors import PrivacyError
from speechbrain_privacy.utils.files import (
    hash_file,
    validate_output_path,
)
from speechbrain_privacy.utils.hashing import compute_digest


class StagedOutput(NamedTuple):
    """An output that is written to ``temporary_path``, then renamed."""

    temporary_path: Path
    name: Path
    entry: JournalEntry
    superseded_paths: list[Path]


class OutputDirectory:
    """Finds the outputs of earlier runs, and names and commits new outputs.

    ``inputs`` must have the files of all ranks, to detect name collisions.
    """

    def __init__(
        self,
        destination: OutputOptions,
        inputs: InputSet,
        journal: Journal,
        allows_speech: bool,
    ) -> None:
        output, self._key, self.keep_names, self.overwrite = destination
        self.path, self._journal = Path(output), journal
        self._index = OutputIndex(self.path, journal, self._key)
        disclosure.validate_disclosure(self.path, journal, allows_speech)
        if not self.keep_names:
            self._index.validate_random_names()
        self._input_name_counts = Counter(
            _casefold_path(file.relative_path.with_suffix(".wav"))
            for file in inputs.files
        )
        self._used_names = set(map(_casefold_path, self._index.list_names()))
        self._written_paths: list[Path] = []
        self._inputs_by_restored_path: dict[Path, Path] = {}
        # With several ranks, another one may be writing a temporary file.
        if processes.get_world_size() == 1:
            for path in self.path.glob(".*"):
                if file_names.is_temporary_file(path):
                    path.unlink()

    def list_outputs(self) -> dict[Path, str | None]:
        """Return each output, with its original's SHA-256 from the journal."""
        hashes = {}
        for name in self._index.list_names():
            entry = self._journal.get_entry(name)
            sha256 = entry.original_hashes[0] if entry else None
            hashes[self.path / name] = sha256
        return hashes

    def reset_timestamps(self) -> None:
        """Touch the new files, whose ctimes reveal their processing times."""
        for path in sorted(self._written_paths):
            self._set_timestamp(path)

    def add_job(self, file: InputFile, job: EncryptionJob) -> EncryptionJob:
        """Reserve ``job.restored_path``, and return the job to seal."""
        path = job.restored_path
        first_input = self._inputs_by_restored_path.setdefault(path, file.path)
        if first_input != file.path:
            raise PrivacyError(
                f"{file.path}: {first_input} would also be restored as {path}"
            )
        if not self.keep_names:
            job = job.update_original(folder="/".join(path.parent.parts))
        return job.update_original(file_id=file.compute_id(job.original.sha256))

    def has_output(self, job: EncryptionJob, model_family: str) -> bool:
        """Return whether the recording has an output, with any options."""
        return bool(self._find_existing_names(_create_entry(job, model_family)))

    def find_output(
        self, file: InputFile, job: EncryptionJob, model_family: str
    ) -> Path | None:
        """Return the output that an earlier run wrote for ``job``, if any.

        Without ``overwrite``, a damaged or different output is an error.
        """
        entry = _create_entry(job, model_family)
        if not (names := self._find_existing_names(entry)):
            return None
        path = self.path / names[0]
        if any(self._index.has_other_original(name, entry) for name in names):
            raise PrivacyError(
                f"{file.path}: {path} contains another recording with the same "
                "relative path; encrypt a directory that contains both "
                "recordings, or choose another output directory"
            )
        try:
            job_id = self._index.read_job_id(names[0], job.recipients)
        except PrivacyError:
            if self.overwrite:
                return None
            raise
        is_same_job = job_id == entry.job_id
        if self.overwrite:
            return path if is_same_job else None
        if is_same_job and self._is_valid_name(names[0], file):
            return path
        raise PrivacyError(
            f"{file.path}: already exists as {path}, but with other contents, "
            "other options or another path; pass --overwrite to replace it"
        )

    @contextmanager
    def stage_output(
        self, file: InputFile, job: EncryptionJob, model_family: str
    ) -> Iterator[StagedOutput]:
        """Yield where to write ``job``. Delete temporary files on exit."""
        entry = _create_entry(job, model_family)
        name, superseded_paths = self._choose_name(file, entry, job.detach)
        if not job.recipients and any(map(has_seal, superseded_paths)):
            raise PrivacyError(
                f"{file.path}: its output in {self.path} is sealed, and "
                "--overwrite would delete the seal; pass --key"
            )
        target = self.path / name
        temporary_path = target.with_name(file_names.generate_temporary_name())
        try:
            yield StagedOutput(temporary_path, name, entry, superseded_paths)
        except OSError as error:
            if temporary_path.stem in str(error.filename):
                error.filename = str(target)
            raise
        finally:
            for path in list_output_paths(temporary_path, job.detach):
                with suppress(FileNotFoundError, NotADirectoryError):
                    path.unlink()

    def commit_output(
        self, staged: StagedOutput, paths: Sequence[Path]
    ) -> None:
        """Record the temporary ``paths`` in the journal, and rename them.

        The order of the steps lets a later run resume after a kill at any one.
        """
        hashes = [hash_file(path) for path in paths]
        entry = staged.entry._replace(output_hashes=hashes)
        self._journal.append_entry(staged.name, entry)
        for path in staged.superseded_paths:
            self._delete_output(path)
        overwrite = self.overwrite or bool(staged.superseded_paths)
        targets = list_output_paths(self.path / staged.name, len(paths) > 1)
        # The seal goes first, so that a WAV never exists without its seal.
        for path, target in reversed(list(zip(paths, targets, strict=True))):
            self._set_timestamp(path)
            if not overwrite:
                with suppress(OSError):  # A link never replaces a file.
                    os.link(path, target)
                    continue
            validate_output_path(target, overwrite)
            os.replace(path, target)
        self._written_paths += targets

    def _set_timestamp(self, path: Path) -> None:
        if not self.keep_names:
            timestamp = disclosure.FIXED_TIMESTAMP
            with suppress(PermissionError):  # Some network shares forbid it.
                os.utime(path, (timestamp, timestamp))

    def _find_existing_names(self, entry: JournalEntry) -> list[Path]:
        names = self._index.find_outputs(entry)
        return [name for name in names if (self.path / name).exists()]

    def _choose_name(
        self, file: InputFile, entry: JournalEntry, detach: bool
    ) -> tuple[Path, list[Path]]:
        """Return the output's name, and the paths that it supersedes."""
        index, existing_names = self._index, self._find_existing_names(entry)
        valid_names = [
            name
            for name in index.find_outputs(entry)
            if self._is_valid_name(name, file)
        ]
        for name in () if existing_names else valid_names:
            if index.is_orphan_seal(name, entry.job_id):
                return name, index.list_files(name)
        for name in existing_names:
            # Another program may have replaced a file with a predictable name.
            if not file_names.is_random_name(name):
                validate_target(self.path / name, False, True, self._key)
        if self.keep_names:
            name = valid_names[0] if valid_names else self._reserve_name(file)
            validate_target(self.path / name, detach, self.overwrite, self._key)
        else:
            name = file_names.generate_random_name()
        return name, [p for n in existing_names for p in index.list_files(n)]

    def _is_valid_name(self, name: Path, file: InputFile) -> bool:
        if self.keep_names:
            return get_name_stem(name) == get_name_stem(file.relative_path)
        return file_names.is_random_name(name)

    def _reserve_name(self, file: InputFile) -> Path:
        """Return ``a.wav`` for ``a.mp3``, or ``a.mp3.wav`` on a collision."""
        short_name = file.relative_path.with_suffix(".wav")
        long_name = Path(f"{file.relative_path}.wav")
        has_collision = (
            short_name != file.relative_path
            and self._input_name_counts[_casefold_path(short_name)] > 1
        )
        for name in [long_name] if has_collision else [short_name, long_name]:
            if _casefold_path(name) not in self._used_names:
                self._used_names.add(_casefold_path(name))
                return name
        raise PrivacyError(
            f"{file.path}: its output {self.path / long_name} would replace "
            "the output of another input; rename one of them"
        )

    def _delete_output(self, path: Path) -> None:
        """Delete ``path``, and any parent directories that become empty."""
        path.unlink(missing_ok=True)
        for directory in path.relative_to(self.path).parents[:-1]:
            with suppress(OSError):
                (self.path / directory).rmdir()


@contextmanager
def open_output_directory(
    inputs: InputSet, destination: OutputOptions, allows_speech: bool
) -> Iterator[OutputDirectory]:
    """Lock ``destination.output`` against other commands, and index it."""
    path = Path(destination.output)
    is_new, is_shared = not path.exists(), processes.get_world_size() > 1
    path.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(path, os.O_RDONLY)
    try:
        # The journal's lock is per user. This lock covers all users, except on
        # network file systems that cannot lock a directory.
        with suppress(OSError):
            operation = fcntl.LOCK_SH if is_shared else fcntl.LOCK_EX
            fcntl.flock(descriptor, operation)
        with Journal.open_locked(path) as journal:
            yield OutputDirectory(destination, inputs, journal, allows_speech)
    finally:
        if is_new and not is_shared:
            with suppress(OSError):  # It is removed only if it is empty.
                path.rmdir()
        os.close(descriptor)


def _create_entry(job: EncryptionJob, model_family: str) -> JournalEntry:
    original = job.original
    hashes = [original.sha256]
    if original.origin:  # A version 1 seal has no origin.
        hashes.append(compute_digest(original.origin))
    job_id = job.compute_id(model_family)
    path_hash = compute_digest(job.restored_path)
    return JournalEntry(path_hash, original.file_id, hashes, job_id, [])


def _casefold_path(path: Path) -> str:
    return str(path).casefold()
