"""Select the model for a payload that an earlier shipped model created."""

from collections.abc import Callable
from functools import cache
from typing import Any

from speechbrain_privacy.bundles import bundle
from speechbrain_privacy.bundles.stored_model import StoredModel
from speechbrain_privacy.formats.payloads import NoisyPayload, TallyPayload


def select_decoder[Model: StoredModel](
    model: Model, payload: NoisyPayload
) -> Model | None:
    """Return the candidate to decode ``payload``: ``model`` or a predecessor.

    A tally may come from any model. A wide code needs the model that created
    it, with the labels of ``model``; the result is None if there is none.
    """
    if isinstance(payload, TallyPayload):
        return model
    if payload.model in (model.fingerprint, model.legacy_fingerprint):
        return model
    if payload.model not in bundle.LEGACY_MODELS:
        return None
    creator = _load_model(
        model.from_bundle, bundle.LEGACY_MODELS[payload.model]
    )
    return creator if creator.task.labels == model.task.labels else None


@cache
def _load_model(build_model: Callable[[bundle.Bundle], Any], name: str) -> Any:
    return build_model(bundle.load_bundle(bundle.SHIPPED_MODELS[name]))
