"""A PCA projection fitted on public speech, which spends no privacy budget."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import torch

from speechbrain_privacy.audio import is_audio_file
from speechbrain_privacy.corpora.recordings import Corpus, Recording
from speechbrain_privacy.learning.checkpoints import load_checkpoint
from speechbrain_privacy.utils.errors import CorpusError
from speechbrain_privacy.utils.hashing import compute_digest

PROJECTION_FILE = "public.safetensors"
_SHIPPED_DIRECTORY = Path(__file__).with_name("projections")
_COMPONENT_COUNT = 256
_DAMPING = 10  # Low-variance components are mostly noise: do not amplify them.
_INT8_MAX = 127


def fit_projection(features: Iterable[torch.Tensor]) -> dict[str, torch.Tensor]:
    """Fit a map from ``features`` to partly whitened rows of norm near 1."""
    matrices = [matrix.float() for matrix in features if len(matrix)]
    if sum(map(len, matrices)) < 2:
        raise CorpusError("public_folder needs at least 2 windows of speech")
    rows = torch.cat(matrices)
    mean, std = rows.mean(0), rows.std(0) + 1e-3
    scores = (rows - mean) / std
    variances, axes = torch.linalg.eigh(scores.T @ scores / len(scores))
    variances = variances[-_COMPONENT_COUNT:].clamp(min=0)
    axes = axes[:, -_COMPONENT_COUNT:]
    damped = variances + _DAMPING
    step_sizes = axes.abs().amax(0) / _INT8_MAX
    return {
        "mean": mean,
        "std": std,
        "axes": (axes / step_sizes).round().to(torch.int8).contiguous(),
        "gains": step_sizes / (damped * (variances / damped).sum()).sqrt(),
    }


def list_public_recordings(directory: str, corpus: Corpus) -> list[Recording]:
    """List the audio in ``directory``, which must not overlap ``corpus``."""
    files = sorted(Path(directory).expanduser().rglob("[!.]*"))
    paths = list(filter(is_audio_file, files))
    private_paths = {r.path.resolve() for r in corpus.recordings}
    if not paths or private_paths & {path.resolve() for path in paths}:
        raise CorpusError(
            f"{directory}: public_folder must contain audio files, and none "
            "from the private corpus"
        )
    return [Recording("", path, "", "", "") for path in paths]


def get_shipped_path(front_end: Mapping[str, Any]) -> Path:
    """Return the shipped projection path for ``front_end``; may not exist."""
    windowing_keys = ("window_seconds", "speech_detector")
    config = {k: v for k, v in front_end.items() if k not in windowing_keys}
    return _SHIPPED_DIRECTORY / f"{compute_digest(config)}.safetensors"


def load_projection(path: Path) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the mean and the [features, components] matrix in ``path``."""
    state = load_checkpoint(path)
    return state["mean"], state["axes"] * state["gains"] / state["std"][:, None]
