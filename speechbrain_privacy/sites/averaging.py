"""Weighted averages of the parts' tensors, in float64."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import torch

from speechbrain_privacy.learning.task import Task
from speechbrain_privacy.sisa.shards import Weights
from speechbrain_privacy.sites.parts import Part, get_normalizer


class Scale(NamedTuple):
    """The statistics of a normalizer."""

    mean: torch.Tensor
    std: torch.Tensor


def compute_weight_fractions(parts: Sequence[Part]) -> list[float]:
    """Return each part's fraction of the weight, which follows its precision.

    With two classes, that is proportional to ``n0 * n1 / (n0 + n1)``.
    """
    totals = [_compute_precision(part).trace().item() for part in parts]
    return [total / sum(totals) for total in totals]


def average_tensors(
    parts: Sequence[Part], tensors: Sequence[torch.Tensor]
) -> torch.Tensor:
    """Return the mean of one tensor per part, weighted by their fractions."""
    pairs = zip(compute_weight_fractions(parts), tensors, strict=True)
    return torch.stack([fraction * t.double() for fraction, t in pairs]).sum(0)


def average_outputs(
    parts: Sequence[Part], matrices: Sequence[torch.Tensor]
) -> torch.Tensor:
    """Average [outputs, any] ``matrices``, whose parts may lack classes.

    Only differences of logits matter, so this is the least-squares fit to
    every part's differences. The rows of the result sum to zero.
    """
    if not (labels := parts[0].model.task.labels):
        return average_tensors(parts, matrices)
    identity = torch.eye(len(labels), dtype=torch.double)
    precision = torch.zeros_like(identity)
    total = identity.new_zeros(len(labels), matrices[0].shape[1])
    for part, matrix in zip(parts, matrices, strict=True):
        selection = identity[[labels.index(label) for label in part.sizes]]
        projection = selection.T @ _compute_precision(part)
        precision += projection @ selection
        total += projection @ matrix.double()
    # Adding a constant fixes the sum of the logits, which is unconstrained.
    return torch.linalg.solve(precision + precision.trace(), total)


def average_feature_scale(parts: Sequence[Part]) -> Scale:
    """Return the mean of the parts' feature normalizers."""
    normalizers = list(map(get_normalizer, parts))
    return Scale(
        average_tensors(parts, [n.mean for n in normalizers]),
        average_tensors(parts, [n.std for n in normalizers]),
    )


def merge_tasks(parts: Sequence[Part], is_standardized: bool = True) -> Task:
    """Return the uncalibrated task, whose classes have equal priors.

    Unless ``is_standardized``, a regression output is in the targets' units.
    """
    tasks = [part.model.task for part in parts]
    if tasks[0].labels:
        return Task(list(tasks[0].labels))
    limits = [limit for task in tasks for limit in task.limits]
    has_limits = all(task.limits for task in tasks)
    limits = [min(limits), max(limits)] if has_limits else []
    if not is_standardized:
        return Task(limits=limits)
    fractions = compute_weight_fractions(parts)
    return Task(
        mean=fmean([task.mean for task in tasks], fractions),
        std=fmean([task.std for task in tasks], fractions),
        limits=limits,
    )


def convert_to_float32(weights: Weights) -> Weights:
    """Return ``weights`` as a bundle stores them."""
    return {
        name: (t.float() if t.is_floating_point() else t).contiguous().clone()
        for name, t in weights.items()
    }


def _compute_precision(part: Part) -> torch.Tensor:
    """Return the scatter matrix of the part's one-hot targets, or its size."""
    sizes = torch.tensor(list(part.sizes.values()), dtype=torch.double)
    if not part.model.task.labels:
        return sizes.diag()
    return sizes.diag() - sizes.outer(sizes) / sizes.sum()
