import pytest
import torch

from speechbrain_privacy.brains.scores import ScoredSplit
from speechbrain_privacy.learning.task import Task


@pytest.mark.parametrize(
    "recording_count, average_sign, expected",
    [(40, 1, "average"), (40, -1, "ensemble"), (10, 1, "ensemble")],
)
def test_average_is_selected_only_if_it_matches_the_ensemble(
    recording_count, average_sign, expected
):
    targets = {str(i): "ab"[i % 2] for i in range(recording_count)}
    ensemble = {key: torch.eye(2)[int(key) % 2] for key in targets}
    average = {key: average_sign * row for key, row in ensemble.items()}
    scores = {"average": average, "ensemble": ensemble}
    split = ScoredSplit(Task(["a", "b"]), scores)
    assert split.select_aggregation(targets) == expected
