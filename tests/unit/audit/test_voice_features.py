"""The extra features with which audible output is attacked."""

import numpy as np
from scipy.signal import lfilter

from speechbrain_privacy.audio.synthesis import synthesize_speech
from speechbrain_privacy.audit.linking import merge_feature_sets
from speechbrain_privacy.audit.voice_features import compute_prosody


def test_prosody_follows_pitch_and_ignores_timbre():
    audio = synthesize_speech(2, 120)
    muffled = lfilter([1], [1, -0.6], audio).astype(np.float32)
    original, filtered, higher = map(
        compute_prosody, (audio, muffled, synthesize_speech(2, 180))
    )
    assert np.allclose(original[:5], filtered[:5], atol=0.03)
    assert abs(higher[0] - original[0] - np.log(1.5)) < 0.05


def test_merge_feature_sets_reports_strongest_attacker():
    def create_result(eer, named):
        return {
            "eer": eer,
            "named": named,
            "code_alone": eer,
            "attacker": "PLDA",
            "attackers": {"PLDA": eer},
        }

    merged = merge_feature_sets(
        {"": create_result(0.4, 0.6), "pitch": create_result(0.3, 0.5)}
    )
    assert (merged["eer"], merged["code_alone"]) == (0.3, 0.3)
    assert merged["attacker"] == "PLDA, on pitch" and merged["named"] == 0.6
    assert merged["feature_sets"] == {"pitch": 0.3}
