"""Front ends for wav2vec 2.0, WavLM and XLS-R, loaded with transformers."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import torch
import torch.nn.functional as F

from speechbrain_privacy.features.checkpoints import (
    Checkpoint,
    FetchFile,
    Files,
    fetch_weights,
)
from speechbrain_privacy.features.front_end import WEIGHT_LOADING_LOCK
from speechbrain_privacy.features.pretrained import PretrainedFrontEnd
from speechbrain_privacy.utils.errors import FrontEndError, ModelError
from speechbrain_privacy.utils.extras import require_extras

_WEIGHT_FILES = "model.safetensors", "pytorch_model.bin"
_CONFIG_FILES = "config.json", "preprocessor_config.json"


class Wav2Vec2(PretrainedFrontEnd):
    """Hidden states, layer-normalized, averaged over time and concatenated.

    Arguments
    ---------
    source : str, optional
        A Hub ID or a directory. No code from it is run.
    layers : sequence of int, optional
        The 1-based layers to use. Later layers are not run.
    """

    default_source, default_layers = "facebook/wav2vec2-base-960h", (2, 4)

    def __init__(
        self, source: str | None = None, layers: Sequence[int] | None = None
    ) -> None:
        super().__init__()
        self.source = str(source or self.default_source)
        self.layers = sorted(set(layers or self.default_layers))
        if self.layers[0] < 1:
            raise ModelError(f"layers must be integers >= 1, got {layers}")

    def fetch_files(self, fetch_file: FetchFile) -> Files:
        """Fetch the weights and configuration that transformers reads."""
        require_extras("encoders")
        files = fetch_weights(fetch_file, *_WEIGHT_FILES)
        return files | {name: fetch_file(name) for name in _CONFIG_FILES}

    def forward(self, window: torch.Tensor) -> torch.Tensor:
        """Return [layers * width] for the samples in ``window``."""
        with WEIGHT_LOADING_LOCK:
            model, do_normalize = _load_model(
                self.checkpoint, self.layers[-1], self.device, self.dtype
            )
        if do_normalize:
            window = F.layer_norm(window, window.shape, eps=1e-7)
        output = model(window[None].to(self.dtype), output_hidden_states=True)
        states = torch.cat([output.hidden_states[i] for i in self.layers])
        return F.layer_norm(states.float(), states.shape[-1:]).mean(1).flatten()


class WavLM(Wav2Vec2):
    """WavLM Base."""

    default_source, default_layers = "microsoft/wavlm-base", (4, 8)


class XLSR(Wav2Vec2):
    """XLS-R with 300 million parameters."""

    default_source, default_layers = "facebook/wav2vec2-xls-r-300m", (8, 14)


@lru_cache(maxsize=1)
def _load_model(
    checkpoint: Checkpoint, depth: int, device: torch.device, dtype: torch.dtype
) -> tuple[Any, bool]:
    """Return a model of ``depth`` layers, and whether to normalize input."""
    from transformers import AutoModel, Wav2Vec2FeatureExtractor

    source = checkpoint.source
    # Given a Hub ID, transformers would fetch newer files than were verified.
    directory = checkpoint.files["config.json"].parent
    try:
        with torch.random.fork_rng(devices=[]):
            model = AutoModel.from_pretrained(
                directory, trust_remote_code=False, dtype=dtype
            )
        extractor = Wav2Vec2FeatureExtractor.from_pretrained(directory)
        layers = model.encoder.layers
    except (OSError, ValueError, AttributeError) as error:
        raise FrontEndError(
            f"{source}: cannot be loaded as a wav2vec 2.0 style model "
            f"({type(error).__name__})"
        ) from error
    if len(layers) < depth:
        raise FrontEndError(
            f"{source}: has {len(layers)} layers, but layer {depth} is needed"
        )
    # With do_stable_layer_norm, the last hidden state gets a final layer norm,
    # so one more layer is retained.
    del layers[depth + model.config.do_stable_layer_norm :]
    return model.to(device).eval(), extractor.do_normalize
