"""The loss between the student's projected features and the teacher's."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import nn

from speechbrain_privacy.learning.normalizer import Normalizer
from speechbrain_privacy.learning.ridge import solve_ridge

# Ridge penalties, for features of unit variance.
_PROJECTION_PENALTY, _LABEL_PENALTY = 0.1, 0.5
_SOLVE_INTERVAL_STEPS = 50
_INPUT_DIVISOR = 3  # Smaller inputs make the projection learn more slowly.


class DistillationLoss(nn.Module):
    """A linear projection of the student's frames, and its squared error.

    The error is standardized and has three terms: on each frame, weighted by
    ``frame_weight``; on a window's mean, which is all that models use; and
    along the directions in which the teacher's means separate the labels,
    weighted by ``label_weight``.

    The attribute names are keys in stored checkpoints.
    """

    ours: Normalizer
    """Standardizes the student's frames."""
    theirs: Normalizer
    """Standardizes the teacher's frames."""
    spread_of_means: torch.Tensor
    """The standard deviation of the teacher's standardized window means."""
    products: torch.Tensor
    """The running mean of X'[X Y], for window means X and one-hot labels Y."""
    directions: torch.Tensor
    seen: torch.Tensor
    """The number of batches in ``products``."""

    def __init__(
        self,
        student_size: int,
        teacher_size: int,
        label_count: int,
        frame_weight: float,
        label_weight: float,
    ) -> None:
        super().__init__()
        self.frame_weight, self.label_weight = frame_weight, label_weight
        self.ours = Normalizer(student_size)
        self.theirs = Normalizer(teacher_size)
        self.linear = nn.Linear(student_size, teacher_size)
        products = torch.zeros(teacher_size, teacher_size + label_count)
        self.spread_of_means = nn.Buffer(torch.ones(teacher_size))
        self.products = nn.Buffer(products)
        self.directions = nn.Buffer(torch.zeros(teacher_size, label_count))
        self.seen = nn.Buffer(torch.zeros(()))

    @torch.no_grad()
    def fit_projection(
        self, inputs: Sequence[torch.Tensor], targets: Sequence[torch.Tensor]
    ) -> None:
        """Fit the normalizers and projection to [batch, frames, size] pairs.

        With a random projection, the first gradients would destroy the
        student's pretrained weights.
        """
        x = torch.cat([batch.flatten(0, 1) for batch in inputs])
        y = torch.cat([batch.flatten(0, 1) for batch in targets])
        self.ours.fit(x)
        self.theirs.fit(y)
        means = self.theirs(torch.cat([batch.mean(1) for batch in targets]))
        self.spread_of_means.copy_(means.std(0, correction=0) + 1e-3)
        x, y = self.ours(x), self.theirs(y)
        gram, cross = x.T @ x / len(x), x.T @ y / len(x)
        weight = solve_ridge(gram, cross, _PROJECTION_PENALTY)
        self.ours.std *= _INPUT_DIVISOR
        self.linear.weight.copy_(_INPUT_DIVISOR * weight.T)
        self.linear.bias.zero_()

    def project_frames(self, frames: torch.Tensor) -> torch.Tensor:
        """Predict the teacher's standardized frames from student ``frames``."""
        return self.linear(self.ours(frames))

    def forward(
        self,
        predictions: torch.Tensor,
        targets: torch.Tensor,
        weights: torch.Tensor,
        labels: torch.Tensor,
    ) -> torch.Tensor:
        """Return the loss. Window means use the [batch, frames] ``weights``."""
        weights = (weights / weights.sum(1, keepdim=True))[:, None]
        targets = self.theirs(targets)
        errors = predictions - targets
        means = (weights @ targets)[:, 0] / self.spread_of_means
        mean_errors = (weights @ errors)[:, 0] / self.spread_of_means
        frame_loss = errors.square().mean()
        loss = mean_errors.square().mean() + self.frame_weight * frame_loss
        if not self.label_weight:
            return loss
        self._update_directions(means, labels)
        label_loss = (mean_errors @ self.directions).square().sum(1).mean()
        return loss + self.label_weight * label_loss

    def export_projection(self) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the weight and bias, with both normalizers folded in."""
        weight = self.linear.weight * self.theirs.std[:, None] / self.ours.std
        bias = self.linear.bias * self.theirs.std + self.theirs.mean
        return weight, bias - weight @ self.ours.mean

    def _update_directions(
        self, means: torch.Tensor, labels: torch.Tensor
    ) -> None:
        """Update a ridge regression from ``means`` to one-hot ``labels``.

        It is scaled so that the variances of its outputs sum to 1.
        """
        size, label_count = self.directions.shape
        columns = torch.cat([means, F.one_hot(labels, label_count)], 1)
        self.seen += 1
        self.products.lerp_(means.T @ columns / len(means), 1 / self.seen)
        if int(self.seen) % _SOLVE_INTERVAL_STEPS == 0:
            gram, cross = self.products.split([size, label_count], 1)
            weight = solve_ridge(gram, cross, _LABEL_PENALTY)
            variance = (weight * (gram @ weight)).sum()
            self.directions.copy_(weight / (variance.sqrt() + 1e-8))
