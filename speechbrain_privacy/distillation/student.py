"""A trainable Whisper encoder with a reduced frame rate."""

import json
from collections.abc import Sequence
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import nn

from speechbrain_privacy.features.checkpoints import fetch_checkpoint
from speechbrain_privacy.features.kernels import quantize_weight
from speechbrain_privacy.features.whisper_encoder import (
    HEADS_KEY,
    SCALES_SUFFIX,
    WHISPER_DESCRIPTION,
    EncoderWeights,
    WhisperEncoder,
    fetch_encoder_files,
    open_weights,
)
from speechbrain_privacy.learning.checkpoints import save_checkpoint
from speechbrain_privacy.utils.files import write_text

_POSITIONS = "embed_positions.weight"


class StudentEncoder(nn.Module):
    """Outputs the 1-based ``layers`` of the Whisper model at ``source``.

    Each of its frames replaces ``merge`` of Whisper's 20 ms frames.
    """

    def __init__(self, source: str, layers: Sequence[int], merge: int) -> None:
        super().__init__()
        self.layers, self.merge = sorted(set(layers)), merge
        self.stride = 2 * merge
        """The number of mel frames per output frame."""
        depth = self.layers[-1]
        checkpoint = fetch_checkpoint(source, fetch_encoder_files)
        description = WHISPER_DESCRIPTION.format(depth=depth)
        state: dict[str, torch.Tensor] = {}
        with open_weights(checkpoint, description) as weights:
            self.config = {HEADS_KEY: weights.config[HEADS_KEY]}
            # Building an encoder records the tensors that it reads.
            recorder = EncoderWeights(
                lambda name: state.setdefault(name, weights.read(name)),
                self.config,
            )
            self.mel_bins = WhisperEncoder(recorder, depth).mel_bins
        # Initially, each frame approximates the mean of those that it replaces.
        kernel, padding = state["conv2.weight"] / merge, self.stride - 2
        offsets = range(0, self.stride, 2)
        shifted = [F.pad(kernel, (left, padding - left)) for left in offsets]
        state["conv2.weight"] = torch.stack(shifted).sum(0)
        state[_POSITIONS] = state[_POSITIONS].unfold(0, merge, merge).mean(-1)
        self.names = list(state)
        self.weights = nn.ParameterList(
            nn.Parameter(tensor, requires_grad=name != _POSITIONS)
            for name, tensor in state.items()
        )
        self.size = len(self.layers) * state[_POSITIONS].shape[1]

    def forward(self, mel: torch.Tensor) -> torch.Tensor:
        """Return [batch, frames, size] for [batch, time, bins] ``mel``."""
        state = dict(zip(self.names, self.weights, strict=True))
        weights = EncoderWeights(state.__getitem__, self.config)
        states = WhisperEncoder(weights, self.layers[-1])(mel, self.layers)
        return torch.cat(states.unbind(), -1)

    def save(
        self, directory: Path, weight: torch.Tensor, bias: torch.Tensor
    ) -> None:
        """Write to ``directory``, with the output ``weight`` and ``bias``."""
        tensors = dict(zip(self.names, self.weights, strict=True))
        tensors |= {"output.weight": weight, "output.bias": bias}
        state = {}
        for name, tensor in tensors.items():
            tensor = tensor.detach().cpu().contiguous()
            if tensor.ndim > 1:
                tensor, state[name + SCALES_SUFFIX] = quantize_weight(tensor)
            state[name] = tensor
        save_checkpoint(directory / "model.safetensors", state)
        config = self.config | {"layers": self.layers}
        write_text(directory / "config.json", json.dumps(config) + "\n")
