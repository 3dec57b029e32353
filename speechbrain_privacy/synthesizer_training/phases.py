"""The two training phases: reconstruct speech, and then keep the task."""

from collections.abc import Iterable
from typing import Any

import speechbrain as sb
import torch
import torch.nn.functional as F

from speechbrain_privacy.anonymization import prosody, vocoder
from speechbrain_privacy.anonymization.vocoder import VocoderParameters
from speechbrain_privacy.anonymization.voices import sample_voices
from speechbrain_privacy.learning.phase import Phase
from speechbrain_privacy.synthesizer_training.data import Example
from speechbrain_privacy.synthesizer_training.task_loss import TaskLoss

_FEATURE_NOISE_STD = 0.15
_PITCH_WEIGHT, _VOICING_WEIGHT = 2.0, 0.5


def compute_parameter_loss(
    predictions: VocoderParameters, targets: VocoderParameters
) -> torch.Tensor:
    """Return the distance to ``targets``, whose voicing is a probability."""
    pitch_errors = (predictions.log_pitch - targets.log_pitch).abs()
    voicing_loss = F.binary_cross_entropy_with_logits(
        predictions.voicing, targets.voicing
    )
    return (
        F.l1_loss(predictions.envelope, targets.envelope)
        + _PITCH_WEIGHT * (pitch_errors * targets.voicing).mean()
        + _VOICING_WEIGHT * voicing_loss
    )


class ReconstructionPhase(Phase):
    """Trains the network to predict each speaker's own vocoder parameters."""

    title = "Reconstruction"

    def compute_forward(
        self, batch: Example, stage: sb.Stage
    ) -> VocoderParameters:
        """Return the parameters for each crop's own voice and label."""
        network, features = self.modules.network, batch.features
        # One draw for the whole batch is enough, and much faster.
        features = features + _FEATURE_NOISE_STD * torch.randn_like(features[0])
        inputs = (
            features,
            F.one_hot(batch.voice_index, len(network.voices)),
            F.one_hot(batch.label_index, len(network.label_offsets)),
        )
        return network(*(x.to(self.device, torch.float32) for x in inputs))

    def compute_objectives(
        self, predictions: VocoderParameters, batch: Example, stage: sb.Stage
    ) -> torch.Tensor:
        """Return ``compute_parameter_loss``."""
        targets = (track.to(self.device) for track in batch.targets)
        return compute_parameter_loss(predictions, VocoderParameters(*targets))


class TaskPhase(Phase):
    """Trains the label offsets, so that a classifier finds the task code."""

    title = "Task code"
    task_loss: TaskLoss
    label_weights: torch.Tensor
    reference_hz: list[float]
    initial_network: torch.nn.Module
    """The result of ``ReconstructionPhase``, which anchors the words."""

    def parameter_groups(self) -> Iterable[Any]:
        """Return only the label offsets."""
        return [self.modules.network.label_offsets.requires_grad_()]

    def compute_forward(self, batch: Example, stage: sb.Stage) -> torch.Tensor:
        """Synthesize each crop with a random voice and label; return the loss.

        Random labels make the code, and not the source, determine the answer.
        """
        label_count, row_count = len(self.label_weights), len(batch.features)
        labels = torch.multinomial(self.label_weights, row_count, True)
        voices = [sample_voices(1, self.reference_hz)[0] for _ in labels]
        inputs = [
            tensor.to(self.device, torch.float32)
            for tensor in (
                batch.features,
                torch.stack([voice.reference_weights for voice in voices]),
                F.one_hot(labels, label_count),
            )
        ]
        outputs = self.modules.network(*inputs)
        anchors = self.initial_network(*inputs)
        waveforms = []
        for index, voice in enumerate(voices):
            row = VocoderParameters(*(track[index].cpu() for track in outputs))
            log_pitch = prosody.blend_pitch(
                row.log_pitch.detach(),
                batch.log_pitch[index],
                batch.voicing[index].bool(),
                prosody.DEFAULT_STRENGTH,
            )
            row = voice.transform_parameters(row._replace(log_pitch=log_pitch))
            waveforms.append(vocoder.synthesize_speech(row))
        anchor_loss = compute_parameter_loss(
            outputs, anchors._replace(voicing=anchors.voicing.sigmoid())
        )
        task_loss = self.task_loss(waveforms, labels)
        return task_loss + self.hparams.anchor_weight * anchor_loss

    def compute_objectives(
        self, predictions: torch.Tensor, batch: Example, stage: sb.Stage
    ) -> torch.Tensor:
        """Return the loss from ``compute_forward``."""
        return predictions
