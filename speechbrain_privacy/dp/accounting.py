"""Calibrate noise to a privacy budget, and compute the budget spent."""

import json
import logging
import math
import warnings
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from scipy.optimize import brentq

from speechbrain_privacy.utils.files import write_text

History = Sequence[Sequence[float]]
"""Opacus's entries of (noise multiplier, sample rate, step count)."""
STATISTIC_COUNT = 3  # The class counts, the feature mean and the code scale.
_STATISTIC_FRACTION = 0.04  # Of the gradient steps' Renyi budget.
# Integer orders are much faster to compute, and any order gives a valid bound.
_RENYI_ORDERS = [*range(2, 13), 14, 16, 20, 24, 32, 48, 64, 96, 128]


class NoiseMultipliers(NamedTuple):
    """The noise multipliers for a gradient step and for a statistic."""

    step: float
    statistic: float


def create_accountant(history: History) -> Any:
    """Return an Opacus ``RDPAccountant`` that has spent ``history``."""
    # The import takes a second, and reconfigures the root logger.
    root_logger = logging.getLogger()
    handlers, level = root_logger.handlers[:], root_logger.level
    from opacus.accountants import RDPAccountant

    root_logger.handlers[:] = handlers
    root_logger.setLevel(level)
    accountant = RDPAccountant()
    accountant.history = [tuple(entry) for entry in history]
    return accountant


def get_epsilon(history: History, delta: float) -> float:
    """Return the epsilon that ``history`` spends at ``delta``.

    Example
    -------
    >>> round(get_epsilon([(5.0, 0.5, 70)], 1e-5), 1)
    4.0
    """
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Optimal order")
        return create_accountant(history).get_epsilon(delta, _RENYI_ORDERS)


@cache
def get_noise_multipliers(
    epsilon: float,
    delta: float,
    sample_rate: float,
    steps: int,
    statistic_count: int = STATISTIC_COUNT,
) -> NoiseMultipliers:
    """Return the smallest multipliers that meet ``epsilon`` and ``delta``."""

    def create_multipliers(log_multiplier: float) -> NoiseMultipliers:
        step = math.exp(log_multiplier)
        ratio = sample_rate * math.sqrt(_STATISTIC_FRACTION * steps)
        return NoiseMultipliers(step, step / ratio)

    def compute_log_excess(log_multiplier: float) -> float:
        step, statistic = create_multipliers(log_multiplier)
        history = (statistic, 1.0, statistic_count), (step, sample_rate, steps)
        return math.log(max(get_epsilon(history, delta) / epsilon, 1e-3))

    tolerance = 1e-3
    root = brentq(compute_log_excess, -4, 12, xtol=tolerance)
    return create_multipliers(root + 2 * tolerance)


def record_release(
    ledger_path: Path, model_id: str, history: History, delta: float
) -> tuple[int, float]:
    """Record ``history``; return the release count and their total epsilon.

    The models from before and after unlearning both depend on the remaining
    speakers, so their privacy losses compose.
    """
    ledger = {}
    if ledger_path.exists():
        ledger = json.loads(ledger_path.read_bytes())
    ledger[model_id] = history
    write_text(ledger_path, json.dumps(ledger) + "\n")
    entries = [entry for release in ledger.values() for entry in release]
    return len(ledger), get_epsilon(entries, delta)
