"""Simulate a random microphone, room and transmission channel."""

import io
from collections.abc import Callable
from functools import partial
from typing import Any

import av
import numpy as np
import torch
from numpy.random import Generator
from scipy import fft, signal

from speechbrain_privacy.audio.samples import SAMPLE_RATE

_STFT_OPTIONS = {"nperseg": 512, "noverlap": 384}
_KNOTS_HZ = np.geomspace(60, SAMPLE_RATE / 2, 9)
# Container format, encoder, minimum bit rate and maximum bit rate.
_CODECS = (
    ("ogg", "libopus", 8000, 24000),
    ("mp3", "libmp3lame", 16000, 40000),
    ("adts", "aac", 16000, 32000),
    ("wav", "g722", 64000, 64000),
    ("wav", "pcm_mulaw", 128000, 128000),
)


class RandomChannel(torch.nn.Module):
    """A waveform augmenter that needs no noise or impulse response corpus.

    It suppresses the original channel as well as adding others, so a noisy
    corpus also provides clean examples.

    Arguments
    ---------
    denoise : float
        Probability of suppressing background noise and reverberation.
    room : float
        Probability of adding 0.15 to 0.9 s of reverberation.
    equalise : float
        Probability of applying a random spectral tilt and ripple.
    noise : float
        Probability of adding hiss, rumble, hum or impulses at 3 to 40 dB SNR.
    level : float
        Probability of dynamic range compression, clipping or quantization.
    band : float
        Probability of a telephone band-pass or a low-pass filter.
    codec : float
        Probability of a round trip through Opus, MP3, AAC, G.722 or G.711.
    loudest_echo : float
        Maximum ratio of reverberant to direct sound, in dB.

    Example
    -------
    >>> RandomChannel()(torch.randn(2, 8000)).shape
    torch.Size([2, 8000])
    """

    def __init__(
        self,
        denoise: float = 0.5,
        room: float = 0.35,
        equalise: float = 0.8,
        noise: float = 0.5,
        level: float = 0.25,
        band: float = 0.3,
        codec: float = 0.25,
        loudest_echo: float = 8,
    ) -> None:
        super().__init__()
        self.probabilities: dict[Callable[..., np.ndarray], float] = {
            _suppress_noise: denoise,
            partial(_add_reverb, max_ratio_db=loudest_echo): room,
            _equalize_spectrum: equalise,
            _add_noise: noise,
            _distort_dynamics: level,
            _limit_bandwidth: band,
            _apply_codec: codec,
        }

    def forward(self, waveforms: torch.Tensor) -> torch.Tensor:
        """Augment each row of 16 kHz [batch, time] ``waveforms`` separately."""
        rng = np.random.default_rng(int(torch.randint(2**62, ())))
        rows = [self._augment_row(row, rng) for row in waveforms.cpu().numpy()]
        return torch.from_numpy(np.stack(rows)).to(waveforms)

    def _augment_row(self, audio: np.ndarray, rng: Generator) -> np.ndarray:
        length = len(audio)
        if length < _STFT_OPTIONS["nperseg"] or not audio.any():
            return audio
        for apply_effect, probability in self.probabilities.items():
            if rng.random() < probability:
                audio = apply_effect(_normalize_peak(audio), rng)[:length]
                audio = np.pad(audio, (0, length - len(audio)))
        return _normalize_peak(audio)


def _normalize_peak(audio: np.ndarray) -> np.ndarray:
    return (0.9 * audio / max(np.abs(audio).max(), 1e-9)).astype(np.float32)


def _db_to_gain(decibels: np.ndarray | float) -> np.ndarray:
    return np.asarray(np.power(10, decibels / 20))


def _apply_random_filter(
    audio: np.ndarray, tilt_db: float, ripple_db: float, rng: Generator
) -> np.ndarray:
    """Filter ``audio`` with a linear tilt plus Gaussian ripple at each knot."""
    gains_db = tilt_db * np.linspace(-1, 1, len(_KNOTS_HZ))
    gains_db += rng.normal(0, ripple_db, len(_KNOTS_HZ))
    size = fft.next_fast_len(len(audio) + 512, real=True)
    frequencies = fft.rfftfreq(size, 1 / SAMPLE_RATE)
    curve_db = np.interp(np.log(frequencies + 1), np.log(_KNOTS_HZ), gains_db)
    spectrum = fft.rfft(audio, size) * _db_to_gain(curve_db)
    return fft.irfft(spectrum, size)[: len(audio)]


def _suppress_noise(audio: np.ndarray, rng: Generator) -> np.ndarray:
    spectrum = signal.stft(audio, **_STFT_OPTIONS)[2]
    power = signal.convolve2d(np.abs(spectrum) ** 2, np.ones((3, 3)), "same")
    noise_power = np.quantile(power, 0.15, axis=1, keepdims=True)
    reverb = signal.lfilter([0] * 6 + [0.15], [1, -0.85], power)
    noise = rng.uniform(2, 6) * noise_power + rng.uniform(0, 0.25) * reverb
    min_gain = _db_to_gain(-rng.uniform(15, 45))
    gains = np.maximum(1 - noise / (power + 1e-20), min_gain)
    return signal.istft(spectrum * gains, **_STFT_OPTIONS)[1]


