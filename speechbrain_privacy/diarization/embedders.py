"""Speaker embedders: the shipped network, or a SpeechBrain speaker model."""

import json
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

import numpy as np
import safetensors.torch
import torch

from speechbrain_privacy.audio.samples import SAMPLE_RATE
from speechbrain_privacy.diarization.network import (
    OUTPUT_STRIDE,
    SpeakerNetwork,
)
from speechbrain_privacy.utils.errors import FrontEndError, ModelError
from speechbrain_privacy.utils.fetch import fetch_model_file
from speechbrain_privacy.utils.files import hash_file

FORMAT_VERSION = 1
CONFIG_FILE, WEIGHTS_FILE = "config.json", "model.safetensors"
CELL_SAMPLES = 6 * OUTPUT_STRIDE
"""Speech is assigned to speakers in cells of about 0.24 s."""
SHIPPED_DIRECTORY = Path(__file__).with_name("shipped")
_CONTEXT_SAMPLES = 3 * SAMPLE_RATE // 2
_LENGTH_STEP = 50 * OUTPUT_STRIDE
_PADDING_SAMPLES = 4 * OUTPUT_STRIDE


def get_cell_bounds(sample_count: int) -> np.ndarray:
    """Return the boundaries of the cells in a run; the last cell may differ.

    Example
    -------
    >>> get_cell_bounds(9000).tolist()
    [0, 3840, 9000]
    """
    cell_count = max(round(sample_count / CELL_SAMPLES), 1)
    return np.r_[np.arange(cell_count) * CELL_SAMPLES, sample_count]


class SpeakerEmbedder:
    """Maps speech to vectors whose direction identifies the speaker."""

    identifier: str
    """Changes with the weights, for cache keys."""

    def embed_cells(self, runs: Sequence[np.ndarray]) -> np.ndarray:
        """Return float32 [cells, size], for ``get_cell_bounds`` of ``runs``."""
        raise NotImplementedError


class NetworkEmbedder(SpeakerEmbedder):
    """A network from ``recipes/embedder``, in a directory or on the Hub."""

    def __init__(self, source: str | Path) -> None:
        config_path = fetch_model_file(source, CONFIG_FILE)
        weights_path = fetch_model_file(source, WEIGHTS_FILE)
        try:
            config = json.loads(config_path.read_bytes())
            if config["version"] != FORMAT_VERSION:
                raise ValueError(f"format version {config['version']}")
            with torch.random.fork_rng(devices=[]):
                self.network = SpeakerNetwork(**config["network"]).eval()
            weights = safetensors.torch.load_file(weights_path)
            self.network.load_state_dict(weights)
        except Exception as error:  # safetensors' errors extend Exception.
            raise FrontEndError(
                f"{source}: not a speaker embedder from recipes/embedder "
                f"({error!r})"
            ) from None
        self.identifier = hash_file(weights_path)

    @torch.inference_mode()
    @torch.autocast("cpu", enabled=False)
    def embed_cells(self, runs: Sequence[np.ndarray]) -> np.ndarray:
        """Run the network once, on the concatenation of ``runs``."""
        bounds: list[tuple[int, int]] = []
        parts, offset = [], 0
        for run in runs:
            # Mirrored padding keeps another speaker out of the first frames.
            padding = _PADDING_SAMPLES
            end_padding = padding + -len(run) % OUTPUT_STRIDE
            level = np.sqrt(np.square(run).mean()) + 1e-9
            parts.append(np.pad(run / level, (padding, end_padding), "reflect"))
            frames = (
                offset + padding + get_cell_bounds(len(run))
            ) / OUTPUT_STRIDE
            bounds += pairwise(np.ceil(frames).astype(int))
            offset += len(parts[-1])
        # oneDNN caches a kernel for each input shape, so use few shapes.
        parts.append(np.resize(parts[-1][::-1], -offset % _LENGTH_STEP))
        waveform = torch.from_numpy(np.concatenate(parts))
        features = self.network.encode_frames(waveform[None])[0].numpy()
        means = np.stack([features[start:end].mean(0) for start, end in bounds])
        return self.network.project_frames(torch.from_numpy(means)).numpy()


class SpeechBrainEmbedder(SpeakerEmbedder):
    """A model for ``EncoderClassifier``, whose YAML file may run code."""

    def __init__(self, source: str) -> None:
        from speechbrain.inference.classifiers import EncoderClassifier

        try:
            self.model = EncoderClassifier.from_hparams(
                source, run_opts={"device": "cpu"}
            )
        except Exception as error:  # The model's YAML can raise any exception.
            raise FrontEndError(
                f"{source}: cannot load this SpeechBrain speaker model "
                f"({type(error).__name__})"
            ) from error
        self.identifier = source

    @torch.inference_mode()
    def embed_cells(self, runs: Sequence[np.ndarray]) -> np.ndarray:
        """Embed 1.5 s of its run around each cell."""
        embeddings = []
        for run in runs:
            run_samples = np.resize(run, max(len(run), _CONTEXT_SAMPLES))
            bounds = get_cell_bounds(len(run))
            starts = (bounds[:-1] + bounds[1:] - _CONTEXT_SAMPLES) // 2
            starts = starts.clip(0, len(run_samples) - _CONTEXT_SAMPLES)
            starts, indices = np.unique(starts, return_inverse=True)
            windows = run_samples[starts[:, None] + np.arange(_CONTEXT_SAMPLES)]
            vectors = self.model.encode_batch(torch.from_numpy(windows))
            embeddings.append(vectors.flatten(1).numpy()[indices])
        return np.concatenate(embeddings)


@lru_cache(maxsize=2)
def load_embedder(source: str | None = None) -> SpeakerEmbedder:
    """Load a directory or a Hub ID; by default, the shipped embedder."""
    if source is None:
        return NetworkEmbedder(SHIPPED_DIRECTORY)
    try:
        fetch_model_file(source, "hyperparams.yaml")
    except ModelError:
        try:
            return NetworkEmbedder(source)
        except ModelError as error:
            raise FrontEndError(f"--embedder {error}") from None
    return SpeechBrainEmbedder(source)
