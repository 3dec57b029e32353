"""Differentially private training, from settings to the published budget."""

import json
import math
from dataclasses import replace
from itertools import cycle

import numpy as np
import pytest
import soundfile
import torch
from support.files import ROOT
from support.method_training import (
    create_pitch_corpus,
    train_without_evaluation,
)
from support.runners import read_results, read_weights, train_workspace

from speechbrain_privacy import PrivacyError, inference
from speechbrain_privacy.audio.synthesis import synthesize_speech
from speechbrain_privacy.bundles import bundle
from speechbrain_privacy.dp import mechanism
from speechbrain_privacy.dp.mechanism import GaussianMechanism, clip_and_sum
from speechbrain_privacy.training import automatic_settings
from speechbrain_privacy.training.hparams import load_hparams

pytestmark = pytest.mark.usefixtures("disable_plots")

MIN_STEPS = [1, 1, 1]


@pytest.fixture(scope="module")
def train_private(corpus, tmp_path_factory):
    """Return a function that trains with a shared feature cache."""
    public_directory = tmp_path_factory.mktemp("public")
    for index in range(12):
        audio = synthesize_speech(20, 70 + 25 * index, index)
        soundfile.write(public_directory / f"{index}.wav", audio, 16000)
    defaults = {
        "public_folder": public_directory,
        "labels": ["anger", "neutral", "sadness"],
        "cache_folder": tmp_path_factory.mktemp("features"),
    }

    def train_private(directory, corpus=corpus, evaluate=False, **overrides):
        run_recipe = train_workspace if evaluate else train_without_evaluation
        return run_recipe(corpus, directory, "taac_dp", **defaults | overrides)

    return train_private


@pytest.fixture
def small_corpus(corpus):
    """A corpus of 4 training speakers with 12 recordings each."""
    return corpus.exclude_speakers(map(str, range(1006, 1016)))


@pytest.fixture
def recorded_unit_sizes(monkeypatch):
    """The ``sizes`` argument of each call to ``release_sum``."""
    original_release_sum = GaussianMechanism.release_sum
    unit_sizes = []

    def record_sizes(self, rows, sizes, bound):
        unit_sizes.append(sizes.tolist())
        return original_release_sum(self, rows, sizes, bound)

    monkeypatch.setattr(GaussianMechanism, "release_sum", record_sizes)
    return unit_sizes


def read_budget(workspace):
    return bundle.load_bundle(workspace).metadata["privacy"]


def read_card(workspace):
    return " ".join((workspace / "bundle/README.md").read_text().split())


def read_code_weight(workspace):
    return bundle.load_bundle(workspace).weights["dfsd.to_code.weight"]


def test_noise_of_every_step_matches_ledger(
    train_private, tmp_path, monkeypatch
):
    original_release = GaussianMechanism.release_gradient
    noise_stds = []

    def record_noise(self, errors, inputs, sizes, bound, *args, **kwargs):
        gradient = original_release(
            self, errors, inputs, sizes, bound, *args, **kwargs
        )
        noise = gradient - clip_and_sum(errors, inputs, sizes, bound)
        noise_stds.append(noise.square().mean().sqrt())
        return gradient

    monkeypatch.setattr(GaussianMechanism, "release_gradient", record_noise)
    # At this sample rate, nearly every batch is empty.
    workspace = train_private(tmp_path, sample_rate=0.01, steps=[30, 2, 3])
    (history,) = json.loads((workspace / "budget.json").read_text()).values()
    rates_and_counts = [(rate, count) for _, rate, count in history]
    assert rates_and_counts == [(1, 3), (0.01, 30), (1, 1), (0.01, 5)]
    assert len(noise_stds) == 39
    expected_std = history[1][0] * 0.03
    assert noise_stds[3:33] == pytest.approx([expected_std] * 30, rel=0.35)
    assert np.mean(noise_stds[3:33]) == pytest.approx(expected_std, rel=0.06)


def test_private_model_learns_and_card_omits_test_metrics(
    train_private, tmp_path
):
    settings = {"unit": "clip", "epsilon": 30}
    workspace = train_private(tmp_path / "run", evaluate=True, **settings)
    assert read_results(workspace)["protected"]["accuracy"] > 0.6
    repeated_run = train_private(tmp_path / "repeat", **settings)
    assert read_weights(workspace) != read_weights(repeated_run)
    card = read_card(workspace)
    epsilon = read_budget(workspace)["epsilon"]
    assert f"epsilon {epsilon:.3g} at delta 1e-05, for each clip" in card
    assert "Accuracy |" not in card
    assert "model-index" not in card


def test_card_claims_no_privacy_without_epsilon(
    train_private, taac_workspace, tmp_path
):
    train_private(tmp_path, evaluate=True, epsilon=None, steps=MIN_STEPS)
    for workspace in (tmp_path, taac_workspace):
        card = read_card(workspace)
        assert "epsilon" not in card
        assert "without differential privacy" in card


def test_regression_requires_target_range(train_private, corpus, tmp_path):
    corpus = create_pitch_corpus(corpus)
    workspace = tmp_path / "run"
    settings = {"task": "regression", "unit": "clip"}
    with pytest.raises(SystemExit, match="give --target_range"):
        train_private(workspace, corpus, **settings)
    settings |= {"target_range": [50, 350], "epsilon": 50}
    train_private(workspace, corpus, evaluate=True, **settings)
    metrics = read_results(workspace)
    assert metrics["clear"]["mae"] < 0.75 * metrics["baseline"]["mae"]


