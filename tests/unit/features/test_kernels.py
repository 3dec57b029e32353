"""Detection of CPU capabilities."""

import pytest
import torch

from speechbrain_privacy.features import kernels


@pytest.mark.parametrize(
    "flags, expected",
    [
        ("avx2 sse4a", False),
        ("avx512_bf16", False),
        ("avx512_bf16 amx_bf16", True),
        ("avx512_bf16 sse4a", True),
    ],
)
def test_has_bfloat16_requires_amx_or_amd_avx512(monkeypatch, flags, expected):
    capabilities = dict.fromkeys(flags.split(), True)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
    assert kernels.has_bfloat16.__wrapped__() == expected
