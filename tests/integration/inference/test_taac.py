import shutil

import numpy as np
import pytest
import soundfile
import speechbrain as sb
import torch
from speechbrain.inference.interfaces import Pretrained
from torch.nn.utils.rnn import pad_sequence

from speechbrain_privacy import Encryptor, PrivacyError
from speechbrain_privacy.audio.synthesis import synthesize_speech
from speechbrain_privacy.bundles import bundle
from speechbrain_privacy.features import kernels
from speechbrain_privacy.inference import TAACClassifier
from speechbrain_privacy.utils.errors import ModelError, ProtectedFileError


def create_batch(*rows):
    """Pad with a nonzero value, so that ignoring the lengths is detectable."""
    lengths = torch.tensor([len(row) for row in rows])
    padded = pad_sequence(list(map(torch.from_numpy, rows)), True, 0.3)
    return padded, lengths / lengths.max()


def test_file_and_batch_methods_return_consistent_results(
    taac_classifier, clip_path, protected_path
):
    assert isinstance(taac_classifier, Pretrained)
    for path, window_count in [(clip_path, 2), (protected_path, 1)]:
        result = taac_classifier.classify(path)
        assert result.windows == window_count
        assert result.protected == (path == protected_path)
        assert list(result.scores) == ["anger", "neutral", "sadness"]
        scores = list(result.scores.values())
        assert sum(scores) == pytest.approx(1)
        out_prob, score, index, labels = taac_classifier.classify_file(
            str(path)
        )
        assert out_prob.exp().tolist() == [pytest.approx(scores)]
        assert (score, index) == out_prob.max(1)
        assert labels == [result.label]
        audio = taac_classifier.load_audio(path)
        assert taac_classifier.classify_batch(audio)[3] == labels
    assert taac_classifier.read_codes(protected_path).shape == (1, 3)
    batch = create_batch(synthesize_speech(2), synthesize_speech(5))
    assert taac_classifier.encode_batch(*batch).shape == (2, 1, 3)
    with pytest.raises(ProtectedFileError, match="not protected"):
        taac_classifier.read_codes(clip_path)


def test_padding_does_not_change_scores(taac_classifier):
    rows = synthesize_speech(1.3, 90), synthesize_speech(7, 300) * 0.01
    batched = taac_classifier.classify_batch(*create_batch(*rows))[0]
    unbatched = [
        taac_classifier.classify_batch(torch.from_numpy(row))[0] for row in rows
    ]
    assert torch.equal(batched, torch.cat(unbatched))


def test_encryptor_works_in_speechbrain_pipeline(
    wide_code_classifier, tmp_path
):
    encryptor = Encryptor(wide_code_classifier.source, strength=5).train()
    assert not any(module.training for module in encryptor.model.modules())
    manifest = {}
    for name, seconds, pitch in [("anger", 2, 330), ("sadness", 6, 80)]:
        path = tmp_path / f"{name}.wav"
        soundfile.write(path, synthesize_speech(seconds, pitch), 16000)
        manifest[name] = {"wav": str(path)}

    @sb.utils.data_pipeline.takes("wav")
    @sb.utils.data_pipeline.provides("sig", "protected")
    def load_and_protect(wav):
        signal = sb.dataio.dataio.read_audio(wav)
        yield signal
        yield encryptor(signal)[0].squeeze(0)

    dataset = sb.dataio.dataset.DynamicItemDataset(
        manifest, [load_and_protect], ["id", "sig", "protected"]
    )
    (batch,) = sb.dataio.dataloader.make_dataloader(dataset, batch_size=2)
    wavs, lengths = encryptor(*batch.sig)
    assert wavs.shape == (2, 96000)
    assert wavs.dtype == torch.float32
    assert lengths.tolist() == pytest.approx([1 / 3, 1])
    clear_codes = wide_code_classifier.encode_batch(*batch.sig)
    for protected in (batch.protected, (wavs, lengths), (wavs,)):
        out_prob = wide_code_classifier.classify_batch(*protected)[0]
        assert out_prob.shape == (2, 3)
        noisy_codes = wide_code_classifier.encode_batch(*protected)
        assert 0 < (noisy_codes - clear_codes).abs().max() < 1.2


