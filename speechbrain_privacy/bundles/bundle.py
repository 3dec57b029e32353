"""Read and write bundles: YAML settings and safetensors weights."""

import hashlib
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import yaml

from speechbrain_privacy.formats.results import NOT_TESTED
from speechbrain_privacy.utils.errors import ModelError
from speechbrain_privacy.utils.fetch import fetch_model_file
from speechbrain_privacy.utils.files import Pathlike, atomic_write, write_text
from speechbrain_privacy.utils.hashing import compute_digest

if TYPE_CHECKING:
    import torch

    from speechbrain_privacy.learning.trainer import TrainedModel

FORMAT_VERSION = 2
SETTINGS_FILE = "hyperparams.yaml"
PENDING_SETTINGS_FILE = ".next.yaml"
WEIGHTS_FILE = "model.safetensors"
CARD_FILE = "README.md"
AUDIT_PLOT_FILE = "audit.png"
FOREST_PLOT_FILE = "forest.png"
BRAIN_KIND = "brain"
"""The ``kind`` of a user's ``Brain``, which only its workspace can load."""
BUNDLE_DIRECTORY = "bundle"
"""A workspace's model directory if the model can be published."""
ENSEMBLE_DIRECTORY = "ensemble"
"""A workspace's model directory if it holds per-shard models."""
SHIPPED_MODELS = {
    name: Path(__file__).with_name("shipped") / name
    for name in (
        "emotion",
        "emotion-linear",
        "emotion-0.1.0",
        "fast",
        "fast-linear",
        "fast-0.1.0",
        "base",
        "base-linear",
    )
}
LEGACY_MODELS = {
    "fd743854a588a267": "emotion-0.1.0",
    "075cd70ed87b683d": "fast-0.1.0",
}
"""The shipped models that decode 0.1.0's wide codes, by fingerprint."""
_MAX_SETTINGS_BYTES = 1 << 20
_SPEECHBRAIN_KEYS = ("modules", "label_encoder", "pretrainer")
_SPEECHBRAIN_YAML = """\
# For SpeechBrain's EncoderClassifier. speechbrain-privacy skips these keys.
modules: !new:torch.nn.ModuleDict
label_encoder: !new:speechbrain.dataio.encoder.CategoricalEncoder
pretrainer: !new:speechbrain_privacy.BundlePretrainer
  modules: !ref <modules>
  label_encoder: !ref <label_encoder>
"""
_VERSION_1_NOISE = {
    "clip_noise": 0.15,
    "file_noise": 0.65,
    "half_windows": 2,
    "window_noise": 0.5,
}


class Bundle(NamedTuple):
    """The contents of a bundle."""

    name: str
    kind: str
    config: dict[str, Any]
    weights: dict[str, torch.Tensor]
    fingerprint: str
    metadata: dict[str, Any]
    """Training metadata, such as the verdict and the privacy budget."""
    legacy_fingerprint: str = ""
    """The model's fingerprint in files protected with a version 1 bundle."""


def create_unsaved_bundle(model: TrainedModel) -> Bundle:
    """Wrap ``model`` in a bundle with a placeholder fingerprint."""
    return Bundle("", model.kind, model.config, model.weights, "0" * 16, {})


def save_bundle(
    directory: Path, model: TrainedModel | Bundle, **metadata: Any
) -> str:
    """Write ``model`` with extra ``metadata``, and return its fingerprint.

    After an interruption, ``directory`` loads as the old or the new model.
    """
    import safetensors.torch  # Deferred: read_settings must not import torch.

    from speechbrain_privacy.learning.task import CALIBRATION_FIELDS

    settings_path = directory / SETTINGS_FILE
    pending_path = directory / PENDING_SETTINGS_FILE
    weights_path = directory / WEIGHTS_FILE
    cpu_weights = {name: value.cpu() for name, value in model.weights.items()}
    data = safetensors.torch.save(cpu_weights)
    checksum = _compute_checksum(data)
    fingerprint = compute_fingerprint(checksum, model.config)
    version = 1 if fingerprint == checksum else FORMAT_VERSION
    if settings_path.exists():
        # If unlearning leaves a version 1 model unchanged, it must still read
        # the files that name it by its checksum.
        previous = read_settings(settings_path, directory)
        if previous["fingerprint"] == checksum:
            version = previous["format"]
    if model.config["task"].keys() & CALIBRATION_FIELDS:
        version = FORMAT_VERSION
    settings = {
        "format": version,
        "kind": model.kind,
        "fingerprint": checksum,
        "facts": {"verdict": NOT_TESTED} | model.metadata | metadata,
        "model": model.config,
    }
    if pending_path.exists() and weights_path.exists():
        # After an interrupted save, only this file may match the weights.
        stored_checksum = _compute_checksum(weights_path.read_bytes())
        if _read_pending_settings(directory, stored_checksum):
            os.replace(pending_path, settings_path)
    write_text(pending_path, format_settings(settings))
    with atomic_write(weights_path, overwrite=True) as stream:
        stream.write(data)
    os.replace(pending_path, settings_path)
    return fingerprint


def update_metadata(directory: Path, **metadata: Any) -> None:
    """Merge ``metadata`` into a bundle, without changing its fingerprint."""
    path = directory / SETTINGS_FILE
    settings = read_settings(path, directory)
    settings["facts"] |= metadata
    write_text(path, format_settings(settings))


