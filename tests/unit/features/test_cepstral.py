"""The x-vector front end."""

import torch
import torch.nn.functional as F
from speechbrain.lobes.features import Fbank
from speechbrain.lobes.models.Xvector import Xvector
from speechbrain.processing.features import InputNormalization

from speechbrain_privacy.audio.synthesis import synthesize_speech
from speechbrain_privacy.features.front_end import build_front_end


def test_xvector_matches_speechbrain_and_is_deterministic(tmp_path):
    reference = Xvector(in_channels=24).eval()
    torch.save(reference.state_dict(), tmp_path / "embedding_model.ckpt")
    audio = torch.from_numpy(synthesize_speech(2))
    normalizer = InputNormalization(norm_type="sentence", std_norm=False)
    front_end = build_front_end("xvector", source=tmp_path)
    with torch.no_grad():
        bands = normalizer(Fbank(n_mels=24)(audio[None]), torch.ones(1))
        expected = F.layer_norm(reference(bands).flatten(), [512])
        assert torch.allclose(front_end(audio), expected, atol=0.02)
        assert torch.equal(front_end(audio), front_end(audio))
