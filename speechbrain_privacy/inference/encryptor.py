"""TAAC as a waveform-to-waveform module for SpeechBrain pipelines."""

import numpy as np
import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence

from speechbrain_privacy.audio import read_audio
from speechbrain_privacy.bundles import bundle
from speechbrain_privacy.formats.noise_strength import (
    DEFAULT_STRENGTH,
    validate_strength,
)
from speechbrain_privacy.formats.waveforms import FULL_SCALE, render_payload
from speechbrain_privacy.inference.batches import Lengths, Waveforms, open_batch
from speechbrain_privacy.taac.model import TAAC
from speechbrain_privacy.utils.files import Pathlike
from speechbrain_privacy.workspace import model_loading


class Encryptor(nn.Module):
    """Replace clear waveforms with protected ones.

    The output has no seal, so it cannot be decrypted. To keep the original
    recoverable, use ``TAACClassifier.encrypt``.

    Arguments
    ---------
    source : str, Path or TAAC, optional
        A Hub ID, a bundle or a workspace; the shipped model by default. For
        ``trust_code`` or ``force``, pass a loaded classifier's ``model``.
    strength : float
        From 5 to 25. A higher value is more private and less accurate.
    """

    def __init__(
        self,
        source: Pathlike | TAAC | None = None,
        strength: float = DEFAULT_STRENGTH,
    ) -> None:
        super().__init__()
        self.strength = validate_strength(strength)
        if isinstance(source, TAAC):
            model = source
        else:
            model = model_loading.restore_model(
                TAAC, bundle.load_bundle(source), None, False, False
            )
        self.model = model.require_usable_model()

    def load_audio(self, path: Pathlike) -> torch.Tensor:
        """Read the local file at ``path`` as 16 kHz mono samples."""
        return torch.from_numpy(read_audio(path))

    def forward(
        self, wavs: Waveforms, wav_lens: Lengths = None
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Protect each row of ``wavs`` with newly sampled noise.

        Arguments
        ---------
        wavs : torch.Tensor or np.ndarray
            16 kHz audio, [batch, time] or [time].
        wav_lens : torch.Tensor, np.ndarray or list, optional
            Each row's length relative to the longest.

        Returns
        -------
        protected : torch.Tensor
            [batch, time], on the device of ``wavs``. A row lasts 2 s, or 2 s
            per window with the wide code.
        protected_lens : torch.Tensor
            The new relative lengths.
        """
        rows = []
        for source in open_batch(wavs, wav_lens):
            payload = self.model.protect_audio(source, self.strength)
            samples = np.concatenate(list(render_payload(payload)))
            rows.append(torch.from_numpy(samples))
        device = wavs.device if isinstance(wavs, torch.Tensor) else "cpu"
        padded = pad_sequence(rows, batch_first=True).to(device)
        lengths = torch.tensor([len(row) for row in rows], device=device)
        return padded / FULL_SCALE, lengths / padded.shape[1]
