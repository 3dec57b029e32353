"""Convert a fitted linear model to a bundle that can answer blind files."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from speechbrain_privacy.bundles import bundle, model_card
from speechbrain_privacy.formats.results import NO_SPEECH
from speechbrain_privacy.learning.task import Task
from speechbrain_privacy.learning.trainer import TrainedModel
from speechbrain_privacy.sisa.model import SISA, create_linear_weights
from speechbrain_privacy.sisa.shards import pack_members, unpack_members
from speechbrain_privacy.utils.errors import ModelError, PrivacyError
from speechbrain_privacy.utils.files import Pathlike, write_text

_PROBE_COUNT = 256
_AFFINE_TOLERANCE = 1e-4  # Relative; a pipeline may compute in float32.


def import_linear_model(
    estimator: Any,
    output_directory: Pathlike,
    front_end: Pathlike = "fast-linear",
    labels: Sequence[str] | None = None,
) -> Path:
    """Write ``estimator`` as a bundle, whose verdict is "not tested".

    Arguments
    ---------
    estimator : sklearn estimator or torch.nn.Linear
        A fitted linear classifier or regressor, or a pipeline of affine steps.
    output_directory : str or Path
        A new or empty directory.
    front_end : str or Path
        The SISA model whose ``encode_batch`` gave the training features.
    labels : list of str, optional
        The class names; by default ``estimator.classes_``. A ``Linear`` with
        one output is a regressor without them, and with two it is the logit
        of the second.

    Returns
    -------
    Path
        ``output_directory``.
    """
    directory = Path(output_directory)
    if directory.exists() and any(directory.iterdir()):
        raise PrivacyError(f"{directory}: is not empty; choose a new directory")
    source = bundle.load_bundle(front_end)
    if source.kind != SISA.kind:
        raise ModelError(
            f"{front_end}: front_end must be a SISA model, such as fast-linear "
            f"or emotion-linear, got a {source.kind} model"
        )
    classes = getattr(estimator, "classes_", ())
    names = [str(label) for label in (classes if labels is None else labels)]
    if NO_SPEECH in names or len(set(names)) < len(names) or len(names) == 1:
        raise ModelError(
            f"labels must be two or more distinct names other than "
            f"{NO_SPEECH!r}, got {names}"
        )
    task = Task(names)
    feature_count = source.config["features"]
    weight, bias = _extract_affine_map(estimator, feature_count, task)
    member = unpack_members(source.weights)[0]
    state = create_linear_weights(
        member["inputs.mean"],
        member["inputs.std"],
        torch.tensor(weight),
        torch.tensor(bias),
    )
    config = source.config | {
        "head": {"name": "ridge"},  # A plain nn.Linear.
        "members": 1,
        "task": task.config,
    }
    metadata = {"imported": True, "int8": bool(source.metadata.get("int8"))}
    model = TrainedModel(SISA.kind, config, pack_members([state]), metadata)
    bundle.save_bundle(directory, model)
    corpus = {"name": "its owner's data", "credit": "", "license": "other"}
    card = model_card.format_card(
        bundle.load_bundle(directory), corpus, None, None
    )
    write_text(directory / bundle.CARD_FILE, card)
    return directory


def _extract_affine_map(
    estimator: Any, feature_count: int, task: Task
) -> tuple[np.ndarray, np.ndarray]:
    """Return [outputs, features] weights and a bias, verified on probes."""
    name = type(estimator).__name__
    probes = np.random.default_rng(0).normal(size=(_PROBE_COUNT, feature_count))
    basis = np.eye(feature_count + 1, feature_count, -1)  # Zero comes first.
    try:
        compute_outputs = _get_output_function(estimator)
        basis_outputs, outputs = (
            np.reshape(compute_outputs(rows), (len(rows), -1))
            for rows in (basis, probes)
        )
    except (AttributeError, ValueError, RuntimeError) as error:
        raise ModelError(
            f"{name}: expected a fitted linear model with the front end's "
            f"{feature_count} features ({error})"
        ) from error
    bias = basis_outputs[0]
    weight = (basis_outputs[1:] - bias).T
    residuals = np.abs(probes @ weight.T + bias - outputs)
    if not residuals.max() <= _AFFINE_TOLERANCE * np.abs(outputs).max():
        raise ModelError(
            f"{name}: its outputs are not a linear function of the features, "
            "so it cannot answer blind files"
        )
    if len(task.labels) == 2 and len(bias) == 1:
        weight, bias = np.r_[0 * weight, weight], np.r_[0, bias]
    if len(bias) != task.output_count:
        raise ModelError(
            f"{name}: has {len(bias)} outputs, but {len(task.labels)} labels; "
            "pass labels with a name for each class"
        )
    if hasattr(estimator, "classes_"):
        indices = (probes @ weight.T + bias).argmax(1)
        if (estimator.classes_[indices] != estimator.predict(probes)).any():
            raise ModelError(
                f"{name}: predict does not follow from its decision_function, "
                "as with a tuned threshold or one-vs-one voting"
            )
    return weight, bias


def _get_output_function(estimator: Any) -> Callable[[np.ndarray], Any]:
    if isinstance(estimator, torch.nn.Module):
        weight = next(estimator.parameters())

        @torch.no_grad()
        def apply_module(rows: np.ndarray) -> np.ndarray:
            return (
                estimator(torch.tensor(rows).to(weight)).double().cpu().numpy()
            )

        return apply_module
    if hasattr(estimator, "classes_"):
        return estimator.decision_function
    return estimator.predict
