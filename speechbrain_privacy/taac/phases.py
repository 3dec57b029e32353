"""TAAC's three training phases, each a SpeechBrain ``Brain``."""

from typing import Any

import speechbrain as sb
import torch
import torch.nn.functional as F

from speechbrain_privacy.learning.phase import Phase
from speechbrain_privacy.learning.randomness import SEEDED
from speechbrain_privacy.taac.losses import Batch, Decomposition
from speechbrain_privacy.taac.model import TAAC
from speechbrain_privacy.taac.replicas import compute_replicated_gradients
from speechbrain_privacy.taac.vpm import HeadMode


class TAACPhase(Phase):
    """The base class for training on windows, with mixup and class weights.

    Each epoch reseeds torch, so a resumed run gives the same weights as an
    uninterrupted one.
    """

    number: int

    @property
    def model(self) -> TAAC:
        """The model being trained."""
        return self.modules["taac"]

    def on_stage_start(self, stage: sb.Stage, epoch: int | None = None) -> None:
        """Seed torch from ``hparams.seed``, the phase number and ``epoch``."""
        if stage == sb.Stage.TRAIN:
            torch.manual_seed(hash((self.hparams.seed, self.number, epoch)))

    def fit_batch(self, batch: list[torch.Tensor]) -> torch.Tensor:
        """Train on ``batch``, split into ``hparams.replicas`` shards."""
        if self.hparams.replicas == 1:
            return super().fit_batch(self._apply_mixup(batch))

        def compute_loss(shard: list[torch.Tensor]) -> torch.Tensor:
            mixed = self._apply_mixup(shard)
            with self.training_ctx:
                outputs = self.compute_forward(mixed, sb.Stage.TRAIN)
                loss = self.compute_objectives(outputs, mixed, sb.Stage.TRAIN)
            return self.scaler.scale(loss)

        loss = compute_replicated_gradients(
            self.optimizer, compute_loss, batch, self.hparams.replicas
        )
        self.optimizers_step()
        return loss

    def evaluate_batch(
        self, batch: list[torch.Tensor], stage: sb.Stage
    ) -> torch.Tensor:
        """Return the loss on the validation ``batch``, without mixup."""
        return super().evaluate_batch(self._prepare_batch(batch), stage)

    def compute_objectives(
        self, predictions: Any, batch: Batch, stage: sb.Stage
    ) -> torch.Tensor:
        """Return the task loss of ``predictions`` against ``batch.targets``."""
        class_weights = self.hparams.class_weights.to(self.device)
        smoothing = self.hparams.label_smoothing
        return self.model.task.compute_loss(
            predictions, batch.targets, class_weights, smoothing
        )

    def _apply_mixup(self, batch: list[torch.Tensor]) -> Batch:
        self.unblended = self._prepare_batch(batch)
        weights = torch.rand(len(batch[0]), 1, device=self.device)
        return Batch._make(
            tensor.lerp(tensor.roll(1, 0), weights) for tensor in self.unblended
        )

    def _prepare_batch(self, batch: list[torch.Tensor]) -> Batch:
        features, targets, speakers = (t.to(self.device) for t in batch)
        one_hot = F.one_hot(speakers, self.hparams.speakers).float()
        return Batch(features.float(), targets, one_hot)


class DecompositionPhase(TAACPhase):
    """Phase I: train DFSD, and the clear head on the task code only."""

    title = "Phase I (decompose)"
    number = 1

    def parameter_groups(self) -> list[dict[str, Any]]:
        """Return all but the protected head; the encoder has ``encoder_lr``."""
        encoder = list(self.model.dfsd.encoder.parameters())
        excluded = {*encoder, *self.model.vpm.protected.parameters()}
        other_parameters = [
            p for p in self.modules.parameters() if p not in excluded
        ]
        encoder_group = {"params": encoder, "lr": self.hparams.encoder_lr}
        return [encoder_group, {"params": other_parameters}]

    def compute_forward(self, batch: Batch, stage: sb.Stage) -> Any:
        """Return the outputs, code, code std and residual for ``batch``."""
        dfsd, features = self.model.dfsd, batch.features
        if self.hparams.feature_noise and stage == sb.Stage.TRAIN:
            noise_std = self.hparams.feature_noise * dfsd.feature_scale.std
            features = features + noise_std * torch.randn_like(features)
        code, rest = dfsd.split(features)
        code_std = code.std(0)
        # Normalise, or the code could scale up to make the noise negligible.
        code = F.batch_norm(code, None, None, training=True)
        noisy_code = code + self.hparams.code_noise * torch.randn_like(code)
        return self.model.vpm(HeadMode.TASK, noisy_code), code, code_std, rest

    def compute_objectives(
        self, predictions: Any, batch: Batch, stage: sb.Stage
    ) -> torch.Tensor:
        """Return the task loss, plus ``hparams.losses`` during training."""
        outputs, code, code_std, rest = predictions
        loss = super().compute_objectives(outputs, batch, stage)
        if stage != sb.Stage.TRAIN:
            return loss
        # Detach: a reconstruction gradient would make the code encode words.
        parts = self.modules["decoders"](code.detach(), rest)
        step = Decomposition(
            self.model.dfsd, batch, self.unblended, code, code_std, rest, parts
        )
        for name in self.hparams.losses:
            loss = loss + self.modules[name](step)
        return loss


class ClearPhase(TAACPhase):
    """Phase II: freeze DFSD, and train the head for clear audio.

    DFSD's dropout stays enabled here and in Phase III. Without it, the training
    speakers' codes are far less noisy than those of unseen speakers.
    """

    title = "Phase II (clear)"
    number = 2

    def parameter_groups(self) -> list[dict[str, Any]]:
        """Return the clear head's parameters, at ``tuning_lr``."""
        head = self.model.vpm.clear
        return [{"params": head.parameters(), "lr": self.hparams.tuning_lr}]

    def compute_forward(self, batch: Batch, stage: sb.Stage) -> torch.Tensor:
        """Return the clear head's outputs for both branches of ``batch``."""
        with torch.no_grad():
            code, rest = self.hparams.branches(batch.features)
        return self.model.vpm(HeadMode.CLEAR, code, rest)


class ProtectedPhase(TAACPhase):
    """Phase III: train the head for protected audio, at every strength."""

    title = "Phase III (protected)"
    number = 3

    def parameter_groups(self) -> list[dict[str, Any]]:
        """Initialise the protected head, and return its parameters."""
        self.model.code_format.init_protected_head()
        head = self.model.vpm.protected
        return [{"params": head.parameters(), "lr": self.hparams.tuning_lr}]

    def compute_forward(self, batch: Batch, stage: sb.Stage) -> torch.Tensor:
        """Return the protected outputs for ``batch``, with simulated noise."""
        with torch.no_grad():
            branches = self.hparams.branches(batch.features)
            rows = self.model.compute_payload_rows(*branches)
            code = self.model.code_format.encode_windows(rows)
        noisy_code, noise_level = self.model.fne.simulate(code, SEEDED)
        return self.model.vpm(HeadMode.PROTECTED, noisy_code, noise=noise_level)
