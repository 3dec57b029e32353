"""Modulating and demodulating each payload type."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from speechbrain_privacy.formats import waveforms
from speechbrain_privacy.formats.payloads import (
    BlindPayload,
    TallyPayload,
    WideCodePayload,
)


def generate_hex(byte_count):
    return st.binary(min_size=byte_count, max_size=byte_count).map(bytes.hex)


STRENGTHS = st.integers(500, 2500).map(lambda hundredths: hundredths / 100)
FLOATS = st.floats(-100, 100, width=32)
TALLY_PAYLOADS = st.builds(
    TallyPayload,
    generate_hex(8),
    STRENGTHS,
    st.lists(st.integers(0, 2**32 - 1), min_size=2, max_size=40).map(np.array),
    st.integers(0, 1),
    generate_hex(6),
    FLOATS,
    FLOATS,
)
WIDE_CODE_PAYLOADS = st.builds(
    lambda model, strength, row, count: WideCodePayload(
        model, strength, np.array([row] * max(count, 1), np.int8), count
    ),
    generate_hex(8),
    STRENGTHS,
    st.lists(st.integers(-127, 127), min_size=1, max_size=40),
    st.integers(0, 20),
)
BLIND_PAYLOADS = st.builds(BlindPayload, generate_hex(8), generate_hex(23))


def assert_round_trip(payload):
    blocks = (
        block / np.float32(32768) for block in waveforms.render_payload(payload)
    )
    restored = waveforms.read_payload(blocks, "waveform")
    assert type(restored) is type(payload)
    np.testing.assert_equal(vars(restored), vars(payload))


@given(TALLY_PAYLOADS | WIDE_CODE_PAYLOADS | BLIND_PAYLOADS)
def test_waveform_round_trip(payload):
    assert_round_trip(payload)


@pytest.mark.parametrize("seed", range(20))
def test_wide_code_round_trip_with_random_shape(seed):
    rng = np.random.default_rng(seed)
    codes = rng.integers(-128, 128, rng.integers(1, 41, 2), np.int8)
    model = rng.bytes(8).hex()
    strength = int(rng.integers(500, 2501)) / 100
    assert_round_trip(WideCodePayload(model, strength, codes, len(codes)))


@pytest.mark.parametrize("width", [2, 9, 10, 1000])
def test_tally_round_trip_across_frame_boundaries(width):
    votes = np.random.default_rng(width).integers(0, 70_000, width)
    assert_round_trip(
        TallyPayload("ab" * 8, 12.5, votes, 1, "cd" * 6, -3.5, 0.25)
    )


def test_every_byte_value_has_a_distinct_symbol():
    codes = np.arange(-128, 128).astype(np.int8).reshape(8, 32)
    assert_round_trip(WideCodePayload("00" * 8, 10, codes, 8))
