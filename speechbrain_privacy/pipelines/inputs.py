"""List a command's input files, and record the result for each."""

import errno
import logging
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

from speechbrain_privacy.formats.protected_file import get_seal_path
from speechbrain_privacy.utils import processes
from speechbrain_privacy.utils.errors import (
    FrontEndError,
    PrivacyError,
    format_error,
)
from speechbrain_privacy.utils.files import Pathlike, walk_directories
from speechbrain_privacy.utils.hashing import compute_digest, hash_to_index

logger = logging.getLogger(__name__)
Paths = Pathlike | Sequence[Pathlike]
_MAX_LISTED_FAILURES = 10


class InputFile(NamedTuple):
    """An input's path, and its path relative to the input directory."""

    path: Path
    relative_path: Path

    @classmethod
    def from_path(cls, path: Pathlike) -> Self:
        """Return an input whose ``relative_path`` is its file name."""
        return cls(Path(path), Path(Path(path).name))

    def compute_id(self, sha256: str) -> str:
        """Return an ID that survives a rename, but not a copy or an edit."""
        status = self.path.lstat()
        # Hard links share an inode, but each of their paths is restored.
        path = self.relative_path if status.st_nlink > 1 else ""
        return compute_digest(status.st_ino, status.st_mtime_ns, sha256, path)


@dataclass
class BatchResult:
    """The input files of a command, by result.

    Arguments
    ---------
    done, earlier : list of Path
        The inputs that this run processed, and that an earlier run did.
    skipped : list of Path
        The files in the input directories that are not recordings.
    failures : list of str
        An error message for each input that failed.
    """

    done: list[Path] = field(default_factory=list)
    earlier: list[Path] = field(default_factory=list)
    skipped: list[Path] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def add_failure(self, error: Exception) -> None:
        """Log ``error`` and append its message to ``failures``."""
        self.failures.append(message := format_error(error))
        logger.error("%s", message)

    @contextmanager
    def record_failure(self, files: Sequence[InputFile]) -> Iterator[None]:
        """Suppress an input error, and record it for each of ``files``."""
        try:
            yield
        except FrontEndError, BrokenPipeError:
            raise  # Every other file would fail in the same way.
        except (PrivacyError, OSError) as error:
            if len(files) == 1:
                self.add_failure(error)
                return
            cause = f"its shared release failed: {format_error(error)}"
            for file in files:
                self.add_failure(PrivacyError(f"{file.path}: {cause}"))

    def raise_for_failures(self) -> Self:
        """Raise ``PrivacyError`` if any input failed, or else return self."""
        if self.failures:
            title = f"{len(self.failures)} failed; the others were processed:"
            messages = self.failures[:_MAX_LISTED_FAILURES]
            raise PrivacyError("\n  ".join([title, *messages]))
        return self


