"""The SISA++ paper's downstream networks, on a recording's mean features."""

import inspect
import math
from collections.abc import Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch import nn

from speechbrain_privacy.utils import plugins

HEADS = {
    class_name.lower(): f"{__name__}:{class_name}"
    for class_name in ("Ridge", "SVM", "FCN", "CNN", "Transformer")
}
_SEQUENCE_LENGTH = 32
_DENSE_SIZE = 128


class Ridge(nn.Linear):
    """A linear head that is fitted in closed form."""

    def __init__(self, features: int, outputs: int) -> None:
        super().__init__(features, outputs)


class SVM(nn.Linear):
    """A one-vs-rest linear support vector machine."""

    def __init__(self, features: int, outputs: int) -> None:
        super().__init__(features, outputs)
        for parameter in self.parameters():
            nn.init.zeros_(parameter)

    def loss(
        self, outputs: torch.Tensor, targets: torch.Tensor, examples: int
    ) -> torch.Tensor:
        """Return each row's squared hinge loss (L1 for regression) at C = 1.

        The L2 penalty is divided by ``examples``, the training set size.
        """
        if outputs.shape[1] == 1:
            errors = (outputs - targets).abs()
        else:
            errors = F.relu(1 - (2 * targets - 1) * outputs).square()
        return errors.sum(1) + self.weight.square().sum() / (2 * examples)


class FCN(nn.Sequential):
    """Dense layers of 64 and 128 units."""

    def __init__(self, features: int, outputs: int, dropout: float = 0.2):
        layers = [nn.Linear(features, 64), nn.ReLU()]
        super().__init__(*layers, *_create_dense_block(64, outputs, dropout))


class CNN(nn.Sequential):
    """Convolutions of 64 and 128 filters, each pooled, then a dense layer."""

    def __init__(self, features: int, outputs: int, dropout: float = 0.2):
        super().__init__(
            _create_reshape(features),
            *_create_conv_block(math.ceil(features / _SEQUENCE_LENGTH), 64),
            *_create_conv_block(64, 128),
            nn.Flatten(),
            *_create_dense_block(128 * _SEQUENCE_LENGTH // 4, outputs, dropout),
        )


class Transformer(nn.Module):
    """One encoder layer with one attention head, then a dense layer."""

    def __init__(self, features: int, outputs: int, dropout: float = 0.2):
        super().__init__()
        self.fold = _create_reshape(features)
        channel_count = math.ceil(features / _SEQUENCE_LENGTH)
        # Layer normalisation of a single channel would erase its value.
        width = max(channel_count, 8)
        self.embed = nn.Linear(channel_count, width)
        self.encoder = nn.TransformerEncoderLayer(
            width, 1, 2 * width, dropout=0, batch_first=True, norm_first=True
        )
        layers = _create_dense_block(width * _SEQUENCE_LENGTH, outputs, dropout)
        self.dense = nn.Sequential(nn.Flatten(), *layers)

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        """Map [batch, features] ``rows`` to [batch, outputs]."""
        return self.dense(self.encoder(self.embed(self.fold(rows).mT)))


def _create_reshape(feature_count: int) -> nn.Module:
    """Return a module that pads and reshapes rows to [channels, 32].

    A fixed sequence length keeps the cost roughly linear in ``feature_count``.
    """
    padding = nn.ZeroPad1d((0, -feature_count % _SEQUENCE_LENGTH))
    return nn.Sequential(padding, nn.Unflatten(1, (-1, _SEQUENCE_LENGTH)))


def _create_conv_block(in_channels: int, out_channels: int) -> list[nn.Module]:
    convolution = nn.Conv1d(in_channels, out_channels, 3, padding=1)
    return [convolution, nn.ReLU(), nn.MaxPool1d(2)]


def _create_dense_block(
    input_size: int, output_size: int, dropout: float
) -> list[nn.Module]:
    return [
        nn.Dropout(dropout),
        nn.Linear(input_size, _DENSE_SIZE),
        nn.ReLU(),
        nn.Dropout(dropout),
        nn.Linear(_DENSE_SIZE, output_size),
    ]


def resolve_head_settings(
    head: str | Mapping[str, Any], settings: Mapping[str, Any]
) -> dict[str, Any]:
    """Return ``head``'s name and arguments, with defaults from ``settings``."""
    explicit = {"name": head} if isinstance(head, str) else head
    head_class = plugins.resolve_component("head", HEADS, explicit["name"])
    # The first two parameters are the feature and output counts.
    names = list(inspect.signature(head_class).parameters)[2:]
    defaults = {name: settings[name] for name in names if name in settings}
    defaults = plugins.serialize_value(defaults)
    return {"name": explicit["name"], **defaults, **explicit}


def build_head(
    settings: Mapping[str, Any], features: int, outputs: int
) -> nn.Module:
    """Return the head that ``settings`` describes, with the specified sizes.

    Example
    -------
    >>> build_head({"name": "cnn"}, 40, 6)(torch.zeros(3, 40)).shape
    torch.Size([3, 6])
    """
    arguments = dict(settings)
    head_class = plugins.resolve_component("head", HEADS, arguments.pop("name"))
    factory = plugins.bind_arguments(head_class, arguments, "the head")
    return factory(features, outputs)