@pytest.mark.parametrize(
    "audio",
    [
        np.zeros(48000),
        synthesize_speech(0.05),
        np.random.default_rng(0).normal(0, 0.1, 80000),
    ],
    ids=["silence", "50 ms", "white noise"],
)
def test_audio_without_speech_is_labeled_no_speech_and_decrypts(
    taac_classifier, key_path, tmp_path, audio
):
    source = tmp_path / "a.wav"
    soundfile.write(source, audio, 16000)
    protected = taac_classifier.encrypt(source, tmp_path / "p.wav", key_path)
    for path in (source, protected):
        result = taac_classifier.classify(path)
        assert (result.label, result.windows) == ("no_speech", 0)
        assert set(result.scores.values()) == {1 / 3}
        assert taac_classifier.classify_file(path)[2].tolist() == [-1]
    assert taac_classifier.read_codes(protected).shape == (0, 3)
    restored = taac_classifier.decrypt(protected, tmp_path / "r", key=key_path)
    assert restored.read_bytes() == source.read_bytes()


def test_other_model_cannot_classify_but_can_decrypt(
    key_path, clip_path, protected_path, tmp_path
):
    classifier = TAACClassifier.from_hparams()
    with pytest.raises(ModelError, match="protected with model"):
        classifier.classify(protected_path)
    restored = classifier.decrypt(protected_path, tmp_path / "r", key=key_path)
    assert restored.read_bytes() == clip_path.read_bytes()


def test_protected_file_is_classified_without_front_end_weights(
    taac_classifier, whisper_directory, clip_path, protected_path, tmp_path
):
    directory = shutil.copytree(taac_classifier.source, tmp_path / "bundle")
    path = directory / bundle.SETTINGS_FILE
    path.write_text(
        path.read_text().replace(str(whisper_directory), "/missing")
    )
    classifier = TAACClassifier.from_hparams(directory)
    expected = taac_classifier.classify(protected_path)
    assert classifier.classify(protected_path) == expected
    with pytest.raises(ModelError, match="/missing"):
        classifier.classify(clip_path)


def test_run_opts_set_precision_and_device(taac_workspace):
    def load_classifier(**run_opts):
        return TAACClassifier.from_hparams(taac_workspace, run_opts=run_opts)

    front_end = load_classifier(precision="fp32").model.front_end
    assert front_end.dtype == torch.float32
    classifier = load_classifier(device="meta")
    tensors = [*classifier.parameters(), *classifier.buffers()]
    assert all(tensor.is_meta for tensor in tensors)
    with pytest.raises(PrivacyError, match="cuda:99"):
        load_classifier(device="cuda:99")


@pytest.mark.skipif(not kernels.has_int8(), reason="requires x86")
def test_int8_is_default_only_for_models_trained_with_it(
    taac_workspace, monkeypatch
):
    def get_dtype(source, **run_opts):
        classifier = TAACClassifier.from_hparams(
            source, run_opts={"device": "cpu", **run_opts}
        )
        return classifier.model.front_end.dtype

    monkeypatch.setattr(kernels, "has_bfloat16", lambda: False)
    assert get_dtype(None) == torch.int8
    assert get_dtype(None, precision="fp32") == torch.float32
    assert get_dtype(taac_workspace) == torch.float32
    assert get_dtype(taac_workspace, precision="int8") == torch.int8


@pytest.mark.skipif(not torch.cuda.is_available(), reason="requires CUDA")
def test_cuda_scores_match_cpu(taac_workspace, key_path, clip_path, tmp_path):
    cpu_classifier, cuda_classifier = (
        TAACClassifier.from_hparams(
            taac_workspace, run_opts={"device": device, "precision": "fp32"}
        )
        for device in ("cpu", "cuda")
    )
    protected = cuda_classifier.encrypt(clip_path, tmp_path / "p.wav", key_path)
    for path in (clip_path, protected):
        expected = pytest.approx(cpu_classifier.classify(path).scores, abs=0.02)
        assert cuda_classifier.classify(path).scores == expected
    audio = cuda_classifier.load_audio(clip_path)
    wavs, lengths = cuda_classifier.encrypt_batch(audio)
    assert wavs.is_cuda
    assert cuda_classifier.classify_batch(wavs, lengths)[0].is_cuda


def test_batch_methods_accept_numpy_and_integer_audio(taac_classifier):
    def compute_log_probabilities(*batch):
        return taac_classifier.classify_batch(*batch)[0]

    rows = synthesize_speech(2, 90), synthesize_speech(4, 300)
    wavs, lengths = create_batch(*rows)
    expected = compute_log_probabilities(wavs, lengths)
    assert compute_log_probabilities(wavs.numpy(), [0.5, 1]).equal(expected)
    pcm = (wavs.numpy() * 32768).round().astype(np.int16)
    actual = compute_log_probabilities(pcm, lengths.numpy())
    assert torch.allclose(actual.exp(), expected.exp(), atol=0.02)

    audio = synthesize_speech(4).astype(float)
    protected, _ = taac_classifier.encrypt_batch(audio)
    protected_pcm = (protected * 32768).short().numpy()
    expected = compute_log_probabilities(protected)
    assert compute_log_probabilities(protected_pcm).equal(expected)
