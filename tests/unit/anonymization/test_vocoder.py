"""The pitch tracker and the vocoder."""

import numpy as np
import pytest
import torch

from speechbrain_privacy.anonymization import vocoder
from speechbrain_privacy.anonymization.pitch import track_pitch


def synthesize_vowel(hz, voicing_logit=3.0, frame_count=60):
    peak = (-(((vocoder.BAND_HZ - 1500) / 1000) ** 2)).exp()
    envelope = (5 * peak - 4).expand(frame_count, -1)
    parameters = vocoder.VocoderParameters(
        envelope,
        torch.full([frame_count], np.log(hz)),
        torch.full([frame_count], voicing_logit),
    )
    generator = torch.Generator().manual_seed(0)
    return vocoder.synthesize_speech(parameters, generator), envelope


@pytest.mark.parametrize("hz", [70, 120, 230, 400])
def test_analysis_recovers_synthesized_pitch_and_envelope(hz):
    samples, envelope = synthesize_vowel(hz)
    assert len(samples) == 60 * 160
    log_hz, is_voiced = track_pitch(samples)
    assert is_voiced[5:-5].all()
    assert log_hz[5:-5].exp().numpy() == pytest.approx(hz, rel=0.02)
    errors = vocoder.compute_envelope(samples, log_hz.exp()) - envelope
    assert errors[5:-5, vocoder.BAND_HZ > hz].mean(0).abs().max() < 0.9


def test_unvoiced_frames_have_no_pitch():
    samples, _ = synthesize_vowel(150, voicing_logit=-3.0)
    assert track_pitch(samples).is_voiced.float().mean() < 0.2


def test_track_pitch_is_finite_on_silence():
    log_hz, is_voiced = track_pitch(torch.zeros(1600))
    assert log_hz.isfinite().all() and not is_voiced.any()
