"""The closed-form solution of ridge regression."""

import torch


def solve_ridge(
    gram: torch.Tensor, moments: torch.Tensor, penalty: float
) -> torch.Tensor:
    """Return ``x`` such that ``(gram + penalty * I) @ x == moments``."""
    identity = torch.eye(len(gram), dtype=gram.dtype, device=gram.device)
    return torch.linalg.solve(gram + penalty * identity, moments)
