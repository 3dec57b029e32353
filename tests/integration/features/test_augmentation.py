"""Augmented copies in training, caching and unlearning."""

from dataclasses import replace

import pytest
import torch
from support.datasets import add_validation_split
from support.files import find_traces
from support.runners import read_results, read_weights, train_workspace

from speechbrain_privacy import inference
from speechbrain_privacy.workspace.directory import Workspace

pytestmark = pytest.mark.usefixtures("disable_plots")

ADD_NOISE = "!new:speechbrain.augment.time_domain.AddNoise {snr_high: 20}"


def select_recordings(corpus, speakers):
    """Return one sentence of each of ``speakers``, in three emotions."""
    recordings = [
        recording
        for recording in corpus.recordings
        if int(recording.speaker) in speakers and "_DFA_" in recording.path.name
    ]
    return replace(corpus, recordings=recordings)


@pytest.fixture(scope="module")
def small_corpus(corpus):
    return select_recordings(corpus, range(1001, 1006))


@pytest.mark.parametrize(
    "settings",
    [{}, {"method": "taac", "epochs": [2, 1, 1]}],
    ids=["sisa", "taac"],
)
def test_copies_exist_only_in_training_and_are_unlearned_exactly(
    corpus, tmp_path, settings
):
    speakers = [*range(1001, 1008), *range(1013, 1016)]
    corpus = add_validation_split(select_recordings(corpus, speakers))
    workspace = train_workspace(
        corpus, tmp_path / "run", augment=ADD_NOISE, **settings
    )
    store = Workspace(workspace).get_feature_store()
    for speaker, recordings in corpus.group_by_speaker().items():
        examples = {e.id: e for e in store.read_examples(speaker)}
        copies = [example for example in examples.values() if example.copy_of]
        assert len(copies) == (3 if recordings[0].split == "train" else 0)
        for copy in copies:
            assert not torch.equal(
                copy.features, examples[copy.copy_of].features
            )
    assert read_results(workspace)["recordings"] == len(
        corpus.get_split("test")
    )

    inference.load(workspace).unlearn("1001")
    assert find_traces("1001", workspace) == ["unlearned.json"]
    remaining = corpus.exclude_speakers(["1001"])
    retrained = train_workspace(
        remaining, tmp_path / "retrained", augment=ADD_NOISE, **settings
    )
    unaugmented = train_workspace(
        remaining, tmp_path / "unaugmented", **settings
    )
    assert read_weights(workspace) == read_weights(retrained)
    assert read_weights(workspace) != read_weights(unaugmented)


def test_shared_cache_separates_augmenter_settings(small_corpus, tmp_path):
    weights = []
    augmenters = [ADD_NOISE, ADD_NOISE.replace("20", "40"), ADD_NOISE]
    for index, augment in enumerate(augmenters):
        workspace = train_workspace(
            small_corpus,
            tmp_path / str(index),
            augment=augment,
            cache_folder=tmp_path / "cache",
        )
        weights.append(read_weights(workspace))
    assert weights[0] == weights[2] != weights[1]


def test_yaml_comment_does_not_change_copies(small_corpus, tmp_path):
    weights = []
    for comment in ("first", "second"):
        augment = (
            "!new:speechbrain.augment.augmenter.Augmenter\n"
            f"  augmentations:  # {comment}\n"
            "    - !new:speechbrain.augment.time_domain.DropFreq"
        )
        workspace = train_workspace(
            small_corpus, tmp_path / comment, augment=augment
        )
        weights.append(read_weights(workspace))
    assert weights[0] == weights[1]
