"""TAAC's ``temperature`` setting."""

import pytest
import torch
from support.runners import train_workspace

from speechbrain_privacy import inference


@pytest.mark.usefixtures("disable_plots")
def test_temperature_divides_logits(corpus, tmp_path):
    corpus = corpus.exclude_speakers(map(str, range(1006, 1016)))

    def compute_log_probabilities(temperature):
        workspace = train_workspace(
            corpus,
            tmp_path / str(temperature),
            "taac",
            epochs=[3, 1, 1],
            temperature=temperature,
            cache_folder=tmp_path / "cache",
        )
        model = inference.load(workspace)
        return model.classify_file(corpus.recordings[0].path)[0]

    expected = (compute_log_probabilities(1) / 2).log_softmax(-1)
    assert torch.allclose(expected, compute_log_probabilities(2), atol=1e-5)
