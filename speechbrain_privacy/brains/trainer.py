"""Train a user's ``Brain`` by shard and slice, and aggregate the shards."""

import json
import logging
import math
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import speechbrain as sb
import torch
from torch.utils.data import RandomSampler, Sampler

from speechbrain_privacy.brains import state
from speechbrain_privacy.brains.manifests import Rows
from speechbrain_privacy.brains.recipe import YAML_FILE, SharedState, UserRecipe
from speechbrain_privacy.brains.scores import (
    AVERAGE,
    ENSEMBLE,
    ScoredSplit,
    compute_scores,
)
from speechbrain_privacy.bundles import status
from speechbrain_privacy.bundles.bundle import BRAIN_KIND
from speechbrain_privacy.bundles.trust import CODE_DIRECTORY
from speechbrain_privacy.corpora.recordings import SPLITS
from speechbrain_privacy.learning.adjustment import WeightedSampler
from speechbrain_privacy.learning.checkpoints import (
    load_checkpoint,
    save_checkpoint,
)
from speechbrain_privacy.learning.task import Task
from speechbrain_privacy.learning.trainer import CheckpointSpec, TrainedModel
from speechbrain_privacy.sisa.shards import (
    ShardedTrainer,
    SliceSpec,
    Weights,
    average_weights,
    pack_members,
)
from speechbrain_privacy.utils.errors import CorpusError, ModelError
from speechbrain_privacy.utils.hashing import compute_digest

logger = logging.getLogger(__name__)
FILE_PREFIX = "files/"
"""Marks a file of ``dataio_prep`` among a bundle's tensors."""


