"""Training with ``RandomChannel``."""

from dataclasses import replace

import pytest
import soundfile
from scipy.signal import lfilter
from support.runners import read_results, train_workspace

from speechbrain_privacy.audio.synthesis import synthesize_speech
from speechbrain_privacy.workspace.directory import Workspace

pytestmark = pytest.mark.usefixtures("disable_plots")

RANDOM_CHANNEL = "!new:speechbrain_privacy.audio.channels.RandomChannel"


@pytest.fixture(scope="module")
def confounded_corpus(corpus, tmp_path_factory):
    """One label is low-pass filtered in training, and the other in testing."""
    directory = tmp_path_factory.mktemp("confounded")
    originals = [r for r in corpus.recordings if r.target != "neutral"]
    recordings = []
    for index, recording in enumerate(originals):
        is_anger = recording.target == "anger"
        audio = synthesize_speech(1.5, 190 if is_anger else 170, seed=index)
        if is_anger == (recording.split == "test"):
            audio = lfilter([0.1], [1, -0.9], audio)
        path = directory / recording.path.name
        soundfile.write(path, audio, 16000, "FLOAT")
        recordings.append(replace(recording, path=path))
    return replace(corpus, recordings=recordings)


@pytest.fixture(scope="module")
def cache_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("features")


@pytest.mark.parametrize(
    "method, settings",
    [("sisa", {}), ("taac", {"epochs": [15, 2, 1], "batch_size": 32})],
    ids=["sisa", "taac"],
)
def test_random_channel_prevents_learning_microphone_confound(
    confounded_corpus, cache_directory, tmp_path, method, settings
):
    def measure_accuracy(name, augment):
        workspace = train_workspace(
            confounded_corpus,
            tmp_path / name,
            method,
            augment=augment,
            cache_folder=cache_directory,
            **settings,
        )
        return read_results(workspace)["clear"]["accuracy"]

    assert measure_accuracy("baseline", None) < 0.9
    assert measure_accuracy("augmented", RANDOM_CHANNEL) > 0.9


def test_split_by_window_disables_default_augmentation(corpus, tmp_path):
    corpus = corpus.exclude_speakers(map(str, range(1006, 1016)))
    workspace = train_workspace(
        corpus, tmp_path / "run", augment=RANDOM_CHANNEL, split_by="window"
    )
    examples = (
        Workspace(workspace).get_feature_store().read_speech_examples("train")
    )
    assert examples and not any(example.copy_of for example in examples)
