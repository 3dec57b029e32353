"""The phase that trains a shard on its next slice."""

import copy
import math
from collections.abc import Iterable, Iterator, Sequence

import speechbrain as sb
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from speechbrain_privacy.features.store import Example
from speechbrain_privacy.learning.adjustment import sample_indices
from speechbrain_privacy.learning.phase import Phase
from speechbrain_privacy.learning.task import Task, compute_class_weights
from speechbrain_privacy.learning.trainer import (
    TrainingJob,
    compute_recording_means,
)
from speechbrain_privacy.sisa.model import NormalizedHead

_VALID_BATCH_SIZE = 1024


class SlicePhase(Phase):
    """Continue training a shard's head, using only that shard's speakers.

    An epoch has the size of the new slice, so a shard costs as much as unsliced
    training, and a late slice is cheap to retrain.

    Arguments
    ---------
    predictor : NormalizedHead
        The head, which is updated in place.
    task : Task
        Encodes the targets.
    job : TrainingJob
        Provides the settings and run options.
    train, valid : sequence of Example
        The examples of the new slice and all earlier ones.
    epoch_size : int
        The number of examples in the new slice.
    """

    sampling_weights: torch.Tensor | None = None
    """The confounder weight of each of ``train``, which the trainer sets."""

    def __init__(
        self,
        predictor: NormalizedHead,
        task: Task,
        job: TrainingJob,
        train: Sequence[Example],
        valid: Sequence[Example],
        epoch_size: int,
    ) -> None:
        run_opts = {**job.run_opts, "noprogressbar": True}
        epochs = job.settings["epochs"]
        super().__init__(
            {"head": predictor.head}, job.settings, run_opts, epochs
        )
        self.predictor = predictor.to(self.device)
        self.task = task
        rows, targets = compute_recording_means(train, task)
        rows, targets = rows.to(self.device), targets.to(self.device)
        predictor.inputs.fit(rows)
        if not task.labels:
            predictor.targets.fit(targets)
        self.class_weights = compute_class_weights(targets.sum(0))
        self.example_count = len(rows)
        if any(isinstance(m, nn.BatchNorm1d) for m in predictor.modules()):
            epoch_size = max(epoch_size, 2)  # It rejects a batch of one.
        self.epoch_size = epoch_size
        self.index_queue = torch.empty(0, dtype=torch.long)
        batch_count = max(round(epoch_size / self.hparams.batch_size), 1)
        # The loader's sampler, which on_stage_start refills in place.
        self.batches = [self.index_queue] * batch_count
        self.train_set = self._create_loader(rows, targets, self.batches)
        if valid:
            rows, targets = compute_recording_means(valid, task)
            batches = torch.arange(len(valid)).split(_VALID_BATCH_SIZE)
            self.valid_set = self._create_loader(rows, targets, batches)
        self.best_loss = math.inf
        self.best_state = None
        self.bad_epochs = 0

    def on_stage_start(self, stage: sb.Stage, epoch: int | None = None) -> None:
        """Sample the epoch's batches from all slices, without replacement."""
        if stage == sb.Stage.TRAIN:
            queue = self.index_queue
            while len(queue) < self.epoch_size:
                order = (
                    torch.randperm(self.example_count)
                    if self.sampling_weights is None
                    else sample_indices(self.sampling_weights)
                )
                queue = torch.cat([queue, order])
            indices, self.index_queue = queue.tensor_split([self.epoch_size])
            self.batches[:] = indices.tensor_split(len(self.batches))

    def compute_forward(
        self, batch: list[torch.Tensor], stage: sb.Stage
    ) -> torch.Tensor:
        """Return the head's outputs for ``batch``: [features, targets]."""
        return self.modules["head"](batch[0])

    def compute_objectives(
        self, outputs: torch.Tensor, batch: list[torch.Tensor], stage: sb.Stage
    ) -> torch.Tensor:
        """Return the class-weighted mean of the head's or the task's loss."""
        targets = batch[1]
        head = self.modules["head"]
        if hasattr(head, "loss"):
            losses = head.loss(outputs, targets, self.example_count)
        elif self.task.labels:
            smoothing = self.hparams.label_smoothing
            losses = F.cross_entropy(
                outputs, targets, reduction="none", label_smoothing=smoothing
            )
        else:
            losses = (outputs - targets).square()[:, 0]
        if self.task.labels:
            losses = losses * (targets @ self.class_weights)
        return losses.mean()

    def on_stage_end(
        self, stage: sb.Stage, stage_loss: float, epoch: int
    ) -> None:
        """For early stopping, save the weights with the best ``stage_loss``."""
        super().on_stage_end(stage, stage_loss, epoch)
        if stage == sb.Stage.VALID and self.hparams.patience:
            self.bad_epochs += 1
            if stage_loss < self.best_loss:
                self.best_loss = stage_loss
                self.best_state = copy.deepcopy(self.modules.state_dict())
                self.bad_epochs = 0

    def iterate_epochs(self, epoch_counter: Iterable[int]) -> Iterator[int]:
        """Yield epochs until early stopping, then restore the best weights."""
        for epoch in epoch_counter:
            yield epoch
            if self.best_state and self.bad_epochs >= self.hparams.patience:
                break
        if self.best_state:
            self.modules.load_state_dict(self.best_state)

    def _create_loader(
        self,
        rows: torch.Tensor,
        targets: torch.Tensor,
        batches: Sequence[torch.Tensor],
    ) -> DataLoader:
        rows = self.predictor.inputs(rows.to(self.device))
        targets = self.predictor.targets(targets.to(self.device))
        return DataLoader(TensorDataset(rows, targets), None, sampler=batches)
