"""Copy a user's recipe into a workspace."""

import hashlib
import json
import logging
import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
import yaml
from hyperpyyaml import resolve_references

from speechbrain_privacy.brains import recipe
from speechbrain_privacy.bundles.bundle import BRAIN_KIND
from speechbrain_privacy.corpora.recordings import SPLITS
from speechbrain_privacy.learning.task import Task
from speechbrain_privacy.training import brain_validation, yaml_tree
from speechbrain_privacy.training.automatic_settings import (
    infer_positive_label,
    resolve_adjust_for,
    validate_confounders,
)
from speechbrain_privacy.training.brain_manifests import ManifestImporter
from speechbrain_privacy.training.hparams import (
    RUN_OPTIONS,
    list_search_directories,
    wrap_settings_errors,
)
from speechbrain_privacy.training.settings import BrainSettings
from speechbrain_privacy.utils import plugins, processes
from speechbrain_privacy.utils.errors import (
    SettingsError,
)
from speechbrain_privacy.utils.files import delete_paths
from speechbrain_privacy.utils.source_code import read_sources
from speechbrain_privacy.workspace import directory as layout
from speechbrain_privacy.workspace import initialization

logger = logging.getLogger(__name__)
_MANIFEST_KEYS = ("{}_annotation", "{}_csv", "{}_json")
_FORWARDED_OPTIONS = RUN_OPTIONS | {
    "eval_precision",
    "nonfinite_patience",
    "remove_vector_weight_decay",
    "skip_nonfinite_grads",
}
_LAUNCH_OPTIONS = {
    "device",
    "distributed_backend",
    "noprogressbar",
    "test_only",
}


