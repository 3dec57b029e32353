"""The auxiliary losses on DFSD's two branches in Phase I.

A loss is a module that maps a ``Decomposition`` to a scalar. Its constructor
receives whichever of ``weight``, ``dfsd``, ``task``, ``speakers`` (a count) and
``examples`` it declares.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import nn

from speechbrain_privacy.features.store import Example
from speechbrain_privacy.learning.task import Task
from speechbrain_privacy.taac.dfsd import DFSD

_MIN_SENTENCE_COUNT = 30
_SHRINKAGE_PSEUDOCOUNT = 5


class Batch(NamedTuple):
    """Window features, with their encoded targets and one-hot speakers."""

    features: torch.Tensor
    targets: torch.Tensor
    speakers: torch.Tensor


class Decomposition(NamedTuple):
    """A batch, with the outputs of DFSD and its decoders."""

    dfsd: DFSD
    batch: Batch
    """The batch after mixup."""
    unblended: Batch
    """The batch before mixup."""
    code: torch.Tensor
    """The task code, normalised to unit variance."""
    code_std: torch.Tensor
    rest: torch.Tensor
    parts: tuple[torch.Tensor, torch.Tensor]
    """The decoders' outputs for ``code`` and ``rest``, in standard scores."""


def compute_overlap(task: torch.Tensor, rest: torch.Tensor) -> torch.Tensor:
    """Return the mean absolute dot product of ``task`` and ``rest`` rows.

    It is divided by the row length.
    """
    return (task * rest).mean(-1).abs().mean()


class Loss(nn.Module):
    """The base class for a loss that is scaled by ``weight``."""

    def __init__(self, weight: float = 1.0) -> None:
        super().__init__()
        self.weight = weight


class Orthogonality(Loss):
    """Penalise correlation between the two decoded branches."""

    def forward(self, step: Decomposition) -> torch.Tensor:
        """Return the weighted overlap of ``step.parts``."""
        return self.weight * compute_overlap(*step.parts)


class Reconstruction(Loss):
    """Make the residual retain the information that the code omits."""

    def forward(self, step: Decomposition) -> torch.Tensor:
        """Return the weighted squared error of the sum of ``step.parts``."""
        features = step.dfsd.feature_scale(step.batch.features)
        return self.weight * F.mse_loss(step.parts[0] + step.parts[1], features)


class SpeakerAdversary(Loss):
    """A speaker classifier on the code, behind a gradient reversal.

    The classifier is conditioned on the target, so the code can keep a label
    that is constant per speaker, such as depression. ``weight`` scales the
    reversed gradient, and ``speakers`` is the number of training speakers.
    """

    def __init__(
        self, dfsd: DFSD, task: Task, speakers: int, weight: float
    ) -> None:
        super().__init__(weight)
        self.layers = nn.Sequential(
            nn.Linear(dfsd.width + task.output_count, 64),
            nn.GELU(),
            nn.Linear(64, speakers),
        )

    def predict_speakers(
        self, code: torch.Tensor, targets: torch.Tensor
    ) -> torch.Tensor:
        """Return speaker logits from ``code`` and the encoded ``targets``."""
        reversed_code = code.detach() - self.weight * (code - code.detach())
        return self.layers(torch.cat([reversed_code, targets], dim=-1))

    def forward(self, step: Decomposition) -> torch.Tensor:
        """Return the speaker classifier's cross-entropy on ``step.code``."""
        logits = self.predict_speakers(step.code, step.batch.targets)
        return F.cross_entropy(logits, step.batch.speakers)


class SentenceInvariance(Loss):
    """Penalise the code's sensitivity to the spoken sentence.

    It requires ``examples`` in which many speakers read the same sentences.
    """

    def __init__(
        self, examples: Sequence[Example], task: Task, weight: float
    ) -> None:
        super().__init__(weight)
        self.effects = compute_sentence_effects(examples, task)

    def forward(self, step: Decomposition) -> torch.Tensor | float:
        """Return the code's squared change under random sentence effects."""
        if len(self.effects) < 2:
            return 0.0
        targets = step.unblended.targets
        sentence_indices = torch.randint(len(self.effects), (len(targets),))
        shifts = self.effects[sentence_indices, targets.argmax(1).cpu()]
        return self.weight * _compute_code_change(step, shifts)


class ChannelInvariance(Loss):
    """Penalise the code's sensitivity to the augmentations in ``examples``."""

    def __init__(self, examples: Sequence[Example], weight: float) -> None:
        super().__init__(weight)
        originals = {e.id: e.features for e in examples if not e.copy_of}
        self.shifts = [
            example.features.mean(0) - originals[example.copy_of].mean(0)
            for example in examples
            if example.copy_of
        ]

    def forward(self, step: Decomposition) -> torch.Tensor | float:
        """Return the code's squared change under random channel shifts."""
        if not (self.shifts and self.weight):
            return 0.0
        indices = torch.randint(len(self.shifts), (len(step.code),)).tolist()
        shifts = torch.stack([self.shifts[index] for index in indices])
        return self.weight * _compute_code_change(step, shifts)


def _compute_code_change(
    step: Decomposition, shifts: torch.Tensor
) -> torch.Tensor:
    """Return the code's mean squared change when features add ``shifts``."""
    features = step.unblended.features
    step.dfsd.eval()  # Dropout noise would dominate the difference.
    shifted_code, _ = step.dfsd.split(features + shifts.to(features))
    code, _ = step.dfsd.split(features)
    step.dfsd.train()
    return ((shifted_code - code) / step.code_std).square().mean()


def compute_sentence_effects(
    examples: Sequence[Example], task: Task
) -> torch.Tensor:
    """Return the mean feature residual of each frequent sentence, per class.

    The targets of ``task`` are regressed out, and small groups are shrunk
    towards zero. The shape is [sentences, outputs, features], or the tensor is
    empty if ``examples`` have no frequent sentence.
    """
    counts = Counter(e.sentence for e in examples if e.sentence)
    sentences = sorted(s for s in counts if counts[s] >= _MIN_SENTENCE_COUNT)
    if not sentences:
        return torch.empty(0)
    means = torch.stack([e.features.float().mean(0) for e in examples])
    targets = task.encode_targets([e.target for e in examples])
    ones = torch.ones(len(means), 1)
    classes = targets if task.labels else ones
    design = targets if task.labels else torch.cat([targets, ones], dim=1)
    residuals = means - design @ (design.pinverse() @ means)
    effects = []
    for sentence in sentences:
        mask = torch.tensor([e.sentence == sentence for e in examples])
        sizes = classes[mask].sum(0).unsqueeze(1) + _SHRINKAGE_PSEUDOCOUNT
        effects.append(classes[mask].T @ residuals[mask] / sizes)
    return torch.stack(effects)
