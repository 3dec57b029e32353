"""A convolutional network that maps content features to vocoder parameters."""

import torch
import torch.nn.functional as F
from torch import nn

from speechbrain_privacy.anonymization.vocoder import (
    BAND_COUNT,
    VocoderParameters,
)

FRAMES_PER_FEATURE = 2
"""Content features have 50 frames per second, and the vocoder 100."""
_KERNEL_SIZE = 5
_OUTPUT_SIZE = BAND_COUNT + 2
_ENVELOPE_MEAN, _ENVELOPE_SCALE, _PITCH_SCALE = -5.0, 3.0, 0.2


class _ConvNeXtBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.convolution = nn.Conv1d(
            width, width, _KERNEL_SIZE, padding="same", groups=width
        )
        self.expansion = nn.Linear(width, 2 * width)
        self.projection = nn.Linear(2 * width, width)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        hidden = self.convolution(inputs.mT).mT
        hidden = self.expansion(F.layer_norm(hidden, hidden.shape[-1:]))
        return inputs + self.projection(F.gelu(hidden))


class SynthesizerNetwork(nn.Module):
    """Predicts speech from content features, a voice and a task code.

    The task code selects an offset for each block's input, and for the output.
    """

    def __init__(
        self,
        content_size: int,
        label_count: int,
        voice_count: int,
        width: int,
        depth: int,
    ) -> None:
        super().__init__()
        self.content = nn.Linear(content_size, width)
        self.voices = nn.Parameter(0.1 * torch.randn(voice_count, width))
        self.offset_sizes = [width] * depth + [_OUTPUT_SIZE]
        self.label_offsets = nn.Parameter(
            torch.zeros(label_count, sum(self.offset_sizes))
        )
        self.blocks = nn.ModuleList(_ConvNeXtBlock(width) for _ in range(depth))
        self.output = nn.Linear(width, FRAMES_PER_FEATURE * _OUTPUT_SIZE)

    def forward(
        self,
        features: torch.Tensor,
        voice_weights: torch.Tensor,
        task_codes: torch.Tensor,
    ) -> VocoderParameters:
        """Map [batch, frames, size] ``features`` to twice as many frames.

        ``voice_weights`` has a column for each of the first voices, and
        ``task_codes`` is [batch, labels].
        """
        voices = voice_weights @ self.voices[: voice_weights.shape[1]]
        offsets = (task_codes @ self.label_offsets)[:, None]
        *block_offsets, output_offset = offsets.split(self.offset_sizes, 2)
        hidden = self.content(features) + voices[:, None]
        for block, offset in zip(self.blocks, block_offsets, strict=True):
            hidden = block(hidden + offset)
        outputs = self.output(F.layer_norm(hidden, hidden.shape[-1:]))
        outputs = outputs.view(len(features), -1, _OUTPUT_SIZE) + output_offset
        return VocoderParameters(
            _ENVELOPE_MEAN + _ENVELOPE_SCALE * outputs[..., :BAND_COUNT],
            _PITCH_SCALE * outputs[..., -2],
            outputs[..., -1],
        )
