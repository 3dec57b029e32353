from datetime import timedelta

import torch
from speechbrain.utils.run_opts import RunOptions

from speechbrain_privacy.training import launch


def test_process_group_timeout_exceeds_three_weeks(monkeypatch):
    for name, value in {"RANK": 0, "LOCAL_RANK": 0, "WORLD_SIZE": 2}.items():
        monkeypatch.setenv(name, str(value))
    options = {}
    monkeypatch.setattr(
        torch.distributed,
        "init_process_group",
        lambda _, **keywords: options.update(keywords),
    )
    monkeypatch.setattr(
        torch.distributed, "destroy_process_group", lambda: None
    )
    with launch._open_process_group(RunOptions(device="cpu")):
        assert options["timeout"] > timedelta(weeks=3)
