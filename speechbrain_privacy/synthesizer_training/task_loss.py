"""A frozen TAAC model's loss, with a gradient for the waveform."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F

from speechbrain_privacy.features import whisper_encoder
from speechbrain_privacy.features.kernels import PackedLinear
from speechbrain_privacy.features.whisper import WhisperFrontEnd
from speechbrain_privacy.taac.model import TAAC
from speechbrain_privacy.taac.vpm import HeadMode
from speechbrain_privacy.utils.errors import SettingsError


class _UnpackedLinear(PackedLinear):
    """A frozen layer that passes a gradient, as a prepacked one does not."""

    def __init__(
        self, weight: torch.Tensor, bias: torch.Tensor, gelu: bool = False
    ) -> None:
        self.weight, self.bias, self.gelu = weight.flatten(1), bias, gelu


class TaskLoss:
    """The cross-entropy of ``model``, which must classify Whisper features."""

    def __init__(self, model: TAAC) -> None:
        front_end = model.front_end
        if not isinstance(front_end, WhisperFrontEnd) or not model.task.labels:
            raise SettingsError(
                f"classifier {model.source}: must have classes, and the "
                "whisper front end"
            )
        self.model, self.front_end = model.requires_grad_(False), front_end
        with whisper_encoder.open_weights(
            front_end.checkpoint, "a Whisper model", model.device
        ) as weights:
            self.encoder = whisper_encoder.WhisperEncoder(
                weights._replace(linear_class=_UnpackedLinear),
                front_end.layers[-1],
            )

    def __call__(
        self, waveforms: Sequence[torch.Tensor], labels: torch.Tensor
    ) -> torch.Tensor:
        """Return the mean loss of ``waveforms``, of one window each."""
        model, front_end = self.model, self.front_end
        rows = [
            front_end.pool_layers(
                F.normalize(x, torch.inf, 0).to(model.device),
                self.encoder,
                front_end.layers,
            )
            for x in waveforms
        ]
        logits = model.vpm(HeadMode.CLEAR, *model.dfsd(torch.stack(rows)))
        return F.cross_entropy(
            logits / model.temperature, labels.to(model.device)
        )
