"""Aggregate test predictions into the metrics of ``results.json``."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from speechbrain_privacy.evaluation import baselines, metrics
from speechbrain_privacy.evaluation.matching import summarize_matching
from speechbrain_privacy.evaluation.significance import (
    compute_significance,
    run_significance_test,
)
from speechbrain_privacy.evaluation.units import (
    MIN_SUBGROUP_SPEAKERS,
    EvaluationUnit,
    select_units_with_speech,
)
from speechbrain_privacy.evaluation.verdict import get_verdict
from speechbrain_privacy.formats.results import NO_SPEECH
from speechbrain_privacy.learning.task import Task, has_speaker_level_labels
from speechbrain_privacy.tables.confounder_columns import (
    CONDITION_COLUMNS,
    AdjustFor,
)

_SEX_TITLES = {"f": "Women", "m": "Men"}
_AGE_BANDS = {
    "Under 25": (0, 25),
    "25 to 39": (25, 40),
    "40 and over": (40, math.inf),
}
_OLDER_AGE_BANDS = {"40 to 59": (40, 60), "60 and over": (60, math.inf)}
Subgroups = dict[str, list[EvaluationUnit]]


def summarize_units(
    task: Task,
    units: Sequence[EvaluationUnit],
    is_speaker_disjoint: bool,
    adjust_for: AdjustFor = (),
    controlled_names: Collection[str] = (),
) -> dict[str, Any]:
    """Return the metrics of ``units``: overall, by group, fold and corpus.

    The verdict and the matched metrics, which also match on ``adjust_for``, are
    included only if the split ``is_speaker_disjoint``. ``controlled_names`` are
    the columns whose relation to these labels the model cannot have learned.
    """
    predictor = next(iter(units[0].predictions))
    results = score_units(task, units)
    if task.labels:
        results["confusion"] = {
            name: _count_confusions(task, units, name)
            for name in ("clear", "protected")
            if name in results
        }
    if is_speaker_disjoint:
        label_count = len({(unit.speaker, unit.target) for unit in units})
        results["speaker_level_labels"] = has_speaker_level_labels(
            label_count, results["speakers"]
        )
        results |= run_significance_test(task, units, predictor)._asdict()
        results |= summarize_matching(task, units, adjust_for)
        if within := results.get("within_conditions"):
            names = set(within["matched_on"])
            within["is_controlled"] = names.issubset(controlled_names)
        results["voice_adds"] = {
            name: compute_significance(task, units, predictor, name)
            for name in baselines.BASELINES
            if name in results
        }
        results["verdict"] = get_verdict(results)
    results["groups"] = {
        title: score_units(task, subgroup, [predictor])
        for title, subgroup in (
            _group_by_site(units) | _group_by_sex_and_age(units)
        ).items()
    }
    folds, corpora = defaultdict(list), defaultdict(list)
    for unit in units:
        folds[unit.fold].append(unit)
        corpora[unit.get_column("corpus")].append(unit)
    if len(folds) > 1:
        results["folds"] = [
            {"fold": fold} | score_units(task, folds[fold], [])
            for fold in sorted(folds)
        ]
    if None not in corpora:
        results["corpora"] = [
            {"corpus": name} | score_units(task, corpus_units)
            for name, corpus_units in corpora.items()
        ]
    return results


def score_units(
    task: Task,
    units: Sequence[EvaluationUnit],
    interval_predictors: Sequence[str] | None = None,
) -> dict[str, Any]:
    """Return the counts of ``units``, and the metrics of every predictor.

    Confidence intervals cover ``interval_predictors``; by default, all.
    """
    targets = [unit.target for unit in units]
    speakers = [unit.speaker for unit in units]
    label_counts = Counter(map(str, targets))
    silent_counts = Counter(str(u.target) for u in units if not u.has_speech)
    results: dict[str, Any] = {
        "recordings": sum(len(unit.rows) for unit in units),
        "speakers": len(set(speakers)),
        "counts": {label: label_counts[label] for label in task.labels},
        "no_speech": silent_counts.total(),
        "no_speech_counts": {name: silent_counts[name] for name in task.labels},
    }
    intervals = {}
    for name in units[0].predictions:
        predictions = [unit.predictions[name] for unit in units]
        results[name] = metrics.compute_metrics(task, predictions, targets)
        if interval_predictors is None or name in interval_predictors:
            intervals[name] = metrics.compute_intervals(
                task, predictions, targets, speakers
            )
    return results | {"intervals": intervals}


def _count_confusions(
    task: Task, units: Sequence[EvaluationUnit], predictor: str
) -> list[list[int]]:
    """Return [true, predicted] counts. The last column is ``no_speech``."""
    counts = Counter(
        (str(u.target), u.predictions[predictor].label) for u in units
    )
    columns = [*task.labels, NO_SPEECH]
    return [[counts[row, column] for column in columns] for row in task.labels]


def _group_by_site(units: Sequence[EvaluationUnit]) -> Subgroups:
    """Group by one condition column: two could be differenced."""
    for name in CONDITION_COLUMNS:
        subgroups = defaultdict(list)
        for unit in units:
            if value := unit.get_column(name):
                subgroups[f"{name.title()}: {value}"].append(unit)
        if len(subgroups) > 1:
            return _suppress_small_subgroups(
                units, dict(sorted(subgroups.items()))
            )
    return {}


def _group_by_sex_and_age(units: Sequence[EvaluationUnit]) -> Subgroups:
    by_sex = {
        title: [unit for unit in units if unit.get_column("sex") == sex]
        for sex, title in _SEX_TITLES.items()
    }
    by_age = _group_by_age(units, _AGE_BANDS)
    by_age |= _group_by_age(by_age.get("40 and over", []), _OLDER_AGE_BANDS)
    return _suppress_small_subgroups(units, by_sex) | by_age


def _group_by_age(
    units: Sequence[EvaluationUnit], bands: Mapping[str, Sequence[float]]
) -> Subgroups:
    units_with_age = [u for u in units if u.get_column("age") is not None]
    subgroups = {
        title: [u for u in units_with_age if low <= u.get_column("age") < high]
        for title, (low, high) in bands.items()
    }
    return _suppress_small_subgroups(units, subgroups)


def _suppress_small_subgroups(
    units: Sequence[EvaluationUnit], subgroups: Subgroups
) -> Subgroups:
    """Drop small ``subgroups``, and one more if differencing reveals them."""
    # Some metrics cover all units, and the others only those with speech.
    sizes = {
        title: len({unit.speaker for unit in select_units_with_speech(members)})
        for title, members in subgroups.items()
    }
    titles = [t for t, size in sizes.items() if size >= MIN_SUBGROUP_SPEAKERS]
    reported_speakers = {u.speaker for t in titles for u in subgroups[t]}
    remainder_sizes = (
        len({unit.speaker for unit in subset} - reported_speakers)
        for subset in (units, select_units_with_speech(units))
    )
    if titles and any(0 < n < MIN_SUBGROUP_SPEAKERS for n in remainder_sizes):
        titles.remove(min(titles, key=lambda title: sizes[title]))
    return {title: subgroups[title] for title in titles}
