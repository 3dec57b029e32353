"""A small encoder, distilled to approximate the default front end."""

from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path

import torch

from speechbrain_privacy.features.checkpoints import (
    Checkpoint,
    FetchFile,
    Files,
)
from speechbrain_privacy.features.front_end import WEIGHT_LOADING_LOCK
from speechbrain_privacy.features.whisper import MelFrontEnd
from speechbrain_privacy.features.whisper_encoder import (
    WhisperEncoder,
    open_weights,
)
from speechbrain_privacy.utils.fetch import fetch_model_file

SHIPPED_STUDENTS = {"student-1": Path(__file__).with_name("students") / "1"}
"""Stored models depend on these weights, so a new student needs a new name."""


class StudentFrontEnd(MelFrontEnd):
    """A narrow encoder at a low frame rate, projected to a teacher's features.

    Arguments
    ---------
    source : str
        The name of a shipped student, or the directory or Hub ID of one that
        ``recipes/student`` trained.
    """

    name = "student"

    def __init__(self, source: str = "student-1") -> None:
        super().__init__()
        self.source = str(source)

    def fetch_files(self, fetch_file: FetchFile) -> Files:
        """Fetch the weights and configuration, from the package if shipped."""
        if self.source in SHIPPED_STUDENTS:
            fetch_file = partial(
                fetch_model_file, SHIPPED_STUDENTS[self.source]
            )
        return super().fetch_files(fetch_file)

    def encode_mel(self, window: torch.Tensor) -> torch.Tensor:
        """Return an estimate of the teacher's features for ``window``."""
        with WEIGHT_LOADING_LOCK:
            encoder, layers, projection = _load_student(
                self.checkpoint, self.device, self.dtype
            )
        pooled = self.pool_layers(window, encoder, layers).to(encoder.positions)
        return projection(pooled[None])[0].float()


@lru_cache(maxsize=2)
def _load_student(
    checkpoint: Checkpoint, device: torch.device, dtype: torch.dtype
) -> tuple[WhisperEncoder, list[int], Callable]:
    """Return the encoder, the layers to pool, and the output projection."""
    description = "a student trained by recipes/student"
    with open_weights(checkpoint, description, device, dtype) as weights:
        layers = weights.config["layers"]
        encoder = WhisperEncoder(weights, layers[-1])
        return encoder, layers, weights.create_linear("output")
