"""A normaliser whose statistics are part of a model's weights."""

import torch
from torch import nn


def compute_mean(
    rows: torch.Tensor, weights: torch.Tensor | None = None
) -> torch.Tensor:
    """Return the mean of ``rows``, with optional [examples] ``weights``."""
    return rows.mean(0) if weights is None else weights @ rows / weights.sum()


class Normalizer(nn.Module):
    """Standardise each of ``size`` dimensions with a stored mean and std."""

    mean: torch.Tensor
    std: torch.Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("std", torch.ones(size))

    def fit(
        self, rows: torch.Tensor, weights: torch.Tensor | None = None
    ) -> None:
        """Set ``mean`` and ``std`` from ``rows`` of shape [examples, size]."""
        mean = compute_mean(rows, weights)
        variance = compute_mean((rows - mean).square_(), weights)
        self.mean.copy_(mean)
        self.std.copy_(variance.sqrt() + 1e-3)

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        """Return the standard scores of ``rows`` of shape [..., size]."""
        return (rows - self.mean) / self.std

    def inverse_transform(self, rows: torch.Tensor) -> torch.Tensor:
        """Map standardised ``rows`` back to the original scale."""
        return rows * self.std + self.mean
