"""Features for attacking audible speech, beside the audited front end's."""

from collections.abc import Callable

import numpy as np
import torch

from speechbrain_privacy.anonymization import pitch
from speechbrain_privacy.diarization.embedders import load_embedder

_MODULATION_EDGES_HZ = np.array([0, 1, 2, 3, 4, 6, 8, 12, 20, 50])
_PITCH_QUANTILES = 0.05, 0.25, 0.75, 0.95
_FRAME_RATE = 100
_PAUSE_RATIO = 1e-3  # Of the highest power.


def compute_voiceprint(audio: np.ndarray) -> np.ndarray:
    """Return the shipped speaker embedder's unit vector for ``audio``."""
    vector = load_embedder().embed_cells([audio]).mean(0)
    return vector / (np.linalg.norm(vector) + 1e-12)


def compute_prosody(audio: np.ndarray) -> np.ndarray:
    """Return statistics of pitch, voicing and pauses, but not of timbre."""
    samples = torch.tensor(audio, dtype=torch.float32)
    log_hz, is_voiced = (track.numpy() for track in pitch.track_pitch(samples))
    power = pitch.split_frames(samples, 2 * pitch.HOP_SAMPLES).var(1).numpy()
    is_pause = power < _PAUSE_RATIO * power.max()
    voiced_log_hz = log_hz[is_voiced] if is_voiced.any() else log_hz
    median = np.median(voiced_log_hz)
    features = [median, *np.quantile(voiced_log_hz - median, _PITCH_QUANTILES)]
    for track in log_hz, is_voiced.astype(float), is_pause.astype(float):
        features += [track.mean(), np.abs(np.gradient(track)).mean()]
        power = np.abs(np.fft.rfft(track - track.mean())) ** 2
        rates = np.fft.rfftfreq(len(track), 1 / _FRAME_RATE)
        bands = np.histogram(rates, _MODULATION_EDGES_HZ, weights=power)[0]
        features += list(np.log(bands / len(track) ** 2 + 1e-6))
    return np.array(features, np.float32)


VOICE_FEATURES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "speaker embedding": compute_voiceprint,
    "timing and pitch": compute_prosody,
}
