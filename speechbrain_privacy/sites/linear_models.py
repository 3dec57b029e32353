"""Merge linear models of any method, by averaging their affine maps."""

import logging
import math
from collections.abc import Sequence
from statistics import fmean

import torch
import torch.nn.functional as F

from speechbrain_privacy.formats.payloads import MAX_WIDTH
from speechbrain_privacy.learning.task import Task
from speechbrain_privacy.learning.trainer import TrainedModel
from speechbrain_privacy.sisa.model import SISA, create_linear_weights
from speechbrain_privacy.sisa.shards import Weights, pack_members
from speechbrain_privacy.sites import averaging
from speechbrain_privacy.sites.parts import Part
from speechbrain_privacy.taac.model import TAAC
from speechbrain_privacy.taac.ridge_code import get_code_gain
from speechbrain_privacy.utils.errors import ModelError

logger = logging.getLogger(__name__)
_MIN_CODE_STD = 1e-6


def is_linear(part: Part) -> bool:
    """Return whether the outputs of ``part`` are affine in its features."""
    try:
        part.model.get_affine_map()
    except ModelError:
        return False
    return True


def merge_linear_models(parts: Sequence[Part]) -> TrainedModel:
    """Return a model whose uncalibrated outputs are the parts' weighted mean.

    It is a TAAC model if every part is, and otherwise a SISA model.
    """
    protects_audio = all(part.model.protects_audio for part in parts)
    if not protects_audio and any(p.model.protects_audio for p in parts):
        logger.warning(
            "Not every part is a TAAC model, so the merged model answers blind "
            "files, but cannot protect audio"
        )
    task = averaging.merge_tasks(parts, is_standardized=protects_audio)
    scale = averaging.average_feature_scale(parts)
    matrices = [_get_affine_matrix(part, task, scale) for part in parts]
    matrix = averaging.average_outputs(parts, matrices)
    weight, bias = matrix[:, :-1], matrix[:, -1]
    if protects_audio:
        return _build_taac(parts, task, scale, weight, bias)
    config = {
        "front_end": parts[0].stored.config["front_end"],
        "head": {"name": "ridge"},  # A plain nn.Linear.
        "features": weight.shape[1],
        "members": 1,
        "task": task.config,
    }
    weights = pack_members([create_linear_weights(*scale, weight, bias)])
    return TrainedModel(SISA.kind, config, weights, {})


def _get_affine_matrix(
    part: Part, task: Task, scale: averaging.Scale
) -> torch.Tensor:
    """Return [outputs, features + 1], in the units of both arguments."""
    weight, bias = (t.double() for t in part.model.get_affine_map())
    own_task = part.model.task
    bias = (bias + weight @ scale.mean) * own_task.std + own_task.mean
    weight = weight * scale.std * own_task.std
    return torch.column_stack([weight, bias - task.mean]) / task.std


def _build_taac(
    parts: Sequence[Part],
    task: Task,
    scale: averaging.Scale,
    weight: torch.Tensor,
    bias: torch.Tensor,
) -> TrainedModel:
    """Factorize ``weight`` into a code of the usual scale, and a head."""
    reference = parts[0].stored
    for part in parts:
        if part.stored.config["fne"] != reference.config["fne"]:
            raise ModelError(
                f"{part.stored.name}: has fne {part.stored.config['fne']}, but "
                f"{reference.name} has {reference.config['fne']}; train with "
                "the same noise"
            )
    is_tally = parts[0].model.fne.releases_tally
    width = parts[0].model.dfsd.width
    if is_tally:  # The code is not released, so it can have full rank.
        width = min(max(task.output_count - 1, 1), MAX_WIDTH)
    basis, singular_values, _ = torch.linalg.svd(weight, full_matrices=False)
    padding = (0, width - len(singular_values))  # A negative one truncates.
    basis, singular_values = (
        F.pad(t, padding) for t in (basis, singular_values)
    )
    output_std = fmean(
        [_compute_output_std(part, task) for part in parts],
        averaging.compute_weight_fractions(parts),
    )
    code_std = F.normalize(singular_values, dim=0) * output_std
    code_std *= math.sqrt(task.output_count) / get_code_gain(width)
    code_std = code_std.clamp(min=_MIN_CODE_STD)
    head = {"weight": basis * code_std, "bias": bias}
    protected_head = _average_codecs(parts, task) if is_tally else head
    weights = {
        "dfsd.feature_scale.mean": scale.mean,
        "dfsd.feature_scale.std": scale.std,
        "dfsd.code_scale.mean": torch.zeros(width),
        "dfsd.code_scale.std": code_std,
        "dfsd.to_code.weight": basis.T @ weight,
        "dfsd.to_code.bias": torch.zeros(width),
        **{f"vpm.clear.{name}": t for name, t in head.items()},
        **{f"vpm.protected.{name}": t for name, t in protected_head.items()},
    }
    config = {key: reference.config[key] for key in ("front_end", "fne", "vpm")}
    config["dfsd"] = reference.config["dfsd"] | {"width": width}
    config["task"] = task.config
    return TrainedModel(
        TAAC.kind, config, averaging.convert_to_float32(weights), {}
    )


def _get_output_factor(part: Part, task: Task) -> float:
    """Return the factor from the part's head to the outputs for ``task``."""
    return part.model.task.std / task.std / part.model.temperature


def _compute_output_std(part: Part, task: Task) -> float:
    """Return the root mean square of the part's centred outputs."""
    head = part.model.vpm.clear.weight.double()
    if task.labels:
        head = head - head.mean(0)
    std = (
        head.norm().item() / math.sqrt(len(head)) * get_code_gain(head.shape[1])
    )
    return std * _get_output_factor(part, task)


def _average_codecs(parts: Sequence[Part], task: Task) -> Weights:
    """Return the mean ``VoteCodec`` of the parts that have every class."""
    parts = [part for part in parts if len(part.sizes) == task.output_count]
    return {
        name: averaging.average_tensors(
            parts,
            [
                part.stored.weights[f"vpm.protected.{name}"]
                * _get_output_factor(part, task)
                for part in parts
            ],
        )
        for name in ("weight", "bias", "spread")
    }
