"""DP-SGD for one linear layer, as a SpeechBrain ``Brain``."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.utils.data import DataLoader

from speechbrain_privacy.dp.mechanism import GaussianMechanism, PrivacyUnits
from speechbrain_privacy.learning.phase import Phase, create_finished_state

_STEPS_PER_EPOCH = 20
# Per-unit gradients are already clipped, so disable Brain's batch clipping.
_RUN_OPTS = {"device": "cpu", "noprogressbar": True, "max_grad_norm": math.inf}


class Objective(NamedTuple):
    """The optimisation problem of one phase."""

    initial_weight: torch.Tensor
    step_count: int
    compute_inputs: Callable[[torch.Tensor], torch.Tensor]
    """Maps private rows to the layer's inputs, without mixing rows."""
    compute_loss: Callable[[torch.Tensor, torch.Tensor], torch.Tensor]
    """Maps outputs and targets to a sum of independent per-row losses."""
    clip_norm: float
    """The bound on each unit's gradient norm."""
    lr_factor: float
    """Multiplies the learning rate, unless that exceeds ``max_drift``."""
    max_drift: float
    """The maximum standard deviation of a weight's change due to noise."""
    class_weights: torch.Tensor | None
    """The weights in ``compute_loss``; None for regression."""


class PrivatePhase(Phase):
    """Run DP-SGD on ``objective``. Checkpoints contain only noised values."""

    logs_loss = False  # The loss is not covered by the privacy budget.

    def __init__(
        self,
        objective: Objective,
        units: PrivacyUnits,
        mechanism: GaussianMechanism,
        settings: dict[str, Any],
        resume_state: dict[str, Any] | None,
        save_state: Callable[[dict[str, Any]], None],
    ) -> None:
        output_count, feature_count = objective.initial_weight.shape
        self.layer = nn.Linear(feature_count, output_count, bias=False)
        self.layer.weight.data.copy_(objective.initial_weight)
        epochs = math.ceil(objective.step_count / _STEPS_PER_EPOCH)
        if resume_state and "weight" in resume_state:  # Version 1.
            step = resume_state["step"]
            weights = {"layer.weight": resume_state["weight"]}
            epoch = math.ceil(step / _STEPS_PER_EPOCH)
            resume_state = create_finished_state(weights, epoch)
            resume_state["step"] = step
        modules = {"layer": self.layer}
        super().__init__(
            modules, settings, _RUN_OPTS, epochs, resume_state, save_state
        )
        self.objective = objective
        self.units = units
        self.mechanism = mechanism
        self.train_set = DataLoader(range(_STEPS_PER_EPOCH), None)  # type: ignore

    @property
    def total_steps(self) -> int:
        """The number of steps that the privacy budget covers."""
        return self.objective.step_count

    def make_optimizer(self) -> torch.optim.Optimizer:
        """Return an optimiser that rescales any scheduler's learning rate."""
        optimizer = super().make_optimizer()
        objective = self.objective
        factor = objective.lr_factor
        peak_lr = optimizer.param_groups[0]["lr"]
        if peak_lr and self.mechanism.multipliers:
            noise_std = self.mechanism.multipliers.step * objective.clip_norm
            drift = noise_std * objective.step_count**0.5
            factor = min(factor, objective.max_drift / drift / peak_lr)
        optimizer.register_step_pre_hook(partial(_scale_lr, factor))
        optimizer.register_step_post_hook(partial(_scale_lr, 1 / factor))
        return optimizer

    def fit_batch(self, batch: int) -> torch.Tensor:
        """Take one step. An empty sample is still noised and accounted for."""
        objective = self.objective
        if self.optimizer_step < objective.step_count:
            rate = self.hparams.sample_rate
            units = self.units.sample_batch(rate)
            scales = None
            if objective.class_weights is not None:
                scales = units.compute_bound_scales(objective.class_weights)
            inputs = objective.compute_inputs(units.rows)
            outputs = self.layer(inputs)
            loss = objective.compute_loss(outputs, units.targets)
            (errors,) = torch.autograd.grad(loss, outputs)
            self.layer.weight.grad = self.mechanism.release_gradient(
                errors, inputs, units.sizes, objective.clip_norm, rate, scales
            )
            self.optimizers_step()
        return torch.zeros(())


def _scale_lr(factor: float, optimizer: torch.optim.Optimizer, *_: Any) -> None:
    optimizer.param_groups[0]["lr"] *= factor
