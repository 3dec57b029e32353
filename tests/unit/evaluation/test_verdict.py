"""The confounding check of the verdict."""

import numpy as np
import pytest
from support.predictions import (
    BINARY,
    REGRESSION,
    THREE_CLASSES,
    create_units,
)

from speechbrain_privacy.evaluation import aggregation, summary
from speechbrain_privacy.evaluation.verdict import (
    BACKGROUND_BASELINE,
    get_verdict,
)
from speechbrain_privacy.formats.results import (
    BETTER_THAN_CHANCE,
    CONFOUNDED,
    NO_BETTER_THAN_CHANCE,
    NOT_TESTED,
    TOO_FEW_SPEAKERS,
)


def summarize_two_rooms(task, values, rooms, speakers=None, voice_weight=0):
    """Summarize a model that scores ``rooms``, plus the weighted target."""
    rng = np.random.default_rng(0)
    signal = values if task.labels else values / 6
    outputs = 12.0 * rooms - (6 if task.labels else -6)
    if task == THREE_CLASSES:
        outputs, signal = np.outer(outputs, [0, 0, 1]), np.eye(3)[values]
    units = create_units(
        task,
        values,
        speakers,
        clear=rng.normal(outputs + voice_weight * signal),
        baseline=0 * outputs,
        length_and_background=rng.normal(outputs),
    )
    metadata = {"unit": "participant" if speakers is None else "recording"}
    return metadata | aggregation.summarize_units(task, units, True)


@pytest.mark.parametrize(
    ("task", "period", "room_threshold", "speakers"),
    [
        (BINARY, 2, 1, None),
        (THREE_CLASSES, 3, 2, None),
        (REGRESSION, 24, 12, None),
        (BINARY, 2, 1, np.arange(72) // 6),  # Each speaker has both labels.
        (BINARY, 2, 1, np.arange(72) % 24),  # Each speaker has one label.
    ],
)
def test_label_dependent_room_makes_verdict_confounded(
    task, period, room_threshold, speakers
):
    values = np.arange(72) % period
    results = summarize_two_rooms(
        task, values, values >= room_threshold, speakers
    )
    assert results["verdict"] == get_verdict(results) == CONFOUNDED
    (paragraph,) = summary.format_verdict(results)
    assert paragraph.startswith("Verdict: confounded.")
    assert "learned the recording conditions" in paragraph
    assert ("for the label c" in paragraph) == (task == THREE_CLASSES)

    rooms = np.random.default_rng(1).random(72) < 0.5
    results = summarize_two_rooms(task, values, rooms, speakers, 40)
    assert results["verdict"] == BETTER_THAN_CHANCE


@pytest.mark.parametrize(
    ("unit", "model_auc", "auc", "lower_limit", "adjusted", "is_confounded"),
    [
        ("participant", 1.0, 1.0, 0.48, TOO_FEW_SPEAKERS, True),
        ("participant", 0.99, 0.92, 0.85, BETTER_THAN_CHANCE, True),
        ("participant", 0.85, 0.86, 0.75, NO_BETTER_THAN_CHANCE, True),
        ("recording", 0.89, 0.87, 0.8, NO_BETTER_THAN_CHANCE, True),
        # Measured on SVD with 30, 83 and all speakers, and on EmoDB.
        ("participant", 0.98, 0.9, 0.67, NO_BETTER_THAN_CHANCE, False),
        ("participant", 0.77, 0.77, 0.65, NO_BETTER_THAN_CHANCE, False),
        ("participant", 0.9, 0.76, 0.73, BETTER_THAN_CHANCE, False),
        ("recording", 1.0, 0.97, 0.85, NO_BETTER_THAN_CHANCE, False),
    ],
)
def test_get_verdict_applies_confounding_check_to_stored_results(
    unit, model_auc, auc, lower_limit, adjusted, is_confounded
):
    """Files of release 0.2.0 store a confounded model as better than chance."""
    results = {
        "verdict": BETTER_THAN_CHANCE,
        "unit": unit,
        "clear": {"auc": model_auc},
        BACKGROUND_BASELINE: {"auc": auc},
        "intervals": {BACKGROUND_BASELINE: {"auc": [lower_limit, 1]}},
        "voice_adds": {BACKGROUND_BASELINE: adjusted},
    }
    expected = CONFOUNDED if is_confounded else BETTER_THAN_CHANCE
    assert get_verdict(results) == expected
    results["verdict"] = TOO_FEW_SPEAKERS
    assert get_verdict(results) == TOO_FEW_SPEAKERS
    del results["verdict"]
    assert get_verdict(results) == NOT_TESTED
