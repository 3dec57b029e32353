"""A wide-code file exposes only its noisy codes."""

import shutil

import numpy as np
import pytest
import torch
import yaml
from support.files import read_chunks

from speechbrain_privacy.audio.synthesis import synthesize_speech
from speechbrain_privacy.bundles import bundle
from speechbrain_privacy.formats.payloads import WideCodePayload
from speechbrain_privacy.formats.waveforms import render_payload
from speechbrain_privacy.inference import TAACClassifier
from speechbrain_privacy.utils.errors import ModelError


def test_waveform_depends_only_on_noisy_codes(
    wide_code_classifier, key_path, clip_path, tmp_path
):
    classifier = wide_code_classifier
    output_path = classifier.encrypt(clip_path, tmp_path / "p.wav", key_path)
    codes = (classifier.read_codes(output_path) * 16).to(torch.int8).numpy()
    fingerprint = classifier.model.fingerprint
    payload = WideCodePayload(fingerprint, 10, codes, len(codes))
    expected = b"".join(block.tobytes() for block in render_payload(payload))
    chunks = read_chunks(output_path)
    assert list(chunks) == [b"data", b"seal"]
    assert chunks[b"data"] == expected


@pytest.mark.parametrize("noise_std", [0, 3e-4], ids=["digital", "room"])
@pytest.mark.parametrize("seconds", [0.7, 5, 70])
def test_pauses_do_not_affect_output_length(
    wide_code_classifier, noise_std, seconds
):
    pause = np.random.default_rng(0).normal(0, noise_std, int(seconds * 16000))
    phrases = [synthesize_speech(2.0, seed=seed) for seed in range(4)]
    with_pauses = [pause]
    for phrase in phrases:
        with_pauses += [phrase, pause]
    for segments in (phrases, with_pauses):
        audio = torch.tensor(np.concatenate(segments))
        waveforms, _ = wide_code_classifier.encrypt_batch(audio)
        assert waveforms.shape == (1, 4 * 32000)


@pytest.mark.parametrize("argument", ["clip_noise", "window_noise", "limit"])
def test_classify_rejects_file_from_model_with_edited_noise(
    wide_code_classifier, key_path, clip_path, tmp_path, argument
):
    classifier = wide_code_classifier
    bundle_directory = shutil.copytree(classifier.source, tmp_path / "edited")
    settings_path = bundle_directory / "hyperparams.yaml"
    settings = bundle.read_settings(settings_path, bundle_directory)
    settings["model"]["fne"][argument] = 1e-9
    settings_path.write_text(yaml.safe_dump(settings))
    edited = TAACClassifier.from_hparams(bundle_directory)
    assert edited.model.fingerprint != classifier.model.fingerprint
    output_path = edited.encrypt(clip_path, tmp_path / "p.wav", key=key_path)
    with pytest.raises(ModelError, match="protected with model"):
        classifier.classify(output_path)
