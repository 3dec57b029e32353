"""Classification and regression metrics, with intervals over speakers."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from speechbrain_privacy.evaluation.intervals import (
    compute_auc_interval,
    compute_ece_interval,
    compute_exact_interval,
    compute_proportion_interval,
    compute_regression_interval,
)
from speechbrain_privacy.formats.results import NO_SPEECH, Result, Target
from speechbrain_privacy.learning.task import Task, has_speaker_level_labels

_RESAMPLE_COUNT = 1000
_ECE_BIN_COUNT = 10
_CALIBRATION_GAPS = "calibration_gaps"  # One value per bin; not a metric.
_MAX_WEIGHTS_PER_BATCH = 2_000_000


def compute_metrics(
    task: Task, results: Sequence[Result], targets: Sequence[Target]
) -> dict[str, float]:
    """Return the metrics of ``results`` against ``targets``, where defined.

    A ``no_speech`` result is an error in the metrics that count labels. It has
    no score, so AUC, ECE and the regression metrics exclude it.

    Example
    -------
    >>> results = [Result(x, {"value": x}, 1, False) for x in (1.0, 5.0)]
    >>> compute_metrics(Task(), results, [2, 4])["mae"]
    1.0
    """
    return _WeightedScorer(task, results, targets).compute_estimates()


def compute_intervals(
    task: Task,
    results: Sequence[Result],
    targets: Sequence[Target],
    speakers: Sequence[str],
) -> dict[str, list[float]]:
    """Return each metric's 95% confidence interval; none for a single speaker.

    Variances come from a bootstrap over ``speakers``.
    """
    scorer = _WeightedScorer(task, results, targets)
    speaker_ids, speaker_indices = np.unique(speakers, return_inverse=True)
    if (speaker_count := len(speaker_ids)) < 2:
        return {}
    bootstrap = scorer.bootstrap_speakers(speaker_indices)
    label_count = len(set(zip(speakers, targets, strict=True)))
    has_speaker_labels = has_speaker_level_labels(label_count, speaker_count)

    def count_speakers(mask: np.ndarray) -> int:
        return len(np.unique(speaker_indices[mask]))

    def count_observations(mask: np.ndarray) -> int:
        # The recordings of a speaker with one label are a single observation.
        mask = mask & scorer.has_speech
        return count_speakers(mask) if has_speaker_labels else int(mask.sum())

    intervals = {}
    scored_count = count_speakers(scorer.has_speech)
    for name, value in scorer.compute_estimates().items():
        resampled = bootstrap[name]
        if name in scorer.proportion_masks:
            mask = scorer.proportion_masks[name]
            count = count_speakers(mask)
            intervals[name] = (
                compute_exact_interval(value, count)
                if count in (1, mask.sum())
                else compute_proportion_interval(value, resampled.var(), count)
            )
        elif name in ("precision", "recall", "macro_f1"):
            count = min(filter(None, map(count_speakers, scorer.targets.T)))
            intervals[name] = compute_proportion_interval(
                value, resampled.var(), count
            )
        elif scored_count < 2:
            continue
        elif name in scorer.auc_classes:
            masks = scorer.targets.T[scorer.auc_classes[name]]
            positives = np.array([count_observations(mask) for mask in masks])
            negatives = np.array([count_observations(~mask) for mask in masks])
            intervals[name] = compute_auc_interval(
                value, resampled.var(), positives, negatives, scored_count
            )
        elif name == "ece":
            intervals[name] = compute_ece_interval(
                scorer.calibration_gaps.sum(0) / scorer.has_speech.sum(),
                bootstrap[_CALIBRATION_GAPS],
                scorer.calibrated_variances,
                scored_count,
            )
        else:
            intervals[name] = compute_regression_interval(
                name, value, resampled, scored_count
            )
    return intervals


def predict_constant(task: Task, train_targets: Sequence[Target]) -> Result:
    """Return the majority class, or the mean, of ``train_targets``."""
    if not task.labels:
        mean = float(np.mean([float(target) for target in train_targets]))
        return Result(mean, {"value": mean}, 1, False)
    majority = Counter(map(str, train_targets)).most_common(1)[0][0]
    scores = {label: float(label == majority) for label in task.labels}
    return Result(majority, scores, 1, False)


@lru_cache(maxsize=1)  # Consecutive predictors have the same speakers.
def draw_bootstrap_counts(speaker_count: int) -> np.ndarray:
    """Return [resamples, speakers]: how often each speaker is drawn."""
    probabilities = np.full(speaker_count, 1 / speaker_count)
    rng = np.random.default_rng(0)
    return rng.multinomial(speaker_count, probabilities, _RESAMPLE_COUNT)


def compute_auc(scores: np.ndarray, is_positive: np.ndarray) -> float:
    """Return the area under the ROC curve; NaN if a class is empty."""
    weights = np.ones((1, len(scores)))
    with np.errstate(invalid="ignore"):
        return float(compute_weighted_aucs(scores, is_positive, weights)[0])


def compute_weighted_aucs(
    scores: np.ndarray, is_positive: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return the AUC for each row of ``weights``. A tie counts as one half."""
    negatives = np.flatnonzero(~is_positive)
    negatives = negatives[np.argsort(scores[negatives])]
    cumulative = np.pad(weights[:, negatives].cumsum(1), ((0, 0), (1, 0)))
    doubled_ranks = sum(
        cumulative[:, scores[negatives].searchsorted(scores[is_positive], side)]
        for side in ("left", "right")
    )
    positive_weights = weights[:, is_positive]
    pair_weights = positive_weights.sum(1) * cumulative[:, -1]
    return (positive_weights * doubled_ranks).sum(1) / (2 * pair_weights)


