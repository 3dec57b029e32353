"""The default front end: pooled hidden states of a frozen Whisper encoder."""

from collections.abc import Sequence
from functools import cache

import torch
import torch.nn.functional as F
from torchaudio.functional import melscale_fbanks

from speechbrain_privacy.audio import SAMPLE_RATE
from speechbrain_privacy.features import whisper_encoder
from speechbrain_privacy.features.checkpoints import FetchFile, Files
from speechbrain_privacy.features.front_end import WEIGHT_LOADING_LOCK
from speechbrain_privacy.features.pretrained import PretrainedFrontEnd
from speechbrain_privacy.features.whisper_encoder import WhisperEncoder
from speechbrain_privacy.utils.errors import ModelError

_N_FFT, HOP_LENGTH = 400, 160
_MIN_VOICED_FRAMES = 5
_MAX_SAMPLES = 30 * SAMPLE_RATE


class MelFrontEnd(PretrainedFrontEnd):
    """The log-mel input and the pooling of Whisper and its students.

    Each window is encoded separately and without padding, so its features do
    not depend on any other audio.
    """

    has_int8 = has_pooling = True

    def fetch_files(self, fetch_file: FetchFile) -> Files:
        """Fetch the encoder's weights and configuration with ``fetch_file``."""
        return whisper_encoder.fetch_encoder_files(fetch_file)

    @torch.no_grad()
    def forward(self, window: torch.Tensor) -> torch.Tensor:
        """Return float32 [features] for the [time] samples in ``window``."""
        if len(window) > _MAX_SAMPLES:
            halves = window.tensor_split(2)
            return torch.stack([self(half) for half in halves]).mean(0)
        with torch.autocast(self.device.type, enabled=False):
            return self.encode_mel(window.to(self.device))

    def encode_mel(self, window: torch.Tensor) -> torch.Tensor:
        """Return the features of a ``window`` of at most 30 s."""
        raise NotImplementedError

    def pool_layers(
        self, window: torch.Tensor, encoder: WhisperEncoder, layers: list[int]
    ) -> torch.Tensor:
        """Encode ``window``, and concatenate the time means of ``layers``."""
        states = encoder(compute_log_mel(window, encoder.mel_bins), layers)
        mean = states.mean(1)
        if self.pooling == "voice":
            hop_length = encoder.stride * HOP_LENGTH
            is_voiced = _detect_voicing(window, states.shape[1], hop_length)
            mean = (mean + states[:, is_voiced].mean(1)) / 2
        return mean.flatten()


class WhisperFrontEnd(MelFrontEnd):
    """Maps a window of speech to pooled hidden states of Whisper's encoder.

    Whisper is fetched on the first call, so a processor, who only reads
    protected files, never needs it.

    Arguments
    ---------
    source : str
        The Hub ID or directory of a Whisper model in safetensors format.
    layers : sequence of int
        The 1-based encoder layers whose outputs are layer-normalized, averaged
        over time and concatenated. Later layers are not loaded.
    """

    name = "whisper"

    def __init__(
        self,
        source: str = "openai/whisper-small",
        layers: Sequence[int] = (4, 6, 8),
    ) -> None:
        super().__init__()
        if not layers or min(layers) < 1:
            raise ModelError(f"layers must be integers >= 1, got {layers}")
        self.source, self.layers = str(source), sorted(set(layers))

    def encode_mel(self, window: torch.Tensor) -> torch.Tensor:
        """Return the pooled outputs of ``layers`` for ``window``."""
        return self.pool_layers(window, self.get_encoder(), self.layers)

    def get_encoder(self) -> WhisperEncoder:
        """Return the encoder, which is loaded on first use."""
        with WEIGHT_LOADING_LOCK:
            return whisper_encoder.load_encoder(
                self.checkpoint, self.layers[-1], self.device, self.dtype
            )


def compute_log_mel(window: torch.Tensor, bins: int) -> torch.Tensor:
    """Return Whisper's [frames, bins] input for ``window``."""
    hann_window, filters = _create_filters(bins, window.device)
    spectrum = window.stft(
        _N_FFT, HOP_LENGTH, window=hann_window, return_complex=True
    ).T[:-1]
    power = spectrum.real.square() + spectrum.imag.square()
    mel = (power @ filters).clamp(min=1e-10).log10()
    return (mel.maximum(mel.max() - 8) + 4) / 4


@cache
def _create_filters(
    bins: int, device: torch.device
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the analysis window, and the [frequencies, bins] mel filters."""
    filters = melscale_fbanks(
        _N_FFT // 2 + 1, 0, 8000, bins, SAMPLE_RATE, "slaney", "slaney"
    )
    return torch.hann_window(_N_FFT).to(device), filters.to(device)


def _detect_voicing(
    window: torch.Tensor, frame_count: int, hop_length: int
) -> torch.Tensor:
    """Return a mask of the frames closer to the peak level than the floor."""
    padded = F.pad(window, (0, 2 * hop_length))
    frames = padded.unfold(0, 2 * HOP_LENGTH + hop_length, hop_length)
    level = frames.square().mean(1)[:frame_count].add(1e-9).log()
    mask = level > (level.quantile(0.1) + level.max()) / 2
    return mask if mask.sum() >= _MIN_VOICED_FRAMES else level >= level.median()
