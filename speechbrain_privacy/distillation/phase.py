"""The ``Brain`` that trains the student."""

import math
from collections.abc import Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import speechbrain as sb
import torch
import torch.nn.functional as F

from speechbrain_privacy.distillation.data import ReplayBuffer
from speechbrain_privacy.distillation.loss import DistillationLoss
from speechbrain_privacy.distillation.student import StudentEncoder
from speechbrain_privacy.features.whisper import WhisperFrontEnd
from speechbrain_privacy.learning.phase import Phase

_QUEUE_SIZE = 128  # Large, so that copies of one batch are many steps apart.


class StudentBatch(NamedTuple):
    """The student's input, and the teacher's output for the clean version."""

    mel: torch.Tensor
    targets: Future[torch.Tensor]
    labels: torch.Tensor


class DistillationPhase(Phase):
    """Trains ``student`` to match ``teacher``, on one augmented copy per step.

    The teacher is slow, so it runs once for all copies, in another thread.
    ``settings`` and ``args`` are passed to ``Phase``.
    """

    title = "Distillation"

    def __init__(
        self,
        student: StudentEncoder,
        teacher: WhisperFrontEnd,
        label_count: int,
        settings: Mapping[str, Any],
        *args: Any,
    ) -> None:
        size = len(teacher.layers) * teacher.get_encoder().positions.shape[1]
        weights = settings["frame_weight"], settings["label_weight"]
        self.loss = DistillationLoss(student.size, size, label_count, *weights)
        modules = {"student": student, "imitation": self.loss}  # Stored keys.
        super().__init__(modules, settings, *args)
        self.student, self.teacher = student, teacher
        shape = settings["pool_size"], settings["augment_copies"]
        self.buffer = ReplayBuffer(*shape, student.mel_bins, self.device)
        self.queue: list[StudentBatch] = []
        self.executor = ThreadPoolExecutor(1)

    @torch.no_grad()
    def fill_buffer(self, batches: Iterable[Any]) -> None:
        """Add ``batches``; unless resuming, fit the projection on 25%."""
        for batch in batches:
            self.buffer.add_batch(*batch)
        if self.resume_state:
            return
        size, stride = self.hparams.batch_size, self.student.stride
        count = math.ceil(self.buffer.added_count / size / 4)
        samples = [self.buffer.sample_batch(size, stride) for _ in range(count)]
        self.loss.fit_projection(
            [self.student(sample.degraded[0]) for sample in samples],
            [self.compute_targets(sample.clean) for sample in samples],
        )

    def parameter_groups(self) -> Iterable[Any]:
        """Return two groups, so that weight decay applies only to matrices."""
        weights = [p for p in self.modules.parameters() if p.requires_grad]
        return [
            {"params": [p for p in weights if p.ndim < 2], "weight_decay": 0},
            {"params": [p for p in weights if p.ndim >= 2]},
        ]

    def compute_forward(self, batch: Any, stage: sb.Stage) -> StudentBatch:
        """Add ``batch`` to the buffer, and pop from the queue's older half."""
        self.buffer.add_batch(*batch)
        if len(self.queue) < _QUEUE_SIZE:
            clean, copies, labels = self.buffer.sample_batch(
                self.hparams.batch_size, self.student.stride
            )
            targets = self.executor.submit(self.compute_targets, clean)
            self.queue += [StudentBatch(mel, targets, labels) for mel in copies]
        return self.queue.pop(torch.randint(len(self.queue) // 2 + 1, ()))

    @torch.no_grad()
    def compute_targets(self, mel: torch.Tensor) -> torch.Tensor:
        """Return the teacher's [batch, frames, size], at the student's rate."""
        states = self.teacher.get_encoder()(mel, self.teacher.layers)
        merged = states.unflatten(2, (-1, self.student.merge)).mean(3)
        return torch.cat(merged.unbind(), -1)

    def compute_objectives(
        self, predictions: StudentBatch, batch: Any, stage: sb.Stage
    ) -> torch.Tensor:
        """Run the student, and return its loss. Loud frames have weight 3."""
        mel, targets, labels = predictions
        level = F.avg_pool1d(mel.mean(2), self.student.stride)
        weights = 1 + 2 * (level > level.mean(1, keepdim=True))
        use_bf16 = self.teacher.native_dtype == torch.bfloat16
        with torch.autocast(mel.device.type, torch.bfloat16, enabled=use_bf16):
            outputs = self.loss.project_frames(self.student(mel))
        return self.loss(outputs, targets.result(), weights, labels)

    def save(self, directory: Path) -> None:
        """Write the student to ``directory``, for ``StudentFrontEnd``."""
        self.executor.shutdown(cancel_futures=True)
        self.student.save(directory, *self.loss.export_projection())
