"""Code written for EncoderClassifier works after changing the import."""

import shutil

import pytest
import torch
from speechbrain.dataio.encoder import CategoricalEncoder
from speechbrain.inference.classifiers import EncoderClassifier
from speechbrain.lobes.features import Fbank
from speechbrain.lobes.models.Xvector import Classifier, Xvector
from speechbrain.processing.features import InputNormalization
from speechbrain.utils.fetching import FetchConfig, LocalStrategy

from speechbrain_privacy.audio.synthesis import synthesize_speech
from speechbrain_privacy.inference import SISAClassifier, TAACClassifier, load


def build_encoder_classifier(embedding_size):
    encoder = CategoricalEncoder()
    encoder.update_from_iterable(["anger", "neutral", "sadness"])
    encoder.expect_len(3)
    modules = {
        "compute_features": Fbank(n_mels=24),
        "mean_var_norm": InputNormalization(norm_type="sentence"),
        "embedding_model": Xvector(in_channels=24, lin_neurons=embedding_size),
        "classifier": Classifier([None, None, embedding_size], out_neurons=3),
    }
    return EncoderClassifier(modules, {"label_encoder": encoder})


def describe_types(value):
    if isinstance(value, torch.Tensor):
        return value.dtype, value.shape, value.device, value.requires_grad
    if isinstance(value, (tuple, list)):
        return type(value), [describe_types(item) for item in value]
    return type(value)


def call_every_method(model, path):
    wavs = torch.stack(
        [torch.from_numpy(synthesize_speech(2, seed=seed)) for seed in (0, 1)]
    )
    lengths = torch.tensor([1.0, 0.6])
    index = model.classify_batch(wavs)[2]
    return [
        model.encode_batch(wavs, lengths),
        model.encode_batch(wavs[0].double()),
        model.classify_batch(wavs, wav_lens=lengths),
        model.classify_batch(wavs[0]),
        model(wavs, lengths),
        model.classify_file(str(path)),
        model.load_audio(str(path)),
        model.hparams.label_encoder.decode_torch(index),
        model.hparams.label_encoder.ind2lab[0],
        model.device,
        model.mods.classifier(model.encode_batch(wavs)),
    ]


@pytest.mark.parametrize(
    "interface, fixture, embedding_size",
    [
        (TAACClassifier, "taac_workspace", 3),
        (SISAClassifier, "sisa_workspace", 80),
    ],
)
def test_output_types_match_encoder_classifier(
    request, clip_path, tmp_path, interface, fixture, embedding_size
):
    classifier = interface.from_hparams(
        source=str(request.getfixturevalue(fixture)),
        hparams_file="hyperparams.yaml",
        savedir=tmp_path / "saved",
        run_opts={"device": "cpu"},
        local_strategy=LocalStrategy.COPY,
        fetch_config=FetchConfig(overwrite=True),
        overrides={},
        freeze_params=True,
    )
    reference = build_encoder_classifier(embedding_size)
    expected = describe_types(call_every_method(reference, clip_path))
    assert describe_types(call_every_method(classifier, clip_path)) == expected
    assert not (tmp_path / "saved").exists()


@pytest.mark.parametrize("fixture", ["taac_workspace", "sisa_workspace"])
def test_mods_and_hparams_agree_with_classify_batch(request, fixture):
    model = load(request.getfixturevalue(fixture))
    wavs = torch.stack(
        [torch.from_numpy(synthesize_speech(2, 330)), torch.zeros(32000)]
    )
    _, _, index, labels = model.classify_batch(wavs)
    assert labels == ["anger", "no_speech"]
    assert model.hparams.label_encoder.decode_torch(index) == labels
    out_prob = model.mods.classifier(model.encode_batch(wavs[0])).squeeze(1)
    assert out_prob.argmax() == index[0]
    assert out_prob.exp().sum() == pytest.approx(1)
    assert model.hparams.sample_rate == 16000


def test_from_hparams_applies_supported_options(
    taac_workspace, whisper_directory, clip_path, tmp_path
):
    def load_classifier(**options):
        return TAACClassifier.from_hparams(taac_workspace, **options)

    assert load_classifier(download_only=True) is None
    for is_frozen in (True, False):
        weights = load_classifier(freeze_params=is_frozen).mods.parameters()
        assert {weight.requires_grad for weight in weights} == {not is_frozen}
    assert (
        load_classifier(overrides="threshold: 0.3").model.task.threshold == 0.3
    )
    source = str(shutil.copytree(whisper_directory, tmp_path / "moved"))
    model = load_classifier(overrides={"front_end": {"source": source}})
    assert model.model.front_end.source == source
    assert model.classify(clip_path) == load_classifier().classify(clip_path)
