"""Settings and checkpoints for the recipes that pretrain a part."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import torch
from pydantic import Field
from speechbrain.utils.epoch_loop import EpochCounter

from speechbrain_privacy.corpora.recordings import Corpus
from speechbrain_privacy.learning.checkpoints import (
    load_checkpoint,
    save_checkpoint,
)
from speechbrain_privacy.training import yaml_tree
from speechbrain_privacy.training.hparams import RUN_OPTIONS, Hparams
from speechbrain_privacy.training.settings import (
    Component,
    Count,
    Name,
    StrictSettings,
)
from speechbrain_privacy.utils import processes
from speechbrain_privacy.utils.errors import SettingsError
from speechbrain_privacy.utils.hashing import compute_digest

_UNHASHED_SETTINGS = {"data_folder", "output_folder", "train_logger", "workers"}


class PretrainingSettings(StrictSettings):
    """The settings of every recipe that trains a part on public speech."""

    seed: int
    corpus: Name
    data_folder: Name | None
    """A directory with a subdirectory for each corpus."""
    output_folder: Name
    """The directory for the model and its checkpoint."""
    fold: Literal[0, 1, 2, 3, 4]
    """The fifth of the speakers that is held out."""
    leave_out: list[Name]
    """The corpora that are held out."""
    augment: Component | None
    """A waveform augmenter."""
    workers: Annotated[int, Field(ge=0)]
    """The number of processes that decode and augment audio."""
    batch_size: Count
    steps: Count
    """Optimizer steps per epoch."""
    epochs: Count
    opt_class: Component
    lr_scheduler: Component | None
    epoch_counter: Component = EpochCounter
    train_logger: Component | None


def select_corpora(
    settings: PretrainingSettings, corpora: Mapping[str, Corpus], run_opts: Any
) -> dict[str, Corpus]:
    """Validate the run, and return ``corpora`` without ``leave_out``."""
    if processes.get_world_size() > 1:
        raise SettingsError("this recipe trains in one process; omit torchrun")
    if unknown := sorted(set(settings.leave_out) - set(corpora)):
        raise SettingsError(
            f"leave_out: unknown corpus {unknown[0]}; choose from "
            + ", ".join(corpora)
        )
    if unsupported := sorted(RUN_OPTIONS & set(run_opts.overridden_args)):
        raise SettingsError(f"--{unsupported[0]} does not apply to this recipe")
    return {k: v for k, v in corpora.items() if k not in settings.leave_out}


def load_phase_arguments(
    settings: PretrainingSettings, run_opts: Any, path: Path
) -> tuple[Any, ...]:
    """Return the arguments of ``Phase`` after ``modules``, to resume ``path``.

    This also seeds torch, differently for each epoch to resume from.
    """
    state = load_checkpoint(path) if path.exists() else None
    torch.manual_seed(settings.seed + (state["epoch"] if state else 0))
    return (
        dict(settings) | {"run_opts": {}},
        {"device": run_opts.device, "noprogressbar": run_opts.noprogressbar},
        settings.epochs,
        state,
        partial(save_checkpoint, path),
    )


def resolve_checkpoint(hparams: Hparams, corpora: Mapping[str, Corpus]) -> Path:
    """Return a path that is named by a hash of the settings and recordings."""
    items = hparams.tree["settings"].items()
    nodes = {k: node for k, node in items if k not in _UNHASHED_SETTINGS}
    recordings = [corpus.hash_recordings() for corpus in corpora.values()]
    # A 0.2.0 checkpoint's name hashes the YAML text, including its comments.
    texts = [yaml_tree.dump_yaml([node]) for node in nodes.values()]
    directory = Path(hparams["settings"].output_folder)
    path = directory / f"{compute_digest(texts, recordings)}.pt"
    if not path.exists():
        digest = compute_digest(yaml_tree.to_plain_data(nodes), recordings)
        path = directory / f"{digest}.pt"
    # Other models may depend on an existing one, so it is never overwritten.
    if set(directory.glob("*.pt")) - {path}:
        raise SettingsError(
            f"{directory}: contains a model with other settings or "
            "recordings; choose another output_folder"
        )
    directory.mkdir(parents=True, exist_ok=True)
    return path
