"""DFSD: decompose a window's features into a task code and a residual."""

import torch
from torch import nn

from speechbrain_privacy.learning.normalizer import Normalizer

# In standard deviations. Bounds one window's influence on the mean code.
_MAX_CODE = 3.0


class DFSD(nn.Module):
    """The encoder of the differentiating-features subspace decomposition.

    Arguments
    ---------
    features : int
        The size of the front end's output.
    hidden : int
        The size of the layer that both branches share. With 0, the code is
        linear in the features.
    width : int
        The size of the task code. A wider code leaks more speaker identity.
    rest : int
        The size of the residual branch, which is never released.
    dropout : float
        The dropout probability for the features and the shared layer.

    Example
    -------
    >>> code, rest = DFSD(32, 16, width=5, rest=8)(torch.randn(3, 32))
    >>> code.shape, rest.shape
    (torch.Size([3, 5]), torch.Size([3, 8]))
    """

    def __init__(
        self,
        features: int,
        hidden: int,
        width: int,
        rest: int,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.width, self.rest = width, rest
        self.feature_scale = Normalizer(features)
        self.code_scale = Normalizer(width)
        self.linear = not hidden
        self.encoder = nn.Sequential()
        if hidden:
            shared = nn.Linear(features, hidden)
            # Initialise near zero: random weights that get no gradient would
            # pass speaker identity through.
            shared.weight.data.mul_(0.1)
            self.encoder = nn.Sequential(
                nn.Dropout(dropout), shared, nn.GELU(), nn.Dropout(dropout)
            )
        self.to_code = nn.Linear(hidden or features, width)
        if rest:
            self.to_rest = nn.Linear(hidden or features, rest)

    def split(
        self, features: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the unnormalised code and the residual of ``features``."""
        shared = self.encoder(self.feature_scale(features))
        rest = self.to_rest(shared).tanh() if self.rest else shared[..., :0]
        return self.to_code(shared), rest

    def forward(
        self, features: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the standardised code and the residual of ``features``."""
        code, rest = self.split(features)
        code = self.code_scale(code)
        if not self.linear:
            code = code.clamp(-_MAX_CODE, _MAX_CODE)
        return code, rest


class Decoders(nn.Module):
    """The decoders for both branches of ``dfsd``, used only in training."""

    def __init__(self, dfsd: DFSD, hidden: int) -> None:
        super().__init__()
        features = len(dfsd.feature_scale.mean)
        self.task, self.rest = (
            nn.Sequential(
                nn.Linear(size, hidden), nn.GELU(), nn.Linear(hidden, features)
            )
            for size in (dfsd.width, dfsd.rest)
        )

    def forward(
        self, code: torch.Tensor, rest: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Decode ``code`` and ``rest``; the sum reconstructs the features."""
        return self.task(code), self.rest(rest)
