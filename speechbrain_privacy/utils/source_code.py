"""Read and hash the source of user and plugin modules, following imports."""

import ast
import secrets
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path

from speechbrain_privacy.utils.hashing import compute_digest

_PACKAGE = __name__.partition(".")[0]


def read_sources(
    modules: Iterable[str], is_included: Callable[[str, Path], bool]
) -> dict[str, bytes]:
    """Return the source of top-level ``modules``, keyed by relative path.

    Imports are followed. ``is_included`` receives each module's name and parent
    directory, and returns whether to read it.
    """
    sources: dict[str, bytes] = {}
    pending = set(modules)
    visited = {_PACKAGE, "speechbrain", "__main__"}
    while pending := pending - visited:
        name = pending.pop()
        visited.add(name)
        if not (spec := find_spec(name)):
            continue
        origins = [str(spec.origin)] if spec.has_location else []
        for root in map(Path, spec.submodule_search_locations or origins):
            if not is_included(name, root.parent):
                continue
            for path in sorted(root.rglob("*.py")) if root.is_dir() else [root]:
                code = path.read_bytes()
                sources[path.relative_to(root.parent).as_posix()] = code
                if path.suffix == ".py":
                    pending.update(_list_imports(code, path))
    return sources


@cache
def hash_class_source(cls: type, base: type, entry_point_group: str) -> str:
    """Return a digest of the source of ``cls``, a subclass of ``base``.

    It is empty for this package's classes. It covers the modules that define
    the class and those that they import, except the standard library and the
    installed distributions that have no entry point in ``entry_point_group``.
    """
    root_modules = {
        parent.__module__.partition(".")[0]
        for parent in cls.__mro__
        if issubclass(parent, base)
    } - {_PACKAGE}
    if not root_modules:
        return ""
    plugin_modules = {
        file.parts[0].partition(".")[0]
        for entry_point in entry_points(group=entry_point_group)
        for file in (entry_point.dist and entry_point.dist.files) or ()
    }

    def is_included(name: str, directory: Path) -> bool:
        return name in root_modules | plugin_modules or not (
            name in sys.stdlib_module_names
            or any(directory.glob("*.dist-info"))
        )

    sources = read_sources(root_modules, is_included)
    read_modules = {Path(name).parts[0].partition(".")[0] for name in sources}
    if root_modules - read_modules:
        # Without a source file, as in a notebook, no digest may ever match.
        return secrets.token_hex(12)
    return compute_digest(sources)


def _list_imports(code: bytes, path: Path) -> Iterator[str]:
    for node in ast.walk(ast.parse(code, path)):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield str(node.module).partition(".")[0]
