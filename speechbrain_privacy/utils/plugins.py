"""Resolve components by name: built-in, from a plugin, or a trusted import."""

import inspect
import pkgutil
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from speechbrain_privacy.utils.errors import ModelError

_CLASS_KEY = "!name"
_is_trusted = ContextVar("is_trusted", default=False)


def list_entry_points(kind: str) -> dict[str, str]:
    """Return the ``"module:attribute"`` of each plugin of ``kind``, by name."""
    plugins = entry_points(group=f"speechbrain_privacy.{kind}s")
    return {entry.name: f"{entry.module}:{entry.attr}" for entry in plugins}


def resolve_component(kind: str, built_in: Mapping[str, str], name: str) -> Any:
    """Import the component ``name`` of ``kind``, such as ``"head"``.

    ``built_in`` maps names to ``"module:attribute"``, and takes precedence over
    plugins. ``name`` may itself be such a path only inside
    ``allow_imports_from``, so untrusted settings cannot run arbitrary code.
    """
    if ":" in name:
        return _import_trusted_object(name)
    paths = built_in
    if name not in built_in:
        paths = {**list_entry_points(kind), **built_in}
    if name not in paths:
        raise ModelError(
            f"unknown {kind.replace('_', ' ')} {name!r}; available: "
            + ", ".join(sorted(paths))
        )
    return pkgutil.resolve_name(paths[name])


def describe_component(
    kind: str, built_in: Mapping[str, str], component: Any
) -> dict[str, Any]:
    """Return the registered name and arguments of ``component`` as plain data.

    Example
    -------
    >>> built_in = {"integer": "builtins:int"}
    >>> describe_component("number", built_in, partial(int, base=2))
    {'name': 'integer', 'base': 2}
    """
    arguments = serialize_value(component)
    class_path = arguments.pop(_CLASS_KEY)
    paths = {**list_entry_points(kind), **built_in}
    names = {path: name for name, path in paths.items()}
    return {"name": names.get(class_path, class_path), **arguments}


def serialize_value(value: Any) -> Any:
    """Return ``value`` as plain data, with each class as its import path."""
    if isinstance(value, partial) and not value.args:
        return serialize_value(value.func) | serialize_value(value.keywords)
    if inspect.isclass(value) or inspect.isfunction(value):
        return {_CLASS_KEY: f"{value.__module__}:{value.__qualname__}"}
    if isinstance(value, Mapping):
        return {key: serialize_value(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [serialize_value(item) for item in value]
    if value is None or isinstance(value, (str, int, float)):
        return value
    raise ModelError(
        "a model component takes keyword arguments that are plain data or "
        f"classes, got {type(value).__name__}"
    )


def bind_arguments(
    component: Any, arguments: Mapping[str, Any], display_name: str
) -> Any:
    """Return a partial of ``component`` with ``arguments`` deserialized."""
    parameters = inspect.signature(component).parameters
    has_kwargs = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    unknown_names = sorted(arguments.keys() - parameters.keys())
    if unknown_names and not has_kwargs:
        raise ModelError(
            f"{display_name} takes no {', '.join(unknown_names)}; it takes "
            f"{', '.join(parameters) or 'nothing'}"
        )
    keywords = {key: _deserialize_value(arguments[key]) for key in arguments}
    return partial(component, **keywords)


def call_with_supported_arguments(
    component: Callable[..., Any], **arguments: Any
) -> Any:
    """Call ``component`` with the ``arguments`` for its unbound parameters."""
    bound_names = getattr(component, "keywords", {}).keys()
    names = inspect.signature(component).parameters.keys() - bound_names
    return component(**{k: v for k, v in arguments.items() if k in names})


@contextmanager
def allow_imports_from(
    *directories: Path, prepend: bool = False
) -> Iterator[None]:
    """Trust class paths in settings, and add ``directories`` to ``sys.path``.

    They are appended unless ``prepend`` is set. Their modules are unloaded on
    exit, because two workspaces may have modules with the same name.
    """
    entries = [str(directory.resolve()) for directory in directories]
    module_names = {
        module.name
        for module in pkgutil.iter_modules(entries)
        # Unless prepend, skip modules that are already importable.
        if prepend or not (module.name in sys.modules or find_spec(module.name))
    }

    def unload_modules() -> dict[str, Any]:
        return {
            name: sys.modules.pop(name)
            for name in (list(sys.modules) if module_names else [])
            if name.partition(".")[0] in module_names
        }

    previous_state = sys.path[:], sys.dont_write_bytecode
    shadowed_modules = unload_modules()
    token = _is_trusted.set(True)
    sys.path[:] = entries + sys.path if prepend else sys.path + entries
    sys.dont_write_bytecode = True
    for entry in entries:  # A cached finder may have a stale directory listing.
        sys.path_importer_cache.pop(entry, None)
    try:
        yield
    finally:
        unload_modules()
        sys.modules.update(shadowed_modules)
        sys.path[:], sys.dont_write_bytecode = previous_state
        _is_trusted.reset(token)


def _import_trusted_object(path: str) -> Any:
    if not _is_trusted.get():
        raise ModelError(
            f"the configuration names the class {path}, which is neither built "
            "in nor from a plugin. Loading it runs that code; if you trust it, "
            "pass --trust-code, or trust_code=True"
        )
    try:
        return pkgutil.resolve_name(path)
    except (ImportError, AttributeError) as error:
        raise ModelError(f"cannot import {path} ({error})") from None


def _deserialize_value(value: Any) -> Any:
    if isinstance(value, list):
        return [_deserialize_value(item) for item in value]
    if not isinstance(value, Mapping):
        return value
    items = {key: _deserialize_value(item) for key, item in value.items()}
    if _CLASS_KEY not in items:
        return items
    class_path = items.pop(_CLASS_KEY)
    return partial(_import_trusted_object(class_path), **items)
