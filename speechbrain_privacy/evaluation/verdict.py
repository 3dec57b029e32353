"""Derive the verdict, including the confounding check, from test results."""

from typing import Any

from speechbrain_privacy.formats.results import (
    BETTER_THAN_CHANCE,
    CONFOUNDED,
    NOT_TESTED,
)

Results = dict[str, Any]
"""The contents of ``results.json``."""
BACKGROUND_BASELINE = "length_and_background"
# For each metric of that baseline: the value from which it alone nearly
# determines the label, and the lower confidence limit from which it is a
# substantial predictor.
_CONFOUNDING_THRESHOLDS = {
    "auc": (0.9, 0.7),
    "ccc": (0.8, 0.4),
    "correlation": (0.8, 0.4),
}
# The baseline matches the model if
# 1 - baseline <= _MATCH_RATIO * (1 - model) + _MATCH_TOLERANCE.
_MATCH_RATIO = 1.25
_MATCH_TOLERANCE = 0.01


def get_verdict(results: Results) -> str:
    """Return the verdict of ``results``, after the confounding check.

    Files of release 0.2.0 store a confounded model as better than chance.

    Example
    -------
    >>> get_verdict({})
    'not tested'
    """
    verdict = results.get("verdict", NOT_TESTED)
    if verdict == BETTER_THAN_CHANCE and (
        is_explained_by_conditions(results) or find_confounded_metric(results)
    ):
        return CONFOUNDED
    return verdict


def is_explained_by_conditions(results: Results) -> bool:
    """Return whether the test fails within sites that predict the label."""
    within = results.get("within_conditions")
    return within is not None and within["verdict"] != BETTER_THAN_CHANCE


def get_background_results(results: Results) -> Results:
    """Return the results in which to check the background baseline.

    The background is expected to identify the site, so after an adjustment for
    sites, only what it predicts within them is a sign of confounding.
    """
    within = results.get("within_conditions", {})
    return results | within if within.get("is_controlled") else results


def get_audio_kind(results: Results) -> str:
    """Return the predictor that the verdict tests: "clear" or "protected"."""
    return "clear" if "clear" in results else "protected"


def find_confounded_metric(results: Results) -> str | None:
    """Return the background baseline's highest metric that shows confounding.

    Two of three criteria must hold, because each one alone also occurs in
    small or acted corpora that were recorded in a single room.
    """
    results = get_background_results(results)
    baseline = results.get(BACKGROUND_BASELINE, {})
    intervals = results.get("intervals", {}).get(BACKGROUND_BASELINE, {})
    has_speaker_labels = results.get(
        "speaker_level_labels", results.get("unit") == "participant"
    )
    adjusted_verdict = results.get("voice_adds", {}).get(BACKGROUND_BASELINE)
    for name, value in sorted(baseline.items(), key=lambda item: -item[1]):
        metric, _, label = name.partition("_")
        if metric not in _CONFOUNDING_THRESHOLDS:
            continue
        lower_limit = intervals.get(name, [value])[0]
        if label and lower_limit <= 0.5:  # The class has too few speakers.
            continue
        min_value, min_lower_limit = _CONFOUNDING_THRESHOLDS[metric]
        model_value = results.get(get_audio_kind(results), {}).get(name, 1)
        max_error = _MATCH_RATIO * (1 - model_value) + _MATCH_TOLERANCE
        criteria = (
            has_speaker_labels and value >= min_value,
            lower_limit >= min_lower_limit,
            1 - value <= max_error and adjusted_verdict != BETTER_THAN_CHANCE,
        )
        if sum(criteria) >= 2:
            return name
    return None
