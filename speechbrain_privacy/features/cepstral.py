"""Front ends built from SpeechBrain's filterbanks: MFCC and the x-vector."""

import pickle
from functools import lru_cache

import torch
import torch.nn.functional as F
from speechbrain.lobes import features
from speechbrain.lobes.models.Xvector import Xvector

from speechbrain_privacy.features.checkpoints import (
    Checkpoint,
    FetchFile,
    Files,
)
from speechbrain_privacy.features.front_end import WEIGHT_LOADING_LOCK, FrontEnd
from speechbrain_privacy.features.pretrained import PretrainedFrontEnd
from speechbrain_privacy.utils.errors import FrontEndError

_XVECTOR_BANDS = 24
_XVECTOR_FILE = "embedding_model.ckpt"
_CEPSTRAL_SCALE = 10


class MFCC(FrontEnd):
    """The mean and standard deviation of ``coefficients`` MFCCs over time."""

    def __init__(self, coefficients: int = 40) -> None:
        super().__init__()
        self.coefficients = coefficients
        self.cepstrum = features.MFCC(
            deltas=False,
            context=False,
            n_mels=max(coefficients, 40),
            n_mfcc=coefficients,
        )

    def forward(self, window: torch.Tensor) -> torch.Tensor:
        """Return [2 * coefficients] for the samples in ``window``."""
        frames = self.cepstrum(window[None])[0] / _CEPSTRAL_SCALE
        return torch.cat([frames.mean(0), frames.std(0)])


class XVector(PretrainedFrontEnd):
    """SpeechBrain's x-vector, layer-normalized. No YAML in ``source`` is run.

    Arguments
    ---------
    source : str
        A Hub ID or a directory with ``embedding_model.ckpt``.
    """

    def __init__(
        self, source: str = "speechbrain/spkrec-xvect-voxceleb"
    ) -> None:
        super().__init__()
        self.source = str(source)
        self.bands = features.Fbank(n_mels=_XVECTOR_BANDS)

    def fetch_files(self, fetch_file: FetchFile) -> Files:
        """Fetch the embedding model's weights with ``fetch_file``."""
        return {_XVECTOR_FILE: fetch_file(_XVECTOR_FILE)}

    def forward(self, window: torch.Tensor) -> torch.Tensor:
        """Return [512] for the samples in ``window``."""
        bands = self.bands(window[None])
        hidden = bands - bands.mean(1, keepdim=True)
        with WEIGHT_LOADING_LOCK:
            model = _load_xvector(self.checkpoint, self.device)
        *frame_layers, _, projection = model.blocks
        for layer in frame_layers:
            hidden = layer(hidden)
        # SpeechBrain's pooling layer adds random noise, even in eval mode.
        vector = projection(torch.cat([hidden.mean(1), hidden.std(1)], 1))[0]
        return F.layer_norm(vector, vector.shape)


@lru_cache(maxsize=1)
def _load_xvector(checkpoint: Checkpoint, device: torch.device) -> Xvector:
    path = checkpoint.files[_XVECTOR_FILE]
    try:
        with torch.random.fork_rng(devices=[]):
            model = Xvector(in_channels=_XVECTOR_BANDS)
        model.load_state_dict(torch.load(path, "cpu", weights_only=True))
    except RuntimeError, pickle.UnpicklingError:
        raise FrontEndError(f"{path}: not an x-vector checkpoint") from None
    return model.to(device).eval()