class RecipeImporter:
    """Reads the YAML at ``path`` with ``overrides``, without running it."""

    def __init__(self, path: str, overrides: str | Mapping[str, Any]) -> None:
        self.path = path
        with wrap_settings_errors(path):
            if isinstance(overrides, str):
                overrides = yaml_tree.parse_yaml(overrides) or {}
            self.overrides = dict(overrides)
            self.tree = yaml_tree.parse_yaml(self._resolve_yaml({}))
            options = json.loads(json.dumps(self.tree.get("sisa") or {}))
            self.options = BrainSettings(**options)
        self.manifest_keys = {
            split: key
            for split in SPLITS
            for pattern in _MANIFEST_KEYS
            if (key := pattern.format(split)) in self.tree
        }
        required_keys = ["output_folder", "modules", "epoch_counter"]
        required_keys.append(
            self.manifest_keys.get("train", "train_annotation")
        )
        if missing := [key for key in required_keys if key not in self.tree]:
            raise SettingsError(f"{path}: has no {', '.join(missing)}")
        self.manifest_paths = {
            split: Path(str(self.tree[key]))
            for split, key in self.manifest_keys.items()
        }
        directory = Path(str(self.tree["output_folder"])).absolute()
        self.workspace = layout.Workspace(directory)

    def import_recipe(
        self, brain_class: type, dataio_prep: Callable, run_opts: Any
    ) -> None:
        """Create the workspace, or validate that this run can resume it."""
        workspace = self.workspace
        has_record = (workspace.directory / layout.RECORD_FILE).exists()
        if not has_record:
            brain_validation.validate_new_directory(
                workspace.directory, self.tree, self.manifest_keys.values()
            )
        brain_validation.validate_main_block(self.path, self.overrides)
        self._resolve_adjustment(has_record)
        settings = self._build_settings(brain_class, dataio_prep, run_opts)
        placeholders = {
            self.manifest_keys[split]: f"{recipe.MANIFEST_PLACEHOLDER}/{name}"
            for split, name in settings["manifests"].items()
        }
        placeholders["output_folder"] = recipe.OUTPUT_PLACEHOLDER
        tree = yaml_tree.parse_yaml(self._resolve_yaml(placeholders))
        modules = yaml_tree.list_modules(tree) | {
            settings[key].partition(":")[0].partition(".")[0]
            for key in ("brain", "dataio_prep")
        }
        # PyYAML drops the comments, so that editing one does not block a rerun.
        document: Any = yaml.compose(yaml_tree.dump_yaml(tree))
        yaml_text = yaml.serialize(document)
        importer = ManifestImporter(
            workspace, self.options, self.manifest_paths
        )
        rows_by_split = importer.read_manifests()
        corpus = importer.build_corpus(rows_by_split)
        if not has_record:
            validate_confounders(corpus, self.options.adjust_for)
        directories = [d.resolve() for d in list_search_directories(self.path)]
        with plugins.allow_imports_from(*directories):
            code = read_sources(
                modules, lambda _, d: d.resolve() in directories
            )
            user_recipe = recipe.UserRecipe(
                settings, yaml_text, workspace.directory
            )
            with user_recipe.open_instance(
                "dataio_prep", rows_by_split, {}
            ) as instance:
                corpus = importer.locate_audio(corpus, instance.datasets)
        code[recipe.YAML_FILE] = yaml_text.encode()
        settings["code files"] = {
            name: hashlib.sha256(data).hexdigest()
            for name, data in code.items()
        }
        if self.options.task == "classification":
            settings["positive_label"] = self.options.positive_label or (
                workspace.record.settings["positive_label"]
                if workspace.model_directory
                else infer_positive_label(
                    {str(r.target) for r in corpus.recordings}
                )
            )
        row_texts = {
            f"{split}/{key}": json.dumps(row)
            for split, rows in rows_by_split.items()
            for key, row in rows.items()
        }
        digests = importer.hash_speakers(corpus, row_texts)
        if has_record and not workspace.model_directory:
            # The code may have been corrected after a failure.
            changes = initialization.list_changes(workspace, settings, digests)
            if {"code files", "recordings"}.intersection(changes):
                logger.warning("Training restarts, with other %s", changes)
                delete_paths(workspace.list_checkpoints())
        initialization.initialize_workspace(
            workspace, settings, "{}", code, corpus, digests
        )
        if not workspace.record.speaker_index:
            importer.write_index(corpus, row_texts)

    def _resolve_adjustment(self, has_record: bool) -> None:
        """Apply the default, "auto", unless the workspace predates it."""
        options = self.options
        if options.label_key and "adjust_for" not in options.model_fields_set:
            options.adjust_for = "auto"
        stored = self.workspace.record.settings if has_record else None
        options.adjust_for = resolve_adjust_for(options.adjust_for, stored)

    def _resolve_yaml(self, placeholders: Mapping[str, str]) -> str:
        with open(self.path, encoding="utf-8-sig") as stream:
            overrides = self.overrides | dict(placeholders)
            return resolve_references(stream, overrides).read()

    def _build_settings(
        self, brain_class: type, dataio_prep: Callable, run_opts: Any
    ) -> dict[str, Any]:
        directory = self.workspace.directory.resolve()
        paths = [path.resolve() for path in self.manifest_paths.values()]
        overridden_options = set(getattr(run_opts, "overridden_args", run_opts))
        for name in overridden_options - _FORWARDED_OPTIONS - _LAUNCH_OPTIONS:
            logger.warning("fit_sharded ignores the run option %s", name)
        world_size = processes.get_world_size()
        omitted_options = set() if self.options.adjust_for else {"adjust_for"}
        return self.options.model_dump(exclude=omitted_options) | {
            "method": BRAIN_KIND,
            "brain": _get_import_path(brain_class),
            "dataio_prep": _get_import_path(dataio_prep),
            "front_end": {"name": "Brain", "class": brain_class.__name__},
            "seed": int(self.tree.get("seed", 0)),
            "manifests": {
                split: split + path.suffix
                for split, path in self.manifest_paths.items()
            },
            "manifest files": [
                path.relative_to(directory).as_posix()
                for path in paths
                if path.is_relative_to(directory)
            ],
            "run_opts": {
                name: run_opts[name]
                for name in sorted(overridden_options & _FORWARDED_OPTIONS)
            },
            "working directory": os.getcwd(),
            "replicas": world_size,
            "threads": torch.get_num_threads() if world_size == 1 else 1,
            "calibrate": False,
            "fold": None,
            "split_by": "speaker",
            "threshold": Task.threshold,
        }


def _get_import_path(component: Any) -> str:
    """Return "module:name", with a script under its file's name."""
    module = sys.modules.get(component.__module__)
    name = getattr(component, "__qualname__", "<unnamed>")
    module_name = component.__module__
    if module_name == "__main__":
        module_name = Path(getattr(module, "__file__", "<notebook>")).stem
    if "<" in name + module_name:
        raise SettingsError(
            f"unlearning imports {name} again, so define it at the top level "
            "of a script or module, and not in a function or a notebook"
        )
    return f"{module_name}:{name}"