class InputSet:
    """The input files in ``sources``, which are files or directories.

    A directory contributes the files that are not hidden and that satisfy
    ``is_input``. The command's ``output`` directory is not searched.
    """

    def __init__(
        self,
        sources: Paths,
        is_input: Callable[[Path], bool],
        output: Pathlike | None = None,
    ) -> None:
        if isinstance(sources, (str, os.PathLike)):
            sources = [sources]
        paths = list(dict.fromkeys(map(Path, sources)))
        self.result = BatchResult()
        self.directories = [path for path in paths if path.is_dir()]
        self.is_single_file = len(paths) == 1 and not self.directories
        files = []
        for path, name in zip(paths, _get_unique_names(paths), strict=True):
            if not path.exists():
                raise FileNotFoundError(
                    errno.ENOENT, "no such file or directory", str(path)
                )
            if not path.is_dir():
                files.append(InputFile(path, name))
                continue
            prefix = name if len(paths) > 1 else Path()
            for child in walk_files(path, self.result.add_failure, output):
                if is_input(child):
                    relative_path = prefix / child.relative_to(path)
                    files.append(InputFile(child, relative_path))
                else:
                    self.result.skipped.append(child)
        # Overlapping sources can list a file twice.
        files_by_path: dict[str, InputFile] = {}
        for file in files:
            files_by_path.setdefault(os.path.abspath(file.path), file)
        self.files = list(files_by_path.values())
        if not self.files:
            source_names = ", ".join(map(str, sources))
            raise PrivacyError(f"{source_names}: no recordings found")

    def is_file_output(self, output: Pathlike) -> bool:
        """Return whether ``output`` is a file rather than a directory."""
        if not self.is_single_file:
            require_directory(output)
        return self.is_single_file and not (
            os.fspath(output).endswith(("/", os.sep)) or os.path.isdir(output)
        )

    def ignore_paths(self, is_ignored: Callable[[Path], bool]) -> None:
        """Remove the paths that satisfy ``is_ignored`` from the skip list."""
        skipped = self.result.skipped
        self.result.skipped = [path for path in skipped if not is_ignored(path)]

    def exclude_from_directories(self, paths: Iterable[Path]) -> None:
        """Move ``paths`` from the input directories' files to the skip list."""
        excluded = {path.resolve() for path in paths}
        for file in self.files.copy() if self.directories else ():
            if file.path.resolve() in excluded:
                self.files.remove(file)
                self.result.skipped.append(file.path)

    def ignore_detached_seals(self) -> None:
        """Remove the inputs' detached seals from the skip list."""
        seal_paths = {get_seal_path(file.path) for file in self.files}
        self.ignore_paths(lambda path: path in seal_paths)

    def select_process_shard(
        self, group_keys: Mapping[InputFile, str] | None = None
    ) -> None:
        """Under ``torchrun``, keep only the files of this process's rank.

        Files go to the same rank if they have the same value in
        ``group_keys``, or if their output names could collide.
        """
        world_size, rank = processes.get_world_size(), processes.get_rank()
        keys = {file: get_name_stem(file.relative_path) for file in self.files}
        keys.update(group_keys or {})
        self.files = [
            file
            for file in self.files
            if hash_to_index(world_size, keys[file]) == rank
        ]
        if rank > 0:
            self.result.skipped.clear()

    def process_files(
        self, process_file: Callable[[InputFile], object], title: str = ""
    ) -> BatchResult:
        """Call ``process_file`` on each file, and record the results.

        It returns False for a file that an earlier run processed.
        """
        for file in track_progress(self.files, title, len(self.files)):
            with self.result.record_failure([file]):
                if process_file(file) is False:
                    self.result.earlier.append(file.path)
                else:
                    self.result.done.append(file.path)
        return self.result


def track_progress[Task](
    tasks: Iterable[Task], title: str, task_count: int
) -> Iterator[Task]:
    """Yield ``tasks``. With a ``title``, print a counter on a terminal."""
    is_enabled = bool(title) and task_count > 1 and sys.stderr.isatty()
    for index, task in enumerate(tasks, start=1):
        if is_enabled:
            print(f"{title} {index} of {task_count}", end="\r", file=sys.stderr)
        yield task
    if is_enabled:
        print(" " * 40, end="\r", file=sys.stderr)


def require_directory(output: Pathlike) -> None:
    """Raise ``PrivacyError`` if ``output`` is an existing file."""
    if os.path.isfile(output):
        raise PrivacyError(f"{output}: is a file, but a directory is required")


def get_name_stem(path: Path) -> str:
    """Return the same key for ``a.mp3``, ``A.wav`` and ``a.mp3.wav``."""
    return str(path.parent / path.name.partition(".")[0]).casefold()


def walk_files(
    root: Path,
    on_error: Callable[[OSError], object] | None = None,
    excluded_directory: Pathlike | None = None,
    include_hidden: bool = False,
) -> Iterator[Path]:
    """Yield the files under ``root`` in sorted order, following symlinks."""
    visited = set()
    if excluded_directory:
        visited = {Path(excluded_directory).resolve()} - {root.resolve()}
    is_listed = None if include_hidden else _is_visible
    for parent, directories, names in walk_directories(root, on_error, visited):
        directories[:] = filter(is_listed, directories)
        for name in filter(is_listed, names):
            yield parent / name


def _is_visible(name: str) -> bool:
    return not name.startswith(".") and name != "__MACOSX"


def _get_unique_names(paths: Sequence[Path]) -> list[Path]:
    """Return the base names, with parent directories if any two are equal."""
    paths = [Path(os.path.abspath(path)) for path in paths]
    if len({path.name for path in paths}) == len(paths):
        return [Path(path.name) for path in paths]
    common_parent = os.path.commonpath([path.parent for path in paths])
    return [path.relative_to(common_parent) for path in paths]
