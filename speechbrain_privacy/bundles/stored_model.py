"""The base class of the models that are loaded from a bundle."""

import hashlib
import logging
import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from torch import nn

from speechbrain_privacy.audio.segments import Selection
from speechbrain_privacy.bundles import status
from speechbrain_privacy.bundles.bundle import Bundle, create_unsaved_bundle
from speechbrain_privacy.features.front_end import (
    BaseFrontEnd,
    compute_front_end_id,
)
from speechbrain_privacy.formats.audio_source import AudioSource, SourceOpener
from speechbrain_privacy.formats.results import OWNER, PROCESSOR, Result
from speechbrain_privacy.formats.seal import get_payload_id
from speechbrain_privacy.formats.waveforms import FULL_SCALE
from speechbrain_privacy.learning.task import Task
from speechbrain_privacy.utils.errors import ModelError
from speechbrain_privacy.utils.files import Pathlike

if TYPE_CHECKING:
    from speechbrain_privacy.learning.trainer import TrainedModel

logger = logging.getLogger(__name__)
_FRONT_END_PREFIX = "front_end."


class StoredModel(nn.Module):
    """A model whose constructor arguments are its plain-data ``config``."""

    kind: str
    protects_audio: bool
    """Whether the model can create a noisy payload from audio."""
    config: dict[str, Any]
    front_end: BaseFrontEnd
    task: Task
    fingerprint = ""
    legacy_fingerprint = ""
    lineage = ""
    front_end_id = ""
    source = ""
    """The bundle directory or Hub ID."""
    force = False
    """Whether the model may be used despite a failed verdict."""
    bundle_metadata: dict[str, Any]

    @classmethod
    def from_bundle(cls, stored: Bundle) -> Self:
        """Construct the model in ``stored``, frozen and in evaluation mode."""
        if stored.kind != cls.kind:
            raise ModelError(
                f"{stored.name}: this is a {stored.kind} model, not {cls.kind}"
            )
        try:
            # Loading must not advance the caller's RNG state.
            with torch.random.fork_rng(devices=[]):
                model = cls(**stored.config)
            front_end_state = model.front_end.state_dict(
                prefix=_FRONT_END_PREFIX
            )
            model.load_state_dict(stored.weights | front_end_state)
        except ModelError as error:
            raise ModelError(f"{stored.name}: {error}") from None
        except (TypeError, KeyError, ValueError, RuntimeError) as error:
            raise ModelError(
                f"{stored.name}: the settings do not describe this model "
                f"({error})"
            ) from None
        model.fingerprint = stored.fingerprint
        model.legacy_fingerprint = stored.legacy_fingerprint
        model.front_end_id = compute_front_end_id(model.front_end.config)
        model.lineage = str(stored.metadata.get("lineage", ""))
        model.bundle_metadata = stored.metadata
        is_local = os.path.isdir(stored.name)
        model.source = os.path.abspath(stored.name) if is_local else stored.name
        return model.eval().requires_grad_(False)

    @classmethod
    def from_trained(cls, trained: TrainedModel) -> Self:
        """Construct a model from ``trained`` without saving a bundle."""
        return cls.from_bundle(create_unsaved_bundle(trained))

    def get_weights(self) -> dict[str, torch.Tensor]:
        """Return the state dict without the front end's weights."""
        return {
            name: value
            for name, value in self.state_dict().items()
            if not name.startswith(_FRONT_END_PREFIX)
        }

    def train(self, mode: bool = True) -> Self:
        """Set the mode; a loaded model always stays in evaluation mode."""
        return super().train(mode and not self.fingerprint)

    @property
    def device(self) -> torch.device:
        """The device of the weights."""
        return self.front_end.device

    @cached_property
    def statuses(self) -> dict[str, status.ModelStatus]:
        """The status of this model and its predecessors, by fingerprint."""
        return status.get_statuses(
            self.source, self.fingerprint, self.bundle_metadata
        )

    @property
    def verdict(self) -> str:
        """The verdict of this model's evaluation."""
        return self.statuses[self.fingerprint].verdict

    def require_usable_model(self) -> Self:
        """Return ``self``; without ``force``, raise on a failed verdict."""
        if not self.force:
            status.require_passing_verdict(self.source, self.verdict)
        return self

    def attach_status(self, result: Result) -> Result:
        """Return ``result`` with its model's fingerprint and status."""
        fingerprint = result.model or self.fingerprint
        if fingerprint == self.legacy_fingerprint:
            self.statuses[fingerprint] = self.statuses[self.fingerprint]
        if fingerprint not in self.statuses:
            self.statuses[fingerprint] = status.get_shipped_status(fingerprint)
            logger.warning(
                "These answers are computed by the owner's model %s, which "
                "made the files; %s only decodes them. To apply another "
                "model, use blind files, or train sisa.yaml on protected ones",
                fingerprint,
                self.source,
            )
        verdict, replaced = self.statuses[fingerprint]
        if not self.force:
            status.require_passing_verdict(f"model {fingerprint}", verdict)
        return replace(
            result, model=fingerprint, verdict=verdict, replaced=replaced
        )

    def classify_path(
        self, path: Pathlike, selection: Selection, open_source: SourceOpener
    ) -> Result:
        """Classify ``path``; a protected file's result gets its payload ID."""
        source = open_source(path, selection)
        if not source.protected:
            return self.attach_status(self.classify_audio(source))
        waveform_hash = hashlib.sha256()

        def hash_blocks() -> Iterator[np.ndarray]:
            for block in source.blocks:
                waveform_hash.update((block * FULL_SCALE).astype("<i2").data)
                yield block

        result = self.classify_audio(replace(source, blocks=hash_blocks()))
        return replace(
            self.attach_status(result),
            answered_by=OWNER if result.model else PROCESSOR,
            payload=get_payload_id(waveform_hash.hexdigest()),
        )

    def classify_audio(self, source: AudioSource) -> Result:
        """Classify the recording ``source``."""
        raise NotImplementedError

    def encode_audio(self, source: AudioSource) -> torch.Tensor:
        """Return the embedding vector of the recording ``source``."""
        raise NotImplementedError

    def compute_outputs(self, vectors: torch.Tensor) -> torch.Tensor:
        """Apply the head to a batch of ``vectors`` from ``encode_audio``."""
        raise NotImplementedError

    def classify_features(self, features: torch.Tensor) -> Result:
        """Classify a recording from ``features`` of shape [windows, size]."""
        raise NotImplementedError

    def get_affine_map(self) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the weight and bias on mean features; raise if not affine."""
        raise NotImplementedError

    def _compute_affine_coefficients(
        self, affine: Callable[[torch.Tensor], torch.Tensor], input_size: int
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the Jacobian and the value at zero of ``affine``."""
        zero = torch.zeros(1, input_size, device=self.device)
        weight = torch.autograd.functional.jacobian(affine, zero)[:, 0]
        return weight, affine(zero).detach()
