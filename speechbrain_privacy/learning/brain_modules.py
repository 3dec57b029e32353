"""List the modules and tensors of any ``Brain``."""

from collections.abc import Iterator

import speechbrain as sb
import torch
from torch import nn


def iterate_modules(brain: sb.Brain) -> Iterator[tuple[str, nn.Module]]:
    """Yield each module once: from ``modules``, ``hparams`` or an attribute."""
    visited: set[nn.Module] = set()
    roots = {f"modules.{k}": v for k, v in brain.modules.items()}
    roots |= {f"hparams.{k}": v for k, v in vars(brain.hparams).items()}
    for prefix, root in (roots | vars(brain)).items():
        if isinstance(root, nn.Module):
            yield from root.named_modules(visited, prefix)


def get_tensors(brain: sb.Brain) -> dict[str, torch.Tensor]:
    """Return each parameter and buffer of ``brain`` once, without copying."""
    entries: dict[int, tuple[str, torch.Tensor]] = {}
    for prefix, module in iterate_modules(brain):
        for name, tensor in (
            *module.named_parameters(prefix, recurse=False),
            *module.named_buffers(prefix, recurse=False),
        ):
            entries.setdefault(id(tensor), (name, tensor))
    return dict(entries.values())
