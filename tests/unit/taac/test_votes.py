"""The vote mechanism's distribution and its leakage bound."""

import itertools
import math
import secrets
from collections import Counter

import numpy as np
import pytest
import torch

from speechbrain_privacy.formats.payloads import MODEL_VOTE_COUNT
from speechbrain_privacy.learning.randomness import SEEDED
from speechbrain_privacy.taac import votes
from speechbrain_privacy.taac.votes import Votes


@pytest.mark.parametrize(
    "model_count, random_count, width", [(4, 5, 3), (6, 2, 2), (3, 4, 4)]
)
def test_compute_leakage_matches_brute_force(
    monkeypatch, model_count, random_count, width
):
    """Enumerate every random sample, for valid and invalid vote fractions."""
    monkeypatch.setattr(votes, "MODEL_VOTE_COUNT", model_count)
    monkeypatch.setattr(Votes, "count_random_votes", lambda *_: random_count)
    slots = range(random_count + width - 1)
    samples = list(itertools.combinations(slots, width - 1))
    sample_cycle = itertools.cycle(samples)
    monkeypatch.setattr(
        secrets.SystemRandom, "sample", lambda *_: next(sample_cycle)
    )
    edge_values = [0.123, -3, math.inf, math.nan]
    values = [*np.linspace(0, 1, model_count + 1), *edge_values]
    noise = Votes(1)
    max_counts = Counter()
    for fractions in itertools.product(values, repeat=width - 1):
        code = torch.tensor([[*fractions, 0.5]])
        tallies = (tuple(noise(code, 10)[0].tolist()) for _ in samples)
        max_counts |= Counter(tallies)
    factor = max_counts.total() / len(samples)
    expected = math.log2(factor), factor
    assert noise.compute_leakage(width, 10) == pytest.approx(expected)


def test_sample_composition_is_uniform():
    samples = (tuple(votes.sample_composition(3, 3)) for _ in range(20_000))
    counts = Counter(samples)
    assert len(counts) == 10
    assert set(map(sum, counts)) == {3}
    assert all(abs(count - 2000) < 250 for count in counts.values())


@pytest.mark.parametrize("width", [2, 3, 6, 1000])
def test_leakage_decreases_strictly_with_strength(width):
    bits = {s: Votes(1).compute_leakage(width, s).bits for s in range(5, 26)}
    assert all(a > b for a, b in itertools.pairwise(bits.values()))
    assert 0 < math.log2(width) + 1 - bits[10] < 0.1


def test_simulate_matches_distribution_of_released_tallies():
    def sample_at_minimum_strength(row_count, column_count):
        if column_count == 1:  # The column that selects the strength.
            return torch.zeros(row_count, 1)
        return torch.rand(row_count, column_count)

    noise = Votes(1)
    code = torch.tensor([[0.7, 0.2, 0.1]])
    noise_ratio = noise.size(3, 5)
    tallies = torch.cat([noise(code, 5) for _ in range(4000)])
    released = tallies / MODEL_VOTE_COUNT - noise_ratio / 3
    random = SEEDED._replace(uniform=sample_at_minimum_strength)
    simulated, noise_ratios = noise.simulate(code.repeat(4000, 1), random)
    assert noise_ratios[0].item() == pytest.approx(noise_ratio, rel=0.01)
    levels = torch.tensor([0.25, 0.5, 0.75])
    expected = released.quantile(levels, 0)
    assert torch.allclose(expected, simulated.quantile(levels, 0), atol=0.03)
