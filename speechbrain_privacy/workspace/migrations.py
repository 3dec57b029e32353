"""Convert ``workspace.json`` from format 1 to the current format."""

import os
from functools import partial
from pathlib import Path
from typing import Any

import torch
import yaml

from speechbrain_privacy.utils import plugins


def migrate_version_1(
    record: dict[str, Any], yaml_path: Path
) -> dict[str, Any]:
    """Return ``record`` in format 2. ``yaml_path`` is the last run's YAML."""
    settings = record["settings"]
    if settings.get("positive_label") is not None:
        settings["positive_label"] = str(settings["positive_label"])
    class_name, arguments = settings["opt_class"]
    optimizer = partial(getattr(torch.optim, class_name), **arguments)
    settings["opt_class"] = plugins.serialize_value(optimizer)
    yaml_arguments = yaml.safe_dump(arguments, default_flow_style=True)
    return record | {
        "format": 2,
        "caches": [_migrate_cache(p, yaml_path) for p in record["caches"]],
        "device": None,
        "yaml": f"opt_class: !name:torch.optim.{class_name} {yaml_arguments}",
    }


def _migrate_cache(path: str, yaml_path: Path) -> dict[str, str]:
    """Return the record of the cache at ``path``, using the last run's YAML."""
    if not os.path.isabs(path):
        return {"path": path}
    try:  # BaseLoader reads every scalar as a string, and executes nothing.
        hparams = yaml.load(yaml_path.read_bytes(), yaml.BaseLoader)
        workspace = Path(hparams["output_folder"]).expanduser()
        cache = Path(hparams["cache_folder"]).expanduser()
    except OSError, yaml.YAMLError, KeyError, TypeError:
        return {"path": path}
    if workspace.is_absolute():
        relative_path = os.path.relpath(path, workspace)
        return {"path": path, "beside": relative_path, "home": str(workspace)}
    if cache.name == Path(path).name and not cache.is_absolute():
        return {"path": path, "beside": os.path.relpath(cache, workspace)}
    return {"path": path}
