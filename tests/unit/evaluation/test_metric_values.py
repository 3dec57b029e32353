import pytest
import torch

from speechbrain_privacy.evaluation import metrics
from speechbrain_privacy.learning.task import Task


def test_classification_metrics_match_expected_values():
    task = Task(["a", "b"])
    outputs = torch.tensor([[1.0, 0], [1, 0], [0, 1], [0, 1]])
    results = [
        task.create_result(output, window_count, False)
        for output, window_count in zip(outputs, [1, 1, 1, 0], strict=True)
    ]
    expected = {
        "accuracy": 0.5,
        "macro_f1": 7 / 12,
        "auc": 0.75,
        # Two of three results with confidence 0.73 are correct. The fourth
        # recording has no speech.
        "ece": (3 * 0.7310586 - 2) / 3,
        "precision": 1,
        "recall": 1 / 3,
        "recall_a": 1,
        "recall_b": 1 / 3,
        "sensitivity": 1 / 3,
        "specificity": 1,
        "ppv": 1,
        "npv": 0.5,
    }
    actual = metrics.compute_metrics(task, results, ["a", "b", "b", "b"])
    assert actual == pytest.approx(expected)


def test_regression_metrics_match_expected_values():
    results = [
        Task().create_result(torch.tensor([value]), 1, False)
        for value in (2.0, 3, 4)
    ]
    actual = metrics.compute_metrics(Task(), results, [1, 2, 3])
    assert actual == pytest.approx({"mae": 1, "rmse": 1, "ccc": 4 / 7})


def test_intervals_resample_speakers_instead_of_clips():
    task = Task(["a", "b"])
    speakers = [index // 50 for index in range(500)]
    results = [
        task.create_result(torch.eye(2)[speaker % 2], 1, False)
        for speaker in speakers
    ]
    intervals = metrics.compute_intervals(task, results, ["a"] * 500, speakers)
    assert tuple(intervals["accuracy"]) == pytest.approx((0.2, 0.8), abs=0.05)
