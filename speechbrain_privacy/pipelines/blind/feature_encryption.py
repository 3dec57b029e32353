"""Encrypt a recording's mean features. This needs only a front end."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from speechbrain_privacy.bundles import bundle, trust
from speechbrain_privacy.crypto import bfv
from speechbrain_privacy.features.front_end import (
    BaseFrontEnd,
    compute_front_end_id,
    compute_mean_features,
    load_front_end,
)
from speechbrain_privacy.formats import blind_file
from speechbrain_privacy.formats.audio_source import AudioSource
from speechbrain_privacy.formats.payloads import BlindPayload
from speechbrain_privacy.pipelines.options import ModelOptions
from speechbrain_privacy.utils.devices import choose_device
from speechbrain_privacy.utils.errors import AudioError, ModelError
from speechbrain_privacy.utils.fetch import fetch_model_file

MeanFeatures = tuple[np.ndarray, int]
"""A recording's mean feature vector, and its window count."""


class FeatureEncryptor:
    """The ``PayloadEncoder`` for blind files.

    ``front_end`` must be the one that the processor's model was trained on,
    and ``feature_count`` the size of its output.
    """

    adds_noise = False
    fingerprint = source = ""

    def __init__(self, front_end: BaseFrontEnd, feature_count: int) -> None:
        validate_front_end(front_end, feature_count)
        self.front_end, self.feature_count = front_end, feature_count
        self.family = compute_front_end_id(front_end.config)

    def encode_recording(
        self, source: AudioSource
    ) -> tuple[MeanFeatures, None]:
        """Return the mean features of ``source``, and no prediction."""
        mean, window_count = compute_mean_features(
            self.front_end.extract(source), self.feature_count, source.name
        )
        if not mean.isfinite().all():
            raise AudioError(f"{source.name}: its features are not finite")
        return (mean.double().numpy(), window_count), None

    def create_payload(
        self, parts: Sequence[MeanFeatures], strength: float
    ) -> BlindPayload:
        """Encrypt the only element of ``parts``. ``strength`` is ignored."""
        (mean_features,) = parts
        return blind_file.create_blind_payload(self.family, *mean_features)


def load_encryptor(options: ModelOptions) -> FeatureEncryptor:
    """Load the front end of ``options.source``: a model, or its settings."""
    source = options.source
    if not (source and (path := Path(source)).is_file()):
        source = bundle.locate_linear_bundle(source)
        path = fetch_model_file(source, bundle.SETTINGS_FILE, options.revision)
    settings = bundle.read_settings(path, source)
    try:
        config = settings["model"]
        with trust.allow_imports(source, options.trust_code):
            front_end = load_front_end(config["front_end"])
        feature_count = int(config.get("dfsd", config)["features"])
        encryptor = FeatureEncryptor(front_end, feature_count)
    except ModelError as error:
        raise ModelError(f"{source}: {error}") from None
    except TypeError, KeyError, ValueError:
        message = f"{source}: the settings do not specify a front end"
        raise ModelError(message) from None
    if Path(source).is_dir():
        encryptor.source = str(Path(source).absolute())
    front_end.to(choose_device(options.device))
    front_end.apply_bundle_metadata(settings["facts"])
    return encryptor


def validate_front_end(front_end: BaseFrontEnd, feature_count: int) -> None:
    """Raise ``ModelError`` if blind files cannot use ``front_end``."""
    if not front_end.reads_audio:
        raise ModelError(
            f"blind files are made from audio, which the {front_end.name} "
            "front end does not read"
        )
    if not 0 < feature_count <= bfv.MAX_FEATURES:
        raise ModelError(
            f"a blind file holds up to {bfv.MAX_FEATURES:,} features, got "
            f"{feature_count:,}"
        )
