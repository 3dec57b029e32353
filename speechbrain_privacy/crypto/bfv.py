"""Multiply a plaintext matrix by an encrypted vector, with SEAL's BFV scheme.

The vector and the matrix rows are quantized to integers with the same maximum
norm. By the Cauchy-Schwarz inequality, no dot product can then overflow.
"""

import math
import os
import secrets
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import IO, Any, NamedTuple

import numpy as np
from tenseal import sealapi as seal

from speechbrain_privacy.crypto import bfv_serialization as serialization

SLOT_COUNT = 4096
MAX_FEATURES = 16 * SLOT_COUNT - 1
MAX_CIPHERTEXT_BYTES = 2 << 20
_COEFFICIENT_MODULI = (70368743587841, 70368743669761, 114689)  # 109 bits.
_PLAIN_MODULUS = 34359697409
_MAX_NORM = 130_900  # Below sqrt(_PLAIN_MODULUS / 2), even after rounding.
_PADDING_BYTES = 70_000  # SEAL compresses, so unpadded sizes vary slightly.


class CiphertextError(Exception):
    """A serialized object is invalid, or does not decrypt under the key."""


class EncryptedVector(NamedTuple):
    """A vector encrypted under a single-use key."""

    ciphertext: bytes
    """The public key, then one ciphertext for each ``SLOT_COUNT`` values."""
    key: bytes
    step: float
    """The quantization step."""


class _BfvContext(NamedTuple):
    context: Any
    encoder: Any
    evaluator: Any


def encrypt_vector(vector: np.ndarray) -> EncryptedVector:
    """Encrypt ``vector``, which must be finite, under a new key."""
    context = _get_context().context
    keys = seal.KeyGenerator(context)
    public_key = seal.PublicKey()
    keys.create_public_key(public_key)
    encryptor = seal.Encryptor(context, keys.secret_key())
    chunks, step = _quantize_rows(np.r_[vector, _get_bias_input(len(vector))])
    data = _serialize_object(public_key)
    for chunk in chunks:
        ciphertext = encryptor.encrypt_symmetric(_encode_slots(chunk))
        data += _serialize_object(ciphertext)
    data += bytes(-len(data) % _PADDING_BYTES)
    return EncryptedVector(data, _serialize_object(keys.secret_key()), step)


class EncodedAffineMap:
    """An affine map, encoded once for use on many encrypted vectors.

    ``weight`` is [outputs, features] and ``bias`` is [outputs], both finite.

    Example
    -------
    >>> encrypted = encrypt_vector(np.array([2.0, -1.0]))
    >>> affine_map = EncodedAffineMap(np.array([[3.0, 1.0]]), np.array([0.5]))
    >>> products = affine_map.apply(encrypted.ciphertext)
    >>> (output,) = decrypt_products(encrypted.key, products)
    >>> round(output * encrypted.step * affine_map.step, 3)
    5.5
    """

    def __init__(self, weight: np.ndarray, bias: np.ndarray) -> None:
        context, _, evaluator = _get_context()
        scaled_bias = bias / _get_bias_input(weight.shape[1])
        rows, self.step = _quantize_rows(np.c_[weight, scaled_bias])
        self._chunk_count = rows.shape[1]
        # SEAL rejects multiplication by zero, so all-zero chunks are omitted.
        self._rows = [
            {i: _encode_slots(row[i]) for i in range(len(row)) if row[i].any()}
            for row in rows
        ]
        parms_id = context.first_parms_id()
        for row in self._rows:
            for plaintext in row.values():
                evaluator.transform_to_ntt_inplace(plaintext, parms_id)

    def apply(self, ciphertext: bytes) -> list[bytes]:
        """Return one ciphertext per output, whose slots sum to that output."""
        context, _, evaluator = _get_context()
        with _translate_errors():
            key_data, *chunk_data = serialization.split_objects(
                ciphertext, 1 + self._chunk_count
            )
            public_key = _load_object("public key", key_data)
            encryptor = seal.Encryptor(context, public_key)
            chunks = [_load_object("vector", data) for data in chunk_data]
            for chunk in chunks:
                evaluator.transform_to_ntt_inplace(chunk)
            return [_multiply_row(row, chunks, encryptor) for row in self._rows]


def decrypt_products(key: bytes, products: Sequence[bytes]) -> list[int]:
    """Decrypt the ``products`` of ``EncodedAffineMap.apply`` to integers."""
    context, encoder, _ = _get_context()
    totals = []
    with _translate_errors():
        decryptor = seal.Decryptor(context, _load_object("secret key", key))
        for data in products:
            product = _load_object("product", data)
            plaintext = _decrypt_product(decryptor, product)
            totals.append(sum(encoder.decode_uint64(plaintext)))
    offset = _PLAIN_MODULUS // 2
    return [(total + offset) % _PLAIN_MODULUS - offset for total in totals]


def compute_rounding_error(step: float) -> float:
    """Return the 3-sigma error of an output with quantization ``step``."""
    return 3 * step * _MAX_NORM / math.sqrt(6)


