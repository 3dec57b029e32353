"""Train SISA++ with each head and each aggregation."""

from dataclasses import replace

import pytest
import safetensors.torch
import torch
from support.method_training import (
    create_pitch_corpus,
    train_without_evaluation,
)
from support.runners import read_results, read_weights, run_cli, train_workspace

from speechbrain_privacy.inference import SISAClassifier, TAACClassifier
from speechbrain_privacy.utils.errors import ModelError, ProtectedFileError

pytestmark = pytest.mark.usefixtures("disable_plots")

HEADS = ["ridge", "svm", "fcn", "cnn", "transformer"]


@pytest.fixture(scope="module")
def cache_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("features")


@pytest.fixture
def fast_settings(cache_directory):
    return {
        "opt_class": {"lr": 0.003},
        "shards": 2,
        "slices": 2,
        "cache_folder": cache_directory,
    }


@pytest.mark.parametrize("head", HEADS)
def test_head_learns_classification(corpus, fast_settings, tmp_path, head):
    train_workspace(corpus, tmp_path, head=head, **fast_settings)
    assert read_results(tmp_path)["clear"]["accuracy"] > 0.75


@pytest.mark.parametrize("head", HEADS)
def test_head_learns_regression(corpus, fast_settings, tmp_path, head):
    settings = fast_settings | {"head": head, "task": "regression"}
    train_workspace(create_pitch_corpus(corpus), tmp_path, **settings)
    metrics = read_results(tmp_path)
    assert metrics["clear"]["mae"] < 0.6 * metrics["baseline"]["mae"]


def test_bundle_contains_only_mean_of_shard_weights(sisa_workspace):
    paths = sorted(sisa_workspace.glob("checkpoints/*"))
    last_slices = {path.name.partition("-")[0]: path for path in paths}
    shards = [safetensors.torch.load_file(p) for p in last_slices.values()]
    weights = safetensors.torch.load(read_weights(sisa_workspace))
    assert len(shards) > 2
    assert len(weights) == len(shards[0])
    for name in shards[0]:
        mean = torch.stack([shard[name] for shard in shards]).mean(0)
        assert torch.allclose(weights[f"members.0.{name}"], mean, atol=1e-6)


def test_voting_model_predicts_majority_and_cannot_be_published(
    corpus, cache_directory, tmp_path, capsys
):
    workspace = train_workspace(
        corpus,
        tmp_path / "run",
        head="svm",
        aggregation="vote",
        cache_folder=cache_directory,
    )
    assert not (workspace / "bundle").exists()
    flags = "--model", workspace, "--dry-run", "--force"
    assert run_cli("publish", "a/b", *flags) == 1
    assert "a vote requires per-shard models" in capsys.readouterr().err
    model = SISAClassifier.from_hparams(workspace).model
    member_outputs = torch.tensor([[0.1, 0, 0], [0.1, 0, 0], [0, 9, 0]])
    assert model._aggregate_outputs(member_outputs).argmax() == 0


def test_protected_front_end_trains_and_unlearns_on_protected_files(
    corpus, taac_classifier, key_path, tmp_path
):
    recordings = []
    for recording in corpus.recordings:
        output_path = tmp_path / recording.path.name
        taac_classifier.encrypt(recording.path, output_path, key_path)
        recordings.append(replace(recording, path=output_path))
    protected_corpus = replace(corpus, recordings=recordings)
    settings = {"front_end": {"name": "protected"}}
    workspace = train_workspace(protected_corpus, tmp_path / "run", **settings)
    assert read_results(workspace)["protected"]["accuracy"] > 0.7

    classifier = SISAClassifier.from_hparams(workspace)
    classifier.unlearn("1001")
    reduced_corpus = protected_corpus.exclude_speakers(["1001"])
    reference = tmp_path / "reference"
    train_without_evaluation(reduced_corpus, reference, "sisa", **settings)
    assert read_weights(workspace) == read_weights(reference)

    assert classifier.classify(recordings[0].path).protected
    with pytest.raises(ProtectedFileError, match="not protected"):
        classifier.classify(corpus.recordings[0].path)
    default_model = TAACClassifier.from_hparams()
    incompatible_batch = default_model.encrypt_batch(torch.zeros(16000))
    with pytest.raises(ModelError, match="reads codes of the kind"):
        classifier.classify_batch(*incompatible_batch)


def test_from_hparams_rejects_model_of_other_method(
    sisa_workspace, taac_workspace
):
    with pytest.raises(ModelError, match="is a sisa model"):
        TAACClassifier.from_hparams(sisa_workspace)
    with pytest.raises(ModelError, match="is a taac model"):
        SISAClassifier.from_hparams(taac_workspace)


def test_clear_audio_model_rejects_protected_file(
    sisa_workspace, protected_path
):
    with pytest.raises(ProtectedFileError, match="already protected"):
        SISAClassifier.from_hparams(sisa_workspace).classify(protected_path)
