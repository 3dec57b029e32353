"""Match two lists of paths that may be relative to different directories."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from os.path import commonprefix
from pathlib import Path, PurePosixPath, PureWindowsPath
from posixpath import normpath
from typing import NamedTuple

from speechbrain_privacy.tables.study_table import resolve_path
from speechbrain_privacy.utils.errors import CorpusError
from speechbrain_privacy.utils.files import hash_file

_Parts = tuple[str, ...]
_RankedPair = tuple[tuple[int, bool], str, str]


class OriginalFile(NamedTuple):
    """The properties of an original recording, read from its seal."""

    origin: str
    """Its absolute path when it was protected; empty in a version 1 seal."""
    size: int
    compute_sha256: Callable[[], str]
    is_at_origin: Callable[[], bool]
    """Whether the file at ``origin`` still has its contents."""


def match_files(
    paths: Iterable[str], other_paths: Iterable[str]
) -> dict[str, str]:
    """Pair ``paths`` with ``other_paths`` where one is a suffix of the other.

    Example
    -------
    >>> match_files(["a.wav", "2/a.wav"], ["in/2/a.wav", "in/a.wav"])
    {'2/a.wav': 'in/2/a.wav', 'a.wav': 'in/a.wav'}
    """
    left = {path: _split_path(path) for path in paths}
    right = {path: _split_path(path) for path in other_paths}
    pairs = []
    for suffixes, full_paths in (left, right), (right, left):
        paths_by_suffix = _index_by_suffix(full_paths)
        for path, parts in suffixes.items():
            for other_path in paths_by_suffix.get(parts, ()):
                pair = (
                    (path, other_path)
                    if suffixes is left
                    else (other_path, path)
                )
                pairs.append(((len(parts), path == other_path), *pair))
    return _select_best_pairs(pairs)


def match_table(
    originals: Mapping[str, OriginalFile],
    table_paths: Iterable[str],
    table_directory: Path,
) -> dict[str, str]:
    """Map each key of ``originals``, a relative path, to its study table path.

    ``table_paths`` are relative to the absolute ``table_directory``. In order
    of precedence, a table path matches an original if:

    1. It resolves to a file with the original's contents.
    2. It resolves to the original's ``origin``, and that file is missing.
    3. It resolves to a missing file, and is a suffix of ``origin``. Then the
       study directory was moved, or the table is stored elsewhere.
    """
    index = _TableIndex(table_paths, table_directory)
    matches: dict[str, str] = {}
    for find_pairs in (
        index.match_at_origin,
        index.match_contents,
        index.match_missing_files,
    ):
        names = originals.keys() - matches.keys()
        new_matches = _select_best_pairs(
            pair for name in names for pair in find_pairs(name, originals[name])
        )
        for name, path in new_matches.items():
            index.reserve_path(path, name, originals[name])
        matches |= new_matches
    return matches


class _TableIndex:
    """Indexes ``table_paths`` by location, suffix and file contents."""

    def __init__(self, table_paths: Iterable[str], directory: Path) -> None:
        self._directory = directory
        self._locations = {
            path: _split_path(PurePosixPath(directory, path))
            for path in table_paths
        }
        self._paths_by_suffix = _index_by_suffix(self._locations)
        self._paths_by_text = defaultdict(list)
        self._paths_by_size = defaultdict(list)
        self._files: dict[str, Path] = {}
        for path in self._locations:
            self._paths_by_text[_split_path(path)].append(path)
            if (file := resolve_path(path, directory)).is_file():
                self._files[path] = file
                self._paths_by_size[file.stat().st_size].append(path)
        self._paths_by_hash: dict[str, list[str]] = defaultdict(list)
        self._reserved_paths: set[str] = set()
        # Directories that are known not to be the result of a move.
        self._unmoved_directories: set[_Parts] = set()
        # Table and origin directories whose files of the same name differ.
        self._contradicted_moves: set[tuple[_Parts, _Parts]] = set()

    def reserve_path(
        self, path: str, name: str, original: OriginalFile
    ) -> None:
        """Record that ``path`` belongs to the original ``name``."""
        self._reserved_paths.add(path)
        if (location := self._locations[path]) == _split_path(original.origin):
            suffix_length = _count_common_suffix(_split_path(name), location)
            self._unmoved_directories.add(location[:-suffix_length])

    def match_at_origin(
        self, name: str, original: OriginalFile
    ) -> Iterator[_RankedPair]:
        """Yield the paths to ``original.origin``, if it is unchanged."""
        for path in self._paths_by_suffix.get(_split_path(original.origin), ()):
            if path in self._files and original.is_at_origin():
                yield (0, original.origin.endswith(path)), name, path

    def match_contents(
        self, name: str, original: OriginalFile
    ) -> Iterator[_RankedPair]:
        """Yield the paths of other files with the contents of ``original``."""
        for path in self._paths_by_size.pop(original.size, ()):
            self._paths_by_hash[hash_file(self._files[path])].append(path)
        origin = _split_path(original.origin or name)
        paths = []
        if self._paths_by_hash:
            paths = self._paths_by_hash.get(original.compute_sha256(), [])
        for path, root in self._find_candidates(name, original):
            if path in self._files and path not in paths:
                origin_root = origin[: len(root) - len(self._locations[path])]
                self._contradicted_moves.add((root, origin_root))
        for path in paths:
            if path in self._reserved_paths:
                continue
            # If the original still exists, a copy may be another speaker's.
            if original.is_at_origin() and not (
                self._files[path].samefile(original.origin)
                or _ends_with_path(origin, path, self._directory)
            ):
                continue
            suffix_length = _count_common_suffix(origin, self._locations[path])
            yield (suffix_length, path.endswith(name)), name, path

    def match_missing_files(
        self, name: str, original: OriginalFile
    ) -> Iterator[_RankedPair]:
        """Yield the paths of missing files that could be ``original``."""
        origin = _split_path(original.origin or name)
        for path, root in self._find_candidates(name, original):
            if path in self._files:
                continue
            location = self._locations[path]
            directory = Path(self._directory, path).parent
            if original.origin and location != origin:
                if root in self._unmoved_directories:
                    continue
                origin_root = origin[: len(root) - len(location)]
                if (root, origin_root) in self._contradicted_moves:
                    continue
                if _split_path(path) != _split_path(name) and (
                    root[-1:] != origin_root[-1:]
                    or not _ends_with_path(origin, path, self._directory)
                    # The recording was not moved to this other directory.
                    or (directory.is_dir() and original.is_at_origin())
                ):
                    continue
            suffix_length = max(
                _count_common_suffix(origin, location), len(_split_path(name))
            )
            yield (suffix_length, path.endswith(name)), name, path

    def _find_candidates(
        self, name: str, original: OriginalFile
    ) -> Iterator[tuple[str, _Parts]]:
        """Yield each unreserved path ending in ``name``, and its prefix."""
        relative_parts = _split_path(name)
        origin = _split_path(original.origin or name)
        suffix = relative_parts[-_count_common_suffix(relative_parts, origin) :]
        paths = {
            *self._paths_by_text[relative_parts],
            *self._paths_by_suffix.get(suffix, ()),
        }
        for path in paths - self._reserved_paths:
            yield path, self._locations[path][: -len(suffix)]


def _ends_with_path(
    origin: _Parts, table_path: str, table_directory: Path
) -> bool:
    """Return whether no part of ``table_path`` contradicts ``origin``."""
    parts, directory = _split_path(table_path), _split_path(table_directory)
    if parts[: len(directory)] == directory:
        parts = parts[len(directory) :]
    elif parts[0] == "/" or PureWindowsPath(table_path).drive:
        # On another machine, the table's directory has another path.
        has_other_root = parts[:2] != origin[:2]
        prefix, suffix = origin[: len(directory)], origin[len(directory) :]
        has_suffix = parts[-len(suffix) :] == suffix
        return has_other_root and prefix == directory and has_suffix
    parts = tuple(part for part in parts if part != "..")
    return origin[-len(parts) :] == parts


def _split_path(path: object) -> _Parts:
    """Return the parts of ``path``, in normalised case and Unicode form."""
    text = unicodedata.normalize("NFC", str(path)).replace("\\", "/")
    return PurePosixPath(normpath(text.casefold())).parts


def _count_common_suffix(first: _Parts, second: _Parts) -> int:
    return len(commonprefix([first[::-1], second[::-1]]))


def _index_by_suffix(paths: Mapping[str, _Parts]) -> dict[_Parts, list[str]]:
    paths_by_suffix = defaultdict(list)
    for path, parts in paths.items():
        for start in range(len(parts)):
            paths_by_suffix[parts[start:]].append(path)
    return paths_by_suffix


def _select_best_pairs(pairs: Iterable[_RankedPair]) -> dict[str, str]:
    """Keep each path's highest-ranked pair. Raise ``CorpusError`` on a tie."""
    pairs_by_rank = defaultdict(list)
    for rank, left, right in pairs:
        pairs_by_rank[rank].append((left, right))
    matches: dict[str, str] = {}
    inverse: dict[str, str] = {}
    for rank in sorted(pairs_by_rank, reverse=True):
        unmatched_pairs = [
            (left, right)
            for left, right in sorted(pairs_by_rank[rank])
            if left not in matches and right not in inverse
        ]
        for left, right in unmatched_pairs:
            directions = (matches, left, right), (inverse, right, left)
            for mapping, path, other_path in directions:
                if mapping.setdefault(path, other_path) != other_path:
                    raise CorpusError(
                        f"{path!r} could be {mapping[path]!r} or "
                        f"{other_path!r}; remove the rows of other files"
                    )
    return matches
