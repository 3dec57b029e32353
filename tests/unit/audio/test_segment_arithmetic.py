"""Tests for merging, subtracting and selecting segments."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from speechbrain_privacy.audio.segments import (
    merge_segments,
    select_samples,
    subtract_segments,
    to_recording_time,
)
from speechbrain_privacy.utils.errors import AudioError

SPAN = st.lists(st.integers(0, 40), min_size=2, max_size=2, unique=True)
SPANS = st.lists(SPAN.map(sorted).map(tuple), max_size=6)


def to_time_set(spans):
    """Return the set of integer times that ``spans`` cover."""
    return {t for start, end in spans for t in range(int(start), int(end))}


@given(SPANS)
def test_merge_segments_returns_sorted_disjoint_union(spans):
    segments = merge_segments(spans)
    boundaries = [time for span in segments for time in span]
    assert boundaries == sorted(set(boundaries))
    assert to_time_set(segments) == to_time_set(spans)


@given(SPANS, SPANS)
def test_subtract_segments_returns_set_difference(spans, gaps):
    times = to_time_set(spans) - to_time_set(gaps)
    expected = merge_segments((time, time + 1) for time in times)
    assert subtract_segments(spans, gaps) == expected


@given(SPANS.filter(bool), st.lists(st.integers(0, 640), max_size=5))
def test_select_samples_ignores_block_boundaries(spans, split_indices):
    segments = merge_segments(np.divide(spans, 1000))
    blocks = np.split(np.arange(640), sorted(split_indices))
    selected = np.concatenate(list(select_samples(blocks, segments, "a.wav")))
    milliseconds = to_time_set(spans)
    expected = [index for index in range(640) if index // 16 in milliseconds]
    assert selected.tolist() == expected


@pytest.mark.parametrize("block_size", [700, 16000, 50000])
def test_select_samples_clips_small_overrun_and_rejects_large(block_size):
    samples = np.arange(48000)
    blocks = np.split(samples, range(block_size, len(samples), block_size))
    selected = list(select_samples(blocks, ((0.5, 1.0), (1.25, 7.0)), "a"))
    expected = np.r_[8000:16000, 20000:48000]
    assert np.array_equal(np.concatenate(selected), expected)
    for span in ((5.0, 6.0), (1.0, 3000.0)):
        with pytest.raises(AudioError, match="a: ends at 3.0 s"):
            list(select_samples(blocks, (span,), "a"))


@given(SPANS.filter(bool))
def test_to_recording_time_inverts_selection(spans):
    for index, second in enumerate(sorted(to_time_set(spans))):
        span = to_recording_time((index, index + 1), merge_segments(spans))
        assert span == (second, second + 1)
