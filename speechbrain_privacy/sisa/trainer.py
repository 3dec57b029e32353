"""Train the slices that have no checkpoint, and aggregate the shards."""

from collections.abc import Iterator
from typing import Any

import torch

from speechbrain_privacy.features.store import Example
from speechbrain_privacy.learning.checkpoints import (
    load_checkpoint,
    save_checkpoint,
)
from speechbrain_privacy.learning.phase import Phase
from speechbrain_privacy.learning.schedules import needs_validation
from speechbrain_privacy.learning.trainer import (
    CheckpointSpec,
    TrainedModel,
)
from speechbrain_privacy.sisa import ridge
from speechbrain_privacy.sisa.heads import build_head, resolve_head_settings
from speechbrain_privacy.sisa.model import SISA, NormalizedHead
from speechbrain_privacy.sisa.shards import (
    ShardedTrainer,
    SliceSpec,
    average_weights,
    pack_members,
)
from speechbrain_privacy.sisa.slices import SlicePhase
from speechbrain_privacy.utils.errors import ModelError
from speechbrain_privacy.utils.hashing import compute_digest

AGGREGATIONS = ("average", "vote")
_DUMMY_FEATURE_COUNT = 64


class SISATrainer(ShardedTrainer):
    """Train one phase per slice, with the same weights for any process count.

    The ridge head is fitted in closed form, and has no phases.
    """

    MODEL = SISA
    thread_count = 1

    @property
    def head_config(self) -> dict[str, Any]:
        """The head's name and arguments."""
        return resolve_head_settings(self.settings["head"], self.settings)

    @property
    def is_ridge(self) -> bool:
        """Whether the head is fitted in closed form, without shards."""
        return self.settings["head"] == "ridge"

    @property
    def uses_validation(self) -> bool:
        """Whether early stopping or a scheduler reads the validation loss."""
        return needs_validation(self.settings)

    @property
    def shared_digest(self) -> str:
        """A digest of the labels, which determine each head's outputs."""
        return compute_digest(self.job.get_task().labels)

    def validate_settings(self) -> None:
        """Raise ``ModelError`` if the head cannot be built or trained."""
        settings = self.settings
        output_count = self.job.get_task().output_count
        head = build_head(self.head_config, _DUMMY_FEATURE_COUNT, output_count)
        shape = head(torch.zeros(2, _DUMMY_FEATURE_COUNT)).shape
        if shape != (2, output_count):
            raise ModelError(
                f"the head must return [batch, {output_count}], got "
                f"{list(shape)} for a batch of 2"
            )
        if not self.is_ridge:
            super().validate_settings()
        elif settings["phase"] is not SlicePhase or settings["lr_scheduler"]:
            raise ModelError(
                "the ridge head is fitted in closed form, so it takes no phase "
                "or lr_scheduler; choose another --head"
            )

    def list_adjusted_confounders(self) -> list[str]:
        """Return the confounders of the ridge head, or else of any shard."""
        if self.is_ridge:
            return list(self.adjustment.names)
        return super().list_adjusted_confounders()

    def list_checkpoints(self) -> list[CheckpointSpec]:
        """Return the slice checkpoints, or that of the ridge statistics."""
        if self.is_ridge:
            path = ridge.get_checkpoint_path(self.job, self.adjustment)
            return [("the ridge head's sums", path)]
        return super().list_checkpoints()

    def create_phases(self) -> Iterator[Phase]:
        """Yield a phase for each untrained slice of this process's shards."""
        if self.is_ridge:
            return
        for shard in self.iterate_pending_shards():
            yield from self._create_slice_phases(shard)

    def get_trained_model(self) -> TrainedModel:
        """Return the shards' average, or all shard models for voting."""
        task = self.job.get_task()
        if self.is_ridge:
            members = [ridge.fit_ridge(self.job, task, self.adjustment)]
        else:
            members = self.load_shard_weights()
        is_public = self.is_ridge or self.settings["aggregation"] == "average"
        if is_public:
            members = [average_weights(members)]
        config = {
            "front_end": self.settings["front_end"],
            "head": self.head_config,
            "features": len(members[0]["inputs.mean"]),
            "members": len(members),
            "task": task.config,
        }
        weights = pack_members(members)
        metadata = self.describe_training()
        return TrainedModel(SISA.kind, config, weights, metadata, is_public)

    def _create_slice_phases(self, shard: list[SliceSpec]) -> Iterator[Phase]:
        """Yield the untrained slices of ``shard``, and checkpoint each one."""
        store = self.job.store
        task = self.job.get_task()
        seed = self.settings["seed"]
        train: list[Example] = []
        for previous, spec in zip([None, *shard], shard, strict=False):
            added = store.read_speech_examples("train", spec.new_speakers)
            train += added
            if spec.checkpoint.exists():
                continue
            # Weight averaging needs a shared, data-independent initialisation.
            torch.manual_seed(seed)
            model = NormalizedHead(
                self.head_config, added[0].features.shape[1], task.output_count
            )
            if previous:
                model.load_state_dict(load_checkpoint(previous.checkpoint))
            torch.manual_seed(self.get_slice_seed(spec))
            valid = store.read_speech_examples("valid", spec.valid_speakers)
            valid = [e for e in valid if task.has_target(e.target)]
            job = self.job._replace(settings=self.copy_settings())
            phase_class = job.settings["phase"]
            phase = phase_class(model, task, job, train, valid, len(added))
            phase.title = spec.name
            phase.sampling_weights = spec.adjustment.get_example_weights(train)
            yield phase
            save_checkpoint(spec.checkpoint, model.cpu().state_dict())
