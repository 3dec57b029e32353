"""Anonymization as a waveform-to-waveform module for SpeechBrain pipelines."""

import numpy as np
import torch
from torch import nn

from speechbrain_privacy.anonymization.prosody import DEFAULT_STRENGTH
from speechbrain_privacy.anonymization.redact_list import RedactListSource
from speechbrain_privacy.audio import read_audio
from speechbrain_privacy.inference.batches import Lengths, Waveforms, open_batch
from speechbrain_privacy.pipelines.anonymized.speech_anonymizer import (
    SpeechAnonymizer,
)
from speechbrain_privacy.utils.files import Pathlike


class Anonymizer(nn.Module):
    """Replace each voice with a random one, and remove identifying words.

    The module has no parameters, and no gradient passes through it. Its output
    has no seal; to keep the original recoverable, use ``anonymize``.

    Arguments
    ---------
    strength : float
        From 0 to 4. A higher value keeps less of the source's prosody.
    redact : bool
        Whether to silence names, places, dates and long numbers. Speech that
        is not English then raises ``PrivacyError``.
    redact_list : str, Path or list of str, optional
        More words and phrases to silence, or a file with one on each line.
    synthesizer : str or Path, optional
        An output of ``recipes/synthesizer``; the shipped one by default.
    device : str, optional
        The synthesizer's device, which ``to`` does not change.
    """

    def __init__(
        self,
        strength: float = DEFAULT_STRENGTH,
        redact: bool = True,
        redact_list: RedactListSource = None,
        synthesizer: Pathlike | None = None,
        device: str | None = None,
    ) -> None:
        super().__init__()
        self.speech_anonymizer = SpeechAnonymizer(
            strength, redact, redact_list, synthesizer, device
        )

    def load_audio(self, path: Pathlike) -> torch.Tensor:
        """Read the local file at ``path`` as 16 kHz mono samples."""
        return torch.from_numpy(read_audio(path))

    @torch.autocast("cpu", enabled=False)
    def forward(
        self, wavs: Waveforms, wav_lens: Lengths = None
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Anonymize each row of ``wavs``, with newly sampled voices.

        Arguments
        ---------
        wavs : torch.Tensor or np.ndarray
            16 kHz audio, [batch, time] or [time].
        wav_lens : torch.Tensor, np.ndarray or list, optional
            Each row's length relative to the longest.

        Returns
        -------
        anonymized : torch.Tensor
            Float32 [batch, time], on the device of ``wavs``. Padding is zeros.
        anonymized_lens : torch.Tensor
            The relative lengths, which are unchanged.
        """
        sources = open_batch(wavs, wav_lens)
        rows = np.zeros((len(sources), wavs.shape[-1]), np.float32)
        for row, source in zip(rows, sources, strict=True):
            speech = self.speech_anonymizer.anonymize_source(source)
            samples = np.concatenate(list(speech.read_blocks()))
            row[: len(samples)] = samples
        device = wavs.device if isinstance(wavs, torch.Tensor) else "cpu"
        lengths = torch.as_tensor(
            np.ones(len(rows)) if wav_lens is None else wav_lens
        )
        return (
            torch.from_numpy(rows).to(device),
            lengths.flatten().to(device, torch.float32),
        )
