"""Expose a model as the ``mods`` and ``hparams`` of an EncoderClassifier."""

from collections.abc import Mapping
from typing import Any

import torch
from speechbrain.dataio.encoder import CategoricalEncoder
from torch import nn

from speechbrain_privacy.audio import SAMPLE_RATE
from speechbrain_privacy.bundles.bundle import Bundle
from speechbrain_privacy.bundles.stored_model import StoredModel
from speechbrain_privacy.formats.results import NO_SPEECH
from speechbrain_privacy.utils.errors import ModelError


class ClassifierHead(nn.Module):
    """Map ``encode_batch`` embeddings to log-probabilities or to values."""

    def __init__(self, model: StoredModel) -> None:
        super().__init__()
        self.compute_outputs = model.compute_outputs
        self.task = model.task

    def forward(self, vectors: torch.Tensor) -> torch.Tensor:
        """Map ``vectors`` of shape [..., size] to [..., outputs]."""
        outputs = self.compute_outputs(vectors.flatten(0, -2))
        outputs = outputs.view(*vectors.shape[:-1], -1)
        if self.task.labels:
            return self.task.apply_calibration(outputs).log_softmax(-1)
        return self.task.decode_values(outputs)


class _LabelsByIndex(dict[int, str]):
    def __missing__(self, index: int) -> str:
        if index != -1:
            raise KeyError(index)
        return NO_SPEECH


def build_modules(model: StoredModel) -> dict[str, nn.Module]:
    """Return the ``mods`` of a classifier for ``model``."""
    return {"model": model, "classifier": ClassifierHead(model)}


def build_hparams(model: StoredModel) -> dict[str, Any]:
    """Return the ``hparams`` of a classifier for ``model``."""
    encoder = CategoricalEncoder()
    encoder.update_from_iterable(model.task.labels)
    encoder.expect_len(len(model.task.labels))
    encoder.ind2lab = _LabelsByIndex(encoder.ind2lab)
    return {"label_encoder": encoder, "sample_rate": SAMPLE_RATE}


def apply_overrides(stored: Bundle, overrides: Mapping[str, Any]) -> Bundle:
    """Apply ``overrides``; raise if one would invalidate the fingerprint."""
    config = dict(stored.config)
    for name, value in overrides.items():
        is_source_only = isinstance(value, Mapping) and set(value) <= {"source"}
        if name == "front_end" and is_source_only:
            config[name] = {**config[name], **value}
        elif name == "threshold":
            config["task"] = {**config["task"], name: float(value)}
        elif (name, value) != ("sample_rate", SAMPLE_RATE):
            raise ModelError(
                f"overrides cannot change {name}; only threshold and "
                "front_end.source are supported"
            )
    return stored._replace(config=config)
