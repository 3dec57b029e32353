"""Adjust for confounders from one noisy table of counts.

The table has the same cells for every corpus, so even the presence of a column
stays private. A row's weight depends only on that row and on the noisy table.
"""

from collections.abc import Sequence

import torch
from scipy.special import chdtrc

from speechbrain_privacy.learning.confounders import (
    MIN_RELATIVE_OVERLAP,
    SIGNIFICANCE_LEVEL,
    Row,
)
from speechbrain_privacy.tables.confounder_columns import (
    CONDITION_COLUMNS,
    DEMOGRAPHIC_COLUMNS,
    AdjustFor,
)
from speechbrain_privacy.utils.hashing import hash_to_index

_AGE_BAND_EDGES = (25, 35, 45, 60)
_CONDITION_BUCKET_COUNT = 16
_BLOCK_SIZES = (len(_AGE_BAND_EDGES) + 1, 2, _CONDITION_BUCKET_COUNT)
COUNT_BOUND = len(_BLOCK_SIZES) ** 0.5
"""The L2 norm of one row's counts, which has at most one cell per block."""
_SMOOTHING_FACTOR = 2  # Pseudocounts per standard deviation of the noise.


class PrivateAdjustment:
    """The strata of ``rows``: their age band, sex and hashed other columns."""

    def __init__(self, adjust_for: AdjustFor, rows: Sequence[Row]) -> None:
        if adjust_for == "auto":
            adjust_for = (*CONDITION_COLUMNS, *DEMOGRAPHIC_COLUMNS)
        self.block_names = [
            *([n] if n in adjust_for else [] for n in DEMOGRAPHIC_COLUMNS),
            [name for name in adjust_for if name not in DEMOGRAPHIC_COLUMNS],
        ]
        self.strata = torch.tensor(list(map(self._encode_row, rows)))

    def encode_counts(self, targets: torch.Tensor) -> torch.Tensor:
        """Return each row's flattened [strata, classes] counts."""
        return (self.strata[:, :, None] * targets[:, None]).flatten(1)

    def compute_weights(
        self, counts: torch.Tensor, noise_std: float, targets: torch.Tensor
    ) -> tuple[list[str], torch.Tensor]:
        """Return the names that predict the label, and row weights up to 1.

        ``counts`` is the noisy sum of ``encode_counts``. The weights are the
        least likely class's propensity over that of the row's own class.
        """
        names: list[str] = []
        logits = torch.zeros_like(targets)
        tables = counts.view(-1, targets.shape[1]).split(_BLOCK_SIZES)
        blocks = self.strata.split(_BLOCK_SIZES, dim=1)
        for block_names, table, block in zip(
            self.block_names, tables, blocks, strict=True
        ):
            # Otherwise, the noise in the empty strata would hide the others.
            is_used = table.sum(1) > 3 * noise_std * table.shape[1] ** 0.5
            table, block = table[is_used], block[:, is_used]
            if len(table) < 2:
                continue
            totals = table.clamp(min=0).sum(0) + 1
            priors = totals / totals.sum()
            expected = table.sum(1, keepdim=True) * priors
            errors = (table - expected) ** 2 / (expected + noise_std**2)
            degrees_of_freedom = len(table) * (len(priors) - 1)
            p_value = chdtrc(degrees_of_freedom, errors.sum().item())
            if p_value >= SIGNIFICANCE_LEVEL or _determines_label(
                table, noise_std
            ):
                continue
            pseudocounts = (_SMOOTHING_FACTOR * noise_std + 1) * priors
            log_ratios = ((table.clamp(min=0) + pseudocounts) / priors).log()
            # Naive Bayes combines the blocks, with the first one's priors.
            logits += block @ log_ratios + (0 if names else priors.log())
            names += block_names
        return names, (logits.amin(1) - (logits * targets).sum(1)).exp()

    def _encode_row(self, row: Row) -> list[float]:
        """Return a one-hot vector per block, or zeros for a missing value."""
        age, sex, others = (
            [row[name] for name in names if name in row]
            for names in self.block_names
        )
        indices = [
            sum(age[0] >= edge for edge in _AGE_BAND_EDGES) if age else None,
            int(sex == ["m"]) if sex else None,
            hash_to_index(_CONDITION_BUCKET_COUNT, others) if others else None,
        ]
        return [
            float(position == index)
            for index, size in zip(indices, _BLOCK_SIZES, strict=True)
            for position in range(size)
        ]


def _determines_label(table: torch.Tensor, noise_std: float) -> bool:
    """Return whether almost no stratum of ``table`` has several classes.

    Every weight would then be near 0, and training would see only noise.
    """
    counts = (table - 2 * noise_std).clamp(min=0) + 1e-6

    def sum_impurities(rows: torch.Tensor) -> float:
        return float((rows.sum(1) - rows.square().sum(1) / rows.sum(1)).sum())

    total_impurity = sum_impurities(counts.sum(0, keepdim=True))
    return sum_impurities(counts) < MIN_RELATIVE_OVERLAP * total_impurity
