"""TAAC as its paper describes it: a waveform autoencoder and Algorithm 1.

Algorithm 1 adds one constant offset to every sample, so subtracting the mean
inverts it without the key. That is why only the audit uses it.
"""

import copy
import math
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import speechbrain as sb
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset

from speechbrain_privacy.learning.task import Task
from speechbrain_privacy.taac import losses
from speechbrain_privacy.utils.devices import resolve_run_device


def compute_offset(key: Sequence[int], steps: int) -> float:
    """Return the constant that Algorithm 1 adds for ``key`` in ``steps`` steps.

    Example
    -------
    >>> round(compute_offset([1], 25), 3)  # 12 sin(1) cos(1)
    5.456
    """
    key_hash = sum(value * index for index, value in enumerate(key, start=1))
    noise = math.sin(key_hash) * math.cos(key_hash)
    return sum((1 - step / steps) * noise for step in range(1, steps + 1))


class _ResidualLinear(nn.Module):
    """A fully connected layer with a residual nonlinearity."""

    def __init__(self, input_size: int, size: int, dropout: float) -> None:
        super().__init__()
        self.linear = nn.Linear(input_size, size)
        self.block = nn.Sequential(
            nn.ReLU(), nn.Dropout(dropout), nn.Linear(size, size)
        )
        nn.init.orthogonal_(self.linear.weight)
        for parameter in (self.linear.bias, *self.block.parameters()):
            nn.init.zeros_(parameter)

    def forward(self, x: Tensor) -> Tensor:
        x = self.linear(x)
        return x + self.block(x)


class PaperTAAC(nn.Module):
    """An encoder, two decoders, and a head of ``output_count`` per strength.

    ``widths`` are the encoder's layer sizes; the first is the segment length.
    ``dropout`` applies to the residual blocks and the head.
    """

    def __init__(
        self, widths: Sequence[int], dropout: float, output_count: int
    ) -> None:
        super().__init__()
        self.segment_length = widths[0]

        def build_mlp(sizes: Sequence[int]) -> nn.Sequential:
            layers = (
                _ResidualLinear(*pair, dropout) for pair in pairwise(sizes)
            )
            return nn.Sequential(*layers)

        def build_block(conv: nn.Conv1d) -> list[nn.Module]:
            norm = nn.BatchNorm1d(conv.out_channels)
            return [conv, norm, nn.ReLU(), nn.Dropout(dropout)]

        self.encoder = build_mlp(widths)
        self.task_decoder = build_mlp(widths[::-1])
        self.rest_decoder = build_mlp(widths[::-1])
        head = nn.Sequential(
            *build_block(nn.Conv1d(1, 48, kernel_size=160, stride=80)),
            *build_block(nn.Conv1d(48, 64, kernel_size=8, stride=4)),
            nn.AdaptiveAvgPool1d(1),
            nn.Flatten(),
            nn.Linear(64, output_count),
        )
        self.heads = nn.ModuleDict({"0": head})

    def decompose_batch(self, wavs: Tensor) -> tuple[Tensor, Tensor]:
        """Return the task and residual components of [batch, time] ``wavs``."""
        length = wavs.shape[1]
        padded = F.pad(wavs, (0, -length % self.segment_length))
        latent = self.encoder(padded.unflatten(1, (-1, self.segment_length)))
        task, residual = self.task_decoder(latent), self.rest_decoder(latent)
        return task.flatten(1)[:, :length], residual.flatten(1)[:, :length]

    def forward(self, wavs: Tensor, offset: float = 0.0) -> Tensor:
        """Reconstruct ``wavs``, with ``offset`` added to the residual."""
        task, residual = self.decompose_batch(wavs)
        return task + (residual + offset)

    def classify_batch(self, wavs: Tensor, strength: int) -> Tensor:
        """Apply the head for ``strength`` to ``wavs``; 0 is for clear audio."""
        return self.heads[str(strength)](wavs.unsqueeze(1))


class _AutoencoderBrain(sb.Brain):
    """Phase I: train the decomposition, and the head for clear audio."""

    def compute_forward(self, batch: list[Tensor], stage: sb.Stage) -> Any:
        return self.modules.network.decompose_batch(batch[0].to(self.device))

    def compute_objectives(
        self, components: Any, batch: list[Tensor], stage: sb.Stage
    ) -> Tensor:
        wavs, targets = (tensor.to(self.device) for tensor in batch)
        task, residual = components
        outputs = self.modules.network.classify_batch(task, 0)
        overlap = losses.compute_overlap(task, residual)
        error = F.mse_loss(task + residual, wavs)
        penalty = self.hparams.orthogonality_weight * overlap
        penalty += self.hparams.reconstruction_weight * error
        # The paper sums both terms over the samples of a clip.
        return self.hparams.loss(outputs, targets) + penalty * wavs.shape[1]


class _HeadBrain(sb.Brain):
    """Phases II and III: train a head on the frozen autoencoder's output."""

    def compute_forward(self, batch: list[Tensor], stage: sb.Stage) -> Any:
        wavs = batch[0].to(self.device) + self.hparams.offset
        return self.modules.network(wavs.unsqueeze(1))

    def compute_objectives(
        self, outputs: Any, batch: list[Tensor], stage: sb.Stage
    ) -> Tensor:
        return self.hparams.loss(outputs, batch[1].to(self.device))


def train_network(
    wavs: Tensor, targets: Tensor, task: Task, hparams: dict[str, Any]
) -> PaperTAAC:
    """Run the three phases on peak-normalized [clips, time] ``wavs``."""
    torch.manual_seed(hparams["seed"])
    model = PaperTAAC(hparams["widths"], hparams["dropout"], task.output_count)
    loss = partial(
        task.compute_loss, label_smoothing=hparams["label_smoothing"]
    )

    def run_phase(
        brain_class: type[sb.Brain],
        network: nn.Module,
        inputs: Tensor,
        offset: float = 0.0,
    ) -> None:
        settings = {**hparams, "loss": loss, "offset": offset}
        modules, run_opts = {"network": network}, resolve_run_device(None)
        brain = brain_class(modules, hparams["opt_class"], settings, run_opts)
        dataset = TensorDataset(inputs, targets)
        loader = DataLoader(dataset, hparams["batch_size"], shuffle=True)
        brain.fit(range(hparams["epochs"]), loader, progressbar=False)
        model.cpu().eval()

    run_phase(_AutoencoderBrain, model, wavs)
    with torch.no_grad():
        reconstructed = torch.cat([model(batch) for batch in wavs.split(64)])
    run_phase(_HeadBrain, model.heads["0"], reconstructed)
    for strength in hparams["strengths"]:
        head = model.heads[str(strength)] = copy.deepcopy(model.heads["0"])
        offset = compute_offset(hparams["demonstration_key"], strength)
        run_phase(_HeadBrain, head, reconstructed, offset)
    return model.requires_grad_(False)