class BrainTrainer(ShardedTrainer):
    """Trains each slice with a new instance of the workspace's recipe."""

    uses_validation = True  # Recipes step their schedulers in that stage.

    @cached_property
    def recipe(self) -> UserRecipe:
        """The recipe in the workspace's ``code`` directory."""
        workspace = Path(self.settings["output_folder"])
        text = (workspace / CODE_DIRECTORY / YAML_FILE).read_text("utf-8")
        return UserRecipe(self.settings, text, workspace)

    @cached_property
    def task(self) -> Task:
        """The task of ``label_key``; without that key, it has no labels."""
        return self.job.get_task() if self.settings["label_key"] else Task()

    @cached_property
    def shared_state(self) -> SharedState:
        """The label encoders and files of ``dataio_prep`` for all speakers."""
        rows = self.select_all_rows()
        with self.recipe.open_instance("dataio_prep", rows, {}) as instance:
            return instance.shared_state

    @property
    def shared_digest(self) -> str:
        """A digest of ``shared_state``, on which every slice depends."""
        files, label_indices = self.shared_state
        items = [list(mapping.items()) for mapping in label_indices]
        return compute_digest(self.task.labels, files, items)

    def get_target_range(self) -> list[float]:
        """Return no limits, because the user's model does not clamp."""
        return []

    def select_all_rows(self) -> dict[str, Rows]:
        """Return the recipe's rows for the job's speakers, by split."""
        speakers = self.job.store.speaker_index
        return {split: self._select_rows(split, speakers) for split in SPLITS}

    def list_checkpoints(self) -> list[CheckpointSpec]:
        """Return the slice checkpoints, and the cached scores."""
        return super().list_checkpoints() + [
            (f"the {split} scores", path)
            for split in ("valid", "test")
            for path in self._list_score_paths(split)
        ]

    def fit_slices(self) -> None:
        """Train this process's slices that have no checkpoint."""
        with self.enable_determinism():
            for shard in self.iterate_pending_shards():
                for index, spec in enumerate(shard):
                    if not spec.checkpoint.exists():
                        self._fit_slice(shard[:index], spec)

    def train_model(self) -> TrainedModel:
        """Train the remaining slices, and return the aggregated model."""
        self.fit_slices()
        return self.get_trained_model()

    def get_trained_model(self) -> TrainedModel:
        """Return the weight average or the ensemble, with the shared files."""
        members = self.load_shard_weights()
        aggregation = self.settings["aggregation"]
        if len(members) == 1:
            aggregation = AVERAGE
        elif aggregation == "auto":
            aggregation = ENSEMBLE
            if scored_split := self.score_split("valid"):
                entries = self._entries["valid"].items()
                targets = {key: entry["label"] for key, entry in entries}
                aggregation = scored_split.select_aggregation(targets)
        config = {
            "front_end": self.settings["front_end"],
            "aggregation": aggregation,
            "shards": len(members),
            "task": self.task.config,
        }
        if aggregation == AVERAGE:
            members = [average_weights(members)]
        weights = pack_members(members)
        for name, data in self.shared_state.files.items():
            array = np.frombuffer(data, np.uint8)
            weights[FILE_PREFIX + name] = torch.tensor(array)
        metadata = {"adjusted_for": self.list_adjusted_confounders()}
        return TrainedModel(BRAIN_KIND, config, weights, metadata)

    def load_shard_weights(self) -> list[Weights]:
        """Return each shard's weights, including any that another unfroze."""
        members = super().load_shard_weights()
        names = set().union(*members)
        if all(member.keys() == names for member in members):
            return members
        rows, files = self.select_all_rows(), self.shared_state.files
        with self.recipe.open_instance("dataio_prep", rows, files) as instance:
            brain = self.recipe.create_brain(instance, self.job.run_opts)
            initial_weights = state.get_weights(brain, {})
        return [{n: initial_weights[n] for n in names} | m for m in members]

    def score_split(self, split: str) -> ScoredSplit | None:
        """Return both aggregations' scores, or None if ``split`` has none."""
        if not (paths := self._list_score_paths(split)):
            return None
        if not all(path.exists() for path in paths):
            self._compute_missing_scores(split, paths)
        average, *shards = map(load_checkpoint, paths)
        ensemble = average_weights(shards) if shards else average
        return ScoredSplit(self.task, {AVERAGE: average, ENSEMBLE: ensemble})

    @cached_property
    def _entries(self) -> dict[str, dict[str, Any]]:
        """The workspace's manifest of each split."""
        directory = self.recipe.workspace / status.MANIFESTS_DIRECTORY
        return {
            split: status.read_workspace_json(directory / f"{split}.json", {})
            for split in SPLITS
        }

    def _select_rows(self, split: str, speakers: Collection[str]) -> Rows:
        """Return rows sorted by label, so that encoders have a fixed order."""
        speakers = set(speakers)
        entries = sorted(
            (str(entry["label"]), key.partition("/")[2], entry["row"])
            for key, entry in self._entries[split].items()
            if entry["speaker"] in speakers
            and self.task.has_target(entry["label"])
        )
        if split == "train" and not entries:
            raise CorpusError("the train split is empty")
        return {key: json.loads(row) for _, key, row in entries}

    def _fit_slice(
        self, previous_slices: Sequence[SliceSpec], spec: SliceSpec
    ) -> None:
        speakers = [
            speaker
            for slice_spec in (*previous_slices, spec)
            for speaker in slice_spec.new_speakers
        ]
        train_rows = self._select_rows("train", speakers)
        new_rows = self._select_rows("train", spec.new_speakers)
        valid_rows = self._select_rows("valid", spec.valid_speakers)
        rows = {
            "train": train_rows,
            "valid": valid_rows or _subsample_rows(new_rows),
        }
        files, label_indices = self.shared_state
        logger.info("Training %s: %d recordings", spec.name, len(train_rows))
        with self.recipe.open_instance(spec.name, rows, files) as instance:
            if instance.shared_state.label_indices != label_indices:
                raise ModelError(
                    f"{spec.name} encodes the labels differently from the "
                    "entire corpus; in dataio_prep, use load_or_create with a "
                    "path under output_folder"
                )
            brain = self.recipe.create_brain(instance, self.job.run_opts, True)
            frozen_weights = state.copy_frozen_parameters(brain)
            if previous_slices:
                weights = load_checkpoint(previous_slices[-1].checkpoint)
                state.load_weights(brain, weights)
            train_logger: Any = instance.hparams.get("train_logger")
            if hasattr(train_logger, "save_file"):
                log_path = self.recipe.workspace / status.TRAIN_LOG_FILE
                train_logger.save_file = str(log_path)
            dataset = instance.datasets["train"]
            options = instance.get_loader_options("train")
            # An epoch has the size of the new slice, in full batches: batch
            # norm rejects a last batch of one.
            batch_size = options.get("batch_size") or 1
            epoch_size = len(dataset) * len(new_rows) / len(train_rows)
            sample_count = math.ceil(epoch_size / batch_size) * batch_size
            sampler = _create_sampler(dataset, sample_count, spec)
            sb.utils.seed_everything(self.get_slice_seed(spec), verbose=False)
            brain.fit(
                instance.hparams["epoch_counter"],
                dataset,
                instance.datasets.get("valid"),
                train_loader_kwargs=options | {"sampler": sampler},
                valid_loader_kwargs=instance.get_loader_options("valid"),
            )
            best_keys = {k: self.settings[k] for k in ("min_key", "max_key")}
            if any(best_keys.values()):
                brain.on_evaluate_start(**best_keys)
            weights = state.get_weights(brain, frozen_weights)
        save_checkpoint(spec.checkpoint, weights)

    def _list_score_paths(self, split: str) -> list[Path]:
        """Return the paths for the weight average, and then for each shard."""
        names = [shard[-1].checkpoint.name for shard in self.plan_shards()]
        speakers = self.job.store.list_speakers(split)
        needs_selection = (
            self.settings["aggregation"] == "auto" and len(names) > 1
        )
        if not (
            self.settings["label_key"] and self._select_rows(split, speakers)
        ):
            return []
        if split == "valid" and not needs_selection:
            return []
        return [
            self.job.checkpoint_directory
            / f"scores-{compute_digest(split, speakers, key)}.pt"
            for key in ([names, *names] if len(names) > 1 else [names])
        ]

    def _compute_missing_scores(
        self, split: str, paths: Iterable[Path]
    ) -> None:
        members = self.load_shard_weights()
        models = [average_weights(members), *members]
        # A shard's cached scores must not depend on other shards' speakers.
        speaker_lists = [self.job.store.list_speakers("train")] + [
            [speaker for spec in shard for speaker in spec.new_speakers]
            for shard in self.plan_shards()
        ]
        split_rows = self._select_rows(split, self.job.store.speaker_index)
        title, files = f"the evaluation on {split}", self.shared_state.files
        for path, weights, speakers in zip(
            paths, models, speaker_lists, strict=False
        ):
            if path.exists():
                continue
            rows = {
                "train": self._select_rows("train", speakers),
                split: split_rows,
            }
            with (
                self.enable_determinism(),
                self.recipe.open_instance(title, rows, files) as instance,
            ):
                brain = self.recipe.create_brain(instance, self.job.run_opts)
                state.install_members(brain, [weights])
                scores = compute_scores(brain, instance, split, self.task)
            save_checkpoint(path, scores)


def _create_sampler(
    dataset: Any, sample_count: int, spec: SliceSpec
) -> Sampler[int]:
    """Return a sampler that follows the confounder weights of ``spec``."""
    if not (weights := spec.adjustment.weights):
        return RandomSampler(dataset, num_samples=sample_count)
    keys = [f"train/{key}" for key in getattr(dataset, "data_ids", ())]
    if len(keys) != len(dataset) or not weights.keys() >= set(keys):
        raise ModelError(
            "adjusting for confounders requires a DynamicItemDataset with the "
            "manifest's IDs; otherwise set sisa.adjust_for to []"
        )
    row_weights = torch.tensor([weights[key] for key in keys])
    return WeightedSampler(row_weights, sample_count)


def _subsample_rows(rows: Rows) -> Rows:
    """Return a tenth of ``rows``, for a slice with no validation speaker."""
    return dict(islice(rows.items(), 0, None, 10))
