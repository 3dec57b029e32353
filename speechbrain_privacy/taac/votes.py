"""The default noise: a recording's votes, plus random votes.

A recording distributes a fixed number of votes over the labels. The random
votes are a uniformly sampled weak composition, so all tallies that an input can
produce are equally likely. The maximal leakage (Issa, Wagner and Kamath, 2020)
is therefore the number of tallies divided by the number of compositions.
"""

import math
import secrets
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
import torch

from speechbrain_privacy.formats.noise_strength import DEFAULT_STRENGTH
from speechbrain_privacy.formats.payloads import MODEL_VOTE_COUNT
from speechbrain_privacy.learning.randomness import RandomSource
from speechbrain_privacy.taac.noise import Noise, sample_strengths
from speechbrain_privacy.utils.errors import PrivacyError

_MAX_SPARE_BITS = 8
_INTERVAL_ALPHA = 0.05


class LeakageBound(NamedTuple):
    """The maximal leakage of one tally of speech, for any attacker."""

    bits: float
    factor: float
    """The maximum gain in the probability of a correct guess, as a factor."""

    def compute_file_factor(self, size_class_count: int = 1) -> float:
        """Return the factor for a file, including the case of no speech.

        Arguments
        ---------
        size_class_count : int
            The number of possible seal sizes; 1 if the seal is detached.

        Example
        -------
        >>> LeakageBound(bits=2.0, factor=4.0).compute_file_factor(3)
        15.0
        """
        return (self.factor + 1) * size_class_count


class Votes(Noise):
    """Release one noisy tally per recording.

    Arguments
    ---------
    spare_bits : float
        The leakage allowed at strength 10, in bits beyond that of the label.
        The number of random votes is proportional to the strength.

    Example
    -------
    >>> round(Votes(spare_bits=1).compute_leakage(2, strength=10).bits, 2)
    1.99
    """

    releases_tally = True

    def __init__(self, spare_bits: float) -> None:
        super().__init__()
        if not 0 <= spare_bits <= _MAX_SPARE_BITS:
            raise PrivacyError(
                f"spare_bits must be from 0 to {_MAX_SPARE_BITS}, "
                f"got {spare_bits}"
            )
        self.spare_bits = spare_bits

    def count_random_votes(self, width: int, strength: float) -> int:
        """Return the random vote count for ``width`` labels at ``strength``."""
        return math.ceil(MODEL_VOTE_COUNT * self._get_ratio(width) * strength)

    def forward(self, codes: torch.Tensor, strength: float) -> torch.Tensor:
        """Return the tally for the [1, width] vote fractions in ``codes``."""
        votes = quantize_probabilities(codes[0].tolist(), MODEL_VOTE_COUNT)
        random_count = self.count_random_votes(len(votes), strength)
        random_votes = sample_composition(random_count, len(votes))
        return torch.from_numpy(np.add([votes], random_votes))

    def compute_leakage(self, width: int, strength: float) -> LeakageBound:
        """Return the maximal leakage of one tally over ``width`` labels."""
        random_count = self.count_random_votes(width, strength)
        tally_count = count_compositions(MODEL_VOTE_COUNT + random_count, width)
        factor = tally_count / count_compositions(random_count, width)
        return LeakageBound(math.log2(factor), factor)

    def size(self, rows: int, strength: float) -> float:
        """Return the ratio of random to model votes for ``rows`` labels."""
        return self.count_random_votes(rows, strength) / MODEL_VOTE_COUNT

    def simulate(
        self, codes: torch.Tensor, random: RandomSource
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Add centred random votes to ``codes``, at random strengths."""
        batch_size, width = codes.shape
        strengths = sample_strengths(random.uniform(batch_size, 1))
        ratios = self._get_ratio(width) * strengths
        exponentials = -random.uniform(batch_size, width).clamp(min=1e-30).log()
        fractions = exponentials / exponentials.sum(1, keepdim=True)
        noise = ratios * (fractions - 1 / width)
        return codes + noise.to(codes), ratios.to(codes)

    def _get_ratio(self, width: int) -> float:
        """Return the ratio of random to model votes per unit of strength."""
        factor = width * 2**self.spare_bits
        return 1 / math.expm1(math.log(factor) / (width - 1)) / DEFAULT_STRENGTH


def quantize_probabilities(fractions: Sequence[float], total: int) -> list[int]:
    """Round ``fractions``, even invalid ones, to counts that sum to ``total``.

    Example
    -------
    >>> quantize_probabilities([0.26, float("nan"), 7.0], 10)
    [3, 0, 7]
    """
    sums = accumulate(value if value > 0 else 0 for value in fractions[:-1])
    boundaries = [0, *(round(total * min(value, 1)) for value in sums), total]
    return [high - low for low, high in pairwise(boundaries)]


def sample_composition(total: int, width: int) -> list[int]:
    """Return ``width`` counts that sum to ``total``, uniformly and securely."""
    slot_count = total + width - 1
    bars = sorted(secrets.SystemRandom().sample(range(slot_count), width - 1))
    return [high - low - 1 for low, high in pairwise([-1, *bars, slot_count])]


def count_compositions(total: int, width: int) -> int:
    """Return how many lists of ``width`` counts sum to ``total``."""
    return math.comb(total + width - 1, width - 1)


def compute_fraction_bounds(
    code: torch.Tensor, noise_ratio: float
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return lower and upper bounds on the clean fractions behind ``code``.

    They are exact for two labels, and 95% confidence bounds for more.
    """
    width = len(code)
    upper = code + noise_ratio / width
    quantile = 1 if width == 2 else 1 - _INTERVAL_ALPHA ** (1 / (width - 1))
    lower = (upper - noise_ratio * quantile).clamp(max=1) - 1 / MODEL_VOTE_COUNT
    return lower.clamp(min=0), (upper + 1 / MODEL_VOTE_COUNT).clamp(max=1)
