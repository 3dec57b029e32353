"""The two formats in which a model releases its code: wide, or a tally."""

from dataclasses import dataclass
from typing import cast

import torch

from speechbrain_privacy.formats.noise_strength import validate_strength
from speechbrain_privacy.formats.payloads import (
    MODEL_VOTE_COUNT,
    QUANTIZATION_STEPS,
    NoisyPayload,
    TallyPayload,
    WideCodePayload,
)
from speechbrain_privacy.learning.task import Intervals, Task
from speechbrain_privacy.taac import votes
from speechbrain_privacy.taac.dfsd import DFSD
from speechbrain_privacy.taac.noise import Noise
from speechbrain_privacy.taac.vote_codec import VoteCodec
from speechbrain_privacy.taac.vpm import VPM, HeadMode

_MAX_CLIP_WINDOWS = 3


@dataclass
class _CodeFormat:
    """The attributes of a ``TAAC`` model that its code format uses."""

    dfsd: DFSD
    fne: Noise
    vpm: VPM
    task: Task
    temperature: float
    fingerprint: str
    code_id: str

    def _run_protected_head(
        self, code: torch.Tensor, noise_level: float
    ) -> torch.Tensor:
        noise = code.new_full((1, 1), noise_level)
        outputs = self.vpm(HeadMode.PROTECTED, code[None], noise=noise)
        return outputs[0] / self.temperature


class WideCodeFormat(_CodeFormat):
    """One noisy task code per window, which only its encoder can decode."""

    is_model_specific = True
    clean_code_mode = HeadMode.TASK

    def fit_encoder(self, codes: torch.Tensor, rest: torch.Tensor) -> None:
        """Do nothing: the encoding has no parameters."""

    def init_protected_head(self) -> None:
        """Copy the clear head's weights into the protected head."""
        self.vpm.protected.load_state_dict(self.vpm.clear.state_dict())

    def compute_rows(
        self, codes: torch.Tensor, rest: torch.Tensor
    ) -> torch.Tensor:
        """Return ``codes``, from which the payload is created."""
        return codes

    def encode_windows(self, rows: torch.Tensor) -> torch.Tensor:
        """Return ``rows``, each of which is already a clean code."""
        return rows

    def compute_clean_code(self, rows: torch.Tensor) -> torch.Tensor:
        """Return the mean of ``rows``, or zeros if there are none."""
        return rows.sum(0) / max(len(rows), 1)

    def compute_leakage(self, strength: float) -> None:
        """Return None: the wide code has no proven leakage bound."""

    def create_payload(
        self, rows: torch.Tensor, strength: float
    ) -> WideCodePayload:
        """Add noise at ``strength`` to ``rows``, and quantise them to int8."""
        codes = rows if len(rows) else rows.new_zeros(1, self.dfsd.width)
        steps = (self.fne(codes, strength) * QUANTIZATION_STEPS).round()
        quantized = steps.clamp(-127, 127).to("cpu", torch.int8).numpy()
        windows = len(quantized) if len(rows) else 0
        return WideCodePayload(self.fingerprint, strength, quantized, windows)

    def is_compatible(self, payload: NoisyPayload) -> bool:
        """Return whether ``payload`` is a wide code of this model's width."""
        if not isinstance(payload, WideCodePayload):
            return False
        return payload.codes.shape[1] == self.dfsd.width

    def decode_payload(
        self, payload: NoisyPayload, code: torch.Tensor
    ) -> tuple[torch.Tensor, Intervals]:
        """Return the outputs for ``payload``'s mean ``code``; no intervals."""
        row_count = len(cast(WideCodePayload, payload).codes)
        noise_level = self.fne.size(row_count, payload.strength)
        return self._run_protected_head(code, noise_level), {}


