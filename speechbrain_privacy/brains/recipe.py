"""Instantiate a user's recipe on a subset of its data, with no shared state.

Each instance loads the YAML again and calls ``dataio_prep`` on manifests of
that subset, so no object can carry information from one shard to another.
"""

import os
import pkgutil
import random
import sys
from collections.abc import Iterator, Mapping
from contextlib import chdir, contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import speechbrain as sb
import torch
import yaml
from hyperpyyaml import load_hyperpyyaml
from speechbrain.dataio.encoder import CategoricalEncoder
from speechbrain.utils.checkpoints import Checkpointer

from speechbrain_privacy.brains.manifests import Rows, format_rows
from speechbrain_privacy.corpora.recordings import SPLITS
from speechbrain_privacy.utils.errors import PrivacyError, UserCodeError
from speechbrain_privacy.utils.files import atomic_write
from speechbrain_privacy.utils.logs import disable_logger
from speechbrain_privacy.utils.scratch import create_scratch_directory

YAML_FILE = "recipe.yaml"
OUTPUT_PLACEHOLDER = "/SISA_OUTPUT_DIRECTORY"
MANIFEST_PLACEHOLDER = "/SISA_MANIFEST_DIRECTORY"
"""Placeholders for the directories of one instance in ``YAML_FILE``."""
IS_IMPORTING_RECIPE = ContextVar("IS_IMPORTING_RECIPE", default=False)
_RANK_VARIABLES = ("RANK", "LOCAL_RANK", "SLURM_PROCID", "JSM_NAMESPACE_RANK")
_LOADER_KEYS = (
    "{}_dataloader_opts",
    "{}_dataloader_options",
    "dataloader_opts",
    "dataloader_options",
)


class SharedState(NamedTuple):
    """The results of ``dataio_prep`` that must be equal in all shards."""

    files: dict[str, bytes]
    """The files that it wrote, by path relative to ``output_folder``."""
    label_indices: list[dict[Any, int]]
    """The ``lab2ind`` of each ``CategoricalEncoder``."""


class RecipeInstance(NamedTuple):
    """The objects that one load of the YAML and ``dataio_prep`` create."""

    hparams: dict[str, Any]
    datasets: dict[str, Any]
    shared_state: SharedState
    directory: Path
    """A scratch directory, which is deleted with the instance."""

    def get_loader_options(self, split: str) -> dict[str, Any]:
        """Return the data loader options for ``split``, without shuffling."""
        keys = (key.format(split) for key in _LOADER_KEYS)
        options: Any = next(
            (self.hparams[k] for k in keys if k in self.hparams), {}
        )
        if options.get("num_workers") and sys.platform == "linux":
            # Other start methods pickle the pipelines, which are usually local
            # functions; and unlearn runs no main block that could select this.
            options = {"multiprocessing_context": "fork", **options}
        return {**options, "shuffle": False}


