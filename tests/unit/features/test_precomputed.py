"""Embeddings that are read from NumPy files."""

import numpy as np
import pytest
import torch

from speechbrain_privacy.features.front_end import build_front_end
from speechbrain_privacy.utils.errors import AudioError


def test_precomputed_normalizes_stored_rows(tmp_path):
    np.save(tmp_path / "clip.trillsson.npy", [[1.0, 3.0], [5.0, 1.0]])
    rows = build_front_end("precomputed").extract_file(tmp_path / "clip.wav")
    expected = torch.tensor([[-1.0, 1], [1, -1]])
    assert torch.allclose(torch.stack(list(rows)), expected, atol=1e-4)


def test_precomputed_rejects_pickled_array(tmp_path):
    np.save(tmp_path / "clip.trillsson.npy", np.array([print], object))
    with pytest.raises(AudioError, match="clip.trillsson.npy: not a NumPy"):
        next(build_front_end("precomputed").extract_file(tmp_path / "clip.wav"))