class TallyFormat(_CodeFormat):
    """One noisy tally per recording, which retrained models can decode too."""

    fne: votes.Votes
    is_model_specific = False
    clean_code_mode = HeadMode.PROTECTED

    @property
    def codec(self) -> VoteCodec:
        """The vote codec, which is VPM's protected head."""
        return cast(VoteCodec, self.vpm.protected)

    @torch.no_grad()
    def fit_encoder(self, codes: torch.Tensor, rest: torch.Tensor) -> None:
        """Scale the votes to the clear outputs for ``codes`` and ``rest``."""
        device = self.codec.weight.device
        self.codec.fit(self.compute_rows(codes.to(device), rest.to(device)))

    def init_protected_head(self) -> None:
        """Do nothing: ``fit_encoder`` initialises the protected head."""

    def compute_rows(
        self, codes: torch.Tensor, rest: torch.Tensor
    ) -> torch.Tensor:
        """Return the clear head's outputs for ``codes`` and ``rest``."""
        return self.vpm(HeadMode.CLEAR, codes, rest)

    def encode_windows(self, rows: torch.Tensor) -> torch.Tensor:
        """Return the vote fractions of each of ``rows`` as a separate clip."""
        return self.codec.apply_margin(self.codec.compute_fractions(rows))

    def compute_clean_code(self, rows: torch.Tensor) -> torch.Tensor:
        """Return the vote fractions of ``rows``, or zeros if there are none."""
        if not len(rows):
            return rows.new_zeros(self.codec.width)
        # A linear model is trained on recording means. In a short clip, noise
        # would dominate a vote that is split between windows.
        if self.dfsd.linear or len(rows) <= _MAX_CLIP_WINDOWS:
            rows = rows.mean(0, keepdim=True)
        fractions = self.codec.compute_fractions(rows).mean(0)
        return self.codec.apply_margin(fractions)

    def compute_leakage(self, strength: float) -> votes.LeakageBound | None:
        """Return the leakage at ``strength``; None for a ``Votes`` subclass."""
        if type(self.fne) is not votes.Votes:
            return None
        strength = validate_strength(strength)
        return self.fne.compute_leakage(self.codec.width, strength)

    def create_payload(
        self, rows: torch.Tensor, strength: float
    ) -> TallyPayload:
        """Return the tally of ``rows``, with random votes at ``strength``."""
        counts = self.fne(self.compute_clean_code(rows)[None], strength)[0]
        windows = min(len(rows), 1)
        centre, spread = self._get_output_scale()
        return TallyPayload(
            self.fingerprint,
            strength,
            counts.numpy(),
            windows,
            self.code_id,
            centre,
            spread,
        )

    def is_compatible(self, payload: NoisyPayload) -> bool:
        """Return whether ``payload`` has this model's labels and noise."""
        if not isinstance(payload, TallyPayload):
            return False
        width = self.codec.width
        random_count = self.fne.count_random_votes(width, payload.strength)
        actual = payload.kind, len(payload.votes), payload.votes.sum()
        return actual == (self.code_id, width, MODEL_VOTE_COUNT + random_count)

    def decode_payload(
        self, payload: NoisyPayload, code: torch.Tensor
    ) -> tuple[torch.Tensor, Intervals]:
        """Return the outputs and score intervals for ``payload``'s ``code``."""
        tally = cast(TallyPayload, payload)
        noise_ratio = self.fne.size(len(code), tally.strength)
        outputs = self._run_protected_head(code, noise_ratio)
        if not tally.windows:
            return outputs, {}
        lower, upper = votes.compute_fraction_bounds(code, noise_ratio)
        bounds = self.codec.compute_output_bounds(lower, upper)
        bounds = self._rescale_outputs(bounds / self.temperature, tally)
        outputs = self._rescale_outputs(outputs, tally)
        return outputs, self.task.compute_intervals(outputs, bounds)

    def _get_output_scale(self) -> list[float]:
        """Return the predictions' centre and spread, rounded to float32."""
        task = self.task
        centre = task.mean + task.shift * task.std
        spread = self.codec.spread.item() / self.temperature
        return torch.tensor([centre, spread * task.gain * task.std]).tolist()

    def _rescale_outputs(
        self, outputs: torch.Tensor, tally: TallyPayload
    ) -> torch.Tensor:
        """Map ``outputs`` to the scale of the model that created ``tally``."""
        centre, spread = self._get_output_scale()
        outputs = outputs * (tally.spread / spread)
        offset = (tally.centre - centre) / self.task.std / self.task.gain
        outputs[..., -1] += offset
        return outputs
