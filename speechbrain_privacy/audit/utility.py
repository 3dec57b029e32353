"""Measure the utility of protected data, for the model's task and others."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from speechbrain_privacy.audit.baselines.methods import BlindMethod
from speechbrain_privacy.audit.methods import ProtectionMethod, TrialFile
from speechbrain_privacy.corpora.recordings import Recording
from speechbrain_privacy.evaluation import metrics
from speechbrain_privacy.formats.results import Result

_THRESHOLDS = (0.3, 0.4, 0.5, 0.6)
_MAJORITY_FRACTIONS = (0.8, 0.65)
_NOISE_DRAW_COUNT = 5
_CLIPS_PER_FILE = 20
_TRAIN_FILES_PER_LABEL = 4
_TEST_FILES_PER_LABEL = 80


def score_task(
    method: ProtectionMethod,
    train: Sequence[Recording],
    test: Sequence[Recording],
) -> dict[str, Any]:
    """Return the task's metrics and confusion matrices on ``test``."""
    task = method.model.task
    test = list(test) * (_NOISE_DRAW_COUNT if method.is_randomized else 1)
    results = [result for r in test if (result := method.classify_file([r]))]
    results = results or classify_with_new_head(method, train, test)
    targets = [recording.target for recording in test]
    task_metrics = metrics.compute_metrics(task, results, targets)
    if not task.labels:
        return task_metrics
    classes = task.encode_targets(targets).argmax(1).numpy()
    scores = np.array([list(result.scores.values()) for result in results])
    predictions: dict[str, np.ndarray] = {"": scores.argmax(1)}
    if task.output_count == 2:
        predictions = {f"{t:g}": scores[:, 1] > t for t in _THRESHOLDS}
    edges = np.arange(task.output_count + 1)
    confusion = {
        name: np.histogram2d(classes, predicted, edges)[0].tolist()
        for name, predicted in predictions.items()
    }
    return {**task_metrics, "confusion": confusion}


def score_unadapted_task(
    method: ProtectionMethod, test: Sequence[Recording]
) -> dict[str, Any]:
    """Return the metrics of the model itself, on the output for ``test``."""
    model = method.model
    results = [model.classify_features(method.get_windows(r)) for r in test]
    return metrics.compute_metrics(
        model.task, results, [r.target for r in test]
    )


def score_transfer(
    method: ProtectionMethod, recordings: Sequence[Recording]
) -> float:
    """Return a new head's leave-one-speaker-out accuracy on ``recordings``."""
    speakers = np.array([recording.speaker for recording in recordings])
    targets = np.array([recording.target for recording in recordings])
    is_correct = []
    for _ in range(_NOISE_DRAW_COUNT if method.is_randomized else 1):
        inputs = _compute_inputs(method, [[r] for r in recordings])
        for speaker in np.unique(speakers):
            is_test = speakers == speaker
            head = _fit_head(inputs[~is_test], targets[~is_test].tolist())
            is_correct.extend(head.predict(inputs[is_test]) == targets[is_test])
    return float(np.mean(is_correct))


def score_speaker_level(
    method: ProtectionMethod,
    recordings: Sequence[Recording],
    labels: Sequence[str],
) -> dict[str, float]:
    """Return the AUC for which of two ``labels`` dominates a long file.

    Like depression, that target is constant over a file, so the per-file noise
    offset does not average out. Keys are the dominant label's percentage.
    """
    pools: dict[tuple[str, bool], list[list]] = defaultdict(lambda: [[], []])
    for recording in recordings:
        if recording.target in labels:
            pool = pools[recording.speaker, recording.split == "test"]
            pool[labels.index(str(recording.target))].append(recording)
    rng = np.random.default_rng(0)
    aucs = {}
    for fraction in _MAJORITY_FRACTIONS:
        majority_count = round(fraction * _CLIPS_PER_FILE)
        minority_count = _CLIPS_PER_FILE - majority_count
        files, rows = [], []
        for (_, is_test), pool in pools.items():
            if not all(pool):
                continue
            count = _TEST_FILES_PER_LABEL if is_test else _TRAIN_FILES_PER_LABEL
            for target in (0, 1) * count:
                sources = [pool[target]] * majority_count
                sources += [pool[1 - target]] * minority_count
                files.append([s[rng.integers(len(s))] for s in sources])
                rows.append((target, is_test))
        targets, test_mask = np.array(rows, bool).reshape(-1, 2).T
        if test_mask.all() or not test_mask.any():
            return {}
        inputs = _compute_inputs(method, files)
        head = _fit_head(inputs[~test_mask], targets[~test_mask].tolist())
        scores = head.decision_function(inputs[test_mask])
        aucs[f"{fraction:.0%}"] = metrics.compute_auc(
            scores, targets[test_mask]
        )
    return aucs


def _fit_head(
    inputs: np.ndarray, targets: Sequence[Any], is_regression: bool = False
) -> Pipeline:
    """Fit a linear head, with the same settings for every method."""
    penalty = inputs.shape[1] / 30
    head = (
        Ridge(10 * penalty)
        if is_regression
        else LogisticRegression(alpha=penalty, max_iter=300, tol=1e-3)
    )
    return make_pipeline(StandardScaler(), head).fit(inputs, targets)


def _compute_inputs(
    method: ProtectionMethod, files: Sequence[TrialFile]
) -> np.ndarray:
    """Return each file's mean output; in blind mode, its clear features."""
    source = method.clear if isinstance(method, BlindMethod) else method
    return np.array([source.compute_output(file).mean(0) for file in files])


def classify_with_new_head(
    method: ProtectionMethod,
    train: Sequence[Recording],
    test: Sequence[Recording],
) -> list[Result]:
    """Fit a head to the output for ``train``, and classify ``test``."""
    task = method.model.task.remove_calibration()
    encoded = task.encode_targets([r.target for r in train]).numpy()
    targets = encoded.argmax(1) if task.labels else encoded[:, 0]
    inputs = _compute_inputs(method, [[r] for r in train])
    scaler, head = _fit_head(inputs, targets.tolist(), not task.labels)
    weight = np.atleast_2d(head.coef_) / scaler.scale_
    bias = head.intercept_ - weight @ scaler.mean_
    inputs = _compute_inputs(method, [[r] for r in test])
    outputs = inputs @ weight.T + bias
    if isinstance(method, BlindMethod):
        outputs = method.apply_encrypted_head(inputs, weight, bias)
    if task.labels:
        if len(weight) == 1:  # A binary head outputs only the positive's logit.
            outputs = np.hstack([np.zeros_like(outputs), outputs])
        logits = np.full((len(test), task.output_count), -np.inf)
        logits[:, head.classes_] = outputs
        outputs = logits
    return [
        task.create_result(row, 1, True) for row in torch.from_numpy(outputs)
    ]
