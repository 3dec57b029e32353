"""Training with the ``timing`` addition."""

import numpy as np
import pytest
import soundfile
from support.runners import WIDE_CODE_FNE, read_results, train_workspace

from speechbrain_privacy.audio.synthesis import synthesize_speech
from speechbrain_privacy.corpora.recordings import Corpus, Recording
from speechbrain_privacy.inference import TAACClassifier

pytestmark = pytest.mark.usefixtures("disable_plots")


@pytest.fixture(scope="module")
def pause_corpus(tmp_path_factory):
    """Pitch is random per speaker; only pause length predicts the label."""
    directory = tmp_path_factory.mktemp("pauses")
    rng = np.random.default_rng(0)
    recordings = []
    for index in range(30):
        label = "slow" if index % 2 else "quick"
        pitch = rng.uniform(90, 300)
        blocks, spans = [], []
        for turn in range(3):
            start = sum(map(len, blocks)) / 16000
            spans.append((start, start + 2))
            pause = rng.uniform(0.5, 1.5) * (1.6 if label == "slow" else 0.5)
            blocks.append(synthesize_speech(2, pitch, 10 * index + turn))
            blocks.append(np.zeros(round(pause * 16000)))
        name = str(index)
        path = directory / f"{name}.wav"
        soundfile.write(path, np.concatenate(blocks), 16000)
        split = "test" if index < 12 else "train"
        recordings.append(
            Recording(name, path, name, label, split, segments=tuple(spans))
        )
    return Corpus("pauses", "", recordings)


@pytest.fixture(scope="module")
def cache_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("features")


def test_timing_features_predict_pause_length(
    pause_corpus, cache_directory, tmp_path
):
    baseline = train_workspace(pause_corpus, tmp_path / "baseline")
    with_timing = train_workspace(
        pause_corpus,
        tmp_path / "timing",
        timing=True,
        augment="!new:speechbrain_privacy.audio.channels.RandomChannel",
        cache_folder=cache_directory,
    )
    assert read_results(baseline)["clear"]["auc"] < 0.8
    assert read_results(with_timing)["clear"]["auc"] > 0.95


def test_timing_is_released_only_through_bounded_code(
    pause_corpus, cache_directory, tmp_path, key_path
):
    settings = {
        "timing": True,
        "code": "ridge",
        "epochs": [1, 2, 2],
        "cache_folder": cache_directory,
    }
    workspace = train_workspace(
        pause_corpus, tmp_path / "run", "taac", **settings
    )
    assert read_results(workspace)["protected"]["auc"] > 0.8
    classifier = TAACClassifier.from_hparams(workspace)
    recording = pause_corpus.recordings[1]
    assert (
        classifier.classify(recording.path, recording.segments).label == "slow"
    )
    protected_path = classifier.encrypt(
        recording.path,
        tmp_path / "p.wav",
        key_path,
        segments=recording.segments,
    )
    assert classifier.read_codes(protected_path).shape == (1, 2)
    assert classifier.leakage().bits < 2
    with pytest.raises(SystemExit, match="needs the tally"):
        train_workspace(
            pause_corpus,
            tmp_path / "wide",
            "taac",
            fne=WIDE_CODE_FNE,
            **settings,
        )
