"""A ridge head that unlearns by subtracting sufficient statistics.

Features and targets are quantised to integers. Sums of their products are then
exact, and independent of the order in which speakers are added and removed. No
shards are needed, so sharding costs no accuracy.

A withdrawal changes everybody's confounder weights, so weighted sums are
computed again, in the same order as in a new run.
"""

import math
from contextlib import suppress
from itertools import batched
from pathlib import Path

import torch
import torch.nn.functional as F

from speechbrain_privacy.features.store import SpeakerFeatureStore
from speechbrain_privacy.learning import checkpoints
from speechbrain_privacy.learning.adjustment import Adjustment
from speechbrain_privacy.learning.task import Task
from speechbrain_privacy.learning.trainer import (
    TrainingJob,
    compute_recording_means,
)
from speechbrain_privacy.sisa.model import create_linear_weights
from speechbrain_privacy.utils import processes
from speechbrain_privacy.utils.errors import CorpusError
from speechbrain_privacy.utils.hashing import compute_digest

_FEATURE_SCALE = 2**9
_TARGET_SCALE = 2**16
_MAX_BLOCK_SIZE = 576
_SPEAKER_BATCH_SIZE = 16
_MIN_STD = 1e-3
# The default penalty is the numerator over the recording count, with a floor.
_PENALTY_NUMERATOR = 500
_MIN_PENALTY = 0.1


class SufficientStatistics:
    """Sums over recordings of the products of features, targets and 1.

    Features are partitioned into blocks with one ridge each, and the outputs
    are averaged. This is as accurate as one large ridge, with a smaller Gram
    matrix. That matrix is float64, which is fast and exact up to 2**53.
    """

    def __init__(self, tensors: dict[str, torch.Tensor]) -> None:
        self.tensors = tensors

    def add_rows(
        self,
        rows: torch.Tensor,
        targets: torch.Tensor,
        sign: int,
        weights: torch.Tensor | None = None,
    ) -> None:
        """Add ``rows`` and their ``targets``; subtract if ``sign`` is -1.

        With ``weights``, the sums are not integers, so subtraction is inexact.
        """
        x = F.pad((rows * _FEATURE_SCALE).round_().double(), (0, 1), value=1)
        y = F.pad((targets.double() * _TARGET_SCALE).round_(), (0, 1), value=1)
        is_exact = weights is None
        if weights is not None:
            scales = weights.double().sqrt()[:, None]
            x, y = scales * x, scales * y
        cross = (x.T @ y).to(torch.long if is_exact else torch.double)
        blocks = _split_blocks(x.T[:-1])
        if not self.tensors:
            self.tensors["cross"] = torch.zeros_like(cross)
            count, size, _ = blocks.shape
            self.tensors["gram"] = x.new_zeros(count, size, size)
        self.tensors["cross"] += sign * cross
        gram = self.tensors["gram"].baddbmm_(blocks, blocks.mT, alpha=sign)
        if is_exact and (
            x.abs().max() * y.abs().sum(0).max() >= 2**53
            or self.tensors["cross"].abs().max() >= 2**62
            or gram.diagonal(0, 1, 2).max() >= 2**53
        ):
            raise CorpusError(
                "the targets are too large for the ridge head's exact sums; "
                "divide them by a constant"
            )

    def add_speakers(
        self,
        store: SpeakerFeatureStore,
        task: Task,
        sign: int,
        adjustment: Adjustment,
    ) -> None:
        """Add the training split of ``store``; subtract if ``sign`` is -1."""
        speakers = store.list_speakers("train")
        for batch in batched(speakers, _SPEAKER_BATCH_SIZE, strict=False):
            examples = store.read_speech_examples("train", batch)
            weights = adjustment.get_example_weights(examples)
            self.add_rows(
                *compute_recording_means(examples, task), sign, weights
            )

    def compute_weights(
        self,
        penalty: float | None,
        is_classification: bool,
        penalty_factor: float = 1.0,
    ) -> dict[str, torch.Tensor]:
        """Return the state dict of a ``NormalizedHead`` with a linear head.

        ``penalty_factor`` scales the default ``penalty``. The large Gram matrix
        is consumed in place, so save it first.
        """
        cross = self.tensors["cross"].double()
        feature_count = len(cross) - 1
        count = cross[-1, -1].item()
        default_penalty = penalty_factor * _PENALTY_NUMERATOR / count
        penalty = penalty or max(default_penalty, _MIN_PENALTY)
        target_mean = cross[-1, :-1] / count / _TARGET_SCALE
        mean = _split_blocks(cross[:-1, -1:] / count)
        scatter = self.tensors.pop("gram").addcmul_(mean, mean.mT, value=-count)
        covariance = scatter.float().div_(count)
        std = covariance.diagonal(0, 1, 2).clamp(min=0).sqrt()[..., None]
        std += _MIN_STD * _FEATURE_SCALE
        products = _split_blocks(cross[:-1, :-1] / count / _TARGET_SCALE)
        moments = products - mean * target_mean
        # Equivalent to standardising the features, without scaling the matrix.
        covariance.diagonal(0, 1, 2).add_(penalty * std[..., 0] ** 2)
        # Unlike learning.ridge.solve_ridge, this makes no copy of the matrix.
        factor = torch.linalg.cholesky(covariance.mT, out=covariance.mT)
        solve_triangular = torch.linalg.solve_triangular
        intermediate = solve_triangular(factor, moments.float(), upper=False)
        weight = solve_triangular(factor.mT, intermediate, upper=True).double()
        bias = target_mean
        if is_classification:
            weight, bias = _convert_to_lda(weight, moments, target_mean)
        weight = _merge_blocks(weight * std, feature_count).T / len(covariance)
        mean = _merge_blocks(mean, feature_count)[:, 0]
        std = _merge_blocks(std, feature_count)[:, 0]
        return create_linear_weights(
            mean / _FEATURE_SCALE, std / _FEATURE_SCALE, weight, bias
        )