def _decrypt_product(decryptor: Any, product: Any) -> Any:
    """Decrypt ``product``, unless its noise exceeds half the decryption bound.

    Under another key the noise is uniform, so each of the 4,096 coefficients
    fails with probability 1/2. SEAL forbids ``invariant_noise_budget`` on
    untrusted ciphertexts, as its value leaks the key.
    """
    evaluator = _get_context().evaluator
    plaintext, residual = seal.Plaintext(), seal.Plaintext()
    noise, doubled_noise = seal.Ciphertext(), seal.Ciphertext()
    decryptor.decrypt(product, plaintext)
    evaluator.sub_plain(product, plaintext, noise)
    evaluator.add(noise, noise, doubled_noise)
    decryptor.decrypt(doubled_noise, residual)
    if not residual.is_zero():
        raise CiphertextError("the product does not decrypt under this key")
    return plaintext


def _multiply_row(row: dict[int, Any], chunks: list, encryptor: Any) -> bytes:
    """Multiply ``chunks`` by ``row``, hiding the weights from the key's owner.

    A zero-sum mask hides each slot, its fresh encryption rerandomizes the
    ciphertext, and modulus switching masks the noise of the multiplication.
    """
    evaluator = _get_context().evaluator
    random_words = np.frombuffer(secrets.token_bytes(8 * SLOT_COUNT), np.uint64)
    mask = (random_words % _PLAIN_MODULUS).astype(np.int64)
    mask[0] -= mask.sum()
    total, term = seal.Ciphertext(), seal.Ciphertext()
    encryptor.encrypt(_encode_slots(mask), total)
    for index, plaintext in row.items():
        evaluator.multiply_plain(chunks[index], plaintext, term)
        evaluator.transform_from_ntt_inplace(term)
        evaluator.add_inplace(total, term)
    evaluator.mod_switch_to_next_inplace(total)
    return _serialize_object(total)


def _get_bias_input(feature_count: int) -> float:
    """Return the constant input for the bias: about the features' norm."""
    return math.sqrt(feature_count)


def _quantize_rows(rows: np.ndarray) -> tuple[np.ndarray, float]:
    """Return ``rows`` as integers of [..., chunks, slots], and the step."""
    step = float(np.linalg.norm(rows, axis=-1).max() / _MAX_NORM) or 1e-30
    padding = np.zeros((*rows.shape[:-1], -rows.shape[-1] % SLOT_COUNT))
    padded = np.concatenate([np.rint(rows / step), padding], -1)
    chunks = padded.reshape(*rows.shape[:-1], -1, SLOT_COUNT)
    return chunks.astype(np.int64), step


def _encode_slots(slots: np.ndarray) -> Any:
    plaintext = seal.Plaintext()
    _get_context().encoder.encode((slots % _PLAIN_MODULUS).tolist(), plaintext)
    return plaintext


@cache
def _get_context() -> _BfvContext:
    parameters = seal.EncryptionParameters(seal.SCHEME_TYPE.BFV)
    parameters.set_poly_modulus_degree(SLOT_COUNT)
    parameters.set_coeff_modulus(list(map(seal.Modulus, _COEFFICIENT_MODULI)))
    parameters.set_plain_modulus(seal.Modulus(_PLAIN_MODULUS))
    context = seal.SEALContext(parameters, True, seal.SEC_LEVEL_TYPE.TC128)
    encoder = seal.BatchEncoder(context)
    return _BfvContext(context, encoder, seal.Evaluator(context))


@contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except serialization.SealVersionError:
        raise
    except (ValueError, RuntimeError) as error:
        raise CiphertextError(error) from None


@cache
def _describe_objects() -> dict[str, tuple[Any, serialization.ObjectLayout]]:
    """Return the SEAL class and the layout of each kind of object."""
    context = _get_context().context
    describe = serialization.describe_ciphertext
    # A vector lacks the last modulus, and a product has only the first.
    key = context.key_parms_id(), _COEFFICIENT_MODULI, SLOT_COUNT
    vector = context.first_parms_id(), _COEFFICIENT_MODULI[:-1], SLOT_COUNT
    product = context.last_parms_id(), _COEFFICIENT_MODULI[:1], SLOT_COUNT
    return {
        "secret key": (seal.SecretKey, serialization.describe_secret_key(*key)),
        "public key": (seal.PublicKey, describe(*key, is_ntt=True)),
        "vector": (seal.Ciphertext, describe(*vector, is_seeded=True)),
        "product": (seal.Ciphertext, describe(*product)),
    }


def _serialize_object(seal_object: Any) -> bytes:
    with _open_anonymous_file() as file:
        seal_object.save(f"/dev/fd/{file.fileno()}")
        file.seek(0)
        return file.read()


def _load_object(kind: str, data: bytes) -> Any:
    """Validate the untrusted ``data``, and load it as an object of ``kind``."""
    seal_class, layout = _describe_objects()[kind]
    seal_object = seal_class()
    with _open_anonymous_file() as file:
        file.write(serialization.decompress_object(data, layout))
        file.seek(0)
        seal_object.load(_get_context().context, f"/dev/fd/{file.fileno()}")
    return seal_object


def _open_anonymous_file() -> IO[bytes]:
    """Open a file, in memory on Linux, as SEAL's bindings accept only paths."""
    if hasattr(os, "memfd_create"):
        return open(os.memfd_create("seal"), "r+b")
    return tempfile.TemporaryFile()
