"""Load a recipe's YAML file, which is trusted and may run code."""

import inspect
import os
import pydoc
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import torch
from hyperpyyaml import load_hyperpyyaml
from pydantic import ValidationError

from speechbrain_privacy.sisa.heads import HEADS
from speechbrain_privacy.training import yaml_tree
from speechbrain_privacy.training.settings import (
    DEFERRED_SETTINGS,
    TRAINING_COMPONENTS,
)
from speechbrain_privacy.utils import plugins
from speechbrain_privacy.utils.errors import CorpusError, SettingsError
from speechbrain_privacy.utils.logs import disable_logger
from speechbrain_privacy.utils.source_code import read_sources

RUN_OPTIONS = {
    "debug",
    "debug_batches",
    "debug_epochs",
    "grad_accumulation_factor",
    "max_grad_norm",
    "optimizer_step_limit",
    "precision",
}
"""The SpeechBrain run options that affect the trained weights."""
_PATH_SYNTAX = re.compile(r"[/\\]|\.\d*[A-Za-z]\w*$")
_PATH_KEY = re.compile(r"(^|_)(file|path|file_?name|filepath)s?$", re.I)


@dataclass
class Hparams(Mapping[str, Any]):
    """The objects of a YAML file by key, and the sources that define them."""

    objects: dict[str, Any]
    tree: Any
    """The YAML document, with its references resolved."""
    user_sources: dict[str, bytes]
    """The source of the user's modules that it imports, by relative path."""
    extra_keys: list[str]
    """The keys that are not settings fields, but that other code reads."""

    def __getitem__(self, name: str) -> Any:
        return self.objects[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.objects)

    def __len__(self) -> int:
        return len(self.objects)

    def get_node(self, name: str) -> Any:
        """Return the YAML node of the setting ``name``."""
        settings = self.tree["settings"]
        return settings.get("training", settings).get(name, self.tree.get(name))

    def dump_training_yaml(self) -> str:
        """Return the YAML that unlearning needs, with absolute file paths."""
        names = [n for n in TRAINING_COMPONENTS if n in self.tree["settings"]]
        nodes = {name: self.get_node(name) for name in names + self.extra_keys}
        tree = yaml_tree.parse_yaml(yaml_tree.dump_yaml(nodes))
        return yaml_tree.dump_yaml(_resolve_file_arguments(tree))


def _resolve_file_arguments(node: Any, key: str = "") -> Any:
    """Make each file path in ``node`` absolute, in place, and return ``node``.

    A bare word such as "mean" is a path only under a ``key`` such as
    ``csv_file``, even if the working directory has a file of that name.
    """
    if isinstance(node, dict):
        for name, child in node.items():
            node[name] = _resolve_file_arguments(child, str(name))
    elif isinstance(node, list):
        for index, child in enumerate(node):
            node[index] = _resolve_file_arguments(child, key)
    elif isinstance(node, str) and os.path.isfile(node):
        if _PATH_SYNTAX.search(node) or _PATH_KEY.search(key):
            return os.path.abspath(node)
    return node


def list_search_directories(path: str) -> list[Path]:
    """Return the import path for the user's modules in the YAML at ``path``."""
    directories = [Path(path).parent, Path(), Path(sys.argv[0]).parent]
    return list(dict.fromkeys(directories))


def load_hparams(path: str, overrides: str = "", corpus: str = "") -> Hparams:
    """Load the YAML at ``path``; raise ``SettingsError`` if it is invalid."""
    with wrap_settings_errors(path):
        tree = yaml_tree.parse_yaml(Path(path).read_text("utf-8-sig"))
        if not (
            isinstance(tree, dict) and yaml_tree.get_tag(tree.get("settings"))
        ):
            raise ValueError(
                "has no 'settings: !new:CLASS' entry; see the files in hparams/"
            )
        known_keys = set(tree).union(_list_settings_fields(tree))
        override_tree = yaml_tree.parse_yaml(overrides) or {}
        _reject_unused_keys(override_tree.keys() - known_keys, known_keys)
        yaml_tree.apply_overrides(tree, {"corpus": corpus, **override_tree})
        if isinstance(tree["settings"], dict):
            # An override takes precedence over an explicit argument, except
            # the cookbook's "training", which modifies an included file.
            for name in override_tree.keys() - {"training"}:
                tree["settings"].pop(name, None)
        referenced_keys = yaml_tree.list_references(tree)
        tree = _resolve_document(tree, Path(path))
        directories = {d.resolve() for d in list_search_directories(path)}
        user_sources = read_sources(
            yaml_tree.list_modules(tree),
            lambda _, directory: directory.resolve() in directories,
        )
        objects = _construct_objects(yaml_tree.dump_yaml(tree))
        other_keys = objects.keys() - tree["settings"].keys() - {"settings"}
        extra_keys = other_keys & _list_consumed_keys(objects, user_sources)
        unused_keys = other_keys - extra_keys - referenced_keys
        _reject_unused_keys(unused_keys, known_keys)
    return Hparams(objects, tree, user_sources, sorted(extra_keys))


