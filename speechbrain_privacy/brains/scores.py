"""Score a split with a user's ``Brain``, and compare the two aggregations."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import speechbrain as sb
import torch

from speechbrain_privacy.brains.recipe import RecipeInstance
from speechbrain_privacy.evaluation.metrics import compute_metrics
from speechbrain_privacy.formats.results import Result, Target
from speechbrain_privacy.learning.task import Task
from speechbrain_privacy.utils.errors import ModelError

AVERAGE, ENSEMBLE = "average", "ensemble"
Scores = dict[str, torch.Tensor]
"""The logits or the value of each recording, by its ID in the workspace."""
_MIN_SELECTION_RECORDINGS = 20
_RECALL_TOLERANCE = 0.01
_MAE_TOLERANCE_RATIO = 1.02


class ScoredSplit(NamedTuple):
    """The scores of a split for each aggregation."""

    task: Task
    scores: dict[str, Scores]

    def get_results(self, recording_id: str) -> dict[str, Result]:
        """Return each aggregation's result for ``recording_id``."""
        return {
            name: self.task.create_result(scores[recording_id], 1, False)
            for name, scores in self.scores.items()
        }

    def select_aggregation(self, targets: Mapping[str, Target]) -> str:
        """Return ``AVERAGE`` only if it is shown to match the ensemble."""
        recording_ids = list(self.scores[AVERAGE])
        if len(recording_ids) < _MIN_SELECTION_RECORDINGS:
            return ENSEMBLE
        results = list(map(self.get_results, recording_ids))
        expected = [targets[recording_id] for recording_id in recording_ids]
        average, ensemble = (
            compute_metrics(self.task, [r[name] for r in results], expected)
            for name in (AVERAGE, ENSEMBLE)
        )
        if self.task.labels:
            min_recall = ensemble["recall"] - _RECALL_TOLERANCE
            return AVERAGE if average["recall"] >= min_recall else ENSEMBLE
        max_error = ensemble["mae"] * _MAE_TOLERANCE_RATIO
        return AVERAGE if average["mae"] <= max_error else ENSEMBLE


@torch.no_grad()
def compute_scores(
    brain: sb.Brain, instance: RecipeInstance, split: str, task: Task
) -> Scores:
    """Return the outputs on ``split``, in the order of ``task.labels``."""
    stage = sb.Stage[split.upper()]
    dataset = instance.datasets[split]
    options = instance.get_loader_options(split) | {"drop_last": False}
    brain.on_stage_start(stage, None)
    batches = []
    for batch in brain.make_dataloader(dataset, stage, None, **options):
        with brain.evaluation_ctx:
            outputs = brain.compute_forward(batch, stage)
        outputs = outputs[0] if isinstance(outputs, (tuple, list)) else outputs
        is_tensor = isinstance(outputs, torch.Tensor)
        if not is_tensor or outputs.shape[1:-1].numel() != 1:
            raise ModelError(
                "with label_key, compute_forward must return [batch, outputs] "
                "scores, or a tuple that starts with them; for another kind "
                "of model, set label_key to null"
            )
        batches.append(outputs.reshape(len(outputs), -1).float().cpu())
    columns = _find_label_columns(task, instance.shared_state.label_indices)
    rows = torch.cat(batches)
    if len(columns) == 2 and rows.shape[1] == 1:  # The logit of index 1.
        rows = torch.nn.functional.pad(rows, (1, 0))
    if max(columns) >= rows.shape[1]:
        raise ModelError(
            f"compute_forward returns {rows.shape[1]} outputs, but a label has "
            f"index {max(columns)}; encode labels with a CategoricalEncoder"
        )
    rows = rows[:, columns]
    if not rows.isfinite().all():
        raise ModelError(f"compute_forward gave non-finite scores on {split}")
    recording_ids = (f"{split}/{key}" for key in dataset.data_ids)
    return dict(zip(recording_ids, rows, strict=True))


def _find_label_columns(
    task: Task, label_indices: Sequence[Mapping[Any, int]]
) -> list[int]:
    if not task.labels:
        return [0]
    for mapping in label_indices:
        indices = {str(label): index for label, index in mapping.items()}
        if indices.keys() >= set(task.labels):
            return [indices[label] for label in task.labels]
    if all(label.isdecimal() for label in task.labels):
        return list(map(int, task.labels))
    raise ModelError(
        "the values of label_key must be class indices, or the labels of a "
        f"CategoricalEncoder, got {list(task.labels)[:5]}"
    )