class UserRecipe:
    """The recipe in ``yaml_text`` and ``settings``, whose code is importable.

    Its scratch directories are in ``workspace``.
    """

    def __init__(
        self, settings: Mapping[str, Any], yaml_text: str, workspace: Path
    ) -> None:
        self.settings = settings
        self.yaml_text = yaml_text
        self.workspace = workspace.absolute()

    @contextmanager
    def open_instance(
        self,
        title: str,
        rows_by_split: Mapping[str, Rows],
        files: Mapping[str, bytes],
        output_directory: Path | None = None,
    ) -> Iterator[RecipeInstance]:
        """Yield an instance on ``rows_by_split``, with ``files`` in place.

        ``output_directory`` defaults to a scratch directory. An exception in
        the block becomes a ``UserCodeError`` that names ``title``.
        """
        working_directory = self.settings["working directory"]
        with (
            create_scratch_directory(self.workspace) as directory,
            chdir(
                working_directory if os.path.isdir(working_directory) else "."
            ),
            _isolate_process(),
        ):
            output_directory = output_directory or directory / "output"
            output_directory.mkdir(exist_ok=True)
            for name, data in files.items():
                with atomic_write(output_directory / name, True) as stream:
                    stream.write(data)
            # A DynamicItemDataset cannot be empty.
            placeholder = dict([next(iter(rows_by_split["train"].items()))])
            for split, name in self.settings["manifests"].items():
                rows = rows_by_split.get(split) or placeholder
                path = directory / name
                path.write_bytes(format_rows(rows, path.suffix))
            try:
                yield self._create_instance(directory, output_directory)
            except PrivacyError:
                raise
            except Exception as error:  # User code may raise any type.
                raise UserCodeError(
                    f"{self.workspace}: the recipe's code failed in {title} "
                    f"({error!r}). Finished slices and any earlier model are "
                    "intact; fix the cause, and run the command again"
                ) from error

    def create_brain(
        self,
        instance: RecipeInstance,
        run_opts: Mapping[str, Any],
        has_checkpointer: bool = False,
    ) -> sb.Brain:
        """Return the user's ``Brain``, with any pretrained weights."""
        hparams = instance.hparams
        if pretrainer := hparams.get("pretrainer"):
            pretrainer.collect_files()
            pretrainer.load_collected()
        checkpointer = hparams.get("checkpointer") if has_checkpointer else None
        if checkpointer:
            checkpointer.checkpoints_dir = instance.directory / "checkpoints"
            checkpointer.checkpoints_dir.mkdir()
            # Each call appends to a default list, and reads every checkpoint
            # once per item, so the cost would grow with the number of slices.
            for default in Checkpointer.save_and_keep_only.__defaults__:
                if isinstance(default, list):
                    default.clear()
        brain_class = pkgutil.resolve_name(self.settings["brain"])
        with disable_logger("speechbrain.core"):  # It logs parameter counts.
            return brain_class(
                modules=hparams["modules"],
                opt_class=hparams.get("opt_class"),
                hparams=hparams,
                run_opts={**self.settings["run_opts"], **run_opts},
                checkpointer=checkpointer,
            )

    def _create_instance(
        self, directory: Path, output_directory: Path
    ) -> RecipeInstance:
        document: Any = yaml.compose(self.yaml_text)
        _replace_text(document, OUTPUT_PLACEHOLDER, str(output_directory))
        _replace_text(document, MANIFEST_PLACEHOLDER, str(directory))
        with IS_IMPORTING_RECIPE.set(True):
            dataio_prep = pkgutil.resolve_name(self.settings["dataio_prep"])
        # Weight averaging needs a shared, data-independent initialization.
        sb.utils.seed_everything(self.settings["seed"], verbose=False)
        with _track_encoders() as encoders:
            hparams = load_hyperpyyaml(yaml.serialize(document))
            # Recipes commonly read this variable of their __main__ block.
            vars(sys.modules[dataio_prep.__module__])["hparams"] = hparams
            existing_paths = set(directory.rglob("*"))
            datasets = dataio_prep(hparams)
        files = {
            path.relative_to(output_directory).as_posix(): path.read_bytes()
            for path in sorted(set(directory.rglob("*")) - existing_paths)
            if path.is_file() and path.is_relative_to(output_directory)
        }
        if not isinstance(datasets, Mapping):
            splits = [s for s in SPLITS if s in self.settings["manifests"]]
            datasets = dict(zip(splits, datasets, strict=False))
        state = SharedState(files, [encoder.lab2ind for encoder in encoders])
        return RecipeInstance(hparams, dict(datasets), state, directory)


def _replace_text(node: yaml.Node, placeholder: str, text: str) -> None:
    if isinstance(node, yaml.MappingNode):
        for _, child in node.value:
            _replace_text(child, placeholder, text)
    elif isinstance(node, yaml.SequenceNode):
        for child in node.value:
            _replace_text(child, placeholder, text)
    else:
        node.value = node.value.replace(placeholder, text)


@contextmanager
def _track_encoders() -> Iterator[list[CategoricalEncoder]]:
    """Collect new encoders, which are often locals of ``dataio_prep``."""
    encoders: list[CategoricalEncoder] = []
    initialize = CategoricalEncoder.__init__

    def register_encoder(encoder: Any, *args: Any, **kwargs: Any) -> None:
        initialize(encoder, *args, **kwargs)
        encoders.append(encoder)

    with mock.patch.object(CategoricalEncoder, "__init__", register_encoder):
        yield encoders


@contextmanager
def _isolate_process() -> Iterator[None]:
    """Hide ``torchrun`` in the block, and restore the RNG states after it.

    SpeechBrain would otherwise share gradients and normalizer statistics among
    processes that train different shards.
    """
    group_member = torch.distributed.GroupMember
    process_group = group_member.WORLD
    python_state, numpy_state = random.getstate(), np.random.get_state()
    with mock.patch.dict(os.environ), torch.random.fork_rng(devices=[]):
        for name in _RANK_VARIABLES:
            os.environ.pop(name, None)
        group_member.WORLD = None
        try:
            yield
        finally:
            group_member.WORLD = process_group
            random.setstate(python_state)
            np.random.set_state(numpy_state)
