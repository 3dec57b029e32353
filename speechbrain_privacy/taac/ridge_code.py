"""Phase I by ridge regression, for long recordings with one label each.

A network trained on their windows memorises the few speakers; ridge regression
on recording means does not. Its out-of-fold codes are distributed like those of
unseen speakers, so they set the noise scale and train the heads.
"""

import torch
from torch import nn

from speechbrain_privacy.learning.normalizer import Normalizer, compute_mean
from speechbrain_privacy.learning.ridge import solve_ridge
from speechbrain_privacy.taac.dfsd import DFSD

_FOLD_COUNT = 10
# A scalar code leaks little speaker identity, so it can have a higher
# signal-to-noise ratio, provided that FNE bounds it.
SCALAR_CODE_GAIN = 2.0


@torch.no_grad()
def fit_code(
    dfsd: DFSD,
    means: torch.Tensor,
    targets: torch.Tensor,
    speaker_indices: torch.Tensor,
    penalty: float,
    weights: torch.Tensor | None = None,
) -> torch.Tensor:
    """Fit the linear ``dfsd`` in place, and return the out-of-fold codes.

    ``means``, ``targets``, ``speaker_indices`` and any ``weights`` have one row
    per recording. ``penalty`` is the ridge penalty on standardised features.
    """
    targets = targets - targets.mean(0)
    axes = torch.linalg.svd(targets, full_matrices=False).Vh[: dfsd.width]
    targets = nn.functional.pad(targets @ axes.T, (0, dfsd.width - len(axes)))
    folds = speaker_indices % _FOLD_COUNT
    codes = torch.empty_like(targets)
    for fold in folds.unique():
        mask = folds == fold
        fold_weights = None if weights is None else weights[~mask]
        normalizer, weight = _fit_ridge(
            means[~mask], targets[~mask], penalty, fold_weights
        )
        codes[mask] = normalizer(means[mask]) @ weight
    normalizer, weight = _fit_ridge(means, targets, penalty, weights)
    dfsd.feature_scale.load_state_dict(normalizer.state_dict())
    dfsd.to_code.weight.copy_(weight.T)
    dfsd.to_code.bias.zero_()
    dfsd.code_scale.fit(codes)
    dfsd.code_scale.std /= get_code_gain(dfsd.width)
    return dfsd.code_scale(codes)


def get_code_gain(width: int) -> float:
    """Return the target standard deviation of a linear code of ``width``."""
    return SCALAR_CODE_GAIN if width == 1 else 1


def _fit_ridge(
    rows: torch.Tensor,
    targets: torch.Tensor,
    penalty: float,
    weights: torch.Tensor | None,
) -> tuple[Normalizer, torch.Tensor]:
    """Return a normaliser for ``rows``, and the weights on its outputs."""
    normalizer = Normalizer(rows.shape[1])
    normalizer.fit(rows, weights)
    x, y = normalizer(rows), targets - compute_mean(targets, weights)
    if weights is not None:
        scales = (weights / weights.mean()).sqrt()[:, None]
        x, y = scales * x, scales * y
    if len(x) < x.shape[1]:  # The dual form has the smaller Gram matrix.
        return normalizer, x.T @ solve_ridge(x @ x.T, y, penalty * len(x))
    return normalizer, solve_ridge(x.T @ x, x.T @ y, penalty * len(x))
