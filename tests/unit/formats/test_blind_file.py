"""The ciphertext chunk of a blind file, and the ``.answer`` file."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from support.ciphertexts import compress_body, decompress_body, mutate_bytes
from support.files import write_chunks

from speechbrain_privacy.crypto import bfv, bfv_serialization
from speechbrain_privacy.formats import blind_file
from speechbrain_privacy.formats.blind_answer import EncryptedPrediction
from speechbrain_privacy.formats.payloads import BlindPayload
from speechbrain_privacy.utils.errors import ProtectedFileError

FLOATS = st.floats(-1e3, 1e3, width=32)


@pytest.fixture(scope="module")
def payload():
    return blind_file.create_blind_payload("0" * 16, np.ones(9), 1)


@pytest.fixture(scope="module")
def prediction(payload):
    """A regression output of 19 for ``payload``."""
    affine_map = bfv.EncodedAffineMap(np.full((1, 9), 2.0), np.array([1.0]))
    return EncryptedPrediction(
        file=payload.digest,
        model="0" * 16,
        labels=[],
        threshold=0.5,
        step=affine_map.step,
        products=affine_map.apply(payload.ciphertext),
    )


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("blind")


def write_and_read_ciphertext(path, ciphertext):
    write_chunks(path, {b"blnd": ciphertext})
    payload = BlindPayload("0" * 16, blind_file._hash_ciphertext(ciphertext))
    return blind_file.read_ciphertext(path, payload)


def test_read_ciphertext_names_file_of_other_seal_version(payload, directory):
    public_key, _ = bfv_serialization.split_objects(payload.ciphertext, 2)
    data = compress_body(decompress_body(public_key), minor_version=5)
    with pytest.raises(ProtectedFileError, match=r"new\.wav: .*SEAL 4\.5"):
        write_and_read_ciphertext(directory / "new.wav", data)


@settings(max_examples=20)
@given(
    arrays(float, st.tuples(st.just(3), st.integers(2, 50)), elements=FLOATS)
)
def test_ciphertext_round_trip(directory, rows):
    vector, weight, bias = rows[0, 1:], rows[1:, 1:], rows[1:, 0]
    encrypted = bfv.encrypt_vector(vector)
    affine_map = bfv.EncodedAffineMap(weight, bias)
    data = write_and_read_ciphertext(directory / "a.wav", encrypted.ciphertext)
    integers = bfv.decrypt_products(encrypted.key, affine_map.apply(data))
    step = encrypted.step * affine_map.step
    # In the worst case, every input and weight is off by half a step.
    tolerance = step * bfv._MAX_NORM * (rows.shape[1] ** 0.5 + 1)
    expected = pytest.approx(weight @ vector + bias, abs=tolerance)
    assert np.multiply(integers, step) == expected


@given(st.data())
def test_mutated_blind_file_raises_or_yields_same_ciphertext(
    payload, directory, data
):
    path = write_chunks(directory / "a.wav", {b"blnd": payload.ciphertext})
    path.write_bytes(data.draw(mutate_bytes(path.read_bytes())))
    try:
        assert blind_file.read_ciphertext(path, payload) == payload.ciphertext
    except ProtectedFileError as error:
        assert str(error).startswith(f"{path}: ")


@given(
    labels=st.lists(st.text(min_size=1), min_size=2, max_size=4, unique=True)
    | st.just([]),
    threshold=st.floats(0, 1),
    limits=st.none() | st.tuples(FLOATS, FLOATS),
    step=st.floats(1e-300, 1e99),
    product=st.binary(),
)
def test_answer_file_round_trip(prediction, directory, product, **fields):
    fields["products"] = [product] * max(len(fields["labels"]) - 1, 1)
    expected = prediction.model_copy(update=fields)
    expected.write(directory / "a.answer", overwrite=True)
    assert EncryptedPrediction.read(directory / "a.answer") == expected


@given(st.data())
def test_mutated_answer_file_raises_or_yields_same_score(
    payload, prediction, directory, data
):
    path = directory / "a.answer"
    prediction.write(path, overwrite=True)
    path.write_bytes(data.draw(mutate_bytes(path.read_bytes())))
    try:
        restored = EncryptedPrediction.read(path)
        scores = restored.decrypt_scores(payload.key, path)
    except ProtectedFileError as error:
        assert str(error).startswith(f"{path}: ")
    else:
        assert scores == {"value": pytest.approx(19, abs=0.01)}
