"""Create and read the encrypted features of a blind file."""

import base64
import hashlib
from pathlib import Path

import numpy as np

from speechbrain_privacy.crypto import bfv, bfv_serialization
from speechbrain_privacy.formats import riff
from speechbrain_privacy.formats.audio_source import open_audio
from speechbrain_privacy.formats.payloads import DIGEST_BYTES, BlindPayload
from speechbrain_privacy.formats.seal import BlindKey
from speechbrain_privacy.utils.errors import ProtectedFileError


def create_blind_payload(
    front_end_id: str, features: np.ndarray, window_count: int
) -> BlindPayload:
    """Encrypt the mean ``features``. Only the seal records ``window_count``."""
    ciphertext, key, step = bfv.encrypt_vector(features)
    digest = _hash_ciphertext(ciphertext)
    encoded_key = base64.b64encode(key).decode()
    blind_key = BlindKey(digest, encoded_key, step, window_count)
    return BlindPayload(front_end_id, digest, ciphertext, blind_key)


def read_blind_payload(path: Path) -> BlindPayload:
    """Return the payload in the waveform of the blind file at ``path``."""
    source = open_audio(path)
    payload = source.read_payload() if source.protected else None
    if isinstance(payload, BlindPayload):
        return payload
    raise ProtectedFileError(
        f"{path}: is not a blind file; classify it into a .csv or .xlsx table"
    )


def read_ciphertext(path: Path, payload: BlindPayload) -> bytes:
    """Return the ciphertext in ``path``, checked against ``payload.digest``."""
    with open(path, "rb") as stream:
        index = riff.read_riff_index(stream)
        if index is None or riff.BLIND not in index.chunks:
            raise ProtectedFileError(
                f"{path}: a tool has removed this blind file's ciphertext; "
                "use the file as encrypt wrote it"
            )
        start, size = index.chunks[riff.BLIND]
        stream.seek(start)
        data = stream.read(min(size, bfv.MAX_CIPHERTEXT_BYTES))
    if _hash_ciphertext(data) != payload.digest:
        raise create_damage_error(path)
    try:
        bfv_serialization.validate_version(data)
    except bfv_serialization.SealVersionError as error:
        raise ProtectedFileError(f"{path}: {error}") from None
    return data


def create_damage_error(path: Path) -> ProtectedFileError:
    """Return the error for a corrupt ciphertext in the file at ``path``."""
    return ProtectedFileError(f"{path}: the blind file's ciphertext is damaged")


def _hash_ciphertext(ciphertext: bytes) -> str:
    return hashlib.sha256(ciphertext).hexdigest()[: 2 * DIGEST_BYTES]
