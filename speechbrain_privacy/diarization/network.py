"""A small convolutional network that maps speech to speaker embeddings."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import nn

from speechbrain_privacy.audio.samples import SAMPLE_RATE

OUTPUT_STRIDE = 640
"""The samples between output frames: 40 ms."""
_HOP_SAMPLES, _WINDOW_SAMPLES, _FFT_SIZE = 160, 400, 512
_BAND_COUNT, _MIN_HZ, _MAX_HZ = 64, 50.0, 7200.0
_LEVEL_FRAMES = 161  # The level is normalized over 1.6 s.
_POWER_FLOOR = 3e-5  # Relative to that level.


class ConvBlock(nn.Module):
    """Convolution over (time, frequency), batch norm and ReLU.

    The kernel is stored as a matrix, which the Muon optimizer requires. A block
    that keeps the shape is residual.
    """

    def __init__(
        self,
        input_channels: int,
        output_channels: int,
        kernel: tuple[int, int],
        stride: tuple[int, int] = (1, 1),
        dilation: int = 1,
    ) -> None:
        super().__init__()
        self.kernel, self.stride, self.dilation = kernel, stride, dilation
        self.is_residual = (input_channels, stride) == (output_channels, (1, 1))
        fan_in = input_channels * math.prod(kernel)
        self.weight = nn.Parameter(
            torch.randn(output_channels, fan_in) / math.sqrt(fan_in)
        )
        self.norm = nn.BatchNorm2d(output_channels, affine=False)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        """Map [batch, channels, time, bands] ``inputs``, in channels-last."""
        weight = self.weight.unflatten(1, (*self.kernel, -1))
        outputs = F.conv2d(
            inputs,
            weight.permute(0, 3, 1, 2),
            stride=self.stride,
            padding=[self.dilation * (size // 2) for size in self.kernel],
            dilation=self.dilation,
        )
        outputs = self.norm(outputs).relu_()
        return inputs + outputs if self.is_residual else outputs


class SpeakerNetwork(nn.Module):
    """Gives a vector per frame; the mean over any span is its embedding.

    Overlapping spans therefore share all of the computation.
    """

    def __init__(
        self, channels: Sequence[int], width: int, embedding_size: int
    ) -> None:
        super().__init__()
        first, second, third = channels
        self.spectral = nn.Sequential(
            ConvBlock(1, first, (5, 5), (2, 1)),
            ConvBlock(first, second, (3, 3), (2, 2)),
            ConvBlock(second, second, (3, 3)),
            ConvBlock(second, third, (3, 3), (1, 2)),
            ConvBlock(third, third, (3, 3)),
        )
        self.temporal = nn.Sequential(
            ConvBlock(third * _BAND_COUNT // 4, width, (1, 1)),
            ConvBlock(width, width, (3, 1)),
            ConvBlock(width, width, (3, 1), dilation=2),
            ConvBlock(width, 3 * width, (1, 1)),
        )
        self.projection = nn.Linear(3 * width, embedding_size, bias=False)
        self.norm = nn.BatchNorm1d(3 * width, affine=False)
        self.filters = nn.Buffer(_create_mel_filters(), persistent=False)

    def forward(self, waveforms: torch.Tensor) -> torch.Tensor:
        """Return a [batch, size] embedding of [batch, time] ``waveforms``."""
        return self.project_frames(self.encode_frames(waveforms).mean(1))

    def encode_frames(self, waveforms: torch.Tensor) -> torch.Tensor:
        """Return [batch, frames, features] for 16 kHz ``waveforms``."""
        maps = self.spectral(self._compute_log_mel(waveforms)[:, None])
        frames = maps.permute(0, 2, 3, 1).flatten(2)
        return self.temporal(frames[:, :, None].permute(0, 3, 1, 2))[..., 0].mT

    def project_frames(self, features: torch.Tensor) -> torch.Tensor:
        """Map [count, features] frames, or their means, to embeddings."""
        return self.projection(self.norm(features))

    def _compute_log_mel(self, waveforms: torch.Tensor) -> torch.Tensor:
        margin = (_WINDOW_SAMPLES - _HOP_SAMPLES) // 2
        frames = F.pad(waveforms, (margin, margin)).unfold(
            1, _WINDOW_SAMPLES, _HOP_SAMPLES
        )
        window = torch.hann_window(_WINDOW_SAMPLES, device=frames.device)
        spectra = torch.fft.rfft(frames * window, _FFT_SIZE)
        power = (spectra.real.square() + spectra.imag.square()) @ self.filters
        level = F.avg_pool1d(
            power.mean(2),
            _LEVEL_FRAMES,
            stride=1,
            padding=_LEVEL_FRAMES // 2,
            count_include_pad=False,
        )
        relative_power = power / (level[..., None] + 1e-20)
        return (relative_power + _POWER_FLOOR).log() / 4 + 1


def _create_mel_filters() -> torch.Tensor:
    from torchaudio.functional import melscale_fbanks

    return melscale_fbanks(
        _FFT_SIZE // 2 + 1, _MIN_HZ, _MAX_HZ, _BAND_COUNT, SAMPLE_RATE
    )
