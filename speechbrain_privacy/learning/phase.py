"""The base ``Brain`` for the training phases of all methods."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import speechbrain as sb
import torch
from speechbrain.utils.distributed import MainProcessContext
from torch.utils.data import DataLoader
from tqdm import tqdm

from speechbrain_privacy.learning import schedules
from speechbrain_privacy.utils import processes
from speechbrain_privacy.utils.errors import SettingsError
from speechbrain_privacy.utils.logs import disable_logger
from speechbrain_privacy.utils.plugins import call_with_supported_arguments

logger = logging.getLogger(__name__)
State = dict[str, Any]


class Phase(sb.Brain):
    """A training phase that can resume after any completed epoch.

    Arguments
    ---------
    modules : mapping
        The modules to train, by name.
    settings : mapping
        The phase's ``hparams``. They include ``opt_class``, ``lr_scheduler``,
        ``epoch_counter`` and ``train_logger``.
    run_opts : mapping
        SpeechBrain run options, which override ``settings["run_opts"]``.
    epochs : int
        The epoch limit, unless ``epoch_counter`` sets one.
    resume_state : dict, optional
        The checkpoint state to resume from.
    save_state : callable, optional
        Called with the checkpoint state after each epoch.
    """

    title = ""
    logs_loss = True
    train_set: DataLoader
    valid_set: DataLoader | None = None
    first_snapshot: State | None = None
    """The result of ``take_snapshot`` before the recipe script got access."""

    def __init__(
        self,
        modules: Mapping[str, torch.nn.Module],
        settings: Mapping[str, Any],
        run_opts: Mapping[str, Any],
        epochs: int,
        resume_state: State | None = None,
        save_state: Callable[[State], object] | None = None,
    ) -> None:
        # Brain would log the same parameter counts for many short phases.
        with disable_logger("speechbrain.core"):
            options = {**settings["run_opts"], **run_opts}
            super().__init__(
                dict(modules), settings["opt_class"], dict(settings), options
            )
        self.distributed_launch = False  # Each method distributes its work.
        self.resume_state = resume_state
        self.save_state = save_state
        self.epoch_counter = call_with_supported_arguments(
            self.hparams.epoch_counter, limit=epochs
        )
        self.epochs = self.epoch_counter.limit
        logger_class = self.hparams.train_logger
        self.train_logger = logger_class() if logger_class else None

    def take_snapshot(self) -> State:
        """Return the hparams and attributes that ``fit`` checks for changes."""
        return {**vars(self.hparams), **vars(self), "first_snapshot": None}

    @property
    def total_steps(self) -> int:
        """The number of optimiser steps over all epochs."""
        return self.epochs * len(self.train_set)

    def parameter_groups(self) -> Iterable[Any]:
        """Return the parameters or parameter groups to optimise."""
        return self.modules.parameters()

    def make_optimizer(self) -> torch.optim.Optimizer:
        """Return the optimiser, with its peak learning rates."""
        return self.opt_class(self.parameter_groups())

    def init_optimizers(self) -> None:
        """Create the optimiser and scheduler, and restore any resume state."""
        self.optimizer = self.make_optimizer()
        self.optimizers_dict = {"opt_class": self.optimizer}
        scheduler_class = self.hparams.lr_scheduler
        self.schedule = scheduler_class and schedules.SchedulerAdapter(
            scheduler_class, self.optimizer, self.epochs, self.total_steps
        )
        if state := self.resume_state:
            logger.info("%s resumes after epoch %d", self.title, state["epoch"])
            self.modules.load_state_dict(state["modules"])
            self.optimizer_step = state.get("step", self.total_steps)
            vars(self.epoch_counter).update(state["counter"])
            if "schedule" in state:  # Absent from version 1 checkpoints.
                self.optimizer.load_state_dict(state["optimizer"])
                if self.schedule:
                    self.schedule.load_state_dict(state["schedule"])

    def fit(
        self,
        epoch_counter: Iterable[int],
        train_set: DataLoader,
        valid_set: DataLoader | None = None,
    ) -> None:
        """Train the remaining epochs of ``epoch_counter`` on ``train_set``.

        Raises ``SettingsError`` if a value differs from ``first_snapshot``.
        """
        self.train_set, self.valid_set = train_set, valid_set
        snapshot = self.take_snapshot() | {"epoch_counter": epoch_counter}
        for name, initial_value in (self.first_snapshot or {}).items():
            if snapshot[name] is not initial_value:
                raise SettingsError(
                    f"the script changes {name}, but unlearn does not run the "
                    f"script; set {name} in the YAML file or in a subclass"
                )
        epochs = self.iterate_epochs(epoch_counter)
        super().fit(epochs, train_set, valid_set, progressbar=False)
        self.modules.eval()

    def iterate_epochs(self, epoch_counter: Iterable[int]) -> Iterator[int]:
        """Yield from ``epoch_counter``, with one progress bar per phase."""
        yield from tqdm(
            epoch_counter,
            self.title,
            self.epochs,
            initial=self.resume_state["epoch"] if self.resume_state else 0,
            unit="epoch",
            disable=self.noprogressbar or processes.get_rank() > 0,
        )

    def optimizers_step(self) -> None:
        """Step the optimiser, and then the scheduler."""
        super().optimizers_step()
        if self.schedule:
            self.schedule.on_batch_end(self.optimizer_step)

    def on_stage_end(
        self, stage: sb.Stage, stage_loss: float, epoch: int
    ) -> None:
        """Log, step the scheduler and save after an epoch's last ``stage``."""
        if stage == sb.Stage.TRAIN:
            self.train_loss = stage_loss
            if self.valid_set is not None:
                return
        valid_loss = stage_loss if stage == sb.Stage.VALID else None
        if self.train_logger and processes.get_rank() == 0:
            learning_rate = float(self.optimizer.param_groups[-1]["lr"])
            # Skip the logger's barrier: other ranks may be in another phase.
            with MainProcessContext():
                self.train_logger.log_stats(
                    {"phase": self.title, "epoch": epoch, "lr": learning_rate},
                    {"loss": self.train_loss} if self.logs_loss else None,
                    None if valid_loss is None else {"loss": valid_loss},
                    verbose=False,
                )
        if self.schedule:
            self.schedule.on_epoch_end(epoch, valid_loss)
        counter = self.epoch_counter
        if valid_loss is not None and hasattr(counter, "update_metric"):
            counter.update_metric(valid_loss)
        if self.save_state and processes.get_rank() == 0:
            state = {
                "epoch": epoch,
                "step": self.optimizer_step,
                "counter": schedules.get_serializable_attributes(counter),
                "modules": self.modules.state_dict(),
                "optimizer": self.optimizer.state_dict(),
                "schedule": self.schedule and self.schedule.state_dict(),
            }
            self.save_state(state)


def create_finished_state(modules: State, epochs: int) -> State:
    """Return a resume state after ``epochs``, with no optimiser state."""
    return {"epoch": epochs, "modules": modules, "counter": {"current": epochs}}
