"""VPM: the classification heads for clear and protected audio."""

from enum import Enum, auto

import torch
from torch import nn

from speechbrain_privacy.taac.vote_codec import VoteCodec


class HeadMode(Enum):
    """Selects VPM's head and inputs."""

    TASK = auto()
    """Phase I: the task code, with the residual zeroed."""
    CLEAR = auto()
    """Phase II and clear audio: the task code and the residual."""
    PROTECTED = auto()
    """Phase III and protected audio: the noisy code and the noise level."""


class VPM(nn.Module):
    """Two layer-normalised dense layers and a projection, on a mean code.

    Protected audio has a separate head, so Phase III does not affect clear
    audio: a ``VoteCodec`` for a tally, and otherwise a copy of the clear head.

    Arguments
    ---------
    width, rest : int
        The sizes of DFSD's task code and residual.
    outputs : int
        The number of classes, or 1 for regression.
    hidden : int
        The size of each hidden layer. With 0, the head is linear in the code.
    dropout : float
        The dropout probability after each hidden layer.
    """

    def __init__(
        self, width: int, rest: int, outputs: int, hidden: int, dropout: float
    ) -> None:
        super().__init__()
        self.width, self.rest, self.outputs = width, rest, outputs
        self.hidden = hidden
        self.dropout = dropout
        self.linear = not hidden
        self.clear, self.protected = self.make_head(), self.make_head()

    def make_head(self) -> nn.Module:
        """Return a head on the concatenated code, residual and noise level.

        If ``hidden`` is 0, its input is the code alone.
        """
        if self.linear:
            projection = nn.Linear(self.width, self.outputs)
            for parameter in projection.parameters():
                nn.init.zeros_(parameter)
            return projection
        first_block = self._create_block(self.width + self.rest + 1)
        # Inputs that Phase I zeroes start with zero weights, so each phase
        # begins with the function that the previous one learned.
        first_block[0].get_parameter("weight").data[:, self.width :] = 0
        second_block = self._create_block(self.hidden)
        projection = nn.Linear(self.hidden, self.outputs)
        return nn.Sequential(*first_block, *second_block, projection)

    def _create_block(self, input_size: int) -> list[nn.Module]:
        linear = nn.Linear(input_size, self.hidden)
        norm = nn.LayerNorm(self.hidden)
        return [linear, norm, nn.GELU(), nn.Dropout(self.dropout)]

    def forward(
        self,
        mode: HeadMode,
        code: torch.Tensor,
        rest: torch.Tensor | None = None,
        noise: torch.Tensor | None = None,
    ) -> torch.Tensor:
        """Return [batch, outputs], zeroing the inputs that ``mode`` excludes.

        Arguments
        ---------
        mode : HeadMode
            Selects the head and its inputs.
        code : torch.Tensor
            The task code, [batch, width].
        rest : torch.Tensor, optional
            The residual, [batch, rest].
        noise : torch.Tensor, optional
            The noise level of ``code``, [batch, 1].
        """
        if mode is not HeadMode.PROTECTED or noise is None:
            noise = code.new_zeros(len(code), 1)
        head = self.protected if mode is HeadMode.PROTECTED else self.clear
        rest = rest if mode is HeadMode.CLEAR else None
        return head(self.compute_head_inputs(head, code, noise, rest))

    def compute_head_inputs(
        self,
        head: nn.Module,
        code: torch.Tensor,
        noise: torch.Tensor,
        rest: torch.Tensor | None = None,
    ) -> torch.Tensor:
        """Return the input tensor for ``head``; ``rest`` defaults to zeros."""
        if isinstance(head, VoteCodec):
            return head.compute_evidence(code, noise)
        if self.linear:  # Shrinkage lets one linear head fit any noise level.
            return code / (1 + noise**2)
        if rest is None:
            rest = code.new_zeros(len(code), self.rest)
        return torch.cat([code, rest, noise], dim=1)
