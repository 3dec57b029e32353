"""Classify blind files under encryption, and write the encrypted answers."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from speechbrain_privacy.bundles import bundle
from speechbrain_privacy.bundles.stored_model import StoredModel
from speechbrain_privacy.crypto import bfv
from speechbrain_privacy.formats import blind_file
from speechbrain_privacy.formats.audio_source import create_blind_file_error
from speechbrain_privacy.formats.blind_answer import SUFFIX, EncryptedPrediction
from speechbrain_privacy.formats.payloads import BlindPayload
from speechbrain_privacy.formats.results import Result
from speechbrain_privacy.pipelines.blind.feature_encryption import (
    validate_front_end,
)
from speechbrain_privacy.pipelines.inputs import (
    InputFile,
    InputSet,
    require_directory,
)
from speechbrain_privacy.pipelines.options import ClassificationOptions
from speechbrain_privacy.pipelines.segment_options import SegmentOptions
from speechbrain_privacy.sisa.model import SISA
from speechbrain_privacy.utils.errors import ModelError, PrivacyError


class HomomorphicClassifier:
    """Applies the linear ``model`` to ciphertexts.

    A shipped non-linear model is replaced by its shipped linear variant.
    """

    def __init__(self, model: StoredModel) -> None:
        linear_source = bundle.locate_linear_bundle(Path(model.source))
        if linear_source != bundle.locate_bundle(Path(model.source)):
            model = SISA.from_bundle(bundle.load_bundle(linear_source))
        self.model = model
        try:
            slope, intercept = (
                t.cpu().double() for t in model.get_affine_map()
            )
            weight = slope.numpy() * model.task.gain
            bias = model.task.apply_calibration(intercept).numpy()
            validate_front_end(model.front_end, weight.shape[1])
            if not np.isfinite(np.c_[weight, bias]).all():
                raise ModelError("its weights are not finite")
        except ModelError as error:
            raise ModelError(
                f"{model.source}: cannot classify blind files: {error}"
            ) from None
        if model.task.labels:  # Softmax depends only on logit differences.
            weight, bias = weight[1:] - weight[0], bias[1:] - bias[0]
        else:
            weight = weight * model.task.std
            bias = bias * model.task.std + model.task.mean
        self._affine_map = bfv.EncodedAffineMap(weight, bias)

    def validate_payload(self, path: Path, payload: BlindPayload) -> None:
        """Raise ``ModelError`` if ``payload`` is from another front end."""
        if payload.model == self.model.front_end_id:
            return
        config = self.model.front_end.config
        expected = ", ".join(f"{key} {value}" for key, value in config.items())
        raise ModelError(
            f"{path}: was made with another front end than the model's "
            f"({expected}); use another model, or have the owner encrypt with "
            f"this model's {bundle.SETTINGS_FILE} as --model"
        )

    def classify_file(
        self, path: Path, payload: BlindPayload
    ) -> EncryptedPrediction:
        """Return the encrypted answer for the blind file at ``path``."""
        ciphertext = blind_file.read_ciphertext(path, payload)
        try:
            products = self._affine_map.apply(ciphertext)
        except bfv.CiphertextError:
            raise blind_file.create_damage_error(path) from None
        limits = self.model.task.limits
        return EncryptedPrediction(
            file=payload.digest,
            model=self.model.fingerprint,
            labels=list(self.model.task.labels),
            threshold=self.model.task.threshold,
            limits=(limits[0], limits[1]) if limits else None,
            step=self._affine_map.step,
            products=products,
            verdict=self.model.verdict,
        )

    def is_answer_current(
        self, payload: BlindPayload, answer: EncryptedPrediction
    ) -> bool:
        """Return whether ``answer`` is this model's answer for ``payload``."""
        return (
            answer.model == self.model.fingerprint
            and answer.threshold == self.model.task.threshold
            and answer.file == payload.digest
        )


def classify_files(
    load_model: Callable[[], StoredModel],
    inputs: InputSet,
    options: ClassificationOptions,
) -> dict[str, Result]:
    """Write the missing answers to ``options.output``. Return no results."""
    output, is_table_output, overwrite, segment_options, timeline, _ = options
    if output is None or is_table_output:
        raise create_blind_file_error(inputs.files[0].path)
    if segment_options != SegmentOptions() or timeline is not None:
        raise PrivacyError(
            "blind files do not support --timeline; pass --segments, "
            "--speaker, --channel or --table to encrypt instead"
        )
    require_directory(output)
    inputs.ignore_paths(lambda path: path.suffix == SUFFIX)
    inputs.select_process_shard()
    classifier = HomomorphicClassifier(load_model())

    def write_answer(file: InputFile) -> bool:
        payload = blind_file.read_blind_payload(file.path)
        classifier.validate_payload(file.path, payload)
        target = Path(output, f"{file.relative_path}{SUFFIX}")
        if target.exists() and not overwrite:
            answer = EncryptedPrediction.read(target)
            if classifier.is_answer_current(payload, answer):
                return False
            raise PrivacyError(
                f"{target}: is another model's answer, or another file's; "
                "pass --overwrite to replace it"
            )
        classifier.classify_file(file.path, payload).write(target, overwrite)
        return True

    inputs.process_files(write_answer, "Classifying")
    return {}
