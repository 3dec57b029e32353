"""The wav2vec 2.0 family of front ends, on small random models."""

import pytest
import torch
import torch.nn.functional as F

from speechbrain_privacy.audio.synthesis import synthesize_speech
from speechbrain_privacy.features.front_end import build_front_end


@pytest.mark.parametrize(
    "name, class_prefix, is_stable",
    [
        ("wav2vec2", "Wav2Vec2", False),
        ("wavlm", "WavLM", False),
        ("xls_r", "Wav2Vec2", True),
    ],
)
def test_self_supervised_front_end_matches_transformers(
    tmp_path, name, class_prefix, is_stable
):
    import transformers

    config = getattr(transformers, f"{class_prefix}Config")(
        hidden_size=16,
        num_hidden_layers=4,
        num_attention_heads=2,
        intermediate_size=16,
        conv_dim=[8] * 7,
        num_conv_pos_embedding_groups=2,
        do_stable_layer_norm=is_stable,
        feat_extract_norm="layer" if is_stable else "group",
    )
    reference = getattr(transformers, f"{class_prefix}Model")(config).eval()
    reference.save_pretrained(tmp_path)
    extractor = transformers.Wav2Vec2FeatureExtractor(
        do_normalize=name != "wavlm"
    )
    extractor.save_pretrained(tmp_path)
    audio = synthesize_speech(1)
    front_end = build_front_end(name, source=tmp_path, layers=[1, 2])
    front_end.apply_run_options({"precision": "fp32"})
    inputs = extractor(audio, sampling_rate=16000, return_tensors="pt")
    with torch.no_grad():
        states = reference(
            inputs.input_values, output_hidden_states=True
        ).hidden_states
        actual = front_end(torch.from_numpy(audio))
    expected = [F.layer_norm(states[n][0], [16]).mean(0) for n in (1, 2)]
    assert torch.allclose(actual, torch.cat(expected), atol=1e-4)
