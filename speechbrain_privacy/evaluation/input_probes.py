"""Compare the voice and the words, with a linear model on each and on both."""

from collections.abc import Sequence

import numpy as np

from speechbrain_privacy.evaluation.baselines import predict_linear
from speechbrain_privacy.evaluation.units import EvaluationUnit
from speechbrain_privacy.features.store import Example
from speechbrain_privacy.features.words import WordFeatureExtractor
from speechbrain_privacy.formats.results import Result
from speechbrain_privacy.learning.task import Task

# The words are the last auxiliary features.
_COLUMNS = {
    "voice": slice(-WordFeatureExtractor.size),
    "words": slice(-WordFeatureExtractor.size, None),
    "voice_and_words": slice(None),
}
PROBE_NAMES = tuple(_COLUMNS)
_PENALTY_PER_FEATURE = 0.03


def predict_probes(
    task: Task, train: Sequence[Example], test: Sequence[Example]
) -> dict[str, dict[str, Result]]:
    """Return each probe's result by ID, for those of ``test`` with speech."""
    train = [e for e in train if task.has_target(e.target)]
    test = [example for example in test if len(example.features)]
    if not (train and test):
        return {}
    means = np.stack([e.features.float().mean(0) for e in [*train, *test]])
    units = [
        EvaluationUnit([{"speaker": e.speaker, "label": e.target}], {})
        for e in train
    ]
    predictions: dict[str, dict[str, Result]] = {e.id: {} for e in test}
    for name, columns in _COLUMNS.items():
        inputs = means[:, columns]
        penalty_factor = _PENALTY_PER_FEATURE * inputs.shape[1]
        results = predict_linear(task, inputs, units, penalty_factor)
        for example, result in zip(test, results or (), strict=False):
            predictions[example.id][name] = result
    return predictions
