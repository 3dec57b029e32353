"""The signal processing of the baseline protection methods."""

import numpy as np
import pytest
import torch
from scipy.signal import lfilter, welch

from speechbrain_privacy.audio.synthesis import synthesize_speech
from speechbrain_privacy.audit.baselines import chaos, mcadams, paper_taac


def test_mcadams_raises_resonance_angle_to_coefficient():
    noise = np.random.default_rng(0).normal(size=32000)
    audio = lfilter([1], [1, -2 * 0.995 * np.cos(0.3), 0.995**2], noise)
    assert np.allclose(mcadams.shift_formants(audio, 1.0), audio, atol=1e-3)
    angles, power = welch(mcadams.shift_formants(audio, 0.7), 2 * np.pi)
    assert angles[power.argmax()] == pytest.approx(0.3**0.7, abs=0.03)


def test_chaos_cipher_decorrelates_and_round_trips():
    pcm = (synthesize_speech() * 32767).astype(np.int16)
    scrambled = chaos.scramble_pcm(pcm, key=1)
    assert abs(np.corrcoef(pcm, scrambled)[0, 1]) < 0.02
    assert np.array_equal(chaos.unscramble_pcm(scrambled, key=1), pcm)


def test_mean_subtraction_inverts_algorithm_1_without_key():
    network = paper_taac.PaperTAAC([100, 80, 64], 0.0, 2).requires_grad_(False)
    wavs = torch.from_numpy(synthesize_speech())[None]
    clear_output = network(wavs)
    encrypted = network(wavs, paper_taac.compute_offset([3, 1, 4], 25))
    assert (encrypted - clear_output).abs().min() > 1
    assert torch.allclose(
        encrypted - encrypted.mean(),
        clear_output - clear_output.mean(),
        atol=1e-5,
    )
