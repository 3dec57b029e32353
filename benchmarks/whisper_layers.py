"""Modules that make the template recipe fine-tune a pretrained Whisper."""

import copy
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import nn
from transformers import WhisperFeatureExtractor, WhisperModel

SOURCE = "openai/whisper-tiny"
WIDTH = 384


@cache
def _load_pretrained() -> tuple[Any, torch.Tensor]:
    filters = torch.tensor(WhisperFeatureExtractor().mel_filters).float()
    return WhisperModel.from_pretrained(SOURCE).encoder, filters.T


class WhisperLayers(nn.Module):
    """The first ``depth`` encoder layers, trainable and without padding."""

    def __init__(self, depth: int) -> None:
        super().__init__()
        encoder, filters = copy.deepcopy(_load_pretrained())
        self.conv1, self.conv2 = encoder.conv1, encoder.conv2
        self.layers = encoder.layers[:depth]
        self.positions = encoder.embed_positions.requires_grad_(False)
        self.filters = nn.Parameter(filters, requires_grad=False)

    def forward(self, wavs: torch.Tensor) -> torch.Tensor:
        """Map [batch, time] samples to [batch, frames, WIDTH]."""
        window = torch.hann_window(400, device=wavs.device)
        spectra = torch.stft(wavs, 400, 160, window=window, return_complex=True)
        mel = (self.filters @ spectra.abs().square()).clamp(min=1e-10).log10()
        mel = (mel.maximum(mel.amax((1, 2), keepdim=True) - 8) + 4) / 4
        frames = F.gelu(self.conv2(F.gelu(self.conv1(mel)))).mT
        frames = frames + self.positions.weight[: frames.shape[1]]
        for layer in self.layers:
            frames = layer(frames, None)
        return frames


class FrameNorm(nn.Module):
    """Normalizes each frame."""

    def forward(self, frames: torch.Tensor, lengths: Any) -> torch.Tensor:
        """Return ``frames`` after a layer norm with no parameters."""
        return F.layer_norm(frames, [WIDTH])


class LinearHead(nn.Module):
    """A linear classifier, whose learning rate is ``gain`` times higher."""

    def __init__(self, out_neurons: int, gain: float) -> None:
        super().__init__()
        self.norm = nn.BatchNorm1d(2 * WIDTH, affine=False)
        self.weight = nn.Parameter(torch.zeros(out_neurons, 2 * WIDTH))
        self.gain = gain

    def forward(self, embeddings: torch.Tensor) -> torch.Tensor:
        """Map [batch, 1, 2 * WIDTH] statistics to log-probabilities."""
        logits = F.linear(self.norm(embeddings[:, 0]), self.gain * self.weight)
        return logits.log_softmax(-1).unsqueeze(1)
