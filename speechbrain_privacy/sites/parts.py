"""Load the models to merge, and validate that they are compatible."""

import logging
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from speechbrain_privacy.bundles import bundle
from speechbrain_privacy.bundles.stored_model import StoredModel
from speechbrain_privacy.formats.results import CONFOUNDED, NOT_TESTED
from speechbrain_privacy.utils.errors import ModelError, WorkspaceError
from speechbrain_privacy.utils.files import Pathlike
from speechbrain_privacy.utils.logs import disable_logger
from speechbrain_privacy.workspace import model_loading
from speechbrain_privacy.workspace.directory import Workspace, get_model_fold

logger = logging.getLogger(__name__)
_MIN_CLASS_SIZE = 0.5  # A private model's noisy count may be 0.
_INHERITED_METADATA = (
    "lineage",
    "unlearned",
    "privacy",
    "membership_auc",
    "adjusted_for",
)


class Part(NamedTuple):
    """One model in a merge."""

    stored: bundle.Bundle
    model: Any
    sizes: Mapping[str, float]
    """The weight of each of the task's ``score_names``."""


def load_model(
    source: Pathlike, trust_code: bool, revision: str | None = None
) -> tuple[bundle.Bundle, Any]:
    """Return the bundle and the model of ``source``, whatever its verdict."""
    stored = bundle.load_bundle(source, revision)
    model_class = model_loading.get_model_class(stored)
    with disable_logger(model_loading.__name__):
        model = model_loading.restore_model(
            model_class, stored, None, trust_code, force=True
        )
    return stored, model


def describe_sources(
    stored: bundle.Bundle, model: StoredModel
) -> list[dict[str, Any]]:
    """Return the public metadata of each trained model in ``stored``."""
    if "parts" in stored.metadata:
        return list(stored.metadata["parts"])
    metadata = stored.metadata
    # A private model's workspace has a verdict, which is outside the budget.
    verdict = NOT_TESTED if "privacy" in metadata else model.verdict
    return [
        {"fingerprint": stored.fingerprint, "verdict": verdict}
        | {key: metadata[key] for key in _INHERITED_METADATA if key in metadata}
    ]


def load_parts(
    sources: Sequence[Pathlike],
    weights: Sequence[float] | None,
    trust_code: bool,
    force: bool,
) -> list[Part]:
    """Return the parts in an order that is independent of ``sources``.

    The first part has every label.
    """
    if len(sources) < 2:
        raise ModelError(f"merge needs two or more models, got {len(sources)}")
    if weights is not None and (
        len(weights) != len(sources)
        or not all(0 < weight < math.inf for weight in weights)
    ):
        raise ModelError(
            f"weights must be {len(sources)} positive numbers, one for each "
            f"model, got {list(weights)}"
        )
    loaded = [_load_mergeable_model(s, trust_code, force) for s in sources]
    if weights is None and (
        names := [
            s.name for s, _ in loaded if "effective_speakers" not in s.metadata
        ]
    ):
        logger.warning(
            "%s does not record its number of speakers, so all models get the "
            "same weight; pass --weights to change that",
            names[0],
        )
        weights = [1.0] * len(sources)
    parts = [
        Part(
            stored,
            model,
            _get_sizes(stored, model, weights[index] if weights else None),
        )
        for index, (stored, model) in enumerate(loaded)
    ]
    parts.sort(key=lambda part: (-len(part.sizes), part.stored.fingerprint))
    for part in parts[1:]:
        _validate_task(part, parts[0])
        _validate_front_end(part, parts[0])
    _validate_distinct(parts)
    return parts


def _load_mergeable_model(
    source: Pathlike, trust_code: bool, force: bool
) -> tuple[bundle.Bundle, Any]:
    workspace = Workspace.from_model_path(source)
    if workspace and workspace.has_unfinished_request():
        raise WorkspaceError(
            f"{source}: an unlearning request was interrupted; run unlearn "
            "again to finish it"
        )
    if workspace and get_model_fold(source) is not None:
        raise ModelError(
            f"{source}: a fold's model is only for testing; merge "
            f"{workspace.directory}"
        )
    stored, model = load_model(source, trust_code)
    if stored.config.get("members", 1) > 1:
        raise ModelError(
            f"{source}: a vote has no single set of weights; train with "
            "--aggregation average"
        )
    if model.verdict == CONFOUNDED and not force:
        raise ModelError(
            f"{source}: the model's verdict is {CONFOUNDED!r}, which the merge "
            "would inherit; to merge it anyway, pass --force, or force=True"
        )
    return stored, model


def _get_sizes(
    stored: bundle.Bundle, model: StoredModel, weight: float | None
) -> dict[str, float]:
    names = model.task.score_names
    if weight:
        return dict.fromkeys(names, weight / len(names))
    counts = stored.metadata["effective_speakers"]
    try:
        sizes = {
            name: max(float(counts[name]), _MIN_CLASS_SIZE) for name in names
        }
        if all(map(math.isfinite, sizes.values())):
            return sizes
    except KeyError, TypeError, ValueError:
        pass
    raise ModelError(
        f"{stored.name}: effective_speakers must have a number for each of "
        f"{names}, got {counts!r}"
    )


def _validate_task(part: Part, reference: Part) -> None:
    labels, expected = (list(p.model.task.labels) for p in (part, reference))
    if bool(labels) != bool(expected) or not set(labels) <= set(expected):
        raise ModelError(
            f"{part.stored.name}: predicts {labels or 'a number'}, but "
            f"{reference.stored.name} predicts {expected}; one model must have "
            "every label. Train with the same --task, or with --label_map"
        )
    if len(expected) == 2 and labels != expected:
        raise ModelError(
            f"{part.stored.name}: its positive label is {labels[1]!r}, but "
            f"that of {reference.stored.name} is {expected[1]!r}; train with "
            "the same --positive_label"
        )


def _validate_front_end(part: Part, reference: Part) -> None:
    actual, expected = (
        p.model.front_end.config | {"features": len(get_normalizer(p).mean)}
        for p in (part, reference)
    )
    for key in dict.fromkeys([*expected, *actual]):
        if actual.get(key) != expected.get(key):
            raise ModelError(
                f"{part.stored.name}: its front end has {key} "
                f"{actual.get(key)!r}, but that of {reference.stored.name} has "
                f"{expected.get(key)!r}; train with the same front end"
            )


def get_normalizer(part: Part) -> Any:
    """Return the ``Normalizer`` of the features of ``part``."""
    if part.model.protects_audio:
        return part.model.dfsd.feature_scale
    return part.model.members[0].inputs


def _validate_distinct(parts: Sequence[Part]) -> None:
    """Reject a repeated model, and two versions of one workspace's model."""
    owners: dict[str, Part] = {}
    for part in parts:
        for source in describe_sources(part.stored, part.model):
            for key in filter(
                None, map(source.get, ["fingerprint", "lineage"])
            ):
                if (owner := owners.setdefault(key, part)) is not part:
                    raise ModelError(
                        f"{part.stored.name}: is from the same workspace as "
                        f"{owner.stored.name}; give each site's latest model "
                        "once"
                    )