@pytest.mark.parametrize(
    "unit, expected", [("clip", [3] * 48), ("speaker", [36] * 4)]
)
def test_unit_includes_augmented_copies(
    train_private, small_corpus, recorded_unit_sizes, tmp_path, unit, expected
):
    train_private(
        tmp_path,
        small_corpus,
        unit=unit,
        augment="!new:speechbrain.augment.time_domain.AddNoise",
        augment_copies=2,
        steps=MIN_STEPS,
    )
    assert recorded_unit_sizes[-1] == expected


def test_clip_unit_includes_all_windows_of_recording(
    train_private, small_corpus, recorded_unit_sizes, tmp_path
):
    path = tmp_path / "long.wav"
    soundfile.write(path, synthesize_speech(6), 16000)
    first, *others = small_corpus.recordings
    recordings = [replace(first, id="take#1", path=path), *others]
    corpus = replace(small_corpus, recordings=recordings)
    settings = {"unit": "clip", "clips": True, "steps": MIN_STEPS}
    train_private(tmp_path / "run", corpus, **settings)
    assert recorded_unit_sizes == [[3] + [1] * 47] * 4


@pytest.mark.parametrize(
    "public_labels, corpus_labels, expected",
    [
        (["ill", "well"], ["ill", "well"], "ill"),
        (["ill", "well"], ["well"], "ill"),
        (["ill", "unsure", "well"], ["ill", "well"], None),
    ],
)
@pytest.mark.parametrize("is_corpus_default", [False, True])
def test_positive_label_depends_only_on_public_labels(
    corpus, public_labels, corpus_labels, expected, is_corpus_default
):
    overrides = "" if is_corpus_default else f"labels: {public_labels}"
    hparams = load_hparams(str(ROOT / "hparams/taac_dp.yaml"), overrides, "x")
    recordings = [
        replace(recording, target=label)
        for recording, label in zip(corpus.recordings, cycle(corpus_labels))
    ]
    defaults = {"labels": public_labels} if is_corpus_default else {}
    corpus = replace(corpus, recordings=recordings, defaults=defaults)
    settings = hparams["settings"]
    automatic_settings.resolve_automatic_settings(settings, corpus, None)
    assert settings.positive_label == expected


def test_zero_learning_rate_leaves_code_weight_zero(train_private, tmp_path):
    train_private(tmp_path, opt_class={"lr": 0}, steps=MIN_STEPS)
    assert not read_code_weight(tmp_path).any()


def test_learning_rate_scaling_applies_to_speechbrain_scheduler(
    train_private, tmp_path
):
    constant_scheduler = (
        "!new:speechbrain.nnet.schedulers.StepScheduler "
        "{initial_value: 15, decay_factor: 1}"
    )
    settings = {"epsilon": None, "sample_rate": 1, "steps": [40, 1, 1]}
    train_private(tmp_path / "none", lr_scheduler=None, **settings)
    train_private(
        tmp_path / "step", lr_scheduler=constant_scheduler, **settings
    )
    expected = read_code_weight(tmp_path / "none")
    actual = read_code_weight(tmp_path / "step")
    assert torch.allclose(expected, actual, atol=1e-4)


def test_resume_preserves_spent_budget(train_private, tmp_path, monkeypatch):
    call_count = 0

    def interrupt_at_step_50(*arguments):
        nonlocal call_count
        call_count += 1
        if call_count == 53:  # Three statistics precede the first step.
            raise KeyboardInterrupt
        return clip_and_sum(*arguments)

    monkeypatch.setattr(mechanism, "clip_and_sum", interrupt_at_step_50)
    with pytest.raises(KeyboardInterrupt):
        train_private(tmp_path)
    train_private(tmp_path)
    # The run resumes after step 40 of 128, and releases one more statistic.
    assert call_count == 53 + 1 + 128 - 40
    assert read_budget(tmp_path)["epsilon"] == pytest.approx(8, rel=0.01)


def test_unlearn_composes_budgets_of_both_releases(train_private, tmp_path):
    workspace = train_private(tmp_path / "run", evaluate=True)
    classifier = inference.load(workspace)
    epsilon = read_budget(workspace)["epsilon"]
    assert classifier.unlearn("1005").epsilon == epsilon  # A test speaker.
    total_epsilon = classifier.unlearn("1001").epsilon
    assert math.sqrt(2) * epsilon < total_epsilon < 2 * epsilon
    budget = read_budget(workspace)
    assert budget["releases"] == 2
    assert budget["total_epsilon"] == total_epsilon
    assert f"{total_epsilon:.3g}" in read_card(workspace)


@pytest.mark.parametrize(
    "settings, message",
    [
        ({"public_folder": None}, "needs --public_folder"),
        ({"labels": ["anger", "sadness"]}, "does not list .'neutral"),
        ({"epsilon": 0}, "epsilon: .*0.2"),
        ({"unit": "actor"}, "'speaker' or 'clip'"),
        ({"dfsd": {"hidden": 8}}, "hidden"),
    ],
)
def test_training_rejects_settings_that_void_guarantee(
    train_private, tmp_path, settings, message
):
    with pytest.raises(SystemExit, match=message):
        train_private(tmp_path / "run", **settings)


def test_training_rejects_private_corpus_as_public_speech(
    train_private, crema_d_directory, tmp_path
):
    with pytest.raises(SystemExit, match="none from the private corpus"):
        train_private(tmp_path / "run", public_folder=crema_d_directory)


def test_push_to_hub_rejects_fold_model(train_private, tmp_path):
    train_private(tmp_path, evaluate=True, fold="all", steps=[2, 1, 1])
    classifier = inference.load(tmp_path / "folds/1")
    with pytest.raises(PrivacyError, match="outside the privacy budget"):
        classifier.push_to_hub("a/b", dry_run=True, force=True)
