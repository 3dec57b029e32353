"""The TAAC model, which protects and classifies recordings."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from speechbrain_privacy.bundles.stored_model import StoredModel
from speechbrain_privacy.features.front_end import load_front_end
from speechbrain_privacy.formats.audio_source import AudioSource
from speechbrain_privacy.formats.noise_strength import (
    DEFAULT_STRENGTH,
    validate_strength,
)
from speechbrain_privacy.formats.payloads import MAX_WIDTH, NoisyPayload
from speechbrain_privacy.formats.results import Result
from speechbrain_privacy.learning.task import Task
from speechbrain_privacy.taac.code_formats import TallyFormat, WideCodeFormat
from speechbrain_privacy.taac.decoder_selection import select_decoder
from speechbrain_privacy.taac.dfsd import DFSD
from speechbrain_privacy.taac.noise import Noise
from speechbrain_privacy.taac.vote_codec import VoteCodec
from speechbrain_privacy.taac.votes import LeakageBound
from speechbrain_privacy.taac.vpm import VPM, HeadMode
from speechbrain_privacy.utils import plugins
from speechbrain_privacy.utils.errors import ModelError
from speechbrain_privacy.utils.hashing import compute_digest

Branches = tuple[torch.Tensor, torch.Tensor]
"""The task codes and the residuals, with one row per window."""
COMPONENTS = {
    "dfsd": {"dfsd": "speechbrain_privacy.taac.dfsd:DFSD"},
    "fne": {
        "fne": "speechbrain_privacy.taac.noise:FNE",
        "votes": "speechbrain_privacy.taac.votes:Votes",
    },
    "vpm": {"vpm": "speechbrain_privacy.taac.vpm:VPM"},
}
"""The built-in classes by setting and ``name``, which defaults to the key."""


class TAAC(StoredModel):
    """A front end, DFSD, a noise mechanism and VPM, built from plain data.

    Each dict holds the arguments of that component. In all but ``task``, the
    key ``name`` selects the class. ``temperature`` divides the class logits.
    """

    kind = "taac"
    adds_noise = True
    protects_audio = True

    def __init__(
        self,
        front_end: dict[str, Any],
        dfsd: dict[str, Any],
        fne: dict[str, Any],
        vpm: dict[str, Any],
        task: dict[str, Any],
        temperature: float = 1.0,
    ) -> None:
        super().__init__()
        if not 1 <= dfsd["width"] <= MAX_WIDTH:
            raise ModelError(
                f"dfsd.width must be from 1 to {MAX_WIDTH}, got {dfsd['width']}"
            )
        self.task = Task(**task)
        self.front_end = load_front_end(front_end)
        if not self.front_end.reads_audio:
            raise ModelError(
                f"TAAC protects audio, which the {self.front_end.name} front "
                "end does not read; use hparams/sisa.yaml"
            )
        self.dfsd: DFSD = _bind_component("dfsd", DFSD, dfsd)()
        self.fne: Noise = _bind_component("fne", Noise, fne)()
        self.vpm: VPM = _bind_component("vpm", VPM, vpm)(
            self.dfsd.width, self.dfsd.rest, self.task.output_count
        )
        self._format_class: type[TallyFormat | WideCodeFormat] = WideCodeFormat
        if self.fne.releases_tally:
            self._format_class = TallyFormat
            self.vpm.protected = VoteCodec(self.task.output_count)
        self.temperature = float(temperature) if self.task.labels else 1.0
        self.config = {
            "front_end": self.front_end.config,
            "dfsd": dfsd,
            "fne": fne,
            "vpm": vpm,
            "task": self.task.config,
        }
        if self.temperature != 1:
            self.config["temperature"] = temperature
        self.code_id = compute_digest(list(self.task.labels), fne)[:12]

    @property
    def code_format(self) -> TallyFormat | WideCodeFormat:
        """The operations that differ between a tally and a wide code."""
        return self._format_class(
            self.dfsd,
            self.fne,
            self.vpm,
            self.task,
            self.temperature,
            self.fingerprint,
            self.code_id,
        )

    @property
    def family(self) -> str:
        """An ID shared with the retrained models that decode its payloads."""
        if self.code_format.is_model_specific or not self.lineage:
            return self.fingerprint
        return self.lineage + self.code_id

    def compute_leakage(
        self, strength: float = DEFAULT_STRENGTH
    ) -> LeakageBound | None:
        """Return one payload's proven leakage bound at ``strength``, if any."""
        return self.code_format.compute_leakage(strength)

    def get_metadata(self) -> dict[str, Any]:
        """Return the bundle metadata: the leakage bound, if there is one."""
        leakage = self.compute_leakage()
        return {"leakage": leakage._asdict()} if leakage else {}

    @torch.no_grad()
    def split_audio(self, source: AudioSource) -> Branches:
        """Return the codes and residuals of the clear recording ``source``."""
        # Collect lists: small tensors that outlive each window's large ones
        # would fragment the heap, so memory would grow with the duration.
        rows = [
            torch.cat(self.dfsd(features)).tolist()
            for features in self.front_end.extract(source)
        ]
        sizes = [self.dfsd.width, self.dfsd.rest]
        matrix = torch.tensor(rows, device=self.device).view(-1, sum(sizes))
        codes, rest = matrix.split(sizes, dim=1)
        return codes, rest

    @torch.no_grad()
    def split_features(self, rows: torch.Tensor) -> Branches:
        """Return the codes and residuals of [windows, features] ``rows``."""
        size = len(self.dfsd.feature_scale.mean)
        return self.dfsd(rows.view(len(rows), size).to(self.device).float())

    @torch.no_grad()
    def compute_payload_rows(
        self, codes: torch.Tensor, rest: torch.Tensor
    ) -> torch.Tensor:
        """Return ``create_payload``'s input rows for ``codes`` and ``rest``."""
        return self.code_format.compute_rows(codes, rest)

    def compute_clean_code(self, rows: torch.Tensor) -> torch.Tensor:
        """Return the noiseless code of payload ``rows``; zeros if empty."""
        return self.code_format.compute_clean_code(rows)

    def encode_recording(
        self, source: AudioSource
    ) -> tuple[torch.Tensor, dict[str, Any]]:
        """Return the payload rows of ``source``, and the prediction to seal."""
        codes, rest = self.split_audio(source)
        result = self.classify_clear(codes, rest)
        return self.compute_payload_rows(codes, rest), {
            "model": self.fingerprint,
            "family": self.family,
            "scores": result.scores,
            "windows": result.windows,
            "threshold": self.task.threshold,
            "verdict": self.verdict,
        }

    def protect_audio(
        self, source: AudioSource, strength: float
    ) -> NoisyPayload:
        """Return the payload of the clear ``source``, at ``strength``."""
        strength = validate_strength(strength)
        rows = self.compute_payload_rows(*self.split_audio(source))
        return self.create_payload([rows], strength)

    def create_payload(
        self, parts: Sequence[torch.Tensor], strength: float
    ) -> NoisyPayload:
        """Return one payload, with new noise, for the rows in all ``parts``."""
        return self.code_format.create_payload(torch.cat(list(parts)), strength)

    def read_payload(self, source: AudioSource) -> NoisyPayload:
        """Return the payload in ``source``; raise if it cannot be decoded."""
        payload = source.read_noisy_payload()
        if self._find_decoder(payload) is None:
            raise ModelError(
                f"{source.name}: protected with model {payload.model}, whose "
                "labels or code format differ from those of model "
                f"{self.fingerprint}; use the model that the owner used"
            )
        return payload

    def encode_audio(self, source: AudioSource) -> torch.Tensor:
        """Return the code of ``source``, which is noisy if it is protected."""
        if not source.protected:
            rows = self.compute_payload_rows(*self.split_audio(source))
            return self.compute_clean_code(rows)
        codes = self.read_payload(source).to_tensor().to(self.device)
        return codes.sum(0) / max(len(codes), 1)

    def compute_outputs(self, vectors: torch.Tensor) -> torch.Tensor:
        """Return the head's outputs for the clean codes in ``vectors``."""
        mode = self.code_format.clean_code_mode
        return self.vpm(mode, vectors) / self.temperature

    def classify_audio(self, source: AudioSource) -> Result:
        """Classify ``source``, which may be clear or protected."""
        if source.protected:
            return self.classify_payload(self.read_payload(source))
        return self.classify_clear(*self.split_audio(source))

    def classify_features(self, rows: torch.Tensor) -> Result:
        """Classify a clear recording from its [windows, features] ``rows``."""
        return self.classify_clear(*self.split_features(rows))

    @torch.no_grad()
    def classify_clear(self, codes: torch.Tensor, rest: torch.Tensor) -> Result:
        """Classify a clear recording from its ``codes`` and ``rest``."""
        means = codes.mean(0)[None], rest.mean(0)[None]
        outputs = self.vpm(HeadMode.CLEAR, *means)[0] / self.temperature
        return self.task.create_result(outputs, len(codes), protected=False)

    @torch.no_grad()
    def classify_payload(self, payload: NoisyPayload) -> Result:
        """Classify a protected recording from its ``payload``."""
        decoder = self._find_decoder(payload) or self
        code = payload.to_tensor().to(decoder.device).mean(0)
        outputs, intervals = decoder.code_format.decode_payload(payload, code)
        result = decoder.task.create_result(outputs, payload.windows, True)
        return replace(result, model=payload.model, intervals=intervals)

    def get_affine_map(self) -> tuple[torch.Tensor, torch.Tensor]:
        """Return a linear model's weight and bias, or raise ``ModelError``."""
        is_built_in = type(self.dfsd) is DFSD and type(self.vpm) is VPM
        if not (is_built_in and self.dfsd.linear and self.vpm.linear):
            raise ModelError(
                "the model's network is not linear; train with "
                "hparams/sisa.yaml, or with --code ridge"
            )
        return self._compute_affine_coefficients(
            lambda row: (
                self.vpm(HeadMode.CLEAR, *self.dfsd(row))[0] / self.temperature
            ),
            len(self.dfsd.feature_scale.mean),
        )

    def _find_decoder(self, payload: NoisyPayload) -> TAAC | None:
        """Return the model that decodes ``payload``, or None."""
        decoder = select_decoder(self, payload)
        if decoder and decoder.code_format.is_compatible(payload):
            return decoder
        return None


def _bind_component(kind: str, base: type, settings: dict[str, Any]) -> Any:
    """Return the ``base`` subclass in ``settings``, with arguments bound."""
    arguments = dict(settings)
    name = arguments.pop("name", kind)
    component_class = plugins.resolve_component(kind, COMPONENTS[kind], name)
    if not issubclass(component_class, base):
        raise ModelError(
            f"{kind} must be a subclass of {base.__name__}, got {name}"
        )
    return plugins.bind_arguments(component_class, arguments, kind)
