"""Run the first layers of a Whisper encoder on input of any length.

The transformers encoder accepts only 30 s of input, and loading it reads the
decoder too. This module reads only the required tensors of a checkpoint.

A student's checkpoint has the same tensor names. Its second convolution has a
larger kernel and stride, and its matrices are int8 with a scale for each row.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from safetensors import SafetensorError, safe_open

from speechbrain_privacy.features import checkpoints
from speechbrain_privacy.features.checkpoints import Checkpoint, Files
from speechbrain_privacy.features.kernels import Int8Linear, PackedLinear
from speechbrain_privacy.utils.errors import FrontEndError

# As saved by WhisperForConditionalGeneration, WhisperModel and its encoder.
_PREFIXES = ("model.encoder.", "encoder.", "")
SCALES_SUFFIX, HEADS_KEY = "_steps", "encoder_attention_heads"
WHISPER_DESCRIPTION = "a Whisper model of {depth} or more encoder layers"


class EncoderWeights(NamedTuple):
    """Access to an encoder's tensors by name, and to its configuration."""

    read: Callable[[str], torch.Tensor]
    config: dict[str, Any]
    linear_class: type[PackedLinear | Int8Linear] = PackedLinear

    def read_affine(self, name: str) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the weight and bias of the module ``name``."""
        return self.read(f"{name}.weight"), self.read(f"{name}.bias")

    def create_linear(self, name: str, gelu: bool = False) -> Callable:
        """Return the module ``name`` as a linear layer."""
        return self.linear_class(*self.read_affine(name), gelu)


class _TransformerLayer:
    def __init__(self, weights: EncoderWeights, name: str) -> None:
        query, query_bias = weights.read_affine(f"{name}.self_attn.q_proj")
        value, value_bias = weights.read_affine(f"{name}.self_attn.v_proj")
        key = weights.read(f"{name}.self_attn.k_proj.weight")
        self.qkv_proj = weights.linear_class(
            torch.cat([query, key, value]),
            torch.cat([query_bias, torch.zeros_like(query_bias), value_bias]),
        )
        self.out_proj = weights.create_linear(f"{name}.self_attn.out_proj")
        self.fc1 = weights.create_linear(f"{name}.fc1", gelu=True)
        self.fc2 = weights.create_linear(f"{name}.fc2")
        self.attn_norm = weights.read_affine(f"{name}.self_attn_layer_norm")
        self.mlp_norm = weights.read_affine(f"{name}.final_layer_norm")
        self.head_count = weights.config[HEADS_KEY]

    def __call__(self, x: torch.Tensor) -> torch.Tensor:
        length, width = x.shape[-2:]
        qkv = self.qkv_proj(F.layer_norm(x, [width], *self.attn_norm))
        qkv = qkv.view(-1, length, 3, self.head_count, width // self.head_count)
        attended = F.scaled_dot_product_attention(*qkv.permute(2, 0, 3, 1, 4))
        x = x + self.out_proj(attended.transpose(1, 2).reshape(x.shape))
        return x + self.fc2(self.fc1(F.layer_norm(x, [width], *self.mlp_norm)))


class WhisperEncoder:
    """Whisper's two convolutions and its first ``depth`` layers."""

    def __init__(self, weights: EncoderWeights, depth: int) -> None:
        conv1, conv2 = map(weights.read_affine, ["conv1", "conv2"])
        self.mel_bins, kernel_size = conv1[0].shape[1], conv2[0].shape[2]
        self.stride = kernel_size - 1
        """The number of mel frames per output frame."""
        self.convolutions = [
            (weights.linear_class(*conv1, gelu=True), 3, 1),
            (weights.linear_class(*conv2, gelu=True), kernel_size, self.stride),
        ]
        self.positions = weights.read("embed_positions.weight")
        self.layers = [
            _TransformerLayer(weights, f"layers.{i}") for i in range(depth)
        ]

    def __call__(self, mel: torch.Tensor, layers: list[int]) -> torch.Tensor:
        """Return the layer-normalized outputs of the 1-based ``layers``.

        Maps [..., time, bins] ``mel`` to [layers, ..., frames, width].
        """
        x = mel.to(self.positions.dtype)
        for linear, kernel_size, stride in self.convolutions:
            patches = F.pad(x, (0, 0, 1, 1)).unfold(-2, kernel_size, stride)
            x = linear(patches.flatten(-2))
        states = [x + self.positions[: x.shape[-2]]]
        for layer in self.layers:
            states.append(layer(states[-1]))
        selected = torch.stack([states[index] for index in layers]).float()
        return F.layer_norm(selected, selected.shape[-1:])


@lru_cache(maxsize=2)
def load_encoder(
    checkpoint: Checkpoint, depth: int, device: torch.device, dtype: torch.dtype
) -> WhisperEncoder:
    """Load ``depth`` layers, which all front ends in the process share."""
    description = WHISPER_DESCRIPTION.format(depth=depth)
    with open_weights(checkpoint, description, device, dtype) as weights:
        return WhisperEncoder(weights, depth)


def fetch_encoder_files(fetch_file: checkpoints.FetchFile) -> Files:
    """Fetch the weights and configuration of a Whisper model or a student."""
    files = {"config.json": fetch_file("config.json")}
    return files | checkpoints.fetch_weights(fetch_file, "model.safetensors")


@contextmanager
def open_weights(
    checkpoint: Checkpoint,
    description: str,
    device: torch.device | None = None,
    dtype: torch.dtype = torch.float32,
) -> Iterator[EncoderWeights]:
    """Yield the weights in ``checkpoint``, for ``device`` and ``dtype``.

    A missing or invalid tensor raises ``FrontEndError``, which states that the
    checkpoint does not match ``description``.
    """
    paths: Files = {}

    def read_tensor(name: str) -> torch.Tensor:
        with safe_open(paths[prefix + name], "pt") as file:
            tensor = file.get_tensor(prefix + name)
            if not tensor.is_floating_point():
                tensor = tensor * file.get_tensor(prefix + name + SCALES_SUFFIX)
        return tensor.to(device, dtype, copy=True)

    linear_class: type[PackedLinear | Int8Linear] = PackedLinear
    if dtype == torch.int8:
        linear_class, dtype = Int8Linear, torch.float32
    try:
        config = json.loads(checkpoint.files["config.json"].read_bytes())
        for file_name, path in checkpoint.files.items():
            if file_name.endswith(".safetensors"):
                with safe_open(path, "pt") as file:
                    paths |= dict.fromkeys(file.keys(), path)
        prefix = next((p for p in _PREFIXES if f"{p}conv1.weight" in paths), "")
        yield EncoderWeights(read_tensor, config, linear_class)
    except (SafetensorError, KeyError, ValueError) as error:
        raise FrontEndError(
            f"{checkpoint.source}: not {description} ({error})"
        ) from None
