"""The baseline methods that an audit compares the model with."""

import secrets
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
import torch

from speechbrain_privacy.audio import SAMPLE_RATE
from speechbrain_privacy.audit.baselines import chaos, paper_taac
from speechbrain_privacy.audit.methods import (
    ProtectionMethod,
    TrialFile,
    load_audio,
)
from speechbrain_privacy.audit.robustness import normalize_peak, recombine_clips
from speechbrain_privacy.corpora.recordings import Recording
from speechbrain_privacy.crypto import bfv
from speechbrain_privacy.formats.audio_source import AudioSource
from speechbrain_privacy.formats.noise_strength import DEFAULT_STRENGTH
from speechbrain_privacy.formats.results import Result
from speechbrain_privacy.formats.waveforms import FULL_SCALE
from speechbrain_privacy.utils.hashing import compute_digest


class BaselineMethod(ProtectionMethod):
    """A method on whose output the attackers and a new head are trained."""

    cache_variant = ""
    is_cached = True

    def __init__(self, clear: ProtectionMethod) -> None:
        super().__init__(clear.model, clear.cache, clear)

    def classify_file(self, file: TrialFile) -> None:
        """Return None, because the output needs a new head."""

    def compute_attacker_input(self, audio: np.ndarray) -> np.ndarray:
        """Protect ``audio``, and apply the attacker's preprocessing."""
        return self.protect_audio(audio)

    def _compute_windows(self, recording: Recording) -> torch.Tensor:
        return self._extract_windows(
            recording, self._defer_protection(recording)
        )

    def _defer_protection(
        self, recording: Recording
    ) -> Callable[[], np.ndarray]:
        """Return a function that protects ``recording`` on its first call."""
        return cache(
            lambda: self.compute_attacker_input(load_audio([recording]))
        )

    def _extract_windows(
        self, recording: Recording, get_audio: Callable[[], np.ndarray]
    ) -> torch.Tensor:
        def extract_features() -> Iterator[torch.Tensor]:
            source = AudioSource(recording.path, [get_audio()], protected=False)
            yield from self.model.front_end.extract(source)

        rows = self.cache.get_features(
            recording, self.cache_variant, extract_features()
        )
        feature_count = len(self.model.dfsd.feature_scale.mean)
        return rows.float() if len(rows) else torch.zeros(1, feature_count)


class ChaosMethod(BaselineMethod):
    """A chaos-map cipher, with a new key for each recording."""

    name = "Chaos map"

    def protect_audio(self, audio: np.ndarray) -> np.ndarray:
        """Scramble ``audio`` into full-scale noise."""
        key = secrets.randbits(128)
        return _decode_pcm(chaos.scramble_pcm(_encode_pcm(audio), key))

    def round_trip_audio(self, audio: np.ndarray) -> np.ndarray:
        """Scramble and unscramble ``audio``."""
        key = secrets.randbits(128)
        scrambled_pcm = chaos.scramble_pcm(_encode_pcm(audio), key)
        return _decode_pcm(chaos.unscramble_pcm(scrambled_pcm, key))

    def _compute_windows(self, recording: Recording) -> torch.Tensor:
        return _compute_statistics(self.protect_audio(load_audio([recording])))


class BlindMethod(BaselineMethod):
    """Blind mode with a detached seal. Only the owner reads the prediction."""

    name = "Blind"
    has_audio = is_cached = False

    def get_file_size(self, seconds: float) -> float:
        """Return a constant, as the size is hidden."""
        return 1

    def compute_output(self, file: TrialFile) -> np.ndarray:
        """Return one row with the statistics of a new ciphertext."""
        mean = self.clear.compute_output(file).mean(0, np.float64)
        pcm = np.frombuffer(bfv.encrypt_vector(mean).ciphertext, np.int16)
        return _compute_statistics(_decode_pcm(pcm)).flatten().numpy()[None]

    def apply_encrypted_head(
        self, inputs: np.ndarray, weight: np.ndarray, bias: np.ndarray
    ) -> np.ndarray:
        """Encrypt ``inputs``, apply ``weight`` and ``bias``, and decrypt."""
        head = bfv.EncodedAffineMap(weight, bias)
        outputs = []
        for vector in map(bfv.encrypt_vector, inputs.astype(float)):
            products = head.apply(vector.ciphertext)
            integers = bfv.decrypt_products(vector.key, products)
            outputs.append(np.multiply(integers, vector.step * head.step))
        return np.array(outputs)


class PaperMethod(BaselineMethod):
    """The paper's TAAC, trained on ``recordings`` with ``hparams``."""

    name = "Paper's TAAC"

    def __init__(
        self,
        clear: ProtectionMethod,
        recordings: Sequence[Recording],
        hparams: dict[str, Any],
    ) -> None:
        super().__init__(clear)
        clips = recombine_clips(recordings, hparams["window_seconds"])
        wavs = torch.from_numpy(np.array([audio for audio, _ in clips]))
        task = self.model.task
        targets = task.encode_targets([target for _, target in clips])
        self.network = paper_taac.train_network(wavs, targets, task, hparams)
        self.hparams = hparams
        weights = [p.flatten()[:8].tolist() for p in self.network.parameters()]
        self.cache_variant = compute_digest(self.name, weights)

    def protect_audio(
        self, audio: np.ndarray, strength: int | None = None
    ) -> np.ndarray:
        """Encrypt ``audio`` at ``strength``; by default, the highest one."""
        if strength is None:
            strength = max(self.hparams["strengths"])
        offset = paper_taac.compute_offset(
            self.hparams["demonstration_key"], strength
        )
        wavs = torch.from_numpy(normalize_peak(audio))[None]
        return self.network(wavs, offset)[0].numpy()

    def classify_audio(
        self, audio: np.ndarray, strength: int = DEFAULT_STRENGTH
    ) -> Result:
        """Encrypt ``audio``, and apply the paper's head for ``strength``."""
        wavs = torch.from_numpy(self.protect_audio(audio, strength))[None]
        outputs = self.network.classify_batch(wavs, strength)[0]
        task = self.model.task.remove_calibration()
        return task.create_result(outputs, 1, True)

    def compute_attacker_input(self, audio: np.ndarray) -> np.ndarray:
        """Encrypt ``audio``, and undo that by subtracting the mean."""
        protected = self.protect_audio(audio)
        return protected - protected.mean()

    def round_trip_audio(self, audio: np.ndarray) -> np.ndarray:
        """Return the autoencoder's reconstruction of ``audio``."""
        return self.protect_audio(audio, 0)


def _encode_pcm(audio: np.ndarray) -> np.ndarray:
    return (audio * FULL_SCALE).round().clip(-32768, 32767).astype(np.int16)


def _decode_pcm(pcm: np.ndarray) -> np.ndarray:
    return pcm / np.float32(FULL_SCALE)


def _compute_statistics(audio: np.ndarray) -> torch.Tensor:
    """Return the band powers, histogram and length of each 2 s of ``audio``.

    They replace the front end for ciphertext, in which it finds no speech.
    """
    window_count = max(round(len(audio) / SAMPLE_RATE / 2), 1)
    rows = []
    for window in np.array_split(audio, window_count):
        frames = window[: len(window) // 32 * 32].reshape(-1, 32)
        bands = np.log(np.square(np.abs(np.fft.rfft(frames))).mean(0) + 1e-9)
        histogram = np.histogram(window, 16, (-1, 1))[0] / len(window)
        rows.append([*bands, *histogram, len(window) / SAMPLE_RATE])
    return torch.tensor(np.array(rows, np.float32))
