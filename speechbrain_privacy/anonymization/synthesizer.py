"""A trained synthesizer: its content encoder, its network and its files."""

from pathlib import Path
from typing import Literal

import safetensors.torch
import torch
import torch.nn.functional as F
from pydantic import BaseModel

from speechbrain_privacy.anonymization.network import SynthesizerNetwork
from speechbrain_privacy.features.whisper import (
    WhisperFrontEnd,
    compute_log_mel,
)
from speechbrain_privacy.utils.errors import ModelError
from speechbrain_privacy.utils.fetch import fetch_model_file
from speechbrain_privacy.utils.files import (
    Pathlike,
    atomic_write,
    hash_file,
    write_text,
)

CONFIG_FILE, WEIGHTS_FILE = "config.json", "model.safetensors"
SHIPPED_DIRECTORY = Path(__file__).with_name("shipped")
FEATURE_SAMPLES = 320


class SynthesizerConfig(BaseModel):
    """The contents of ``config.json``."""

    version: Literal[1] = 1
    content_encoder: str
    """A Whisper model."""
    content_layer: int
    task_model: str
    """The model whose noisy scores for ``labels`` condition the network."""
    labels: tuple[str, ...]
    reference_hz: list[float]
    """The median pitch of each reference voice."""
    content_size: int
    width: int
    depth: int

    def create_network(self, extra_voice_count: int = 0) -> SynthesizerNetwork:
        """Return an untrained network, with rows for other training voices."""
        return SynthesizerNetwork(
            self.content_size,
            len(self.labels),
            len(self.reference_hz) + extra_voice_count,
            self.width,
            self.depth,
        )


class ContentEncoder:
    """One ``layer`` of the Whisper encoder ``source``, on ``device``."""

    def __init__(self, source: str, layer: int, device: str = "cpu") -> None:
        self.front_end = WhisperFrontEnd(source, [layer]).to(device)
        self.front_end.precision = "int8"

    @torch.no_grad()
    def extract_features(self, samples: torch.Tensor) -> torch.Tensor:
        """Return [frames, size] for at most 30 s of ``samples``."""
        encoder = self.front_end.get_encoder()
        samples = 0.9 * F.normalize(samples, torch.inf, 0)
        samples = samples.to(self.front_end.device)
        mel = compute_log_mel(samples, encoder.mel_bins)
        return encoder(mel, self.front_end.layers)[0]


def save_synthesizer(
    directory: Path, config: SynthesizerConfig, network: SynthesizerNetwork
) -> None:
    """Write the files that ``load_synthesizer`` reads.

    Only the reference voices are saved, and no other training speaker's.
    """
    weights = {k: tensor.half() for k, tensor in network.state_dict().items()}
    weights["voices"] = weights["voices"][: len(config.reference_hz)]
    with atomic_write(directory / WEIGHTS_FILE, True) as stream:
        stream.write(safetensors.torch.save(weights))
    write_text(directory / CONFIG_FILE, config.model_dump_json(indent=2) + "\n")


def load_synthesizer(
    source: Pathlike,
) -> tuple[SynthesizerConfig, SynthesizerNetwork, str]:
    """Load a directory or Hub ID. The last result is a hash of the weights."""
    config_path = fetch_model_file(source, CONFIG_FILE)
    weights_path = fetch_model_file(source, WEIGHTS_FILE)
    try:
        config = SynthesizerConfig.model_validate_json(config_path.read_bytes())
        with torch.random.fork_rng(devices=[]):
            network = config.create_network().eval()
        network.load_state_dict(safetensors.torch.load_file(weights_path))
    except Exception as error:  # safetensors' errors extend Exception.
        raise ModelError(
            f"{source}: not a synthesizer from recipes/synthesizer ({error!r})"
        ) from None
    return config, network, hash_file(weights_path)
