"""The system random source."""

from scipy import stats

from speechbrain_privacy.learning.randomness import system_normal


def test_system_normal_has_standard_normal_distribution():
    assert stats.kstest(system_normal(100_000), "norm").statistic < 0.012
