"""The effects of ``RandomChannel``, and its use in the recipes."""

import numpy as np
import pytest
from scipy.signal import welch
from support.files import ROOT

from speechbrain_privacy.audio.augmentation import augment_blocks
from speechbrain_privacy.audio.channels import RandomChannel
from speechbrain_privacy.audio.synthesis import synthesize_speech

EFFECTS = ["denoise", "room", "equalise", "noise", "level", "band", "codec"]


@pytest.mark.parametrize("effect", EFFECTS)
def test_each_effect_changes_spectrum_and_preserves_length(effect):
    audio = synthesize_speech(0.5)
    probabilities = dict.fromkeys(EFFECTS, 0) | {effect: 1}
    for seed in range(12):
        (copy,) = augment_blocks(
            [audio], lambda: RandomChannel(**probabilities), seed
        )
        assert copy.shape == audio.shape and np.isfinite(copy).all()
        log_ratio = np.log(welch(copy)[1] / welch(audio)[1])
        assert log_ratio.std() > 0.001


@pytest.mark.parametrize("method", ["taac", "sisa", "taac_dp"])
def test_recipe_augments_with_random_channel_by_default(method):
    expected = "augment: !new:speechbrain_privacy.audio.channels.RandomChannel"
    assert expected in (ROOT / f"hparams/{method}.yaml").read_text().split("\n")
