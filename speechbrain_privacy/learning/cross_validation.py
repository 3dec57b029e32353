"""Nested cross-validation, for calibrating and testing a model."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import combinations
from typing import Any

from tqdm import tqdm

from speechbrain_privacy.features.store import Example
from speechbrain_privacy.formats.results import Result
from speechbrain_privacy.learning.calibration import calibrate_task
from speechbrain_privacy.learning.task import Task
from speechbrain_privacy.learning.trainer import (
    CheckpointSpec,
    TrainedModel,
    Trainer,
)
from speechbrain_privacy.utils.errors import CorpusError
from speechbrain_privacy.utils.logs import disable_logger

FoldSet = frozenset[int]
_FOLD_MODELS_LABEL = "the models that leave folds out"  # Stored in receipts.


class NestedCrossValidator:
    """Nested cross-validation that trains each model once.

    A model is calibrated on out-of-fold predictions for its training speakers,
    so test speakers do not affect it. ``trainer`` trains the final model.
    ``folds`` maps each speaker to a fold, independently of other speakers.
    """

    def __init__(self, trainer: Trainer, folds: Mapping[str, int]) -> None:
        self.trainer = trainer
        self.job = trainer.job
        self.folds = folds
        self.uses_calibration = trainer.uses_calibration
        self.tests_all_folds = trainer.settings["fold"] == "all"
        self._fold_models: dict[FoldSet, TrainedModel] = {}

    def remove_speakers(
        self, speakers: Collection[str]
    ) -> NestedCrossValidator:
        """Return a cross-validator for the job that unlearns ``speakers``."""
        trainer = type(self.trainer)(self.job.remove_speakers(speakers))
        return NestedCrossValidator(trainer, self.folds)

    def list_fold_speakers(self, fold: int) -> list[str]:
        """Return the IDs of the stored speakers in ``fold``."""
        speakers = self.job.store.speaker_index
        return [s for s in speakers if self.folds.get(s) == fold]

    def list_checkpoints(self) -> list[CheckpointSpec]:
        """Return the checkpoints of the final model and of all fold models."""
        checkpoints = list(self.trainer.list_checkpoints())
        # Calibration and testing each hold out one fold.
        depth = int(self.uses_calibration) + int(self.tests_all_folds)
        for size in range(1, depth + 1):
            for fold_set in self._list_fold_sets(size):
                specs = self._create_trainer(fold_set).list_checkpoints()
                checkpoints += [(_FOLD_MODELS_LABEL, path) for _, path in specs]
        return checkpoints

    def train_model(self) -> TrainedModel:
        """Train, calibrate and return the final model."""
        return self.calibrate_model(self.trainer.train_model())

    def calibrate_model(
        self, trained: TrainedModel, test_folds: FoldSet = frozenset()
    ) -> TrainedModel:
        """Return ``trained`` with its calibration and regression limits.

        ``test_folds`` are the folds that its training excluded.
        """
        task = Task(**trained.config["task"])
        trainer = self._create_trainer(test_folds)
        if self.uses_calibration:
            store = trainer.job.store
            train_speakers = set(store.list_speakers("train"))
            held_out: list[tuple[Example, Result]] = []
            candidates = self._list_fold_sets(len(test_folds) + 1)
            supersets = [folds for folds in candidates if test_folds <= folds]
            self._train_missing_models(supersets, "Calibrating")
            for fold_set in supersets:
                (fold,) = fold_set - test_folds
                model = self.build_model(self._fold_models[fold_set])
                speakers = train_speakers & set(self.list_fold_speakers(fold))
                held_out += [
                    (example, model.classify_features(example.features))
                    for example in store.read_originals(speakers)
                    if len(example.features)
                ]
            sensitivity = trainer.settings["sensitivity"]
            task = calibrate_task(task, held_out, sensitivity)
        if not task.labels:
            task = replace(task, limits=trainer.get_target_range())
        return trained._replace(config=trained.config | {"task": task.config})

    def train_fold_models(self) -> dict[int, TrainedModel]:
        """Return calibrated models by test fold.

        A fold that contains all training examples of a class has no model.
        """
        fold_sets = self._list_fold_sets(1)
        self._train_missing_models(fold_sets, "Folds")
        if self.uses_calibration:
            fold_pairs = self._list_fold_sets(2)
            self._train_missing_models(fold_pairs, "Calibrating the folds")
        return {
            min(folds): self.calibrate_model(self._fold_models[folds], folds)
            for folds in fold_sets
        }

    def build_model(self, trained: TrainedModel) -> Any:
        """Instantiate ``trained`` on the job's device, without saving it."""
        model = self.trainer.MODEL.from_trained(trained)
        return model.to(self.job.run_opts["device"])

    def _train_missing_models(
        self, fold_sets: list[FoldSet], title: str
    ) -> None:
        """Train and cache a model that excludes each of ``fold_sets``."""
        missing = [f for f in fold_sets if f not in self._fold_models]
        is_quiet = self.job.is_quiet or not missing
        for fold_set in tqdm(missing, title, disable=is_quiet):
            with disable_logger("speechbrain_privacy.learning.phase"):
                trainer = self._create_trainer(fold_set)
                self._fold_models[fold_set] = trainer.train_model()

    def _list_fold_sets(self, size: int) -> list[FoldSet]:
        """Return the sets of ``size`` folds whose removal keeps every class."""
        store = self.job.store
        labels = self.job.get_task().labels
        speakers = store.list_speakers("train")
        if self.tests_all_folds:
            speakers = list(store.speaker_index)
        folds = sorted({self.folds[speaker] for speaker in speakers})
        fold_sets = []
        for fold_set in map(frozenset, combinations(folds, size)):
            with suppress(CorpusError):  # Fewer than two targets remain.
                job = self._create_trainer(fold_set).job
                if job.get_task().labels == labels:
                    fold_sets.append(fold_set)
        return fold_sets

    def _create_trainer(self, fold_set: FoldSet) -> Trainer:
        """Return a trainer whose job excludes the speakers in ``fold_set``."""
        speakers = {s for s, fold in self.folds.items() if fold in fold_set}
        return type(self.trainer)(self.job.hold_out_speakers(speakers))
