"""Pause and speaking rate features."""

import numpy as np
import pytest

from speechbrain_privacy.audio.samples import resize_blocks
from speechbrain_privacy.features.timing import PauseFeatureExtractor
from speechbrain_privacy.formats.audio_source import AudioSource

PAUSE_RATE, MEAN_PAUSE, MEDIAN_LATENCY = 1, 2, 5  # Indices of statistics.


def compute_statistics(audio, segments=None, block_size=160_000):
    """Return the eight statistics, before their logarithm and repetition."""
    source = AudioSource(
        "test", resize_blocks([audio], block_size), False, segments
    )
    extractor = PauseFeatureExtractor(source, "energy")
    observed_blocks = list(extractor.observe_blocks(source.blocks))
    assert np.array_equal(np.concatenate(observed_blocks), audio)
    return np.exp(extractor.compute_features()[:: extractor.size // 8]) - 0.1


def synthesize_tones(pause_seconds):
    """Return 20 tones of 1.5 s, each followed by a pause, in faint noise."""
    tone = 0.3 * np.sin(np.arange(24000) * 0.3)
    audio = np.tile(np.r_[tone, np.zeros(round(pause_seconds * 16000))], 20)
    audio += np.random.default_rng(0).normal(0, 1e-3, len(audio))
    return audio.astype(np.float32)


@pytest.mark.parametrize("pause_seconds", [0.5, 2.0])
def test_extractor_measures_pauses_at_any_block_size(pause_seconds):
    audio = synthesize_tones(pause_seconds)
    statistics = compute_statistics(audio)
    assert statistics[MEAN_PAUSE] == pytest.approx(pause_seconds, abs=0.06)
    assert statistics[PAUSE_RATE] == pytest.approx(19 / 30, rel=0.05)
    assert np.array_equal(
        statistics, compute_statistics(audio, block_size=7777)
    )


def test_extractor_counts_gap_after_other_speaker_as_latency():
    audio = synthesize_tones(1.0)
    spans = [(2.5 * index, 2.5 * index + 1.5) for index in range(20)]
    indices = [MEAN_PAUSE, MEDIAN_LATENCY]
    monologue = compute_statistics(audio, spans)
    dialogue = compute_statistics(audio, spans[1::2])
    assert monologue[indices] == pytest.approx([1, 0], abs=0.06)
    assert dialogue[indices] == pytest.approx([0, 1], abs=0.06)
