"""Deterministic application of SpeechBrain's augmenters."""

import numpy as np
import pytest
import torch
from speechbrain.augment import time_domain
from speechbrain.augment.augmenter import Augmenter

from speechbrain_privacy.audio.augmentation import augment_blocks
from speechbrain_privacy.audio.synthesis import synthesize_speech

AUGMENTERS = {
    "noise": lambda: time_domain.AddNoise(snr_high=20),
    "speed": lambda: time_domain.SpeedPerturb(16000, [90, 95, 105, 110]),
    "band": time_domain.DropFreq,
    "chunk": time_domain.DropChunk,
    "clip": lambda: time_domain.DoClip(0.01, 0.1),
    "gain": time_domain.RandAmp,
    "chain": lambda: Augmenter(
        min_augmentations=2,
        max_augmentations=2,
        concat_original=True,
        augmentations=[time_domain.DropFreq(), time_domain.DropChunk()],
    ),
}


@pytest.fixture(scope="module")
def audio():
    """Speech that is longer than one 30 s block."""
    return np.tile(synthesize_speech(4), 8)


@pytest.mark.parametrize("name", AUGMENTERS)
def test_augment_blocks_depends_only_on_audio_and_seed(audio, name):
    def augment_audio(seed, block_count=1):
        blocks = np.array_split(audio, block_count)
        return np.concatenate(
            list(augment_blocks(blocks, AUGMENTERS[name], seed))
        )

    rng_state = torch.get_rng_state()
    copy = augment_audio(seed=1)
    assert np.array_equal(copy, augment_audio(seed=1, block_count=7))
    assert not np.array_equal(copy, audio)
    assert not all(np.array_equal(copy, augment_audio(s)) for s in (10, 20))
    assert len(copy) == pytest.approx(len(audio), rel=0.12)
    assert torch.equal(rng_state, torch.get_rng_state())
