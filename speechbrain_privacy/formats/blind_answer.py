"""The ``.answer`` file: an encrypted prediction, untrusted by the owner."""

import base64
import hashlib
from pathlib import Path
from typing import Annotated, Self

import numpy as np
import pydantic
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from speechbrain_privacy.crypto import bfv, bfv_serialization
from speechbrain_privacy.formats.seal import BlindKey
from speechbrain_privacy.utils.errors import ProtectedFileError
from speechbrain_privacy.utils.files import atomic_write

VERSION = 1
SUFFIX = ".answer"
_MAGIC = b"speechbrain-privacy-answer"
_MAX_BODY_BYTES = 100 << 20  # Enough for 1,000 classes.
_SCORE_TOLERANCE = 0.02
_NO_LIMITS = -np.inf, np.inf


class EncryptedPrediction(BaseModel):
    """A model's outputs, encrypted under the key in the blind file's seal."""

    model_config = ConfigDict(
        ser_json_bytes="base64", val_json_bytes="base64", allow_inf_nan=False
    )

    file: str
    """The digest of the blind file's ciphertext."""
    model: Annotated[str, Field(pattern="^[0-9a-f]{16}$")]
    labels: list[Annotated[str, Field(min_length=1, max_length=1000)]]
    """The class names; empty for regression."""
    threshold: Annotated[float, Field(ge=0, le=1)]
    limits: tuple[float, float] | None = None
    """The minimum and maximum of a regression value."""
    step: Annotated[float, Field(gt=0, lt=1e100)]
    products: list[bytes]
    """Each logit minus the first class's, or the regression value."""
    verdict: Annotated[str, Field(max_length=100)] = ""
    """The model's verdict; empty if the file has none."""

    @pydantic.model_validator(mode="after")
    def _validate_labels(self) -> Self:
        output_count = len(self.labels) - 1 if self.labels else 1
        has_duplicates = len(set(self.labels)) < len(self.labels)
        if has_duplicates or not 0 < output_count == len(self.products):
            raise ValueError("the labels do not match the outputs")
        return self

    def write(self, path: Path, overwrite: bool) -> None:
        """Write to ``path`` a line with the version and checksum, then JSON."""
        body = self.model_dump_json().encode()
        header = b"%s %d %s\n" % (_MAGIC, VERSION, _compute_checksum(body))
        with atomic_write(path, overwrite) as stream:
            stream.write(header + body)

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read ``path``; raise ``ProtectedFileError`` if it is invalid."""
        with open(path, "rb") as stream:
            fields = stream.readline(200).split()
            magic, version, checksum = (fields + [b""] * 3)[:3]
            body = stream.read(min(path.stat().st_size, _MAX_BODY_BYTES))
        if magic != _MAGIC:
            raise ProtectedFileError(f"{path}: is not an .answer file")
        if checksum != _compute_checksum(body):
            raise ProtectedFileError(f"{path}: is damaged or truncated")
        if version != b"%d" % VERSION:
            raise ProtectedFileError(
                f"{path}: the answer has a later format version; upgrade "
                "speechbrain-privacy to read it"
            )
        try:
            return cls.model_validate_json(body)
        except ValidationError as error:
            detail = error.errors()[0]
            cause = ": ".join(map(str, [*detail["loc"][:1], detail["msg"]]))
            raise ProtectedFileError(
                f"{path}: is not a valid answer ({cause})"
            ) from None

    def decrypt_scores(self, key: BlindKey, path: Path) -> dict[str, float]:
        """Return each class's probability, or the regression ``value``."""
        if self.file != key.digest:
            raise ProtectedFileError(
                f"{path}: is the answer for another blind file"
            )
        secret_key = base64.b64decode(key.key)
        try:
            integers = bfv.decrypt_products(secret_key, self.products)
        except bfv_serialization.SealVersionError as error:
            raise ProtectedFileError(f"{path}: {error}") from None
        except bfv.CiphertextError:
            raise ProtectedFileError(
                f"{path}: was not computed from its blind file"
            ) from None
        step = self.step * key.step
        outputs = np.multiply(integers, step)
        if not self.labels:
            return {"value": float(outputs[0].clip(*self.limits or _NO_LIMITS))}
        logits = np.r_[0, outputs]
        # Row i is the rounding error that most favours class i.
        signs = 2 * np.eye(len(logits)) - 1
        shifts = bfv.compute_rounding_error(step) * signs
        upper = _compute_softmax(logits + shifts).diagonal()
        lower = _compute_softmax(logits - shifts).diagonal()
        if key.windows and (upper - lower).max() > 2 * _SCORE_TOLERANCE:
            raise ProtectedFileError(
                f"{path}: the model's weights are too large to give scores "
                f"within {_SCORE_TOLERANCE}; retrain with a stronger penalty"
            )
        return dict(
            zip(self.labels, _compute_softmax(logits).tolist(), strict=True)
        )


def _compute_softmax(logits: np.ndarray) -> np.ndarray:
    exponentials = np.exp(logits - logits.max(-1, keepdims=True))
    return exponentials / exponentials.sum(-1, keepdims=True)


def _compute_checksum(body: bytes) -> bytes:
    return hashlib.sha256(body).hexdigest().encode()
