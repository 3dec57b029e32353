"""The prediction task: binary or multiclass classification, or regression."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import torch
import torch.nn.functional as F

from speechbrain_privacy.formats.results import (
    NO_SPEECH,
    Result,
    Target,
    choose_label,
)
from speechbrain_privacy.utils.errors import CorpusError

Intervals = dict[str, tuple[float, float]]
CALIBRATION_FIELDS = ("gain", "shift", "limits")
_MAX_CLASSES = 1000


@dataclass(frozen=True)
class Task:
    """The mapping between targets and a head's outputs.

    ``labels`` is empty for regression. Of two labels, the second is positive,
    and is predicted above the probability ``threshold``. Calibration scales all
    outputs by ``gain``, and adds ``shift`` to the last. In regression, ``mean``
    and ``std`` standardise the targets, and ``limits`` clamps the predictions.
    """

    labels: Sequence[str] = ()
    threshold: float = 0.5
    mean: float = 0.0
    std: float = 1.0
    gain: float = 1.0
    shift: float = 0.0
    limits: Sequence[float] = ()

    @classmethod
    def fit(
        cls,
        targets: Sequence[Target],
        kind: str = "classification",
        positive_label: Target | None = None,
        threshold: float = 0.5,
    ) -> Task:
        """Return the task for ``targets``, or raise ``CorpusError``.

        Example
        -------
        >>> Task.fit(["sad", "calm", "sad"], positive_label="calm").labels
        ['sad', 'calm']
        """
        labels = sorted({str(target) for target in targets})
        if len(labels) < 2:
            raise CorpusError(
                f"training needs two or more different targets, got {labels}"
            )
        if kind == "regression":
            _parse_numbers(targets)  # Validate only.
            return cls()
        if len(labels) > _MAX_CLASSES:
            raise CorpusError(
                f"there are {len(labels)} different labels, and the limit is "
                f"{_MAX_CLASSES}; for numeric targets, pass --task regression"
            )
        if NO_SPEECH in labels:
            raise CorpusError(f"the label {NO_SPEECH!r} is reserved; rename it")
        if positive_label is not None:
            if len(labels) != 2 or str(positive_label) not in labels:
                raise CorpusError(
                    f"positive_label {positive_label!r} must be one of two "
                    f"classes, and the classes are {labels}"
                )
            labels.sort(key=lambda label: label == str(positive_label))
        return cls(labels, threshold)

    def fit_scale(self, targets: Sequence[Target]) -> Task:
        """Return the task with, for regression, the scale of ``targets``."""
        if self.labels:
            return self
        values = _parse_numbers(targets)
        return Task(mean=values.mean().item(), std=values.std().item())

    @property
    def config(self) -> dict[str, Any]:
        """The constructor arguments, without default calibration fields."""
        return {
            name: value
            for name, value in asdict(self).items()
            if name not in CALIBRATION_FIELDS or value != getattr(Task, name)
        }

    def remove_calibration(self) -> Task:
        """Return the uncalibrated task, for use with a different head."""
        threshold = self.threshold if self.gain == 1 else Task.threshold
        return replace(self, threshold=threshold, gain=1.0, shift=0.0)

    def apply_calibration(self, outputs: torch.Tensor) -> torch.Tensor:
        """Return the calibrated logits or standard scores for ``outputs``."""
        shift = outputs.new_tensor([self.shift])
        return outputs * self.gain + F.pad(shift, (self.output_count - 1, 0))

    def decode_values(self, outputs: torch.Tensor) -> torch.Tensor:
        """Convert regression ``outputs`` to the units of the targets."""
        values = self.apply_calibration(outputs) * self.std + self.mean
        return values.clamp(*self.limits) if self.limits else values

    def has_target(self, target: Target) -> bool:
        """Return whether ``target`` is a known class; True for regression."""
        return not self.labels or str(target) in self.labels

    @property
    def score_names(self) -> list[str]:
        """The keys of ``Result.scores``: the labels, or ``["value"]``."""
        return list(self.labels) or ["value"]

    @property
    def output_count(self) -> int:
        """The number of outputs that a head needs."""
        return len(self.labels) or 1

    def encode_targets(self, targets: Sequence[Target]) -> torch.Tensor:
        """Return ``targets`` as one-hot rows, or rows of one standard score."""
        if not self.labels:
            values = _parse_numbers(targets)
            return ((values - self.mean) / self.std).unsqueeze(1)
        if unknown := sorted(set(map(str, targets)) - set(self.labels)):
            raise CorpusError(f"no training speech has the labels {unknown}")
        index_by_label = {label: i for i, label in enumerate(self.labels)}
        indices = [index_by_label[str(target)] for target in targets]
        return torch.eye(self.output_count)[indices]

    def compute_loss(
        self,
        outputs: torch.Tensor,
        targets: torch.Tensor,
        class_weights: torch.Tensor | None = None,
        label_smoothing: float = 0.0,
    ) -> torch.Tensor:
        """Return the mean cross-entropy or squared error of ``outputs``."""
        if not self.labels:
            return F.mse_loss(outputs, targets)
        return F.cross_entropy(
            outputs, targets, class_weights, label_smoothing=label_smoothing
        )

    def create_result(
        self, outputs: torch.Tensor, windows: int, protected: bool
    ) -> Result:
        """Return the result for ``outputs``; no speech if ``windows`` is 0."""
        if not windows:
            scores = dict.fromkeys(self.labels, 1 / self.output_count)
            return Result(NO_SPEECH, scores, windows, protected)
        values = self._compute_scores(outputs).flatten().tolist()
        scores = dict(zip(self.score_names, values, strict=True))
        if not self.labels:
            return Result(scores["value"], scores, windows, protected)
        label = choose_label(scores, self.threshold)
        return Result(label, scores, windows, protected)

    def compute_intervals(
        self, outputs: torch.Tensor, output_bounds: torch.Tensor
    ) -> Intervals:
        """Return each score's interval, widened to contain that of ``outputs``.

        ``output_bounds`` has shape [2, width, outputs]: the outputs that
        minimise and maximise each score.
        """
        bounds = self._compute_scores(output_bounds)
        bounds = bounds.diagonal(0, 1, 2) if self.labels else bounds[:, -1]
        scores = torch.cat([bounds, self._compute_scores(outputs)[None]])
        lows, highs = scores.amin(0).tolist(), scores.amax(0).tolist()
        intervals = zip(lows, highs, strict=True)
        return dict(zip(self.score_names, intervals, strict=True))

    def _compute_scores(self, outputs: torch.Tensor) -> torch.Tensor:
        """Return the float64 probabilities or values for ``outputs``."""
        if self.labels:
            return self.apply_calibration(outputs.double()).softmax(-1)
        return self.decode_values(outputs.double())


def has_speaker_level_labels(pair_count: int, speaker_count: int) -> bool:
    """Return whether most speakers have a single target.

    ``pair_count`` is the number of distinct (speaker, target) pairs.
    """
    return pair_count < 1.5 * speaker_count


def compute_class_weights(counts: torch.Tensor) -> torch.Tensor:
    """Return weights that balance the classes with non-zero ``counts``.

    Example
    -------
    >>> compute_class_weights(torch.tensor([6.0, 2.0])).tolist()[1]
    2.0
    """
    is_present = counts > 0
    return counts.sum().item() / is_present.sum() / counts.where(is_present, 1)


def _parse_numbers(targets: Sequence[Target]) -> torch.Tensor:
    """Return ``targets`` as a tensor; raise ``CorpusError`` unless finite."""
    for target in targets:
        try:
            is_finite = math.isfinite(float(target))
        except ValueError:
            is_finite = False
        if not is_finite:
            raise CorpusError(
                f"regression needs finite numbers as targets, got {target!r}"
            )
    return torch.tensor([float(target) for target in targets])
