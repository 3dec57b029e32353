"""The pretrained speaker verifier."""

from dataclasses import replace

import numpy as np
import pytest
import soundfile

from speechbrain_privacy import PrivacyError
from speechbrain_privacy.audit import trials
from speechbrain_privacy.audit.recognizers import SpeakerVerifier

VERIFIER_YAML = """
modules:
    compute_features: !new:speechbrain.lobes.features.Fbank
    mean_var_norm: !new:speechbrain.processing.features.InputNormalization
        norm_type: sentence
        std_norm: False
    embedding_model: !new:speechbrain.nnet.pooling.StatisticsPooling
    classifier: !new:torch.nn.Identity
pretrainer: !new:speechbrain.utils.parameter_transfer.Pretrainer
"""


def test_speechbrain_verifier_links_speakers_but_not_noise(corpus, tmp_path):
    (tmp_path / "hyperparams.yaml").write_text(VERIFIER_YAML)
    verifier, rng = (
        SpeakerVerifier(str(tmp_path), "cpu"),
        np.random.default_rng(0),
    )
    recordings = []
    for recording in corpus.recordings:
        if recording.target == "neutral":
            speaker_rng = np.random.default_rng(int(recording.speaker))
            frequencies = speaker_rng.uniform(0.2, 3, (4, 1))
            tone = np.sin(np.arange(24000) * frequencies).mean(0)
            audio = tone * (rng.random(12).repeat(2000) > 0.4) / 2
            path = tmp_path / recording.path.name
            soundfile.write(path, audio + rng.normal(0, 0.01, 24000), 16000)
            recordings.append(replace(recording, path=path, split="test"))
    durations = dict.fromkeys(recordings, 1.5)
    samples = trials.assemble_samples(
        recordings, durations, trials.sample_clips
    )

    def replace_with_noise(audio):
        return rng.normal(size=len(audio)).astype(np.float32)

    assert verifier.verify_speakers(lambda audio: audio, samples)["eer"] < 0.1
    assert verifier.verify_speakers(replace_with_noise, samples)["eer"] > 0.35


def test_verifier_rejects_directory_without_model(tmp_path):
    with pytest.raises(PrivacyError, match="cannot load this verifier"):
        SpeakerVerifier(str(tmp_path), "cpu")
