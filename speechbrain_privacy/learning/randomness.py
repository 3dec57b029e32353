"""Random sources: torch's seeded generator, and the system's secure one."""

import math
import os
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch


def system_uniform(*shape: int) -> torch.Tensor:
    """Return float64 samples in (0, 1) of ``shape``, from ``os.urandom``."""
    bits = np.frombuffer(os.urandom(8 * math.prod(shape)), np.uint64) >> 12
    return torch.from_numpy((bits + 0.5) / 2**52).view(shape)


def system_normal(*shape: int) -> torch.Tensor:
    """Return unseeded standard normal float64 samples of ``shape``."""
    return torch.special.ndtri(system_uniform(*shape))


class RandomSource(NamedTuple):
    """A random source: uniform and normal samplers that take a shape."""

    uniform: Callable[..., torch.Tensor]
    normal: Callable[..., torch.Tensor]


SEEDED = RandomSource(torch.rand, torch.randn)
SYSTEM = RandomSource(system_uniform, system_normal)