def locate_bundle(source: Pathlike | None) -> Pathlike:
    """Return the bundle directory or Hub ID that ``source`` refers to."""
    if source is None:
        return SHIPPED_MODELS["emotion"]
    for directory in (
        Path(source, BUNDLE_DIRECTORY),
        Path(source, ENSEMBLE_DIRECTORY),
    ):
        if directory.is_dir():
            return directory
    if source in SHIPPED_MODELS and not Path(source, SETTINGS_FILE).exists():
        return SHIPPED_MODELS[str(source)]
    return source


def locate_linear_bundle(source: Pathlike | None) -> Pathlike:
    """Locate ``source``, or its linear variant if it is a shipped model."""
    location = locate_bundle(source)
    for name, directory in SHIPPED_MODELS.items():
        if directory == location:
            return SHIPPED_MODELS.get(f"{name}-linear", location)
    return location


def load_bundle(source: Pathlike | None, revision: str | None = None) -> Bundle:
    """Read a bundle without running any code from it.

    ``source`` is a bundle directory, a workspace, a Hub ID, or the name of a
    shipped model ("emotion" if None). ``revision`` is a Hub branch, tag or
    commit.
    """
    import safetensors.torch

    source = locate_bundle(source)
    path = fetch_model_file(source, SETTINGS_FILE, revision)
    settings = read_settings(path, source)
    if not os.path.isdir(source):
        revision = path.parent.name  # Fetch both files from the same commit.
    data = fetch_model_file(source, WEIGHTS_FILE, revision).read_bytes()
    checksum = _compute_checksum(data)
    if settings["fingerprint"] != checksum:
        # A save is in progress, was interrupted, or has just finished.
        pending_settings = _read_pending_settings(path.parent, checksum)
        settings = pending_settings or read_settings(path, source)
    try:
        if settings["fingerprint"] != checksum:
            raise safetensors.SafetensorError
        weights = safetensors.torch.load(data)
    except safetensors.SafetensorError:
        raise ModelError(
            f"{source}: {WEIGHTS_FILE} is damaged, or from another model"
        ) from None
    return Bundle(
        str(source),
        settings["kind"],
        settings["model"],
        weights,
        compute_fingerprint(checksum, settings["model"]),
        settings["facts"],
        checksum if settings["format"] == 1 else "",
    )


def _read_pending_settings(
    directory: Path, checksum: str
) -> dict[str, Any] | None:
    """Return the settings of an unfinished save, if they match ``checksum``."""
    try:
        settings = read_settings(directory / PENDING_SETTINGS_FILE, directory)
    except FileNotFoundError:
        return None
    return settings if settings["fingerprint"] == checksum else None


def format_settings(settings: dict[str, Any]) -> str:
    """Return ``settings`` as YAML that SpeechBrain's loader can also read."""
    text = yaml.safe_dump(settings, sort_keys=False)
    return text if settings["kind"] == BRAIN_KIND else text + _SPEECHBRAIN_YAML


def _parse_plain_yaml(text: bytes) -> Any:
    """Parse ``text`` safely, without the objects for SpeechBrain's loader."""
    document = yaml.compose(text, yaml.SafeLoader)
    if not isinstance(document, yaml.MappingNode):
        raise TypeError
    document.value = [
        pair
        for pair in document.value
        if pair[0].value not in _SPEECHBRAIN_KEYS
    ]
    return yaml.SafeLoader("").construct_document(document)


def read_settings(path: Path, source: Pathlike) -> dict[str, Any]:
    """Parse ``path`` as plain YAML; an error message names ``source``."""
    with open(path, "rb") as stream:
        text = stream.read(_MAX_SETTINGS_BYTES)
    try:
        settings = _parse_plain_yaml(text)
        if settings["format"] not in (1, FORMAT_VERSION):
            raise ModelError(
                f"{source}: the bundle has format version "
                f"{settings['format']}; upgrade speechbrain-privacy to load it"
            )
        return {
            "format": settings["format"],
            "kind": str(settings["kind"]),
            "fingerprint": str(settings["fingerprint"]),
            "facts": {**settings["facts"]},  # TypeError unless a mapping.
            "model": {**settings["model"]},
        }
    except yaml.YAMLError, KeyError, TypeError:
        raise ModelError(
            f"{source}: {SETTINGS_FILE} is not a bundle's plain settings: "
            "this is another kind of model, or an unfinished workspace"
        ) from None


def compute_fingerprint(checksum: str, config: dict[str, Any]) -> str:
    """Hash the weights' ``checksum`` with the noise settings in ``config``.

    With version 1's default noise, the fingerprint is ``checksum`` itself.
    """
    default_noise: dict[str, float] = _VERSION_1_NOISE
    dfsd = config.get("dfsd")
    if isinstance(dfsd, dict) and dfsd.get("hidden") == 0:
        if dfsd.get("width") == 1:  # A scalar ridge code also sets limit.
            default_noise = default_noise | {"limit": 2}
    if config.get("fne", default_noise) == default_noise:
        return checksum
    return compute_digest(checksum, config["fne"])[:16]


def _compute_checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
