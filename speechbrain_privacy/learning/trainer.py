"""The trainer interface, with its input and output types."""

import copy
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any, ClassVar, NamedTuple

import torch

from speechbrain_privacy.features.store import Example, SpeakerFeatureStore
from speechbrain_privacy.formats.results import Target
from speechbrain_privacy.learning.adjustment import (
    Adjustment,
    compute_adjustment,
    compute_effective_count,
)
from speechbrain_privacy.learning.confounders import Row
from speechbrain_privacy.learning.phase import Phase
from speechbrain_privacy.learning.schedules import SchedulerAdapter
from speechbrain_privacy.learning.task import Task
from speechbrain_privacy.utils import devices, processes
from speechbrain_privacy.utils.plugins import call_with_supported_arguments


class TrainingJob(NamedTuple):
    """A training run, whose result depends only on speakers in ``store``."""

    store: SpeakerFeatureStore
    settings: dict[str, Any]
    """The hyperparameters, with the model's components as plain data."""
    checkpoint_directory: Path
    """Each checkpoint's file name includes a digest of its dependencies."""
    run_opts: Mapping[str, Any]
    removed_store: SpeakerFeatureStore | None = None
    """The speakers being unlearned, for a model that can subtract them."""
    is_release: bool = True
    """False for a model that only tests or calibrates the final model."""
    manifest: Mapping[str, Row] = {}
    """With ``adjust_for``, the train split's rows by recording ID. Those of
    speakers who are not in ``store`` are ignored."""

    @property
    def is_quiet(self) -> bool:
        """Whether progress bars are disabled in this process."""
        return self.run_opts.get("noprogressbar") or processes.get_rank() > 0

    def remove_speakers(self, speakers: Collection[str]) -> TrainingJob:
        """Return the job that unlearns ``speakers``."""
        remaining = dict(self.store.speaker_index)
        removed = {s: remaining.pop(s) for s in speakers if s in remaining}
        return self._replace(
            store=SpeakerFeatureStore(self.store.directory, remaining),
            removed_store=SpeakerFeatureStore(self.store.directory, removed),
        )

    def hold_out_speakers(self, speakers: Collection[str]) -> TrainingJob:
        """Return a job that excludes ``speakers`` and logs no progress."""
        removed = self.removed_store
        return self._replace(
            store=self.store.exclude_speakers(speakers),
            removed_store=removed and removed.exclude_speakers(speakers),
            settings=self.settings | {"train_logger": None},
            run_opts={**self.run_opts, "noprogressbar": True},
            is_release=False,
        )

    def compute_adjustment(self, speakers: Iterable[str]) -> Adjustment:
        """Return the confounder weights, from the rows of ``speakers``."""
        speakers = set(speakers)
        rows = self.manifest.items()
        return compute_adjustment(
            self.settings.get("adjust_for", ()),
            {key: row for key, row in rows if row["speaker"] in speakers},
            self.settings["task"] == "regression",
        )

    def get_task(self, targets: Sequence[Target] | None = None) -> Task:
        """Return the unscaled task for ``targets``, or the training split's."""
        return Task.fit(
            targets or self.store.list_targets("train"),
            self.settings["task"],
            self.settings["positive_label"],
            self.settings["threshold"],
        )


class TrainedModel(NamedTuple):
    """A trained model's configuration and weights, as a bundle stores them."""

    kind: str
    config: dict[str, Any]
    weights: dict[str, torch.Tensor]
    metadata: dict[str, Any]
    is_public: bool = True


CheckpointSpec = tuple[str, Path]
"""The name of a training step, and the path of its checkpoint."""


