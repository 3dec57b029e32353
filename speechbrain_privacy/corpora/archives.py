"""Extract selected members of a zip or tar archive by base name."""

import gzip
import io
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from speechbrain_privacy.utils.errors import CorpusError
from speechbrain_privacy.utils.files import PRIVATE_FILE_MODE, atomic_write
from speechbrain_privacy.utils.hashing import compute_digest

_MAX_MEMBER_BYTES = 4 << 30
_CORRUPTION_ERRORS = (
    zipfile.BadZipFile,
    tarfile.TarError,
    gzip.BadGzipFile,
    zlib.error,
    EOFError,
)


class ArchiveMember(NamedTuple):
    """An in-memory archive member that implements ``Readable``."""

    archive: Path
    name: str
    data: bytes

    def __str__(self) -> str:
        return f"{self.archive} ({self.name})"

    @property
    def suffix(self) -> str:
        """The file extension of ``name``."""
        return PurePosixPath(self.name).suffix

    def open(self, mode: str) -> io.BytesIO:
        """Return a binary stream of ``data``; ``mode`` is ignored."""
        return io.BytesIO(self.data)


def extract_members(
    archive: Path, names: Collection[str], cache_directory: Path
) -> list[Path]:
    """Extract the members with the lower-case base ``names``; return paths.

    They are cached in one flat subdirectory of ``cache_directory`` per archive.
    """
    stat = archive.stat()
    digest = compute_digest(archive.name, stat.st_size, stat.st_mtime_ns)
    directory = cache_directory / digest
    uncached = set(names) - {path.name.lower() for path in directory.glob("*")}
    with _translate_errors(archive):
        for name, member in _find_members(archive, uncached):
            path = directory / name
            with atomic_write(path, True, PRIVATE_FILE_MODE) as file:
                shutil.copyfileobj(member, file, 1 << 20)
    return sorted(p for p in directory.glob("*") if p.name.lower() in names)


def read_members(archive: Path, names: Collection[str]) -> list[ArchiveMember]:
    """Read the members with the lower-case base ``names`` into memory."""
    with _translate_errors(archive):
        members = _find_members(archive, set(names))
        return [ArchiveMember(archive, name, f.read()) for name, f in members]


def _find_members(
    archive: Path, names: set[str]
) -> Iterator[tuple[str, IO[bytes]]]:
    """Yield the first member for each of ``names``, then stop reading."""
    if not names:
        return
    for path, size, member in _iterate_members(archive):
        name = PurePosixPath(path.replace("\\", "/")).name
        if name.lower() not in names or "__MACOSX" in path:
            continue
        if size > _MAX_MEMBER_BYTES:
            raise CorpusError(f"{archive}: {name} is larger than 4 GiB")
        yield name, member
        if not (names := names - {name.lower()}):
            break


@contextmanager
def _translate_errors(archive: Path) -> Iterator[None]:
    try:
        yield
    except _CORRUPTION_ERRORS as error:
        raise CorpusError(
            f"{archive}: the archive is corrupt or truncated ({error}); "
            "download it again, or delete it to continue without it"
        ) from None


def _iterate_members(archive: Path) -> Iterator[tuple[str, int, IO[bytes]]]:
    if archive.suffix.lower() == ".zip":
        with zipfile.ZipFile(archive) as zip_file:
            for entry in zip_file.infolist():
                with zip_file.open(entry) as member:
                    yield entry.filename, entry.file_size, member
        return
    with tarfile.open(archive) as tar_file:
        for info in tar_file:
            if info.isfile() and (stream := tar_file.extractfile(info)):
                yield info.name, info.size, stream