def _compute_masked_mean(values: np.ndarray, mask: np.ndarray) -> np.ndarray:
    return np.where(mask, values, 0).sum(1) / mask.sum(1)


class _WeightedScorer:
    """Compute the metrics for each row of a [resamples, results] weighting."""

    def __init__(
        self, task: Task, results: Sequence[Result], targets: Sequence[Target]
    ) -> None:
        self.labels = task.labels
        predictions = np.array([result.label for result in results], object)
        self.has_speech = predictions != NO_SPEECH
        self.proportion_masks: dict[str, np.ndarray] = {}
        """For each metric that is a fraction correct, the results it covers."""
        self.auc_classes: dict[str, list[int]] = {}
        """For each AUC, the indices of the classes that it averages."""
        self.targets: np.ndarray
        if self.labels:
            self.targets = task.encode_targets(targets).numpy() > 0
            self.predictions = predictions[:, None] == np.array(
                self.labels, object
            )
            self.scores = np.array([list(r.scores.values()) for r in results])
            self._select_class_metrics()
            self._bin_confidences()
        else:
            self.targets = np.array([float(target) for target in targets])
            predictions[~self.has_speech] = 0
            self.predictions = predictions.astype(float)

    def _select_class_metrics(self) -> None:
        masks = self.proportion_masks
        for label, mask in zip(self.labels, self.targets.T, strict=True):
            masks[f"recall_{label}"] = mask
        masks["accuracy"] = np.ones(len(self.targets), bool)
        self.auc_classes["auc"] = [1]
        if len(self.labels) == 2:
            masks["npv"], masks["ppv"] = self.predictions.T
            masks["specificity"], masks["sensitivity"] = self.targets.T
            masks["recall"] = masks["sensitivity"]
        elif len(self.labels) > 2:
            is_present = self.targets[self.has_speech].any(0)
            self.auc_classes["auc"] = np.flatnonzero(is_present).tolist()
            for index in self.auc_classes["auc"]:
                self.auc_classes[f"auc_{self.labels[index]}"] = [index]

    def _bin_confidences(self) -> None:
        top_cells = np.arange(len(self.scores)), self.scores.argmax(1)
        confidence = self.scores[top_cells]
        indices = np.minimum(confidence * _ECE_BIN_COUNT, _ECE_BIN_COUNT - 1)
        bins = np.eye(_ECE_BIN_COUNT)[indices.astype(int)]
        bins *= self.has_speech[:, None]
        gaps = confidence - self.targets[top_cells]
        self.calibration_gaps = bins * gaps[:, None]
        """[results, bins]: the top score, minus 1 if its class is correct."""
        self.calibrated_variances = (
            confidence * (1 - confidence) @ bins / max(bins.sum(), 1) ** 2
        )

    def compute_estimates(self) -> dict[str, float]:
        """Return the finite metrics of the unweighted results."""
        metrics = self._compute_metrics(np.ones((1, len(self.targets))))
        metrics.pop(_CALIBRATION_GAPS, None)
        return {k: float(v[0]) for k, v in metrics.items() if np.isfinite(v[0])}

    def bootstrap_speakers(
        self, speaker_indices: np.ndarray
    ) -> dict[str, np.ndarray]:
        """Return each metric's finite values over resamples of the speakers."""
        draws = draw_bootstrap_counts(speaker_indices.max() + 1)
        weight_count = len(speaker_indices) * _RESAMPLE_COUNT
        batch_count = weight_count // _MAX_WEIGHTS_PER_BATCH + 1
        batches = [
            self._compute_metrics(batch[:, speaker_indices].astype(float))
            for batch in np.array_split(draws, min(batch_count, len(draws)))
        ]
        resampled = {}
        for name in batches[0]:
            values = np.concatenate([batch[name] for batch in batches])
            is_finite = np.isfinite(values).reshape(len(values), -1).all(1)
            resampled[name] = values[is_finite]
        return resampled

    @np.errstate(invalid="ignore", divide="ignore")
    def _compute_metrics(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        if self.labels:
            return self._score_classification(weights)
        return self._score_regression(weights)

    def _score_classification(
        self, weights: np.ndarray
    ) -> dict[str, np.ndarray]:
        is_hit = self.targets & self.predictions
        hits, support, predicted_counts = (
            weights @ mask.astype(float)
            for mask in (is_hit, self.targets, self.predictions)
        )
        # With two classes, precision and recall are those of the positive one.
        is_averaged = support > 0
        if len(self.labels) == 2:
            is_averaged = np.broadcast_to([False, True], support.shape)
        precisions = hits / np.maximum(predicted_counts, 1)
        f1_scores = 2 * hits / (support + predicted_counts)
        metrics = {
            "precision": _compute_masked_mean(precisions, is_averaged),
            "recall": _compute_masked_mean(hits / support, is_averaged),
            "macro_f1": _compute_masked_mean(f1_scores, support > 0),
        }
        speech_weights = weights * self.has_speech
        aucs = np.full(support.shape, np.nan)
        for index in self.auc_classes["auc"]:
            aucs[:, index] = compute_weighted_aucs(
                self.scores[:, index], self.targets[:, index], speech_weights
            )
        for name, indices in self.auc_classes.items():
            values = aucs[:, indices]
            metrics[name] = _compute_masked_mean(values, np.isfinite(values))
        gaps = weights @ self.calibration_gaps / speech_weights.sum(1)[:, None]
        metrics |= {"ece": np.abs(gaps).sum(1), _CALIBRATION_GAPS: gaps}
        is_correct = is_hit.any(1)
        for name, mask in self.proportion_masks.items():
            metrics[name] = (weights @ (is_correct & mask)) / (weights @ mask)
        return metrics

    def _score_regression(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        weights = weights * self.has_speech
        weights /= weights.sum(1, keepdims=True)
        errors = self.predictions - self.targets
        predictions = self.predictions - (weights @ self.predictions)[:, None]
        targets = self.targets - (weights @ self.targets)[:, None]
        variance_sum = (weights * (predictions**2 + targets**2)).sum(1)
        covariance = (weights * predictions * targets).sum(1)
        return {
            "mae": weights @ np.abs(errors),
            "rmse": np.sqrt(weights @ errors**2),
            "ccc": 2 * covariance / (variance_sum + (weights @ errors) ** 2),
        }
