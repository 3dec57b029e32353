"""Accuracy and confidentiality of the encrypted matrix-vector product."""

import numpy as np
import pytest
from tenseal import sealapi as seal

from speechbrain_privacy.crypto import bfv


def compute_product(vector, weight, bias):
    """Return the decrypted ``weight @ vector + bias`` and its error bound."""
    encrypted = bfv.encrypt_vector(vector)
    affine_map = bfv.EncodedAffineMap(weight, bias)
    step = encrypted.step * affine_map.step
    products = affine_map.apply(encrypted.ciphertext)
    integers = bfv.decrypt_products(encrypted.key, products)
    return np.multiply(integers, step), bfv.compute_rounding_error(step)


def create_sum_map(feature_count):
    return bfv.EncodedAffineMap(np.ones((1, feature_count)), np.zeros(1))


@pytest.mark.parametrize("feature_count", [1, 40, 2304, 4095, 4096, 9000])
def test_product_is_within_rounding_error(feature_count):
    rng = np.random.default_rng(feature_count)
    for scale in 10.0 ** rng.integers(-6, 7, 3):
        vector = rng.normal(size=feature_count)
        bias = scale * rng.normal(size=3)
        weight = scale * rng.normal(size=(3, feature_count))
        outputs, error = compute_product(vector, weight, bias)
        assert np.abs(outputs - weight @ vector - bias).max() < 2 * error
        assert error < 1e-4 * scale * max(feature_count, 10)


@pytest.mark.parametrize("feature_count", [3, bfv.MAX_FEATURES])
def test_product_of_parallel_vectors_does_not_overflow(feature_count):
    vector = np.full(feature_count, 1e9)
    weight = np.stack([vector, -vector])
    outputs, _ = compute_product(vector, weight, np.zeros(2))
    expected = np.array([1, -1]) * feature_count * 1e18
    assert outputs == pytest.approx(expected, rel=0.01)


def test_product_accepts_zero_vector_and_zero_weights():
    outputs, _ = compute_product(np.zeros(5), np.ones((1, 5)), np.array([2.0]))
    assert outputs == pytest.approx([2], abs=1e-3)
    outputs, _ = compute_product(np.ones(5), np.zeros((1, 5)), np.zeros(1))
    assert not outputs.any()


def test_parameters_have_128_bit_security():
    parameters = bfv._get_context().context.key_context_data().parms()
    bit_count = sum(prime.bit_count() for prime in parameters.coeff_modulus())
    level = seal.SEC_LEVEL_TYPE.TC128
    assert bit_count <= seal.CoeffModulus.MaxBitCount(bfv.SLOT_COUNT, level)


def test_encrypt_vector_uses_new_key_and_constant_size():
    first = bfv.encrypt_vector(np.ones(99))
    second = bfv.encrypt_vector(np.ones(99))
    zeros = bfv.encrypt_vector(np.zeros(99))
    assert first.key != second.key
    assert first.ciphertext != second.ciphertext
    assert len(first.ciphertext) == len(second.ciphertext)
    assert len(first.ciphertext) == len(zeros.ciphertext)
    products = create_sum_map(99).apply(first.ciphertext)
    with pytest.raises(bfv.CiphertextError):
        bfv.decrypt_products(second.key, products)


def test_product_reveals_only_the_sum_of_its_slots():
    context, encoder, _ = bfv._get_context()
    encrypted = bfv.encrypt_vector(np.ones(100))
    affine_map = create_sum_map(100)
    key = bfv._load_object("secret key", encrypted.key)
    slots, coefficients = [], []
    for _ in range(2):
        (data,) = affine_map.apply(encrypted.ciphertext)
        product = bfv._load_object("product", data)
        plaintext = seal.Plaintext()
        seal.Decryptor(context, key).decrypt(product, plaintext)
        slots.append(np.array(encoder.decode_uint64(plaintext)))
        assert product.coeff_modulus_size() == 1
        coefficients.append({product[bfv.SLOT_COUNT + i] for i in range(50)})
    assert (slots[0] != slots[1]).all()
    assert slots[0].mean() / bfv._PLAIN_MODULUS == pytest.approx(0.5, abs=0.05)
    # Without rerandomization, dividing the product's second polynomial by the
    # input's would yield the weights.
    assert coefficients[0].isdisjoint(coefficients[1])


def test_zero_random_and_truncated_ciphertexts_are_rejected():
    affine_map = create_sum_map(9)
    encrypted = bfv.encrypt_vector(np.ones(9))
    random_bytes = np.random.default_rng(0).bytes(200_000)
    for data in (bytes(200_000), random_bytes, encrypted.ciphertext[:-60_000]):
        with pytest.raises(bfv.CiphertextError):
            affine_map.apply(data)
        with pytest.raises(bfv.CiphertextError):
            bfv.decrypt_products(encrypted.key, [data])
