"""Linear baselines on covariates: age and sex, or duration and background."""

from collections.abc import Callable, Sequence

import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import StandardScaler

from speechbrain_privacy.evaluation.units import (
    EvaluationUnit,
    select_units_with_speech,
)
from speechbrain_privacy.formats.results import Result, choose_label
from speechbrain_privacy.learning.rank_statistics import compute_speaker_weights
from speechbrain_privacy.learning.task import Task

_RIDGE_PENALTY = 5.0


def _get_age_and_sex(unit: EvaluationUnit) -> list[float]:
    age = np.nan if unit.get_column("age") is None else unit.get_column("age")
    sex = {"f": 0, "m": 1}.get(unit.get_column("sex"), np.nan)
    return [age, (age - 40) ** 2, sex]


def _get_length_and_background(unit: EvaluationUnit) -> list[float]:
    features = [row["background"] for row in unit.rows if "background" in row]
    return np.mean(features, axis=0).tolist() if features else [np.nan]


BASELINES: dict[str, Callable[[EvaluationUnit], list[float]]] = {
    "age_and_sex": _get_age_and_sex,
    "length_and_background": _get_length_and_background,
}


def build_inputs(name: str, units: Sequence[EvaluationUnit]) -> np.ndarray:
    """Return the non-constant covariates of baseline ``name``, mean-imputed."""
    covariates = np.array([BASELINES[name](unit) for unit in units], float)
    columns = [
        np.where(np.isnan(column), np.nanmean(column), column)
        for column in covariates.T
        if len(set(column[np.isfinite(column)])) > 1
    ]
    return np.reshape(columns, (len(columns), len(units))).T


def add_baselines(
    task: Task,
    constant_prediction: Result,
    train_units: Sequence[EvaluationUnit],
    test_units: Sequence[EvaluationUnit],
) -> None:
    """Fit each baseline on ``train_units``, and predict ``test_units``."""
    test_units = select_units_with_speech(test_units)
    for unit in test_units:
        unit.predictions["baseline"] = constant_prediction
    for name in BASELINES if train_units and test_units else ():
        predictions = predict_baseline(name, task, train_units, test_units)
        for unit, result in zip(test_units, predictions or [], strict=False):
            unit.predictions[name] = result


def align_predictions(units: Sequence[EvaluationUnit]) -> None:
    """Give all ``units`` the same predictors, so that comparisons are paired.

    A baseline that some fold lacks is dropped. Every baseline predicts
    ``no_speech`` where the model does.
    """
    scored_units = select_units_with_speech(units)
    names = [
        name
        for name in [*units[0].predictions, "baseline", *BASELINES]
        if all(name in unit.predictions for unit in scored_units)
        and (scored_units or name not in BASELINES)
    ]
    for unit in units:
        # A unit lacks predictions only if it has one with zero windows.
        no_speech = min(unit.predictions.values(), key=lambda p: p.windows)
        aligned = {
            name: unit.predictions.get(name, no_speech) for name in names
        }
        unit.predictions.clear()
        unit.predictions.update(aligned)


def predict_baseline(
    name: str,
    task: Task,
    train_units: Sequence[EvaluationUnit],
    test_units: Sequence[EvaluationUnit],
) -> list[Result] | None:
    """Fit baseline ``name`` to ``train_units``, and predict ``test_units``.

    Return None if it has no covariates, or if ``train_units`` lack a class.
    """
    inputs = build_inputs(name, [*train_units, *test_units])
    return predict_linear(task, inputs, train_units)


def predict_linear(
    task: Task,
    inputs: np.ndarray,
    train_units: Sequence[EvaluationUnit],
    penalty_factor: float = 1.0,
) -> list[Result] | None:
    """Fit the first rows of ``inputs`` to ``train_units``; predict the rest."""
    targets = [unit.target for unit in train_units]
    if not inputs.size or len(set(targets)) < max(len(task.labels), 2):
        return None
    train_inputs, test_inputs = np.split(inputs, [len(train_units)])
    scaler = StandardScaler()
    train_inputs = scaler.fit_transform(train_inputs)
    test_inputs = scaler.transform(test_inputs)
    _, weights = compute_speaker_weights([unit.speaker for unit in train_units])
    if task.labels:
        classes = task.encode_targets(targets).numpy().argmax(1)
        model = LogisticRegression(
            alpha=penalty_factor, class_weight="balanced", max_iter=1000
        )
        model.fit(train_inputs, classes, sample_weight=weights)
        outputs = model.predict_proba(test_inputs)
    else:
        model = Ridge(_RIDGE_PENALTY * penalty_factor)
        model.fit(train_inputs, targets, sample_weight=weights)
        outputs = model.predict(test_inputs)[:, None]
    scores = (
        dict(zip(task.score_names, row, strict=True))
        for row in outputs.tolist()
    )
    return [Result(choose_label(row, 0.5), row, 1, False) for row in scores]
