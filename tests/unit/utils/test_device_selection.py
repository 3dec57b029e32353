import os

import torch

from speechbrain_privacy.utils import devices


def test_deterministic_kernels_are_restored_on_exit(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    with devices.use_deterministic_kernels("cuda:0"):
        assert torch.are_deterministic_algorithms_enabled()
        assert not torch.backends.cudnn.benchmark
    assert not torch.are_deterministic_algorithms_enabled()
    assert torch.backends.cudnn.benchmark


def test_choose_device_selects_gpu_by_local_rank(monkeypatch):
    monkeypatch.setattr(os, "environ", {"LOCAL_RANK": "3"})
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "empty", lambda *_, **__: None)
    assert devices.choose_device() == "cuda:3"
    assert os.environ["CUBLAS_WORKSPACE_CONFIG"] == ":4096:8"
