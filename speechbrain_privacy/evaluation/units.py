"""Evaluation units: the recordings or speakers that metrics average over."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from speechbrain_privacy.formats.results import (
    NO_SPEECH,
    Result,
    Target,
    pool_results,
)
from speechbrain_privacy.learning.confounders import Row

# Model cards are public, and a smaller subgroup could be re-identified.
MIN_SUBGROUP_SPEAKERS = 5


class EvaluationUnit(NamedTuple):
    """One recording, or all recordings of a speaker who has a single label."""

    rows: Sequence[Row]
    predictions: dict[str, Result]
    """Keyed by predictor: "clear", "protected", or the name of a baseline."""
    fold: int = 0

    @property
    def speaker(self) -> str:
        """The speaker ID."""
        return self.rows[0]["speaker"]

    @property
    def target(self) -> Target:
        """The true label."""
        return self.rows[0]["label"]

    @property
    def has_speech(self) -> bool:
        """Whether all predictors have scores, so that they can be compared."""
        return all(r.label != NO_SPEECH for r in self.predictions.values())

    def get_column(self, name: str) -> Any:
        """Return the first value of column ``name`` in ``rows``, or None."""
        return next((row[name] for row in self.rows if name in row), None)


def pool_by_speaker(
    units: Sequence[EvaluationUnit], threshold: float
) -> list[EvaluationUnit]:
    """Merge each speaker's ``units`` into one, with pooled predictions."""
    units_by_speaker = defaultdict(list)
    for unit in units:
        units_by_speaker[unit.speaker].append(unit)
    pooled_units = []
    for group in units_by_speaker.values():
        rows = [row for unit in group for row in unit.rows]
        predictions = {
            name: pool_results([u.predictions[name] for u in group], threshold)
            for name in group[0].predictions
        }
        pooled_units.append(EvaluationUnit(rows, predictions, group[0].fold))
    return pooled_units


def select_units_with_speech(
    units: Sequence[EvaluationUnit],
) -> list[EvaluationUnit]:
    """Return the ``units`` that contain speech, and therefore have scores."""
    return [unit for unit in units if unit.has_speech]


def get_scores(units: Sequence[EvaluationUnit], predictor: str) -> np.ndarray:
    """Return the [units, outputs] scores of ``predictor``."""
    return np.array(
        [list(u.predictions[predictor].scores.values()) for u in units]
    )
