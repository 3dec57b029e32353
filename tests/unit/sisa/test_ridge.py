"""The ridge head's sufficient statistics and closed-form solution."""

import numpy as np
import pytest
import safetensors.torch
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

from speechbrain_privacy.sisa.ridge import SufficientStatistics


def fit_head(rows, targets, penalty, is_classification):
    sums = SufficientStatistics({})
    sums.add_rows(rows, targets, sign=1)
    return sums.compute_weights(penalty, is_classification)


def standardize_rows(rows, state):
    return (rows - state["inputs.mean"]) / state["inputs.std"]


def test_regression_weights_match_scikit_learn():
    torch.manual_seed(0)
    rows = (torch.randn(400, 150) * 512).round() / 512 + 2
    targets = rows[:, :1] * 3 + torch.randn(400, 1)
    state = fit_head(rows, targets, penalty=0.5, is_classification=False)
    scores = standardize_rows(rows, state)
    expected = Ridge(0.5 * 400).fit(scores, targets[:, 0])
    assert np.allclose(state["head.weight"][0], expected.coef_, atol=1e-4)
    assert np.allclose(state["head.bias"], expected.intercept_, atol=1e-4)


def test_classification_uses_uniform_priors_for_imbalanced_classes():
    torch.manual_seed(0)
    labels = (torch.rand(20000) < 0.05).long()
    rows = torch.randn(20000, 1) + 2 * labels[:, None]
    targets = torch.eye(2)[labels]
    state = fit_head(rows, targets, penalty=1e-3, is_classification=True)
    scores = standardize_rows(torch.tensor([[1.0], [2.0]]), state)
    logits = scores @ state["head.weight"].T + state["head.bias"]
    assert logits.diff().flatten().tolist() == pytest.approx([0, 2], abs=0.15)


@given(
    feature_count=st.sampled_from([1, 7, 577]),  # 577 needs two blocks.
    row_counts=st.lists(st.integers(1, 9), min_size=2, max_size=5),
    scale=st.sampled_from([1e-3, 1, 100]),
    data=st.data(),
)
def test_subtracting_speakers_is_bit_exact(
    feature_count, row_counts, scale, data
):
    def add_speaker(sums, rows, sign):
        sums.add_rows(rows[:, 2:], rows[:, :2], sign)

    generator = torch.Generator().manual_seed(data.draw(st.integers(0, 999)))
    speaker_rows = [
        scale * torch.randn(row_count, feature_count + 2, generator=generator)
        for row_count in row_counts
    ]
    removed_count = data.draw(st.integers(1, len(speaker_rows) - 1))
    actual, expected = SufficientStatistics({}), SufficientStatistics({})
    for rows in data.draw(st.permutations(speaker_rows)):
        add_speaker(actual, rows, sign=1)
    for rows in speaker_rows[:removed_count]:
        add_speaker(actual, rows, sign=-1)
    add_speaker(expected, torch.cat(speaker_rows[removed_count:]), sign=1)
    # Compare bytes, which distinguish 0.0 from -0.0.
    serialize = safetensors.torch.save
    is_identical = serialize(actual.tensors) == serialize(expected.tensors)
    assert is_identical
