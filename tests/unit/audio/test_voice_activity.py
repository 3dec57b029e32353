"""Voice activity detection."""

from types import SimpleNamespace

import numpy as np
import pytest
import safetensors.torch
import torch

from speechbrain_privacy.audio import voice_activity
from speechbrain_privacy.audio.synthesis import synthesize_speech
from speechbrain_privacy.features.windowing import extract_speech_windows
from speechbrain_privacy.utils.errors import FrontEndError

TIMES = np.arange(5 * 16000) / 16000
NOISE = np.random.default_rng(0).normal(size=len(TIMES))
SOUNDS = {
    "clock": NOISE * (0.002 + np.exp(-60 * (TIMES % 0.5))),
    "engine": np.sign(np.sin(2 * np.pi * 70 * TIMES))
    * (1.2 + np.sin(4 * TIMES)),
    "tune": np.sin(2 * np.pi * 330 * 1.122 ** (TIMES // 0.4 % 5) * TIMES)
    * np.exp(-8 * (TIMES % 0.4)),
}


@pytest.mark.parametrize("name", SOUNDS)
def test_silero_rejects_non_speech_that_energy_detector_accepts(name):
    audio = (SOUNDS[name] / np.abs(SOUNDS[name]).max()).astype("f")
    assert list(extract_speech_windows([audio], 2, "energy"))
    assert not list(extract_speech_windows([audio], 2, "silero"))


def test_silero_probabilities_match_onnx_reference():
    thread_count = torch.get_num_threads()
    from silero_vad import load_silero_vad  # The import sets the thread count.

    torch.set_num_threads(thread_count)
    audio = synthesize_speech(4.096)
    reference = load_silero_vad(onnx=True)
    expected = reference.audio_forward(torch.from_numpy(audio), 16000)[0]
    actual = voice_activity.compute_silero_probabilities(audio)
    assert actual == pytest.approx(expected.numpy(), abs=1e-4)
    assert expected.max() > 0.5 > expected.min()


def test_silero_rejects_weights_with_other_checksum(tmp_path, monkeypatch):
    weights = voice_activity._load_silero_weights()
    changed = {name: tensor + 1 for name, tensor in weights.items()}
    safetensors.torch.save_file(changed, path := tmp_path / "new.safetensors")
    package = SimpleNamespace(locate_file=lambda name: path)
    monkeypatch.setattr(voice_activity, "distribution", lambda name: package)
    voice_activity._load_silero_weights.cache_clear()
    with pytest.raises(FrontEndError, match="new.safetensors: .* Silero"):
        voice_activity.compute_silero_probabilities(synthesize_speech(1))