class Trainer:
    """A training method: a sequence of phases that produces a model."""

    MODEL: Any
    """The ``StoredModel`` subclass that loads the trained model."""
    is_private: ClassVar[bool] = False
    """Whether a privacy budget forbids choices that depend on the data."""
    is_reproducible: ClassVar[bool] = True
    """Whether the same job on the same device gives identical weights."""
    thread_count: ClassVar[int | None] = None
    """Affects floating-point rounding. None selects the first run's count."""

    def __init__(self, job: TrainingJob) -> None:
        self.job = job
        self.settings = job.settings

    @property
    def uses_calibration(self) -> bool:
        """Whether the scores are calibrated by cross-validation."""
        return not self.is_private and bool(self.settings["calibrate"])

    @cached_property
    def adjustment(self) -> Adjustment:
        """The confounder weights of all training speakers."""
        speakers = self.job.store.list_speakers("train")
        return self.job.compute_adjustment(speakers)

    def list_adjusted_confounders(self) -> list[str]:
        """Return the names of the confounders that changed the weights."""
        return list(self.adjustment.names)

    def count_effective_speakers(self) -> dict[str, float]:
        """Return the effective number of speakers, by ``Task.score_names``."""
        is_regression = self.settings["task"] == "regression"
        speaker_weights = defaultdict(list)
        for key, weight in self.adjustment.weights.items():
            speaker_weights[self.job.manifest[key]["speaker"]].append(weight)
        class_weights = defaultdict(list)
        for speaker in self.job.store.list_speakers("train"):
            targets = self.job.store.speaker_index[speaker]["train"]
            for name in ["value"] if is_regression else map(str, targets):
                weight = fmean(speaker_weights[speaker] or [1.0])
                class_weights[name].append(weight)
        return {
            name: compute_effective_count(weights)
            for name, weights in sorted(class_weights.items())
        }

    def describe_training(self) -> dict[str, Any]:
        """Return the bundle metadata that the report and ``merge`` use."""
        counts = self.count_effective_speakers().items()
        return {
            "adjusted_for": self.list_adjusted_confounders(),
            "effective_speakers": {name: round(n, 1) for name, n in counts},
        }

    def get_target_range(self) -> list[float]:
        """Return the minimum and maximum prediction for regression."""
        values = list(map(float, self.job.store.list_targets("train")))
        return [min(values), max(values)]

    def validate_settings(self) -> None:
        """Raise for invalid settings, without reading any features."""
        settings = self.copy_settings()
        optimizer = settings["opt_class"]([torch.zeros(1, requires_grad=True)])
        if scheduler_class := settings["lr_scheduler"]:
            SchedulerAdapter(scheduler_class, optimizer, 1000, 1000)
        call_with_supported_arguments(settings["epoch_counter"], limit=1)

    def copy_settings(self) -> dict[str, Any]:
        """Return a deep copy, so that phases share no stateful objects."""
        return copy.deepcopy(self.settings)

    def list_checkpoints(self) -> Sequence[CheckpointSpec]:
        """Return the job's checkpoints, whether or not the files exist."""
        raise NotImplementedError

    def create_phases(self) -> Iterator[Phase]:
        """Yield the remaining phases. Fit each before requesting the next."""
        raise NotImplementedError

    def get_trained_model(self) -> TrainedModel:
        """Return the model after all phases are fitted."""
        raise NotImplementedError

    @contextmanager
    def enable_determinism(self) -> Iterator[None]:
        """Fix the thread count and kernels, and isolate the RNG state."""
        device = self.job.run_opts["device"]
        previous_thread_count = torch.get_num_threads()
        torch.set_num_threads(self.thread_count or self.settings["threads"])
        try:
            with (
                torch.random.fork_rng([device] if "cuda" in device else []),
                torch.enable_grad(),
                devices.use_deterministic_kernels(device),
            ):
                yield
        finally:
            torch.set_num_threads(previous_thread_count)

    def train_model(self) -> TrainedModel:
        """Fit all phases, as a recipe does, and return the model."""
        with self.enable_determinism():
            for phase in self.create_phases():
                phase.fit(phase.epoch_counter, phase.train_set, phase.valid_set)
            return self.get_trained_model()


def compute_recording_means(
    examples: Sequence[Example], task: Task
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the mean features and the encoded targets of ``examples``."""
    window_counts = torch.tensor([len(e.features) for e in examples])
    features = torch.cat([e.features for e in examples]).float()
    means = torch.segment_reduce(features, "mean", lengths=window_counts)
    return means, task.encode_targets([e.target for e in examples])
