"""The Gaussian mechanism: per-unit clipping, noise and accounting.

A privacy unit is a speaker with all their recordings, or one clip with its
windows and augmented copies. The only trained layer is linear, so a row's
gradient is the outer product of its error and its input, and no operation mixes
units.
"""

from typing import NamedTuple

import torch

from speechbrain_privacy.dp.accounting import (
    History,
    NoiseMultipliers,
    create_accountant,
)
from speechbrain_privacy.learning import randomness


class PrivacyUnits(NamedTuple):
    """Private rows and targets, in contiguous units of ``sizes`` rows."""

    rows: torch.Tensor
    targets: torch.Tensor
    sizes: torch.Tensor

    def sample_batch(self, sample_rate: float) -> PrivacyUnits:
        """Return a Poisson sample of units at ``sample_rate``, maybe empty."""
        unit_mask = randomness.system_uniform(len(self.sizes)) < sample_rate
        indices = unit_mask.repeat_interleave(self.sizes).nonzero()[:, 0]
        sizes = self.sizes[unit_mask]
        return PrivacyUnits(self.rows[indices], self.targets[indices], sizes)

    def compute_bound_scales(self, class_weights: torch.Tensor) -> torch.Tensor:
        """Return each unit's largest class weight, relative to the maximum.

        Clipping cancels ``class_weights`` in a loss, so they scale the bound.
        """
        row_scales = self.targets @ class_weights / class_weights.max()
        unit_indices = torch.repeat_interleave(self.sizes)
        scales = torch.zeros(len(self.sizes))
        return scales.scatter_reduce(0, unit_indices, row_scales, "amax")


def clip_and_sum(
    errors: torch.Tensor,
    inputs: torch.Tensor,
    sizes: torch.Tensor,
    bound: torch.Tensor | float | None,
) -> torch.Tensor:
    """Sum each unit's mean outer product, clipped to an L2 norm of ``bound``.

    ``errors`` is [rows, outputs] and ``inputs`` is [rows, features], in units
    of ``sizes`` rows. The result is [outputs, features]. ``bound`` is a scalar,
    one value per unit, or None to disable clipping.
    """
    weights = 1 / sizes
    if bound is not None:
        norms = weights * _compute_unit_norms(errors, inputs, sizes)
        weights = weights * (bound / (norms + 1e-6)).clamp(max=1)
    return (errors * weights.repeat_interleave(sizes)[:, None]).T @ inputs


def _compute_unit_norms(
    errors: torch.Tensor, inputs: torch.Tensor, sizes: torch.Tensor
) -> torch.Tensor:
    """Return the norm of each unit's summed outer products."""
    if len(sizes) == len(inputs):
        return errors.norm(dim=1) * inputs.norm(dim=1)
    norms = errors.new_empty(len(sizes))
    offsets = sizes.cumsum(0) - sizes
    for size in sizes.unique().tolist():  # Batch the units of equal size.
        rows = offsets[sizes == size, None] + torch.arange(size)
        norms[sizes == size] = (errors[rows].mT @ inputs[rows]).norm(dim=(1, 2))
    return norms


def sample_gaussian_noise(*shape: int) -> torch.Tensor:
    """Return standard normal float64 noise from the system's generator."""
    # Summing several samples defeats attacks on floating-point gaps.
    return randomness.system_normal(4, *shape).sum(0) / 2


class GaussianMechanism:
    """The only path by which private data influences a model.

    ``multipliers=None`` disables clipping, noise and accounting. ``history``
    is the budget that a resumed run has already spent.
    """

    def __init__(
        self, multipliers: NoiseMultipliers | None, history: History = ()
    ) -> None:
        self.multipliers = multipliers
        self.accountant = create_accountant(history)

    def release_gradient(
        self,
        errors: torch.Tensor,
        inputs: torch.Tensor,
        sizes: torch.Tensor,
        bound: float,
        sample_rate: float,
        bound_scales: torch.Tensor | None = None,
        is_statistic: bool = False,
    ) -> torch.Tensor:
        """Return a noisy ``clip_and_sum`` of units sampled at ``sample_rate``.

        ``bound_scales`` lowers each unit's bound to a fraction of ``bound``.
        """
        if self.multipliers is None:
            return clip_and_sum(errors, inputs, sizes, None)
        scales = 1 if bound_scales is None else bound_scales.clamp(0, 1)
        total = clip_and_sum(errors, inputs, sizes, bound * scales)
        step, statistic = self.multipliers
        sigma = statistic if is_statistic else step
        self.accountant.step(noise_multiplier=sigma, sample_rate=sample_rate)
        noise = sample_gaussian_noise(*total.shape)
        return (total + sigma * bound * noise).float()

    def release_sum(
        self, rows: torch.Tensor, sizes: torch.Tensor, bound: float
    ) -> torch.Tensor:
        """Return the noisy sum of the units' means, clipped to ``bound``."""
        ones = torch.ones(len(rows), 1)
        return self.release_gradient(
            ones, rows, sizes, bound, sample_rate=1.0, is_statistic=True
        )[0]
