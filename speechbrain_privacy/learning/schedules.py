"""Learning-rate schedules, and an adapter for torch's and SpeechBrain's."""

import inspect
import math
from typing import Any

from speechbrain.nnet.schedulers import update_learning_rate
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR

from speechbrain_privacy.utils.errors import SettingsError
from speechbrain_privacy.utils.plugins import call_with_supported_arguments

_LOSS_PARAMETERS = {"metrics", "metric_value", "current_loss"}
_PER_BATCH_PARAMETERS = {"total_steps", "step_size_up", "opt"}
_STEP_COUNT_PARAMETERS = {"total_steps", "T_max"}


def warm_up_and_cosine(
    optimizer: Optimizer, total_steps: int, warm_up: float = 0.1
) -> LambdaLR:
    """Return a cosine decay to zero over ``total_steps``.

    A linear warm-up caps it during the first ``warm_up`` fraction of the steps.
    """
    if not warm_up >= 0:
        raise SettingsError(f"warm_up must be >= 0, got {warm_up!r}")

    def compute_factor(step: int) -> float:
        progress = (step + 1) / (total_steps + 1)
        decay = (1 + math.cos(math.pi * progress)) / 2
        return min(progress / warm_up, decay) if warm_up else decay

    return LambdaLR(optimizer, compute_factor)


def hold_and_fall(optimizer: Optimizer, total_steps: int) -> LambdaLR:
    """Return a constant rate for half of ``total_steps``, then linear decay."""
    return LambdaLR(
        optimizer, lambda step: max(min(2 - 2 * step / total_steps, 1), 0)
    )


def needs_validation(settings: dict[str, Any]) -> bool:
    """Return whether the validation loss affects training with ``settings``."""
    factories = settings["lr_scheduler"], settings["epoch_counter"]
    scheduler, counter = (getattr(f, "func", f) for f in factories)
    if settings.get("patience") or hasattr(counter, "update_metric"):
        return True
    return inspect.isclass(scheduler) and _reads_loss(scheduler)


class SchedulerAdapter:
    """Step the scheduler from ``factory`` per batch or epoch, as it expects."""

    def __init__(
        self, factory: Any, optimizer: Optimizer, epochs: int, steps: int
    ) -> None:
        self.optimizer = optimizer
        keywords = getattr(factory, "keywords", {})
        for name in _STEP_COUNT_PARAMETERS:
            value = keywords.get(name)
            if value is not None and value < 1:
                raise SettingsError(f"{name} must be >= 1, got {value!r}")
        step_counts = dict.fromkeys(_STEP_COUNT_PARAMETERS, steps)
        self.scheduler = call_with_supported_arguments(
            factory, optimizer=optimizer, epoch_count=epochs, **step_counts
        )
        self._needs_loss = _reads_loss(type(self.scheduler))
        parameters = _get_step_parameters(type(self.scheduler))
        parameters.update(inspect.signature(factory).parameters)
        # An explicit T_max counts epochs, as in torch's documentation.
        has_step_t_max = "T_max" in parameters and "T_max" not in keywords
        self._is_per_batch = has_step_t_max or bool(
            _PER_BATCH_PARAMETERS & parameters
        )
        if "initial_value" in keywords:
            update_learning_rate(optimizer, keywords["initial_value"])

    def on_batch_end(self, step: int) -> None:
        """Update the learning rate after optimiser step number ``step``."""
        if hasattr(self.scheduler, "on_batch_end"):
            self.scheduler.on_batch_end(self.optimizer)
        elif self._is_per_batch:
            self._step_scheduler(opt=self.optimizer, num_updates=step)

    def on_epoch_end(self, epoch: int, valid_loss: float | None) -> None:
        """Update the learning rate after ``epoch``."""
        if self._is_per_batch or hasattr(self.scheduler, "on_batch_end"):
            return
        if valid_loss is not None or not self._needs_loss:
            losses = dict.fromkeys(_LOSS_PARAMETERS, valid_loss)
            rates = self._step_scheduler(
                optim_list=[self.optimizer], current_epoch=epoch, **losses
            )
            if rates:  # SpeechBrain's schedulers return (old, new).
                update_learning_rate(self.optimizer, rates[1])

    def state_dict(self) -> dict[str, Any]:
        """Return the scheduler's state."""
        if hasattr(self.scheduler, "state_dict"):
            return self.scheduler.state_dict()
        return get_serializable_attributes(self.scheduler)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore the scheduler from ``state``."""
        if hasattr(self.scheduler, "load_state_dict"):
            self.scheduler.load_state_dict(state)
        else:
            vars(self.scheduler).update(state)

    def _step_scheduler(self, **arguments: Any) -> Any:
        step = getattr(self.scheduler, "step", self.scheduler)
        try:
            return call_with_supported_arguments(step, **arguments)
        except ZeroDivisionError:
            raise SettingsError(
                f"lr_scheduler: {type(self.scheduler).__name__} divided by "
                "zero; its step and epoch counts must be >= 1"
            ) from None


def get_serializable_attributes(instance: object) -> dict[str, Any]:
    """Return the scalar, string and sequence attributes of ``instance``."""
    types = (bool, int, float, str, list, tuple, type(None))
    return {k: v for k, v in vars(instance).items() if type(v) in types}


def _get_step_parameters(scheduler_class: type) -> set[str]:
    method = getattr(scheduler_class, "step", None) or scheduler_class.__call__
    return set(inspect.signature(method).parameters)


def _reads_loss(scheduler_class: type) -> bool:
    return bool(_LOSS_PARAMETERS & _get_step_parameters(scheduler_class))
