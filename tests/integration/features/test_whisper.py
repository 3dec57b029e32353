"""The Whisper front end, on checkpoints that transformers saves."""

import pytest
import torch
import torch.nn.functional as F

from speechbrain_privacy.audio.synthesis import synthesize_speech
from speechbrain_privacy.features import kernels, whisper_encoder
from speechbrain_privacy.features.whisper import WhisperFrontEnd
from speechbrain_privacy.utils.errors import FrontEndError


@pytest.fixture(scope="module")
def reference(whisper_directory):
    """30 s of audio, and its features from transformers for layers 1 and 2."""
    from transformers import WhisperFeatureExtractor, WhisperModel

    audio = synthesize_speech(30)
    inputs = WhisperFeatureExtractor()(
        audio, sampling_rate=16000, return_tensors="pt"
    )
    encoder = WhisperModel.from_pretrained(whisper_directory).encoder
    with torch.no_grad():
        output = encoder(inputs.input_features, output_hidden_states=True)
    states = torch.cat(output.hidden_states[1:3])
    return torch.from_numpy(audio), F.layer_norm(states, [32]).mean(1).flatten()


@pytest.mark.parametrize("use_onednn", [True, False])
@pytest.mark.parametrize(
    "precision, tolerance", [("fp32", 1e-4), ("bf16", 0.05), ("int8", 0.1)]
)
def test_whisper_matches_transformers(
    whisper_directory, reference, monkeypatch, use_onednn, precision, tolerance
):
    if not use_onednn:  # The code path of a GPU.
        monkeypatch.setattr(kernels, "can_pack", lambda _: False)
    whisper_encoder.load_encoder.cache_clear()
    audio, expected = reference
    front_end = WhisperFrontEnd(whisper_directory, [1, 2])
    front_end.pooling = "all"
    front_end.apply_run_options({"precision": precision})
    actual = front_end(audio)
    whisper_encoder.load_encoder.cache_clear()
    assert torch.allclose(actual, expected, atol=tolerance)


def test_whisper_rejects_layer_beyond_checkpoint_depth(whisper_directory):
    with pytest.raises(FrontEndError, match="9 or more"):
        WhisperFrontEnd(whisper_directory, [9])(torch.zeros(16000))


@pytest.mark.parametrize("shard_size", ["20KB", "1GB"])
@pytest.mark.parametrize("submodule", ["", "model", "model.encoder"])
def test_whisper_loads_any_saved_submodule_and_shard_size(
    whisper_directory, tmp_path, submodule, shard_size
):
    from transformers import WhisperForConditionalGeneration

    model = WhisperForConditionalGeneration.from_pretrained(whisper_directory)
    model.get_submodule(submodule).save_pretrained(
        tmp_path, max_shard_size=shard_size
    )
    is_sharded = len(list(tmp_path.glob("*.safetensors"))) > 1
    assert is_sharded == (shard_size == "20KB")
    window = torch.from_numpy(synthesize_speech(2))
    expected = WhisperFrontEnd(whisper_directory, [1, 2])(window)
    assert torch.equal(WhisperFrontEnd(tmp_path, [1, 2])(window), expected)


@pytest.mark.parametrize("fault", ["missing", "incorrect"])
def test_whisper_falls_back_when_onednn_operators_fail(
    whisper_directory, monkeypatch, fault
):
    def compute_features(precision):
        kernels.can_pack.cache_clear()
        kernels.has_int8.cache_clear()
        whisper_encoder.load_encoder.cache_clear()
        front_end = WhisperFrontEnd(whisper_directory, [1, 2])
        front_end.apply_run_options({"precision": precision})
        return front_end(torch.from_numpy(synthesize_speech(2)))

    def run_faulty_operator(rows, *args):
        if fault == "missing":
            raise AttributeError
        return torch.zeros(len(rows), 16)

    with monkeypatch.context() as patch:
        for namespace, name in [
            (torch.ops.mkldnn, "_linear_pointwise"),
            (torch.ops.onednn, "qlinear_pointwise"),
        ]:
            patch.setattr(namespace, name, run_faulty_operator, raising=False)
        actual = compute_features("int8")
    assert torch.allclose(actual, compute_features("fp32"), atol=1e-4)


def test_whisper_averages_halves_of_window_over_30_seconds(whisper_directory):
    front_end = WhisperFrontEnd(whisper_directory, [1])
    half = torch.randn(21 * 16000, generator=torch.manual_seed(0))
    assert torch.allclose(front_end(half.repeat(2)), front_end(half))
