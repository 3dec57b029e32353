"""Splitting speech into windows."""

import numpy as np
import pytest

from speechbrain_privacy.audio.samples import resize_blocks
from speechbrain_privacy.audio.synthesis import synthesize_speech
from speechbrain_privacy.features.windowing import extract_speech_windows


def list_window_samples(blocks):
    return [w.samples for w in extract_speech_windows(blocks, 2, "energy")]


@pytest.mark.parametrize("block_size", [999, 131072, 480000, 700001])
def test_windows_are_independent_of_block_size(block_size):
    speech = np.tile(synthesize_speech(10), 5)
    actual = list_window_samples(resize_blocks([speech], block_size))
    expected = list_window_samples([speech])
    assert len(actual) == len(expected) == 25
    assert all(map(np.array_equal, actual, expected, strict=True))


@pytest.mark.parametrize(
    "seconds, expected_count", [(0.6, 1), (2.6, 1), (3.4, 2), (4.6, 2)]
)
def test_last_window_includes_remainder(seconds, expected_count):
    windows = list_window_samples([synthesize_speech(seconds)])
    assert len(windows) == expected_count
    assert sum(map(len, windows)) == round(seconds * 16000)
