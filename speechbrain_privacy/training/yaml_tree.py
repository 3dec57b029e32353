"""Edit a HyperPyYAML document before any object is constructed from it."""

import io
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from hyperpyyaml import resolve_references
from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap
from ruamel.yaml.tag import Tag


def parse_yaml(text: str) -> Any:
    """Parse ``text`` to a tree that preserves tags, without running code."""
    return YAML().load(text)


def dump_yaml(tree: Any) -> str:
    """Serialize ``tree`` to YAML text."""
    stream = io.StringIO()
    YAML().dump(tree, stream)
    return stream.getvalue()


def resolve_tree(tree: Any, path: Path) -> Any:
    """Resolve each ``!ref``, and each ``!include:`` relative to ``path``."""
    stream: Any = io.StringIO(dump_yaml(tree))
    stream.name = str(path)
    return parse_yaml(resolve_references(stream).read())


def get_tag(node: Any) -> str:
    """Return the local tag of ``node``, such as "!new:torch.nn.GELU", or ""."""
    tag = getattr(getattr(node, "tag", None), "value", None) or ""
    return tag if tag.startswith("!") else ""


def set_tag(node: Any, tag: str) -> None:
    """Replace the tag of ``node``."""
    node.yaml_set_ctag(Tag(suffix=tag))


def create_mapping(tag: str, items: Mapping[str, Any]) -> Any:
    """Return a mapping node with ``tag`` and ``items``."""
    node = CommentedMap(items)
    set_tag(node, tag)
    return node


def apply_overrides(tree: Any, overrides: Mapping[str, Any]) -> None:
    """Merge untagged mappings into ``tree``; other values replace the node."""
    for key, value in overrides.items():
        node = tree.get(key)
        is_mergeable = isinstance(value, Mapping) and not get_tag(value)
        if is_mergeable and isinstance(node, Mapping):
            apply_overrides(node, value)
        elif is_mergeable and get_tag(node):  # A class without arguments.
            tree[key] = create_mapping(get_tag(node), value)
        else:
            tree[key] = value


def _get_children(node: Any) -> Iterable[Any]:
    if isinstance(node, Mapping):
        return node.values()
    return node if isinstance(node, list) else ()


def walk_nodes(tree: Any) -> Iterator[Any]:
    """Yield every node of ``tree`` in pre-order."""
    yield tree
    for child in _get_children(tree):
        yield from walk_nodes(child)


def replace_node(tree: Any, old_node: Any, new_node: Any) -> None:
    """Replace ``old_node`` and its aliases in every mapping of ``tree``."""
    for node in list(walk_nodes(tree)):
        if isinstance(node, dict):
            node.update({k: new_node for k in node if node[k] is old_node})


def list_modules(tree: Any) -> set[str]:
    """Return the top-level modules in the tags of ``tree``.

    ``__main__`` in a tag is replaced in place by the script's module name.
    """
    modules = set()
    for node in walk_nodes(tree):
        prefix, _, import_path = get_tag(node).partition(":")
        if import_path.startswith("__main__."):
            script_name = Path(sys.argv[0]).stem
            import_path = import_path.replace("__main__", script_name, 1)
            set_tag(node, f"{prefix}:{import_path}")
        if import_path and prefix != "!include":
            modules.add(import_path.partition(".")[0])
    return modules


def list_references(tree: Any) -> set[str]:
    """Return the top-level keys that the ``!ref`` nodes of ``tree`` use."""
    texts = (str(node) for node in walk_nodes(tree) if get_tag(node) == "!ref")
    return {name for text in texts for name in re.findall(r"<(\w+)", text)}


def to_plain_data(node: Any) -> Any:
    """Convert ``node`` to JSON data that ignores comments and formatting."""
    value: Any
    if isinstance(node, Mapping):
        value = {str(key): to_plain_data(child) for key, child in node.items()}
    elif isinstance(node, list):
        value = [to_plain_data(child) for child in node]
    else:
        value = str(node)
    return [get_tag(node), value] if get_tag(node) else value


def defer_construction(node: Any) -> None:
    """Change the outermost ``!new:`` tags under ``node`` to ``!name:``.

    Each phase then constructs a fresh object, with sizes from the data.
    """
    if tag := get_tag(node):
        set_tag(node, tag.replace("!new:", "!name:", 1))
        return
    for child in _get_children(node):
        defer_construction(child)
