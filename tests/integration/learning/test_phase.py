"""Phases with SpeechBrain's schedulers and epoch counters."""

import re

import pytest
import speechbrain as sb
from support.datasets import add_validation_split
from support.method_training import train_without_evaluation
from support.runners import read_weights

from speechbrain_privacy import inference
from speechbrain_privacy.learning.phase import Phase

pytestmark = pytest.mark.usefixtures("disable_plots")

NEW_BOB = {
    "lr_scheduler": "!new:speechbrain.nnet.schedulers.NewBobScheduler "
    "{initial_value: 0.01, improvement_threshold: 0.2}"
}
EARLY_STOPPING = {
    "epoch_counter": "!new:speechbrain.utils.epoch_loop.EpochCounterWithStopper"
    " {limit_to_stop: 1, limit_warmup: 0, direction: max}"
}


@pytest.fixture(scope="module")
def train_taac(tmp_path_factory):
    """Return a function that trains TAAC with a shared feature cache."""
    cache_directory = tmp_path_factory.mktemp("features")

    def train_taac(corpus, directory, **overrides):
        settings = {"epochs": [6, 2, 2], "cache_folder": cache_directory}
        settings |= overrides
        return train_without_evaluation(corpus, directory, "taac", **settings)

    return train_taac


def read_train_log(workspace):
    return (workspace / "train_log.txt").read_text()


def test_validation_is_skipped_when_no_setting_uses_it(
    train_taac, corpus, tmp_path
):
    workspace = train_taac(add_validation_split(corpus), tmp_path / "run")
    assert "valid" not in read_train_log(workspace)
    receipt = inference.load(workspace).unlearn("1002")
    assert not receipt.retrained
    assert receipt.model_before == receipt.model_after


@pytest.mark.parametrize(
    "settings", [NEW_BOB, EARLY_STOPPING], ids=["new_bob", "early_stopping"]
)
def test_validation_dependent_training_resumes_and_unlearns_exactly(
    train_taac, corpus, tmp_path, monkeypatch, settings
):
    original_on_stage_end = Phase.on_stage_end

    def interrupt_after_second_epoch(self, stage, loss, epoch):
        original_on_stage_end(self, stage, loss, epoch)
        if stage == sb.Stage.VALID and epoch == 2 and self.number == 1:
            raise KeyboardInterrupt

    corpus = add_validation_split(corpus)
    workspace = tmp_path / "resumed"
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Phase, "on_stage_end", interrupt_after_second_epoch)
        train_taac(corpus, workspace, **settings)
    uninterrupted = train_taac(corpus, tmp_path / "uninterrupted", **settings)
    train_taac(corpus, workspace, **settings)
    assert read_weights(workspace) == read_weights(uninterrupted)
    rates = re.findall(r"Phase I .*lr: (\S+)", read_train_log(uninterrupted))
    if settings is EARLY_STOPPING:
        assert 0 < len(rates) < 6
    else:
        assert float(rates[-1]) < 0.003

    assert inference.load(workspace).unlearn("1002").retrained
    reduced_corpus = corpus.exclude_speakers(["1002"])
    reference = train_taac(reduced_corpus, tmp_path / "reference", **settings)
    assert read_weights(workspace) == read_weights(reference)


def test_loss_based_scheduler_warns_without_validation_split(
    train_taac, corpus, tmp_path, caplog
):
    train_taac(corpus, tmp_path / "run", **NEW_BOB)
    assert "No speaker is in the valid split" in caplog.text


def test_epoch_counter_limit_sets_schedule_length(train_taac, corpus, tmp_path):
    actual = train_taac(corpus, tmp_path / "limit", epoch_counter={"limit": 3})
    expected = train_taac(corpus, tmp_path / "epochs", epochs=[3, 3, 3])
    assert read_weights(actual) == read_weights(expected)


def test_ridge_code_validates_both_heads(train_taac, corpus, tmp_path):
    corpus = add_validation_split(corpus)
    workspace = train_taac(corpus, tmp_path / "run", code="ridge", **NEW_BOB)
    assert read_train_log(workspace).count("valid loss") == 4
