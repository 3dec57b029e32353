"""Assign speakers to shards and slices, and combine the shards' weights."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import torch
from tqdm import tqdm

from speechbrain_privacy.learning.adjustment import Adjustment
from speechbrain_privacy.learning.checkpoints import load_checkpoint
from speechbrain_privacy.learning.trainer import CheckpointSpec, Trainer
from speechbrain_privacy.utils import processes
from speechbrain_privacy.utils.hashing import compute_digest, hash_to_index

Weights = dict[str, torch.Tensor]


class SliceSpec(NamedTuple):
    """One training step of a shard: a new slice, plus the earlier slices."""

    name: str
    shard_index: int
    slice_index: int
    new_speakers: list[str]
    """The training speakers in the new slice."""
    valid_speakers: list[str]
    """The validation speakers in this and earlier slices."""
    checkpoint: Path
    adjustment: Adjustment
    """The confounder weights, which depend on all of the shard's speakers."""


class ShardedTrainer(Trainer):
    """The SISA++ schedule. A speaker's slice is a hash of their ID and seed."""

    @property
    def uses_validation(self) -> bool:
        """Whether a shard's validation speakers affect its weights."""
        raise NotImplementedError

    @property
    def shared_digest(self) -> str:
        """A digest of the data-dependent values that all shards share."""
        raise NotImplementedError

    def plan_shards(self) -> list[list[SliceSpec]]:
        """Return each shard's slices, omitting empty slices and shards."""
        settings = self.settings
        assignments = defaultdict(list)
        for split in ["train", "valid"] if self.uses_validation else ["train"]:
            for speaker in self.job.store.list_speakers(split):
                shard = self._assign_speaker(speaker, "shards")
                index = self._assign_speaker(speaker, "slices")
                assignments[shard, index, split].append(speaker)
        shared_digest = self.shared_digest
        shards = defaultdict(list)
        for shard in range(settings["shards"]):
            adjustment = self._shard_adjustments[shard]
            digest = shared_digest
            if adjustment.weights:
                digest = compute_digest(digest, adjustment.weights)
            valid: list[str] = []
            for index in range(settings["slices"]):
                valid = valid + assignments[shard, index, "valid"]
                if train := assignments[shard, index, "train"]:
                    digest = compute_digest(digest, train, valid)
                    name = f"shard {shard + 1}, slice {index + 1}"
                    stem = f"shard{shard + 1}-slice{index + 1}-{digest}"
                    path = self.job.checkpoint_directory / f"{stem}.safetensors"
                    spec = SliceSpec(
                        name, shard, index, train, valid, path, adjustment
                    )
                    shards[shard].append(spec)
        return list(shards.values())

    def list_adjusted_confounders(self) -> list[str]:
        """Return the confounders that any shard was adjusted for."""
        adjustments = self._shard_adjustments
        return list(dict.fromkeys(n for a in adjustments for n in a.names))

    def list_checkpoints(self) -> list[CheckpointSpec]:
        """Return the checkpoint of each slice."""
        shards = self.plan_shards()
        return [(s.name, s.checkpoint) for shard in shards for s in shard]

    def iterate_pending_shards(self) -> Iterator[list[SliceSpec]]:
        """Yield this process's unfinished shards, then wait for the others."""
        local_shards = processes.get_local_shard(self.plan_shards())
        for shard in tqdm(local_shards, "Shards", disable=self.job.is_quiet):
            if not shard[-1].checkpoint.exists():
                yield shard
        processes.wait_for_processes()

    def get_slice_seed(self, spec: SliceSpec) -> int:
        """Return the seed for the batches and the dropout of ``spec``."""
        seed = self.settings["seed"]
        return hash_to_index(2**32, seed, spec.shard_index, spec.slice_index)

    def load_shard_weights(self) -> list[Weights]:
        """Return the weights of each shard after its last slice."""
        return [load_checkpoint(s[-1].checkpoint) for s in self.plan_shards()]

    @cached_property
    def _shard_adjustments(self) -> list[Adjustment]:
        """Each shard's own weights, so that shards stay isolated."""
        shards: list[list[str]] = [[] for _ in range(self.settings["shards"])]
        for speaker in self.job.store.list_speakers("train"):
            shards[self._assign_speaker(speaker, "shards")].append(speaker)
        return list(map(self.job.compute_adjustment, shards))

    def _assign_speaker(self, speaker: str, setting: str) -> int:
        """Return the index of ``speaker`` among the "shards" or "slices"."""
        count, seed = self.settings[setting], self.settings["seed"]
        return hash_to_index(count, seed, setting, speaker)


def average_weights(members: Sequence[Weights]) -> Weights:
    """Return the elementwise mean of ``members``: SISA++'s Algorithm 1.

    An integer tensor, such as a batch norm's step count, is rounded down.
    """
    averages = {}
    for name, first in members[0].items():
        if first.is_floating_point() or first.is_complex():
            total = sum((member[name] for member in members[1:]), first)
            averages[name] = total / len(members)
        else:
            total = torch.stack([member[name] for member in members]).sum(0)
            averages[name] = (total // len(members)).to(first.dtype)
    return averages


def pack_members(members: Sequence[Weights]) -> Weights:
    """Return one state dict, with the keys of an ``nn.ModuleList``."""
    return {
        f"members.{index}.{name}": tensor
        for index, member in enumerate(members)
        for name, tensor in member.items()
    }


def unpack_members(weights: Weights) -> list[Weights]:
    """Invert ``pack_members``, ignoring other keys in ``weights``."""
    members: dict[int, Weights] = defaultdict(dict)
    for key, tensor in weights.items():
        if key.startswith("members."):
            _, index, name = key.split(".", 2)
            members[int(index)][name] = tensor
    return [members[index] for index in sorted(members)]
