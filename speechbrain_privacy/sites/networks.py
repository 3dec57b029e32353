"""Merge networks that began from one initialization, as SISA++ does shards."""

from collections.abc import Sequence
from statistics import median

import torch

from speechbrain_privacy.learning.trainer import TrainedModel
from speechbrain_privacy.sisa.heads import HEADS
from speechbrain_privacy.sisa.shards import Weights
from speechbrain_privacy.sites import averaging
from speechbrain_privacy.sites.parts import Part
from speechbrain_privacy.taac.dfsd import DFSD
from speechbrain_privacy.utils.errors import ModelError

# Layers from independent initializations have a cosine similarity near 0.
_MIN_SIMILARITY = 0.2
_MIN_COMPARED_WEIGHT_COUNT = 64
_MEMBER = "members.0"


def merge_networks(parts: Sequence[Part]) -> TrainedModel:
    """Return the weighted mean of the networks in ``parts``.

    A normalizer beside a dense layer is first folded into that layer.
    """
    reference = parts[0]
    input_layers, output_layers = _find_foldable_layers(reference)
    class_layer = output_layers.get(f"{_MEMBER}.targets")
    for part in parts[1:]:
        _validate_architecture(
            part, reference, can_lack_class=bool(class_layer)
        )
        _validate_initialization(part, reference)
    states = [dict(part.stored.weights) for part in parts]
    weights = {}
    if class_layer and reference.model.task.labels:
        output_layers = {}  # The target normalizer of classes is the identity.
        for name in ("targets.mean", "targets.std"):
            weights[f"{_MEMBER}.{name}"] = states[0][f"{_MEMBER}.{name}"]
        keys = [f"{class_layer}.weight", f"{class_layer}.bias"]
        matrices = [
            torch.column_stack([s[key] for key in keys]) for s in states
        ]
        matrix = averaging.average_outputs(parts, matrices)
        weights |= {keys[0]: matrix[:, :-1], keys[1]: matrix[:, -1]}
    for normalizer, layer in (input_layers | output_layers).items():
        _fold_normalizer(
            parts, states, normalizer, layer, normalizer in input_layers
        )
    for name in states[0].keys() - weights.keys():
        mean = averaging.average_tensors(parts, [s[name] for s in states])
        is_float = states[0][name].is_floating_point()
        weights[name] = mean if is_float else mean.to(states[0][name].dtype)
    config = reference.stored.config | {
        "task": averaging.merge_tasks(parts).config
    }
    weights = averaging.convert_to_float32(weights)
    return TrainedModel(reference.stored.kind, config, weights, {})


def _find_foldable_layers(part: Part) -> tuple[dict[str, str], dict[str, str]]:
    """Return the dense layers after, and before, each named normalizer."""
    model = part.model
    if model.protects_audio:
        if type(model.dfsd) is not DFSD or model.dfsd.linear:
            return {}, {}
        inputs = {"dfsd.feature_scale": "dfsd.encoder.1"}
        return inputs, {"dfsd.code_scale": "dfsd.to_code"}
    head_name = model.config["head"]["name"]
    if head_name not in HEADS:  # A custom head may apply its layers in any way.
        return {}, {}
    layers = [
        name
        for name, module in model.named_modules()
        if name.startswith(_MEMBER) and isinstance(module, torch.nn.Linear)
    ]
    inputs = {f"{_MEMBER}.inputs": layers[0]} if head_name == "fcn" else {}
    return inputs, {f"{_MEMBER}.targets": layers[-1]}


def _fold_normalizer(
    parts: Sequence[Part],
    states: Sequence[Weights],
    normalizer: str,
    layer: str,
    is_input: bool,
) -> None:
    """Give ``states`` their mean normalizer, and compensate in ``layer``."""
    keys = f"{normalizer}.mean", f"{normalizer}.std"
    new_mean, new_std = (
        averaging.average_tensors(parts, [state[key] for state in states])
        for key in keys
    )
    for state in states:
        mean, std = (state[key].double() for key in keys)
        weight, bias = (
            state[f"{layer}.{n}"].double() for n in ("weight", "bias")
        )
        if is_input:
            bias = bias + weight @ ((new_mean - mean) / std)
            weight = weight * new_std / std
        elif normalizer.endswith("targets"):  # It is applied in reverse.
            bias = (bias * std + mean - new_mean) / new_std
            weight = weight * (std / new_std)[:, None]
        else:
            bias = (bias - mean) * new_std / std + new_mean
            weight = weight * (new_std / std)[:, None]
        state.update(zip(keys, (new_mean, new_std), strict=True))
        state.update({f"{layer}.weight": weight, f"{layer}.bias": bias})


def _validate_architecture(
    part: Part, reference: Part, can_lack_class: bool
) -> None:
    actual, expected = (
        {"kind": p.stored.kind, **p.stored.config}
        | {"task": None if can_lack_class else list(p.model.task.labels)}
        for p in (part, reference)
    )
    for key in dict.fromkeys([*expected, *actual]):
        if actual.get(key) != expected.get(key):
            raise ModelError(
                f"{part.stored.name}: has {key} {actual.get(key)!r}, but "
                f"{reference.stored.name} has {expected.get(key)!r}; networks "
                "must have the same settings. Or train linear models, with "
                "--head ridge or --code ridge"
            )


def _validate_initialization(part: Part, reference: Part) -> None:
    """Raise unless the weight matrices are still correlated."""
    similarities = [
        torch.cosine_similarity(weight.flatten(), other.flatten(), dim=0).item()
        for name, weight in reference.stored.weights.items()
        if weight.ndim > 1
        and weight.numel() >= _MIN_COMPARED_WEIGHT_COUNT
        and (other := part.stored.weights[name]).shape == weight.shape
    ]
    if similarities and median(similarities) < _MIN_SIMILARITY:
        raise ModelError(
            f"{part.stored.name}: its weights are unrelated to those of "
            f"{reference.stored.name} (cosine similarity "
            f"{median(similarities):.2f}), so their average would be noise; "
            "train every site with the same --seed"
        )
