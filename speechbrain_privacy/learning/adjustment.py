"""Weight training recordings so that confounders do not predict the label.

The weights depend only on the rows that they are given, so they are computed
again after a withdrawal, which keeps unlearning exact.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import log_softmax
from torch.utils.data import Sampler

from speechbrain_privacy.features.store import Example
from speechbrain_privacy.learning import confounders
from speechbrain_privacy.learning.confounders import Row
from speechbrain_privacy.tables.confounder_columns import (
    DEMOGRAPHIC_COLUMNS,
    AdjustFor,
)

_PENALTY = 0.1
# A model with more features than speakers can memorize the few with large
# weights, and fit the room to the rest. A higher penalty prevents that. For age
# and sex it would keep more of them, so it only follows the effective size.
_CONDITION_EXPONENT = 3
_MIN_TOTAL_OVERLAP = 1.5  # One exception to a confounder contributes about 2.
_MAX_WEIGHT_RATIO = 20  # Relative to the mean weight of the class.
_WEIGHT_DECIMALS = 4  # Hides rounding errors that vary with the thread count.


class Adjustment(NamedTuple):
    """The confounders that were adjusted for, and a weight by recording ID."""

    names: Sequence[str] = ()
    weights: Mapping[str, float] = {}
    """Empty without adjustment. Otherwise, each class's mean is 1."""

    @property
    def penalty_factor(self) -> float:
        """The factor for a ridge penalty, which is 1 for equal weights."""
        if not (weights := list(self.weights.values())):
            return 1.0
        design_effect = len(weights) / compute_effective_count(weights)
        is_demographic = set(self.names) <= set(DEMOGRAPHIC_COLUMNS)
        return design_effect ** (1 if is_demographic else _CONDITION_EXPONENT)

    def get_example_weights(
        self, examples: Sequence[Example]
    ) -> torch.Tensor | None:
        """Return the weight of each example's recording, if there are any."""
        if not self.weights:
            return None
        ids = (example.get_recording_id(self.weights) for example in examples)
        return torch.tensor([self.weights[key] for key in ids])


def compute_adjustment(
    adjust_for: AdjustFor, rows_by_id: Mapping[str, Row], is_regression: bool
) -> Adjustment:
    """Return overlap weights, unless no confounder predicts the label.

    A confounder that determines the label leaves nobody to compare, so it is
    dropped. The evaluation then reports it.
    """
    if not (adjust_for and rows_by_id):
        return Adjustment()
    ids = sorted(rows_by_id)
    rows = [rows_by_id[key] for key in ids]
    names = confounders.list_confounder_names(adjust_for, rows)
    classes = confounders.encode_classes(rows, is_regression)
    speaker_weights = confounders.get_speaker_weights(rows)
    columns = confounders.encode_confounders(names, rows)
    p_values = {
        c.name: confounders.compute_association(
            c.design, classes, speaker_weights
        )
        for c in columns
    }
    priors = np.average(classes, 0, speaker_weights)
    min_overlap = max(
        confounders.MIN_RELATIVE_OVERLAP * (1 - priors @ priors),
        _MIN_TOTAL_OVERLAP / speaker_weights.sum(),
    )
    while columns:
        strongest = min(columns, key=lambda column: p_values[column.name])
        if p_values[strongest.name] >= confounders.SIGNIFICANCE_LEVEL:
            break
        design = np.column_stack([column.design for column in columns])
        propensities = _fit_propensities(design, classes, speaker_weights)
        overlaps = 1 - (propensities**2).sum(1)
        if np.average(overlaps, 0, speaker_weights) >= min_overlap:
            # With two classes, this is twice the other class's propensity.
            weights = overlaps / (propensities * classes).sum(1)
            weights = _normalize_by_class(weights, classes)
            weights = np.minimum(weights, _MAX_WEIGHT_RATIO)
            weights = _normalize_by_class(weights, classes)
            weights = np.maximum(weights, 10.0**-_WEIGHT_DECIMALS)
            values = weights.round(_WEIGHT_DECIMALS).tolist()
            return Adjustment(
                [column.name for column in columns],
                dict(zip(ids, values, strict=True)),
            )
        columns = [column for column in columns if column is not strongest]
    return Adjustment()


def compute_effective_count(weights: Sequence[float]) -> float:
    """Return Kish's effective sample size.

    Example
    -------
    >>> compute_effective_count([3.0, 3.0, 0.0])
    2.0
    """
    return sum(weights) ** 2 / sum(weight**2 for weight in weights)


def sample_indices(weights: torch.Tensor) -> torch.Tensor:
    """Return ``len(weights)`` shuffled indices, by systematic resampling."""
    count = len(weights)
    edges = weights.double().cumsum(0)
    positions = (torch.arange(count) + torch.rand(()).double()) / count
    indices = torch.searchsorted(edges, positions * edges[-1])
    return indices.clamp(max=count - 1)[torch.randperm(count)]


class WeightedSampler(Sampler[int]):
    """Yields ``sample_count`` indices per epoch, from torch's generator."""

    def __init__(
        self, weights: torch.Tensor, sample_count: int | None = None
    ) -> None:
        self.weights = weights
        self.sample_count = sample_count or len(weights)

    def __len__(self) -> int:
        return self.sample_count

    def __iter__(self) -> Iterator[int]:
        indices: list[int] = []
        while len(indices) < self.sample_count:
            indices += sample_indices(self.weights).tolist()
        yield from indices[: self.sample_count]


def _normalize_by_class(weights: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Scale each class's mean weight to 1, which preserves the prevalence."""
    return weights / (classes @ (weights @ classes / classes.sum(0)))


def _fit_propensities(
    design: np.ndarray, classes: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return each class's probability, by multinomial logistic regression."""
    inputs = np.c_[design, np.ones(len(design))]
    shape = inputs.shape[1], classes.shape[1]
    penalties = np.c_[[_PENALTY] * design.shape[1] + [0]]

    def compute_loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        matrix = parameters.reshape(shape)
        log_probabilities = log_softmax(inputs @ matrix, axis=1)
        loss = -weights @ (classes * log_probabilities).sum(1)
        errors = weights[:, None] * (np.exp(log_probabilities) - classes)
        gradient = inputs.T @ errors + penalties * matrix
        return loss + (penalties * matrix**2).sum() / 2, gradient.ravel()

    start = np.zeros(shape).ravel()
    solution = minimize(compute_loss, start, jac=True, method="L-BFGS-B").x
    return np.exp(log_softmax(inputs @ solution.reshape(shape), axis=1))