def load_stored_yaml(text: str, workspace: Path) -> dict[str, Any]:
    """Construct the objects in ``text``, from ``dump_training_yaml``."""
    with wrap_settings_errors(workspace):
        return _construct_objects(text)


def _construct_objects(text: str) -> dict[str, Any]:
    # Importing train_logger logs a warning if it cannot save images.
    with (
        torch.random.fork_rng(devices=[]),
        disable_logger("speechbrain.utils.train_logger"),
    ):
        torch.default_generator.manual_seed(0)  # Constructors may use the RNG.
        return load_hyperpyyaml(text)


def _list_settings_fields(document: Any) -> list[str]:
    """Return the fields of the class that ``document["settings"]`` names."""
    tag = yaml_tree.get_tag(document["settings"])
    class_path = tag.removeprefix("!new:")
    settings_class = pydoc.locate(class_path)
    if settings_class is None and tag.startswith("!new:"):
        raise ValueError(f"settings: cannot import the class {class_path}")
    return list(getattr(settings_class, "model_fields", ()))


def _resolve_document(tree: Any, path: Path) -> Any:
    """Resolve the references of ``tree``, and complete its settings nodes."""
    if isinstance(tree.get("output_folder"), str):
        tree["output_folder"] = os.path.expanduser(tree["output_folder"])
    is_auto_fold = tree.get("fold") == "auto"
    if is_auto_fold:
        tree["fold"] = 0  # Paths are resolved before the corpus is loaded.
    tree = yaml_tree.resolve_tree(tree, path)
    for document in (tree, *tree.values()):  # A value may be an included file.
        is_document = isinstance(document, dict) and "settings" in document
        if is_document and not yaml_tree.get_tag(document):
            _fill_settings_arguments(document, tree)
    if is_auto_fold and "fold" in tree["settings"]:
        tree["fold"] = tree["settings"]["fold"] = "auto"
    for node in yaml_tree.walk_nodes(tree):
        if yaml_tree.get_tag(node).endswith("Settings"):
            for name in DEFERRED_SETTINGS:
                yaml_tree.defer_construction(node.get(name))
    return tree


def _fill_settings_arguments(document: Any, root: Any) -> None:
    """Pass each key of ``document`` to the settings field of the same name."""
    node = document["settings"]
    fields = _list_settings_fields(document)
    arguments = {name: document[name] for name in fields if name in document}
    if isinstance(node, dict):
        arguments.update(node)
    filled_node = yaml_tree.create_mapping(yaml_tree.get_tag(node), arguments)
    yaml_tree.replace_node(root, node, filled_node)


def _list_consumed_keys(
    objects: Mapping[str, Any], user_sources: Mapping[str, bytes]
) -> set[str]:
    """Return the keys that SpeechBrain, a loss, the head or user code reads."""
    source = b"".join(user_sources.values()).decode(errors="replace")
    keys = RUN_OPTIONS.union(re.findall(r"hparams(?:\.|\[.)(\w+)", source))
    settings = objects["settings"]
    keys.update(f"{name}_weight" for name in getattr(settings, "losses", ()))
    if head := getattr(settings, "head", None):
        head_name = head if isinstance(head, str) else head["name"]
        head_class = plugins.resolve_component("head", HEADS, head_name)
        keys.update(inspect.signature(head_class).parameters)
    return keys


def _reject_unused_keys(unused_keys: set[str], known_keys: set[str]) -> None:
    if not unused_keys:
        return
    key = min(unused_keys)
    hint = "--help lists the settings"
    if matches := get_close_matches(key, sorted(known_keys - {key}), 1):
        hint = f"did you mean {matches[0]}?"
    raise ValueError(f"unknown setting {key}; {hint}")


def _format_validation_error(error: Mapping[str, Any]) -> str:
    message = error["msg"].removeprefix("Value error, ")
    if error["type"] not in ("missing", "value_error"):
        message += f", got {error['input']!r}"
    location = ".".join(map(str, error["loc"]))
    return f"{location}: {message}" if location else message


@contextmanager
def wrap_settings_errors(source: object) -> Iterator[None]:
    """Convert exceptions to a ``SettingsError`` prefixed with ``source``."""
    try:
        yield
    except ValidationError as error:
        message = "; ".join(map(_format_validation_error, error.errors()))
        raise SettingsError(f"{source}: {message}") from None
    except SyntaxError as error:
        location = f"{error.filename}:{error.lineno}"
        raise SettingsError(f"{location}: {error.msg}") from None
    except OSError, CorpusError:
        raise
    except (KeyError, TypeError) as error:  # HyperPyYAML prepends to args.
        message = ": ".join(map(str, error.args))
        raise SettingsError(f"{source}: {message}") from None
    except Exception as error:  # A constructor in the YAML may raise any type.
        raise SettingsError(f"{source}: {error}") from None
