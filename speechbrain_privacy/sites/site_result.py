"""``site.json``: the aggregates of one test, which may leave its site."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, Field, ValidationError, model_validator

from speechbrain_privacy.bundles.status import VERDICTS
from speechbrain_privacy.evaluation.summary import get_matched_metric
from speechbrain_privacy.evaluation.units import (
    MIN_SUBGROUP_SPEAKERS,
    EvaluationUnit,
    get_scores,
    select_units_with_speech,
)
from speechbrain_privacy.evaluation.verdict import Results, get_audio_kind
from speechbrain_privacy.learning.calibration import convert_to_outputs
from speechbrain_privacy.learning.task import Task
from speechbrain_privacy.utils.errors import PrivacyError
from speechbrain_privacy.utils.files import Pathlike

FORMAT_VERSION = 1
SITE_RESULT_FILE = "site.json"
_SIGNIFICANT_DIGITS = 4
Count = Annotated[int, Field(ge=0, le=10**6)]


class _Record(BaseModel, frozen=True, allow_inf_nan=False):
    """A JSON object whose numbers are finite."""


class Estimate(_Record, frozen=True):
    """A metric with its 95% interval, from ``speakers`` people."""

    value: float
    low: float
    high: float
    speakers: Annotated[Count, Field(ge=1)]


class Moments(_Record, frozen=True):
    """The distribution of a model's uncalibrated outputs in one group.

    For a class, ``mean`` has the centred logits, and ``std`` has one value for
    them all. For regression, both have the prediction and then the target.
    """

    speakers: Annotated[Count, Field(ge=MIN_SUBGROUP_SPEAKERS)]
    mean: list[float]
    std: list[Annotated[float, Field(ge=0)]]
    correlation: Annotated[float, Field(ge=-1, le=1)] = 0.0


class SiteResult(_Record, frozen=True):
    """The contents of ``site.json``."""

    format: Literal[1]
    name: str
    parts: Annotated[list[str], Field(min_length=1)]
    """The fingerprints of the trained models in the tested model."""
    unlearned: dict[str, int]
    """By the lineage of the site's own workspace, its number of withdrawals."""
    labels: list[str]
    speakers: Count
    verdict: str
    p_value: Annotated[float, Field(gt=0, le=1)] | None
    overall: Estimate | None
    matched: Estimate | None
    matched_on: list[str]
    unmatched_speakers: Count
    moments: dict[str, Moments]
    """By ``Task.score_names``. A group with too few speakers is omitted."""

    @model_validator(mode="after")
    def _validate_fields(self) -> Self:
        if self.verdict not in VERDICTS:
            raise ValueError(f"unknown verdict {self.verdict!r}")
        sizes = (len(self.labels), 1) if self.labels else (2, 2)
        for name, moments in self.moments.items():
            is_known = name in (self.labels or ["value"])
            if not is_known or (len(moments.mean), len(moments.std)) != sizes:
                raise ValueError(f"the moments of {name!r} do not match labels")
        return self


def create_site_result(
    results: Results,
    task: Task,
    units: Sequence[EvaluationUnit],
    **identity: Any,
) -> SiteResult:
    """Summarize a test. ``identity`` has the fields that it does not give."""
    predictor = get_audio_kind(results)
    matched = results.get("matched", {})
    units = select_units_with_speech(units)
    moments = _compute_moments(task, units, predictor) if units else {}
    overall = None
    if len(moments) >= min(task.output_count, 2):
        metric = "auc" if task.labels else "ccc"
        overall = _get_estimate(results, predictor, metric)
    return SiteResult(
        format=1,
        labels=list(task.labels),
        speakers=results["speakers"],
        verdict=results["verdict"],
        p_value=results.get("within_conditions", results)["p_value"],
        overall=overall,
        matched=overall
        and _get_estimate(matched, predictor, get_matched_metric(results)),
        matched_on=matched.get("matched_on", []),
        unmatched_speakers=matched.get("unmatched_speakers", 0),
        moments=moments,
        **identity,
    )


def read_site_result(source: Pathlike) -> SiteResult:
    """Read ``source``, a ``site.json`` or the output directory of evaluate."""
    path = Path(source)
    path = path / SITE_RESULT_FILE if path.is_dir() else path
    try:
        fields = json.loads(path.read_bytes())
        if fields["format"] == FORMAT_VERSION:
            return SiteResult.model_validate(fields)
    except ValidationError as error:
        details = error.errors()[0]
        location = ".".join(map(str, details["loc"])) or "the result"
        raise PrivacyError(f"{path}: {location}: {details['msg']}") from None
    except ValueError, KeyError, TypeError:
        raise PrivacyError(
            f"{path}: is not the {SITE_RESULT_FILE} that evaluate writes"
        ) from None
    raise PrivacyError(
        f"{path}: the result has format version {fields['format']}; upgrade "
        "speechbrain-privacy to read it"
    )


def _get_estimate(
    results: Results, predictor: str, metric: str
) -> Estimate | None:
    if not (
        interval := results.get("intervals", {}).get(predictor, {}).get(metric)
    ):
        return None
    value, low, high = _round_values([results[predictor][metric], *interval])
    return Estimate(
        value=value, low=low, high=high, speakers=results["speakers"]
    )


def _compute_moments(
    task: Task, units: Sequence[EvaluationUnit], predictor: str
) -> dict[str, Moments]:
    outputs = convert_to_outputs(task, get_scores(units, predictor))
    outputs[:, -1] -= task.shift
    outputs /= task.gain
    targets = np.array([unit.target for unit in units])
    speakers = np.array([unit.speaker for unit in units])
    if not task.labels:
        if (count := len(set(speakers))) < 2 * MIN_SUBGROUP_SPEAKERS:
            return {}
        values = np.c_[outputs * task.std + task.mean, targets]
        std = values.std(0)
        correlation = np.corrcoef(values.T)[0, 1] if std.all() else 0.0
        moments = Moments(
            speakers=count,
            mean=_round_values(values.mean(0)),
            std=_round_values(std),
            correlation=_round_values([correlation])[0],
        )
        return {"value": moments}
    outputs -= outputs.mean(1, keepdims=True)
    class_moments = {}
    for label in task.labels:
        mask = targets == label
        if (count := len(set(speakers[mask]))) >= MIN_SUBGROUP_SPEAKERS:
            class_moments[label] = Moments(
                speakers=count,
                mean=_round_values(outputs[mask].mean(0)),
                std=_round_values([outputs[mask].var(0).mean() ** 0.5]),
            )
    return class_moments


def _round_values(values: Any) -> list[float]:
    return [float(f"{value:.{_SIGNIFICANT_DIGITS}g}") for value in values]
