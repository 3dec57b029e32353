"""The built-in schedules, and the adapter for third-party schedulers."""

from functools import partial

import pytest
import torch
from speechbrain.nnet import schedulers
from torch.optim import lr_scheduler

from speechbrain_privacy.learning.schedules import (
    SchedulerAdapter,
    hold_and_fall,
    warm_up_and_cosine,
)
from speechbrain_privacy.utils.errors import SettingsError


def create_optimizer():
    return torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=1)


def record_rates(scheduler, **options):
    """Return the learning rates of a 3-step schedule, and of one extra step."""
    optimizer = create_optimizer()
    adapter = SchedulerAdapter(partial(scheduler, **options), optimizer, 1, 3)
    rates = []
    for step in range(1, 5):
        rates.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        adapter.on_batch_end(step)
    return rates


@pytest.mark.parametrize(
    "scheduler, options, expected",
    [
        (lr_scheduler.StepLR, {"step_size": 1}, [1, 1, 0.1, 0.1, 0.01]),
        (lr_scheduler.CosineAnnealingLR, {}, [1, 0.933, 0.75, 0.5, 0.25]),
        (lr_scheduler.ReduceLROnPlateau, {"patience": 0}, [1, 1, 1, 1, 0.1]),
        (schedulers.NewBobScheduler, {"initial_value": 2}, [2, 2, 2, 2, 1]),
        (lr_scheduler.CosineAnnealingLR, {"T_max": 2}, [1, 1, 0.5, 0.5, 0]),
        (
            lr_scheduler.CyclicLR,
            {"base_lr": 1, "max_lr": 3, "step_size_up": 2},
            [1, 2, 3, 2, 1],
        ),
        (
            schedulers.LinearScheduler,
            {"initial_value": 1, "final_value": 0.2},
            [1, 1, 0.6, 0.6, 0.2],
        ),
        (
            schedulers.NoamScheduler,
            {"lr_initial": 1, "n_warmup_steps": 2},
            [1, 0.5, 1, 0.816, 0.707],
        ),
    ],
)
def test_adapter_sets_expected_rates_when_resumed_every_epoch(
    scheduler, options, expected
):
    optimizer = create_optimizer()
    factory = partial(scheduler, **options)
    adapter = SchedulerAdapter(factory, optimizer, epochs=3, steps=6)
    rates = []
    for step in range(1, 6):
        rates.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        adapter.on_batch_end(step)
        if step % 2 == 0:
            adapter.on_epoch_end(step // 2, valid_loss=1.0)
            adapter_state = adapter.state_dict()
            optimizer_state = optimizer.state_dict()
            optimizer = create_optimizer()
            adapter = SchedulerAdapter(factory, optimizer, epochs=3, steps=6)
            adapter.load_state_dict(adapter_state)
            optimizer.load_state_dict(optimizer_state)
    assert rates == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    "scheduler, options, expected",
    [
        (warm_up_and_cosine, {"warm_up": 0}, [0.854, 0.5, 0.146, 0]),
        (warm_up_and_cosine, {"warm_up": 1}, [0.25, 0.5, 0.146, 0]),
        (hold_and_fall, {"total_steps": 2}, [1, 1, 0, 0]),
    ],
)
def test_built_in_schedule_decays_to_zero(scheduler, options, expected):
    assert record_rates(scheduler, **options) == pytest.approx(
        expected, abs=1e-3
    )


@pytest.mark.parametrize(
    "scheduler, options, message",
    [
        (warm_up_and_cosine, {"warm_up": -0.1}, "warm_up must be"),
        (warm_up_and_cosine, {"total_steps": -1}, "total_steps must be"),
        (hold_and_fall, {"total_steps": 0}, "total_steps must be"),
        (lr_scheduler.CosineAnnealingLR, {"T_max": 0}, "T_max must be"),
        (
            schedulers.NoamScheduler,
            {"lr_initial": 1, "n_warmup_steps": 0},
            "NoamScheduler divided by zero",
        ),
    ],
)
def test_adapter_rejects_invalid_argument(scheduler, options, message):
    with pytest.raises(SettingsError, match=message):
        record_rates(scheduler, **options)
