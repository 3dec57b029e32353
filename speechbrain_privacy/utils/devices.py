"""Device selection, and deterministic CUDA kernels."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch

from speechbrain_privacy.utils.errors import PrivacyError


def choose_device(requested: Any = None) -> str:
    """Validate and return ``requested``, which defaults to CUDA or the CPU.

    SpeechBrain's default includes Apple's MPS, which does not support float64.
    """
    device = str(requested or ("cuda" if torch.cuda.is_available() else "cpu"))
    if device == "cuda":
        device += f":{os.environ.get('LOCAL_RANK', 0)}"
    if device.startswith("cuda"):
        # cuBLAS reads this variable once, so set it before any CUDA call.
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    try:
        torch.empty(0, dtype=torch.float64, device=device)
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        cause = str(error).splitlines()[0]
        raise PrivacyError(
            f"cannot use the device {device!r} ({cause}); use cpu or cuda"
        ) from None
    return device


def resolve_run_device(run_opts: Any) -> Any:
    """Return a copy of SpeechBrain's ``run_opts`` with a validated device."""
    device = choose_device(run_opts and run_opts.get("device"))
    if run_opts is None or isinstance(run_opts, dict):
        return {**(run_opts or {}), "device": device}
    overridden_args = {*run_opts.overridden_args, "device"}
    return replace(run_opts, device=device, overridden_args=overridden_args)


def get_hardware_name(device: str) -> str:
    """Return the type of ``device``, with the GPU model if it is CUDA."""
    if not device.startswith("cuda"):
        return device.partition(":")[0]
    return f"cuda: {torch.cuda.get_device_name(device)}"


@contextmanager
def use_deterministic_kernels(device: str) -> Iterator[None]:
    """Enable deterministic algorithms in the block if ``device`` is CUDA."""
    if not device.startswith("cuda"):
        yield
        return
    was_enabled = torch.are_deterministic_algorithms_enabled()
    was_warn_only = torch.is_deterministic_algorithms_warn_only_enabled()
    was_benchmark = torch.backends.cudnn.benchmark
    torch.use_deterministic_algorithms(True)
    torch.backends.cudnn.benchmark = False
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(was_enabled, warn_only=was_warn_only)
        torch.backends.cudnn.benchmark = was_benchmark
