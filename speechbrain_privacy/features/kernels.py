"""Fast linear layers that use torch's private oneDNN operators.

Each operator is checked once against ``F.linear``. If a torch release changes
or removes one, the portable implementation is used instead.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial

import torch
import torch.nn.functional as F

_TYPICAL_FRAME_COUNT = 128


class PackedLinear:
    """A linear layer with optional GELU. Frozen CPU weights are prepacked."""

    def __init__(
        self,
        weight: torch.Tensor,
        bias: torch.Tensor,
        gelu: bool = False,
        force_packing: bool = False,
    ) -> None:
        self.weight, self.bias, self.gelu = weight.flatten(1), bias, gelu
        is_frozen_on_cpu = weight.is_cpu and not weight.requires_grad
        if force_packing or (is_frozen_on_cpu and can_pack(weight.dtype)):
            self.weight = torch.ops.mkldnn._reorder_linear_weight(
                self.weight, _TYPICAL_FRAME_COUNT
            )

    def __call__(self, x: torch.Tensor) -> torch.Tensor:
        if self.weight.is_mkldnn:
            post_op, algorithm = ("gelu", "none") if self.gelu else ("none", "")
            return torch.ops.mkldnn._linear_pointwise(
                x, self.weight, self.bias, post_op, [], algorithm
            )
        x = F.linear(x, self.weight, self.bias)
        return F.gelu(x) if self.gelu else x


def quantize_weight(weight: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Return ``weight`` as int8 values, and a scale for each row.

    The values have 7 bits, because CPUs without VNNI overflow on 8.
    """
    peaks = weight.abs().amax(list(range(1, weight.ndim)), keepdim=True)
    scales = peaks.clamp(min=1e-12) / 63
    return (weight / scales).round_().to(torch.int8), scales


class Int8Linear:
    """A frozen int8 linear layer, which quantizes each frame separately."""

    def __init__(
        self, weight: torch.Tensor, bias: torch.Tensor, gelu: bool = False
    ) -> None:
        self.bias, self.gelu = bias, gelu
        quantized_weight, scales = quantize_weight(weight.flatten(1))
        self.scales = scales.flatten()
        self.weight = torch.ops.onednn.qlinear_prepack(quantized_weight, None)
        self.zero_points = torch.zeros(len(weight), dtype=torch.long)

    def __call__(self, x: torch.Tensor) -> torch.Tensor:
        scales = x.abs().amax(-1, keepdim=True).clamp_(min=1e-12).div_(127)
        quantized_weight = (x / scales).add_(128.5).to(torch.uint8)
        # Each group is a tensor or dtype with its scale and zero point.
        input_args = quantized_weight, 1.0, 128
        weight_args = self.weight, self.scales, self.zero_points
        output_args = 1.0, 0, torch.float32
        products = torch.ops.onednn.qlinear_pointwise(
            *input_args, *weight_args, None, *output_args, "none", [], ""
        )
        x = torch.addcmul(self.bias, products, scales, out=products)
        return F.gelu(x) if self.gelu else x


@cache
def has_bfloat16() -> bool:
    """Return whether the CPU is faster in bfloat16 than in float32.

    Intel CPUs are slower unless they have AMX. SSE4a identifies AMD CPUs.
    """
    flags = torch.cpu.get_capabilities()
    is_fast_amd = flags.get("avx512_bf16") and flags.get("sse4a")
    return bool(flags.get("amx_bf16") or is_fast_amd)


@cache
def has_int8() -> bool:
    """Return whether the CPU and torch support ``Int8Linear``."""
    has_avx2 = torch.cpu.get_capabilities().get("avx2")
    return bool(has_avx2) and _matches_reference(Int8Linear, torch.float32)


@cache
def can_pack(dtype: torch.dtype) -> bool:
    """Return whether oneDNN can prepack weights of ``dtype``."""
    create_layer = partial(PackedLinear, force_packing=True)
    return dtype != torch.float16 and _matches_reference(create_layer, dtype)


def _matches_reference(create_layer: Callable, dtype: torch.dtype) -> bool:
    """Return whether a layer runs in ``dtype``, and matches ``F.linear``."""
    weight = torch.arange(512).view(16, 32).sin().to(dtype)
    rows, bias = weight.cos(), weight[:, 0].clone()
    expected = F.gelu(F.linear(rows, weight, bias))
    with suppress(AttributeError, RuntimeError, TypeError):
        actual = create_layer(weight, bias, gelu=True)(rows)
        return torch.allclose(actual, expected, rtol=0.05, atol=0.15)
    return False
