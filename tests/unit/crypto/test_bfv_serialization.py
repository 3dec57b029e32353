"""Malformed SEAL objects raise an exception, and never abort the process."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.ciphertexts import (
    HEADER_SIZE,
    compress_body,
    decompress_body,
    mutate_bytes,
)
from tenseal import sealapi as seal

from speechbrain_privacy.crypto import bfv, bfv_serialization
from speechbrain_privacy.utils.errors import ProtectedFileError

KINDS = ["public key", "vector", "product", "secret key"]
AFFINE_MAP = bfv.EncodedAffineMap(np.full((1, 9), 2.0), np.array([1.0]))


@pytest.fixture(scope="module")
def objects():
    """One valid serialized object for each of ``KINDS``."""
    ciphertext, key, _ = bfv.encrypt_vector(np.ones(9))
    public_key, vector = bfv_serialization.split_objects(ciphertext, 2)
    (product,) = AFFINE_MAP.apply(ciphertext)
    return dict(zip(KINDS, [public_key, vector, product, key], strict=True))


def load_with_replacement(objects, kind, data):
    """Call the public function that loads ``data`` as an object of ``kind``."""
    objects = objects | {kind: data}
    if kind in ("public key", "vector"):
        return AFFINE_MAP.apply(objects["public key"] + objects["vector"])
    return bfv.decrypt_products(objects["secret key"], [objects["product"]])


def find_array_header(data):
    """Return the offset of the coefficients' header in the body of ``data``."""
    return decompress_body(data).index(data[:5])


@pytest.mark.parametrize("kind", KINDS)
def test_truncated_nested_compressed_array_is_rejected(objects, kind):
    body = decompress_body(objects[kind])
    start = find_array_header(objects[kind])
    array = compress_body(body[start + HEADER_SIZE :])[:-1000]
    for nested in (array, array.ljust(len(body) - start, b"\0")):
        data = compress_body(body[:start] + nested)
        with pytest.raises(bfv.CiphertextError):
            load_with_replacement(objects, kind, data)


@pytest.mark.parametrize("kind", ["public key", "product"])
def test_transparent_ciphertext_is_rejected(objects, kind):
    body = decompress_body(objects[kind])
    _, layout = bfv._describe_objects()[kind]
    transparent = body[: len(layout.prefix)].ljust(len(body), b"\0")
    with pytest.raises(bfv.CiphertextError, match="transparent"):
        load_with_replacement(objects, kind, compress_body(transparent))


def test_decompressed_size_is_bounded(objects):
    body = decompress_body(objects["product"])
    oversized = compress_body(body + bytes(50 << 20))
    tracemalloc.start()
    try:
        with pytest.raises(bfv.CiphertextError, match="does not decompress"):
            load_with_replacement(objects, "product", oversized)
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("kind", KINDS)
def test_version_error_names_both_seal_versions(objects, kind):
    data = compress_body(decompress_body(objects[kind]), minor_version=5)
    with pytest.raises(ProtectedFileError, match=r"SEAL 4\.5, .* SEAL 4\.3"):
        load_with_replacement(objects, kind, data)


def test_wrong_key_is_detected_without_noise_budget(objects, monkeypatch):
    monkeypatch.delattr(seal.Decryptor, "invariant_noise_budget")
    assert load_with_replacement(objects, "secret key", objects["secret key"])
    other_key = bfv.encrypt_vector(np.ones(9)).key
    with pytest.raises(bfv.CiphertextError, match="under this key"):
        load_with_replacement(objects, "secret key", other_key)


@pytest.mark.parametrize("kind", KINDS)
@given(is_compressed=st.booleans(), data=st.data())
def test_mutated_object_is_rejected_or_differs_only_in_values(
    objects, kind, is_compressed, data
):
    """No file checksum applies here, as when a sender recomputes it."""
    body = decompress_body(objects[kind])
    if is_compressed:
        mutated = data.draw(mutate_bytes(objects[kind]))
    else:
        mutated = compress_body(data.draw(mutate_bytes(body)))
    try:
        load_with_replacement(objects, kind, mutated)
    except bfv.CiphertextError, bfv_serialization.SealVersionError:
        return
    prefix_size = find_array_header(objects[kind]) + HEADER_SIZE + 8
    assert decompress_body(mutated)[:prefix_size] == body[:prefix_size]
    assert len(decompress_body(mutated)) == len(body)
