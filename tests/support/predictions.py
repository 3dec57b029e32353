"""Build results and evaluation units from raw model outputs."""

import numpy as np
from scipy.special import softmax

from speechbrain_privacy.evaluation.units import EvaluationUnit
from speechbrain_privacy.formats.results import Result, choose_label
from speechbrain_privacy.learning.task import Task

BINARY = Task(["a", "b"])
THREE_CLASSES = Task(["a", "b", "c"])
REGRESSION = Task()


def create_results(task, outputs):
    """Convert logits or values. A binary task takes the positive's logit."""
    outputs = np.asarray(outputs, float)
    if task == BINARY:
        outputs = np.c_[np.zeros_like(outputs), outputs]
    rows = softmax(outputs, axis=1) if task.labels else outputs[:, None]
    scores = [
        dict(zip(task.score_names, row, strict=True)) for row in rows.tolist()
    ]
    return [Result(choose_label(row, 0.5), row, 1, False) for row in scores]


def create_targets(task, values):
    """Convert class indices to labels, or regression values to floats."""
    return [task.labels[int(x)] if task.labels else float(x) for x in values]


def create_units(task, values, speakers=None, fold_count=1, **outputs):
    """Return a unit per target in ``values``, with each predictor's output."""
    speakers = range(len(values)) if speakers is None else speakers
    predictions = {name: create_results(task, x) for name, x in outputs.items()}
    return [
        EvaluationUnit(
            [{"speaker": str(speaker), "label": target}],
            {name: results[index] for name, results in predictions.items()},
            speaker % fold_count,
        )
        for index, (speaker, target) in enumerate(
            zip(speakers, create_targets(task, values), strict=True)
        )
    ]
