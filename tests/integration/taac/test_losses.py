"""Ablations of TAAC's training losses and training noise."""

import pytest
import torch
from support.method_training import train_without_evaluation
from support.runners import WIDE_CODE_FNE

from speechbrain_privacy import inference
from speechbrain_privacy.features.cepstral import MFCC
from speechbrain_privacy.taac.dfsd import Decoders
from speechbrain_privacy.taac.losses import SpeakerAdversary
from speechbrain_privacy.taac.vpm import HeadMode
from speechbrain_privacy.utils.hashing import hash_to_index

FEATURE_COUNT = 24
SETTINGS = {
    "dfsd": {"hidden": 32, "width": 4, "rest": 12, "dropout": 0},
    "epochs": [40, 1, 1],  # Only one test depends on Phases II and III.
    "batch_size": 32,
    "encoder_lr": 0.01,
    "opt_class": {"lr": 0.01},
    "strength": None,
    "fne": WIDE_CODE_FNE,
}


def hash_to_vector(key):
    generator = torch.Generator().manual_seed(hash_to_index(2**32, key))
    return torch.randn(FEATURE_COUNT, generator=generator)


def synthesize_features(path):
    """Return emotion, speaker and sentence vectors, summed with file noise."""
    speaker, sentence, emotion = map(hash_to_vector, path.stem.split("_")[:3])
    return emotion + speaker + sentence + 0.5 * hash_to_vector(path.stem)


@pytest.fixture(scope="module")
def train_model(corpus, tmp_path_factory):
    """Return a memoised function from overrides to (model, Phase I state)."""
    cache_directory = tmp_path_factory.mktemp("features")
    runs = {}

    def train_model(**overrides):
        key = repr(overrides)
        if key not in runs:
            workspace = tmp_path_factory.mktemp("losses")
            settings = SETTINGS | {"cache_folder": cache_directory} | overrides
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(
                    MFCC,
                    "extract_file",
                    lambda _, path, *__: [synthesize_features(path)],
                )
                train_without_evaluation(corpus, workspace, "taac", **settings)
            (checkpoint_path,) = workspace.glob("checkpoints/phase1*")
            state = torch.load(checkpoint_path)["modules"]
            runs[key] = inference.load(workspace).model, state
        return runs[key]

    return train_model


@pytest.fixture(scope="module")
def recordings(corpus):
    return corpus.get_split("train")


@pytest.fixture(scope="module")
def features(recordings):
    return torch.stack([synthesize_features(r.path) for r in recordings])


def get_module_state(state, module_name):
    prefix = f"{module_name}."
    return {
        key.removeprefix(prefix): tensor
        for key, tensor in state.items()
        if key.startswith(prefix)
    }


def compute_explained_variance(model, features, groups):
    """Return the code's variance between ``groups``, over its total."""
    codes, _ = model.split_features(features)
    means = [
        codes[[g == group for g in groups]].mean(0) for group in set(groups)
    ]
    return torch.stack(means).var(0).sum() / codes.var(0).sum()


def decode_branches(model, state, features):
    decoders = Decoders(model.dfsd, 64)
    decoders.load_state_dict(get_module_state(state, "decoders"))
    return decoders(*model.split_features(features))


def test_adversary_loss_reduces_speaker_accuracy(
    train_model, recordings, features
):
    speakers = sorted({r.speaker for r in recordings})
    expected = torch.tensor([speakers.index(r.speaker) for r in recordings])

    def measure_accuracy(weight):
        model, state = train_model(
            sentence_weight=0, code_noise=0, adversary_weight=weight
        )
        adversary = SpeakerAdversary(model.dfsd, model.task, len(speakers), 0)
        adversary.load_state_dict(get_module_state(state, "adversary"))
        targets = model.task.encode_targets([r.target for r in recordings])
        codes, _ = model.split_features(features)
        predicted = adversary.predict_speakers(codes, targets).argmax(1)
        return (predicted == expected).float().mean()

    assert measure_accuracy(weight=1) < 0.7 * measure_accuracy(weight=0)


def test_sentence_loss_reduces_variance_explained_by_sentence(
    train_model, recordings, features
):
    sentences = [r.sentence for r in recordings]
    with_loss, without_loss = (
        compute_explained_variance(model, features, sentences)
        for model, _ in (train_model(), train_model(sentence_weight=0))
    )
    assert with_loss < 0.5 * without_loss


def test_orthogonality_loss_reduces_branch_similarity(train_model, features):
    def measure_similarity(**overrides):
        branches = decode_branches(*train_model(**overrides), features)
        return torch.cosine_similarity(*branches).abs().mean()

    baseline = measure_similarity(orthogonality_weight=0)
    assert measure_similarity() < 0.5 * baseline


def test_reconstruction_loss_reduces_squared_error(train_model, features):
    def measure_error(**overrides):
        model, state = train_model(**overrides)
        reconstruction = sum(decode_branches(model, state, features))
        expected = model.dfsd.feature_scale(features)
        return (reconstruction - expected).square().mean()

    assert measure_error() < 0.5 * measure_error(reconstruction_weight=0)


def test_code_noise_increases_variance_explained_by_target(
    train_model, recordings, features
):
    targets = [r.target for r in recordings]
    with_noise, without_noise = (
        compute_explained_variance(model, features, targets)
        for model, _ in (train_model(code_noise=1), train_model(code_noise=0))
    )
    assert with_noise > 1.2 * without_noise


def test_protected_phase_reduces_loss_on_noisy_codes(
    train_model, recordings, features
):
    model, _ = train_model(tuning_lr=0.01, epochs=[20, 2, 60])
    torch.manual_seed(0)
    codes = model.split_features(features)[0].repeat(50, 1)
    targets = model.task.encode_targets([r.target for r in recordings] * 50)
    noise_std = torch.full((len(codes), 1), 1.5)
    noisy_codes = codes + noise_std * torch.randn_like(codes)

    def measure_loss(mode):
        outputs = model.vpm(mode, noisy_codes, noise=noise_std)
        return model.task.compute_loss(outputs, targets)

    assert measure_loss(HeadMode.PROTECTED) < 0.97 * measure_loss(HeadMode.TASK)


def test_feature_noise_increases_training_loss(corpus, tmp_path):
    def measure_final_loss(feature_noise):
        workspace = train_without_evaluation(
            corpus,
            tmp_path / str(feature_noise),
            "taac",
            feature_noise=feature_noise,
            epochs=[10, 1, 1],
            batch_size=16,
            cache_folder=tmp_path / "features",
        )
        lines = (workspace / "train_log.txt").read_text().splitlines()
        return float(lines[9].split()[-1])

    assert measure_final_loss(20) > measure_final_loss(0) + 0.2