def _split_blocks(rows: torch.Tensor) -> torch.Tensor:
    """Interleave [features, n] ``rows`` into zero-padded [blocks, size, n]."""
    block_count = math.ceil(len(rows) / _MAX_BLOCK_SIZE)
    padded = F.pad(rows, (0, 0, 0, -len(rows) % block_count))
    return padded.unflatten(0, (-1, block_count)).transpose(0, 1).contiguous()


def _merge_blocks(blocks: torch.Tensor, feature_count: int) -> torch.Tensor:
    """Invert ``_split_blocks``."""
    return blocks.transpose(0, 1).flatten(0, 1)[:feature_count]


def _convert_to_lda(
    weight: torch.Tensor, moments: torch.Tensor, priors: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """Convert the ridge ``weight`` to a weight and bias with uniform priors.

    This is linear discriminant analysis with the same penalty: Woodbury's
    identity removes the between-class scatter from the covariance.
    """
    means, directions = (moments / priors).mT, weight / priors
    between_class = priors[:, None] * (means @ directions)
    weight = directions @ (torch.eye(len(priors)) - between_class).inverse()
    return weight, -(means @ weight).diagonal(0, 1, 2).mean(0) / 2


def get_checkpoint_path(
    job: TrainingJob, adjustment: Adjustment, include_removed: bool = False
) -> Path:
    """Return the path of the statistics for ``job``'s training speakers.

    ``include_removed`` includes the speakers being unlearned.
    """
    speakers = job.store.list_speakers("train")
    if include_removed and job.removed_store:
        speakers = sorted(speakers + job.removed_store.list_speakers("train"))
    weights = [adjustment.weights] if adjustment.weights else []
    digest = compute_digest(job.get_task().labels, speakers, *weights)
    return job.checkpoint_directory / f"sums-{digest}.safetensors"


def fit_ridge(
    job: TrainingJob, task: Task, adjustment: Adjustment
) -> dict[str, torch.Tensor]:
    """Return the head's weights, from ``job``'s checkpoint if it exists."""
    path = get_checkpoint_path(job, adjustment)
    sums = None
    if processes.get_rank() == 0 and not path.exists():
        sums = _compute_statistics(job, task, adjustment)
        checkpoints.save_checkpoint(path, sums.tensors)
    processes.wait_for_processes()
    sums = sums or SufficientStatistics(checkpoints.load_checkpoint(path))
    penalty = job.settings["ridge_penalty"]
    return sums.compute_weights(
        penalty, bool(task.labels), adjustment.penalty_factor
    )


def _compute_statistics(
    job: TrainingJob, task: Task, adjustment: Adjustment
) -> SufficientStatistics:
    """Subtract the removed speakers if possible, or else sum the others."""
    previous_path = get_checkpoint_path(job, adjustment, include_removed=True)
    if job.removed_store and not adjustment.weights and previous_path.exists():
        sums = SufficientStatistics(checkpoints.load_checkpoint(previous_path))
        with suppress(CorpusError):  # The removed features may be missing.
            sums.add_speakers(job.removed_store, task, -1, adjustment)
            return sums
    sums = SufficientStatistics({})
    sums.add_speakers(job.store, task, 1, adjustment)
    return sums
