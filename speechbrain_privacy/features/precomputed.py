"""Front ends that read features from files instead of computing them."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F

from speechbrain_privacy.audio.segments import Segments
from speechbrain_privacy.features.front_end import BaseFrontEnd, TimedRows
from speechbrain_privacy.formats.audio_source import AudioSource, open_audio
from speechbrain_privacy.utils.errors import AudioError, ModelError
from speechbrain_privacy.utils.files import Pathlike


class PrecomputedFrontEnd(BaseFrontEnd):
    """Reads embeddings from NumPy files, for a model with no PyTorch version.

    Those of ``a.wav`` are in ``a.<source>.npy`` in the same directory, as
    [features] or [windows, features]. Each row is layer-normalized.

    Arguments
    ---------
    source : str
        The name of the model that computed the embeddings.
    """

    reads_audio = False

    def __init__(self, source: str = "trillsson") -> None:
        super().__init__()
        self.source = source

    def get_input_path(self, path: Pathlike) -> Path:
        """Return the embeddings file for ``path``, which may itself be one."""
        path = Path(path)
        if path.suffix.lower() == ".npy":
            return path
        return path.with_suffix(f".{self.source}.npy")

    def extract_file(
        self,
        path: Pathlike,
        segments: Segments | None = None,
        channel: int | None = None,
    ) -> Iterator[torch.Tensor]:
        """Yield the rows of the embeddings file for ``path``."""
        path = self.get_input_path(path)
        if segments is not None or channel:
            raise AudioError(f"{path}: embeddings have no segments or channels")
        try:
            rows = np.atleast_2d(np.load(path).astype(np.float32))
        except ValueError, EOFError, AttributeError:
            raise AudioError(f"{path}: not a NumPy array of numbers") from None
        if rows.ndim > 2 or rows.shape[1] < 2 or not np.isfinite(rows).all():
            raise AudioError(
                f"{path}: embeddings must be finite, with shape [windows, "
                f"features] and features >= 2; got shape {rows.shape}"
            )
        normalized = F.layer_norm(torch.from_numpy(rows), rows.shape[1:])
        yield from normalized.to(self.device)

    def encode_recording(self, source: AudioSource) -> TimedRows:
        """Raise ``AudioError``, as ``source`` is audio and not embeddings."""
        raise AudioError(f"this model reads {self.source} files, not audio")


class ProtectedCodeFrontEnd(BaseFrontEnd):
    """Reads the noisy codes in protected files, so a processor can train.

    Arguments
    ---------
    source : str
        The expected kind of payload; for wide codes, the fingerprint of the
        model that computed them. A recipe infers it from its first file.
    """

    reads_audio, reads_payloads = False, True

    def __init__(self, source: str = "") -> None:
        super().__init__()
        self.source = source

    def infer_source(self, path: Pathlike) -> None:
        """Set an empty ``source`` to the kind of payload at ``path``."""
        self.source = self.source or open_audio(path).read_noisy_payload().kind

    def encode_recording(self, source: AudioSource) -> TimedRows:
        """Yield the codes in ``source``. Their times are unknown, so NaN."""
        payload = source.read_noisy_payload()
        if payload.kind != self.source:
            raise ModelError(
                f"{source.name}: protected with model {payload.model}, but "
                f"this model reads codes of the kind {self.source}"
            )
        for code in payload.to_tensor().to(self.device):
            yield (math.nan, math.nan), code
