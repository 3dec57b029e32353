import numpy as np
import pytest
import torch
from speechbrain.utils.fetching import FetchConfig

from speechbrain_privacy.inference import TAACClassifier
from speechbrain_privacy.utils import fetch
from speechbrain_privacy.utils.errors import ModelError, PrivacyError


@pytest.fixture(scope="module")
def classifier():
    return TAACClassifier.from_hparams("fast")


@pytest.mark.parametrize(
    "wavs, wav_lens, message",
    [
        (torch.zeros(41642, 2), None, r"looks like \[time, channels\]"),
        (torch.zeros(41642, 1), None, r"looks like \[time, channels\]"),
        (torch.zeros(2, 16000), [16000, 8000], "relative length"),
        (torch.zeros(2, 16000), 1.0, "for each row"),
        (np.zeros(16000, np.uint8), None, "unsupported dtype uint8"),
        ("a.wav", None, "got str"),
    ],
)
def test_batch_methods_reject_ambiguous_audio(
    classifier, wavs, wav_lens, message
):
    for method in (
        classifier.classify_batch,
        classifier.encode_batch,
        classifier.encrypt_batch,
    ):
        with pytest.raises(PrivacyError, match=message):
            method(wavs, wav_lens)


def test_missing_path_triggers_no_download(classifier, tmp_path, monkeypatch):
    monkeypatch.setattr(fetch, "_download_from_hub", pytest.fail)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "results").mkdir()
    for source in ("results/typo", "./a/b", "typo", "a/b/c"):
        with pytest.raises(ModelError, match="no such model directory"):
            TAACClassifier.from_hparams(source)
    for method in (classifier.classify_file, classifier.load_audio):
        with pytest.raises(FileNotFoundError):
            method("calls/alice/a.wav")


@pytest.mark.parametrize(
    "options",
    [
        {"hparams_file": "x.yaml"},
        {"overrides": {"fne": {"clip_noise": 1e-9}}},
        {"fetch_config": FetchConfig(allow_network=False)},
    ],
)
def test_from_hparams_rejects_unsupported_options(options):
    with pytest.raises(ModelError):
        TAACClassifier.from_hparams(**options)
