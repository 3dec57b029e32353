"""Resolve the settings of a run, and serialize those that affect weights."""

import hashlib
import json
from typing import Any

import torch

from speechbrain_privacy.corpora.recordings import Corpus
from speechbrain_privacy.features.augmentation import Augmentation
from speechbrain_privacy.features.front_end import (
    COMMON_SETTINGS,
    load_front_end,
)
from speechbrain_privacy.features.precomputed import ProtectedCodeFrontEnd
from speechbrain_privacy.tables.normalization import normalize_label
from speechbrain_privacy.training import yaml_tree
from speechbrain_privacy.training.hparams import RUN_OPTIONS, Hparams
from speechbrain_privacy.training.settings import Settings
from speechbrain_privacy.utils import plugins, processes
from speechbrain_privacy.utils.errors import ModelError
from speechbrain_privacy.utils.hashing import compute_digest

# A resumed run may change these. They affect the weights only through the
# recordings, which are hashed separately, or not at all.
_UNRECORDED_SETTINGS = {
    "corpus",
    "data_folder",
    "label_map",
    "more_corpora",
    "leave_out",
    "all_speakers",
    "output_folder",
    "cache_folder",
    "strength",
    "audit",
    "train_logger",
}


def resolve_settings(
    settings: Settings, corpus: Corpus, run_opts: Any
) -> dict[str, Any]:
    """Return ``settings`` as a dict, completed by ``corpus`` and the launch."""
    values = {"method": settings.method, **dict(settings)}
    if values.get("calibrate") and not settings.threshold:
        values["sensitivity"] = values["sensitivity"] or "auto"
    for name, default in {"threshold": 0.5, **corpus.defaults}.items():
        if name in values and values[name] is None:
            values[name] = default
    if (label := values["positive_label"]) is not None:
        labels = [str(recording.target) for recording in corpus.recordings]
        spellings = {normalize_label(name): name for name in labels}
        values["positive_label"] = spellings.get(normalize_label(label), label)
    common_settings = {name: values.pop(name) for name in COMMON_SETTINGS}
    front_end = load_front_end(settings.front_end | common_settings)
    if isinstance(front_end, ProtectedCodeFrontEnd):
        front_end.infer_source(corpus.recordings[0].path)
    option_names = sorted(RUN_OPTIONS.intersection(run_opts.overridden_args))
    world_size = processes.get_world_size()
    return values | {
        "front_end": plugins.serialize_value(front_end.config),
        "run_opts": {name: run_opts[name] for name in option_names},
        "replicas": world_size,
        "threads": torch.get_num_threads() if world_size == 1 else 1,
    }


def serialize_settings(
    values: dict[str, Any], hparams: Hparams
) -> dict[str, Any]:
    """Return the non-default ``values`` that affect weights, as JSON data."""
    settings = getattr(hparams["settings"], "training", hparams["settings"])
    fields = type(settings).model_fields
    serialized = {}
    for name, value in values.items():
        is_default = name in fields and value == fields[name].default
        if is_default or name in _UNRECORDED_SETTINGS:
            continue
        try:
            serialized[name] = plugins.serialize_value(value)
        except ModelError:  # The value contains instances.
            serialized[name] = yaml_tree.to_plain_data(hparams.get_node(name))
    if hparams.user_sources:
        serialized["code files"] = {
            path: hashlib.sha256(source).hexdigest()
            for path, source in hparams.user_sources.items()
        }
    return json.loads(json.dumps(serialized))


def create_augmentation(
    values: dict[str, Any], serialized: dict[str, Any], hparams: Hparams
) -> Augmentation | None:
    """Return the augmentation that ``values`` configures, if any."""
    if not values["augment"]:
        return None
    user_modules = {
        path.partition("/")[0].removesuffix(".py")
        for path in hparams.user_sources
    }
    source_hashes = None
    if user_modules & yaml_tree.list_modules(hparams.get_node("augment")):
        source_hashes = serialized["code files"]
    key = compute_digest(serialized["augment"], source_hashes, values["seed"])
    return Augmentation(values["augment"], values["augment_copies"], key)
