"""Decoded scores are monotonic in the votes, for any stored weights."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from speechbrain_privacy.bundles import bundle
from speechbrain_privacy.taac.vote_codec import VoteCodec

WEIGHT_STRATEGY = st.floats(-8, 8, width=32)


def create_codec(output_count, weights):
    codec = VoteCodec(output_count).double().requires_grad_(False)
    size = codec.weight.numel()
    codec.weight.copy_(torch.tensor(weights[:size]).view_as(codec.weight))
    return codec


def compute_score_curve(codec, noise_ratio):
    """Return the positive logit for every tally of two labels, in order."""
    votes = torch.linspace(0, 1 + noise_ratio, 101).double() - noise_ratio / 2
    codes = torch.stack([1 - votes, votes], dim=1)
    outputs = codec(codec.compute_evidence(codes, torch.tensor(noise_ratio)))
    if codec.out_features == 1:
        return outputs[:, 0]
    return outputs[:, 1] - outputs[:, 0]


@pytest.mark.parametrize("output_count", [1, 2])
@given(st.lists(WEIGHT_STRATEGY, min_size=4, max_size=4), st.floats(0.1, 1))
def test_score_is_monotonic_for_any_weights(output_count, weights, noise_ratio):
    curve = compute_score_curve(
        create_codec(output_count, weights), noise_ratio
    )
    assert curve.diff().min() > -1e-9


def test_weight_repair_restores_monotonicity_and_preserves_tie_score():
    codec = create_codec(2, [1.5, 0.5, -1.5, -0.5])
    curve = compute_score_curve(codec, 1 / 3)
    assert curve.diff().min() > 0
    tie_score = -4 * np.log(0.53) + codec.bias.diff().item()
    assert curve[50].item() == pytest.approx(tie_score)


@given(st.lists(WEIGHT_STRATEGY, min_size=9, max_size=9), st.integers(0, 2))
def test_multiclass_score_is_monotonic_in_its_evidence(weights, index):
    codec = create_codec(3, weights)
    evidence = torch.full((11, 3), 0.2).double()
    evidence[:, index] = torch.linspace(0, 1, 11)
    assert codec(evidence).softmax(1)[:, index].diff().min() > -1e-9


@pytest.mark.parametrize("name", ["emotion", "base", "fast"])
def test_weight_repair_preserves_shipped_weights(name):
    weight = bundle.load_bundle(name).weights["vpm.protected.weight"]
    codec = create_codec(len(weight), weight.flatten().tolist())
    outputs = codec(torch.eye(len(weight)).double()) - codec.bias
    assert torch.allclose(outputs.T, weight.double())
