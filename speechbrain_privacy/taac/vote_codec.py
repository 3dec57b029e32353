"""Encode a head's outputs as vote fractions, and decode a noisy tally."""

import math

import torch
import torch.nn.functional as F
from torch import nn

# The distance from the decision boundary identifies speakers, so with three or
# more labels the softmax is nearly an argmax. With one or two outputs it is
# smooth, which preserves the ranking of the scores.
_MULTICLASS_SHARPNESS = 15.0
_SHARPNESS = {1: 0.8, 2: 1.2}  # By output count.
# With three or more labels, a label gets no votes until its fraction of the
# windows exceeds uniform by the margin, and gets all votes at saturation.
_VOTE_MARGIN = 0.15
_SATURATION = 0.7
_EVIDENCE_EPSILON = 0.03
_EVIDENCE_EXPONENT = 3
_TIE_BREAK_WEIGHT = 0.01
_MIN_BINARY_FRACTION = 1e-4
_MULTICLASS_INITIAL_GAIN = 2.5
_REPAIRED_GAIN_FRACTION = 0.05


class VoteCodec(nn.Linear):
    """The vote encoder, whose linear layer is the head for protected audio.

    ``outputs`` is the class count, or 1 for regression (low and high votes).
    """

    spread: torch.Tensor
    """The root mean square of the clear head's centred outputs."""

    def __init__(self, outputs: int) -> None:
        self.width = max(outputs, 2)
        super().__init__(self.width, outputs)
        self.sharpness = _SHARPNESS.get(outputs, _MULTICLASS_SHARPNESS)
        self.register_buffer("spread", torch.ones(()))

    @torch.no_grad()
    def fit(self, outputs: torch.Tensor) -> None:
        """Set ``spread`` from the clear ``outputs``, and reset the layer."""
        spread = self._centre_outputs(outputs).square().mean().sqrt()
        self.spread.copy_(spread.clamp(min=1e-6))
        centring = torch.eye(self.width).to(self.weight) - 1 / self.width
        self.weight.copy_(self._initial_gain * centring[-self.out_features :])
        self.bias.zero_()

    def forward(self, evidence: torch.Tensor) -> torch.Tensor:
        """Return [..., outputs] for [..., width] ``evidence``.

        A label's evidence raises no output more than that label's. A weight
        that violates this is replaced by one with a small positive margin, so
        a binary or regression score is monotonic for any stored weights.
        """
        weight = self.weight
        margin = _REPAIRED_GAIN_FRACTION * self._initial_gain
        if self.out_features == 1:
            signs = weight.new_tensor([-1, 1])
            repaired = weight.where(weight * signs >= 0, signs * margin)
        else:
            diagonal = weight.diagonal()
            repaired = weight.where(weight <= diagonal, diagonal - margin)
        # Correct the bias so that the output for a tied vote is unchanged.
        is_binary = self.width == 2
        tie_evidence = math.log(0.5 + _EVIDENCE_EPSILON) if is_binary else 0.0
        correction = (weight - repaired).detach().sum(1) * tie_evidence
        return F.linear(evidence, repaired, self.bias + correction)

    @property
    def _initial_gain(self) -> torch.Tensor | float:
        if self.width == 2:
            return self.spread / self.sharpness
        return _MULTICLASS_INITIAL_GAIN

    def compute_fractions(self, outputs: torch.Tensor) -> torch.Tensor:
        """Return [..., width] vote fractions for the clear ``outputs``."""
        scores = self._centre_outputs(outputs) / self.spread
        return (self.sharpness * scores).softmax(-1)

    def apply_margin(self, fractions: torch.Tensor) -> torch.Tensor:
        """Redistribute ``fractions`` below the vote margin uniformly.

        The frequency of a speaker's minority labels is identifying.
        """
        if self.width == 2:
            return fractions
        floor = 1 / self.width + _VOTE_MARGIN
        votes = ((fractions - floor) / (_SATURATION - floor)).clamp(0, 1)
        total = votes.sum(-1, keepdim=True)
        unassigned = (1 - total).clamp(min=0)
        return votes / total.clamp(min=1) + unassigned / self.width

    def invert_fractions(self, fractions: torch.Tensor) -> torch.Tensor:
        """Return outputs that ``compute_fractions`` maps to ``fractions``."""
        minimum = _MIN_BINARY_FRACTION if self.width == 2 else 1e-30
        scores = fractions.clamp(min=minimum).log() / self.sharpness
        scores = scores - scores.mean(-1, keepdim=True)
        return self.spread * scores[..., -self.out_features :]

    def compute_evidence(
        self, code: torch.Tensor, noise_ratio: torch.Tensor
    ) -> torch.Tensor:
        """Return the layer's input, from each fraction's bound in ``code``."""
        tally = (code + noise_ratio / self.width).clamp(min=0)
        upper = tally.clamp(max=1)
        if self.width == 2:
            return ((1 + upper - upper.flip(-1)) / 2 + _EVIDENCE_EPSILON).log()
        return upper**_EVIDENCE_EXPONENT + _TIE_BREAK_WEIGHT * tally

    def compute_output_bounds(
        self, lower: torch.Tensor, upper: torch.Tensor
    ) -> torch.Tensor:
        """Return the [2, width, outputs] that minimise and maximise each score.

        A score is lowest at fraction ``lower`` with the other labels uniform,
        and highest at fraction ``upper`` with one other label taking the rest.
        """
        if self.width > 2:  # Invert apply_margin.
            uniform = 1 / self.width
            floor = uniform + _VOTE_MARGIN
            votes = (lower - uniform) / (1 - uniform)
            lower = (floor + votes * (_SATURATION - floor)).where(votes > 0, 0)
            upper = (floor + upper * (_SATURATION - floor)).where(upper < 1, 1)
        identity = torch.eye(self.width).to(lower)
        all_others = (1 - identity) / (self.width - 1)
        single_competitor_mask = identity.roll(1, 1)
        fractions = [
            bound[:, None] * identity + (1 - bound[:, None]) * others
            for bound, others in (
                (lower, all_others),
                (upper, single_competitor_mask),
            )
        ]
        return self.invert_fractions(torch.stack(fractions))

    def _centre_outputs(self, outputs: torch.Tensor) -> torch.Tensor:
        if self.out_features == 1:
            return torch.cat([-outputs, outputs], dim=-1)
        return outputs - outputs.mean(-1, keepdim=True)
