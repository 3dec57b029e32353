"""Collect and restore everything that a ``Brain`` has learned."""

from collections.abc import Iterator, Sequence
from typing import Any

import speechbrain as sb
import torch
from speechbrain.processing.features import InputNormalization
from torch import nn

from speechbrain_privacy.learning.brain_modules import (
    get_tensors,
    iterate_modules,
)
from speechbrain_privacy.sisa.shards import Weights
from speechbrain_privacy.utils.errors import ModelError

# InputNormalization's statistics are attributes, and not buffers.
_NORMALIZER_ATTRIBUTES = ("count", "glob_mean", "glob_std")


def copy_frozen_parameters(brain: sb.Brain) -> Weights:
    """Return a CPU copy of the parameters that have no gradient."""
    return {
        name: tensor.to("cpu", copy=True)
        for name, tensor in get_tensors(brain).items()
        if isinstance(tensor, nn.Parameter) and not tensor.requires_grad
    }


def get_weights(brain: sb.Brain, frozen_weights: Weights) -> Weights:
    """Return a CPU copy of the parameters, buffers and normalizers.

    It omits those that still equal their value in ``frozen_weights``.
    """
    tensors = get_tensors(brain)
    for name, module, attribute in _iterate_normalizer_attributes(brain):
        tensors[name] = torch.as_tensor(getattr(module, attribute))
    return {
        name: tensor.detach().cpu().contiguous().clone()
        for name, tensor in tensors.items()
        if name not in frozen_weights
        or not frozen_weights[name].equal(tensor.cpu())
    }


@torch.no_grad()
def load_weights(brain: sb.Brain, weights: Weights) -> None:
    """Copy the result of ``get_weights`` into ``brain``."""
    remaining_weights = dict(weights)
    for name, module, attribute in _iterate_normalizer_attributes(brain):
        value = remaining_weights.pop(name)
        is_count = attribute == "count"
        setattr(
            module,
            attribute,
            int(value) if is_count else value.to(brain.device, copy=True),
        )
    tensors = get_tensors(brain)
    for name, value in remaining_weights.items():
        if name not in tensors or tensors[name].shape != value.shape:
            raise ModelError(
                f"the Brain has no {name} of shape {list(value.shape)}; "
                "create every module before fit, with the same size in each "
                "shard"
            )
        tensors[name].copy_(value)


def install_members(brain: sb.Brain, members: Sequence[Weights]) -> None:
    """Load one of ``members``, or make ``compute_forward`` average them all."""
    load_weights(brain, members[0])
    for _, module in iterate_modules(brain):
        module.eval()
    if len(members) == 1:
        return
    compute_forward = brain.compute_forward

    def compute_ensemble_forward(batch: Any, stage: sb.Stage) -> Any:
        outputs = []
        for weights in members:
            load_weights(brain, weights)
            outputs.append(compute_forward(batch, stage))
        return _average_outputs(outputs)

    brain.compute_forward = compute_ensemble_forward


def _iterate_normalizer_attributes(
    brain: sb.Brain,
) -> Iterator[tuple[str, nn.Module, str]]:
    for prefix, module in iterate_modules(brain):
        if isinstance(module, InputNormalization):
            for attribute in _NORMALIZER_ATTRIBUTES:
                yield f"{prefix}.{attribute}", module, attribute


def _average_outputs(outputs: Sequence[Any]) -> Any:
    """Average float tensors in nested ``outputs``; other values must match."""
    first = outputs[0]
    if isinstance(first, dict):
        return {k: _average_outputs([o[k] for o in outputs]) for k in first}
    if type(first) in (list, tuple) and len(set(map(len, outputs))) == 1:
        return type(first)(map(_average_outputs, zip(*outputs, strict=True)))
    if not isinstance(first, torch.Tensor):
        is_constant = all(output == first for output in outputs)
    elif first.is_floating_point():
        return torch.stack(list(outputs)).mean(0)
    else:
        is_constant = all(output.equal(first) for output in outputs)
    if not is_constant:
        raise ModelError(
            f"compute_forward returns a {type(first).__name__} that differs "
            "between shards and cannot be averaged; return float tensors, or "
            "set aggregation to average"
        )
    return first