def _add_reverb(
    audio: np.ndarray, rng: Generator, max_ratio_db: float
) -> np.ndarray:
    rt60 = rng.uniform(0.15, 0.9)
    ramp = np.linspace(0, 1, round(rt60 * SAMPLE_RATE))
    # Early reflections are sparse, and high frequencies decay faster.
    echoes = rng.normal(size=len(ramp))
    echoes *= rng.random(len(ramp)) < 0.02 + (ramp * rt60 / 0.06) ** 2
    low_band = signal.lfilter([0.3], [1, -0.7], echoes)
    tail = low_band * _db_to_gain(-60 * ramp)
    tail += (echoes - low_band) * _db_to_gain(-60 * rng.uniform(1, 2) * ramp)
    tail *= _db_to_gain(rng.uniform(-10, max_ratio_db)) / np.linalg.norm(tail)
    return signal.oaconvolve(audio, np.r_[1, np.zeros(32), tail])


def _equalize_spectrum(audio: np.ndarray, rng: Generator) -> np.ndarray:
    return _apply_random_filter(audio, rng.uniform(-12, 12), 4, rng)


def _add_noise(audio: np.ndarray, rng: Generator) -> np.ndarray:
    times = np.arange(len(audio)) / SAMPLE_RATE
    noise = rng.normal(size=len(audio))
    variant = rng.random()
    if variant < 0.25:  # A sawtooth with drifting pitch: hum, engine or siren.
        drift = _sample_drift(times, rng) * rng.uniform(0, 0.15)
        pitch = np.exp(rng.uniform(np.log(45), np.log(700)) + drift)
        noise = 0.1 * noise + np.cumsum(pitch) / SAMPLE_RATE % 1 * 4 - 2
    if 0.1 < variant < 0.5:  # Amplitude modulation.
        noise *= _db_to_gain(_sample_drift(times, rng) * rng.uniform(3, 15))
    elif variant > 0.85:  # Decaying impulses: knocks, ticks or crackle.
        impulses = rng.random(len(audio)) < rng.uniform(1, 15) / SAMPLE_RATE
        decay = np.exp(-1 / (rng.uniform(0.002, 0.08) * SAMPLE_RATE))
        noise *= 0.02 + signal.lfilter([1], [1, -decay], impulses)
    noise = _apply_random_filter(noise, rng.uniform(-20, 5), 5, rng)
    snr = _db_to_gain(rng.uniform(3, 40))
    return audio + noise * audio.std() / noise.std() / snr


def _sample_drift(times: np.ndarray, rng: Generator) -> np.ndarray:
    """Return a piecewise linear Gaussian curve, evaluated at ``times``."""
    knots = np.arange(0, times[-1] + 1, rng.uniform(0.1, 1))
    return np.interp(times, knots, rng.normal(size=len(knots)))


def _distort_dynamics(audio: np.ndarray, rng: Generator) -> np.ndarray:
    variant = rng.random()
    if variant < 0.5:  # Automatic gain control, as in a phone.
        power = signal.filtfilt([0.002], [1, -0.998], audio**2, padlen=0)
        return audio / (power + power.max() / 300) ** rng.uniform(0.1, 0.35)
    if variant < 0.75:
        return np.clip(audio * rng.uniform(1.2, 3), -1, 1)
    return np.round(audio * 2 ** rng.uniform(6, 10))


def _limit_bandwidth(audio: np.ndarray, rng: Generator) -> np.ndarray:
    variant = rng.random()
    if variant < 0.4:
        band_hz = [300, 3400]
        sos = signal.butter(4, band_hz, "band", output="sos", fs=SAMPLE_RATE)
        audio = signal.sosfilt(sos, audio)
    rate_khz = 8 if variant < 0.75 else rng.integers(9, 15)
    downsampled = signal.resample_poly(audio, rate_khz, 16)
    return signal.resample_poly(downsampled, 16, rate_khz)


def _apply_codec(audio: np.ndarray, rng: Generator) -> np.ndarray:
    format_name, codec, min_rate, max_rate = _CODECS[rng.integers(len(_CODECS))]
    bit_rate = 1000 * round(rng.uniform(min_rate, max_rate) / 1000)
    frame = av.AudioFrame.from_ndarray(audio[None], "flt", "mono")
    frame.sample_rate = SAMPLE_RATE
    buffer = io.BytesIO()
    with av.open(buffer, "w", format_name) as output:
        stream: Any = output.add_stream(codec, rate=SAMPLE_RATE, layout="mono")
        stream.codec_context.bit_rate = bit_rate
        output.mux(stream.encode(frame) + stream.encode(None))
    buffer.seek(0)
    resampler = av.AudioResampler("flt", "mono", SAMPLE_RATE)
    with av.open(buffer, "r", format_name.replace("adts", "aac")) as container:
        decoded = [*container.decode(audio=0), None]
        frames = [out for item in decoded for out in resampler.resample(item)]
    return np.concatenate([frame.to_ndarray()[0] for frame in frames])
