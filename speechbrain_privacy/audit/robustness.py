"""The TAAC paper's comparisons: distortion, added noise and audio length."""

import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from speechbrain_privacy.audio.samples import SAMPLE_RATE, resize_blocks
from speechbrain_privacy.audit.methods import ProtectionMethod, load_audio
from speechbrain_privacy.corpora.recordings import Recording
from speechbrain_privacy.evaluation.metrics import compute_metrics
from speechbrain_privacy.formats.results import Result, Target
from speechbrain_privacy.learning.task import Task

AudioClassifier = Callable[[np.ndarray], Result]
LabeledClips = list[tuple[np.ndarray, Target]]
_CLIP_SECONDS = (2, 3, 5)
_CLIP_COUNT = 300
_DISTORTION_CLIP_COUNT = 20
_NOISE_LEVEL = 0.1  # Relative to the speech's RMS: the paper's "10%".


def sample_items[Item](
    items: Sequence[Item], count: int = _CLIP_COUNT
) -> list[Item]:
    """Return up to ``count`` random ``items``, the same on every call."""
    order = np.random.default_rng(0).permutation(len(items))
    return [items[index] for index in order[:count].tolist()]


def normalize_peak(audio: np.ndarray) -> np.ndarray:
    """Scale ``audio`` to a peak amplitude of 1."""
    return audio / max(np.abs(audio).max(), np.float32(1e-9))


def measure_distortion(
    method: ProtectionMethod, recordings: Sequence[Recording]
) -> dict[str, Any]:
    """Time ``method``, and compare its audio with the normalized originals."""
    recordings = sample_items(recordings, _DISTORTION_CLIP_COUNT)
    originals = [normalize_peak(load_audio([r])) for r in recordings]
    start_time = time.perf_counter()
    for audio in originals:
        method.protect_audio(audio)
    elapsed_seconds = time.perf_counter() - start_time
    audio_seconds = sum(map(len, originals)) / SAMPLE_RATE
    results: dict[str, Any] = {
        "times_real_time": audio_seconds / elapsed_seconds
    }
    transforms = {
        "protected": method.protect_audio,
        "restored": method.round_trip_audio,
    }
    for name, transform in transforms.items():
        differences = [
            audio - np.resize(output, len(audio))
            for audio in originals
            if (output := transform(audio)) is not None
        ]
        if differences:
            errors = np.concatenate(differences)
            mse = float(np.square(errors, dtype=float).mean())
            results[name] = {
                "mse": mse,
                "mae": float(np.abs(errors).mean()),
                "psnr": float(-10 * np.log10(mse)) if mse else None,
            }
    return results


def measure_robustness(
    task: Task, classify: AudioClassifier, recordings: Sequence[Recording]
) -> dict[str, Any]:
    """Return the metrics of ``classify`` by added noise and by clip length."""

    def score_sets(sets: Mapping[str, LabeledClips]) -> dict[str, Any]:
        return {k: score_clips(task, classify, v) for k, v in sets.items() if v}

    by_length = {
        f"{seconds} s": sample_items(recombine_clips(recordings, seconds))
        for seconds in _CLIP_SECONDS
    }
    by_noise = create_noisy_clips(recordings)
    return {"noise": score_sets(by_noise), "lengths": score_sets(by_length)}


def create_noisy_clips(
    recordings: Sequence[Recording],
) -> dict[str, LabeledClips]:
    """Return clips that are clean, with pink noise, and with a second voice."""
    rng = np.random.default_rng(0)
    clips = defaultdict(list)
    for recording in sample_items(recordings):
        audio = load_audio([recording])
        interferers = [r for r in recordings if r.speaker != recording.speaker]
        interferer = (
            interferers[rng.integers(len(interferers))]
            if interferers
            else recording
        )
        speech = np.resize(load_audio([interferer]), len(audio))
        spectrum = np.fft.rfft(rng.normal(size=len(audio)))
        spectrum /= np.sqrt(1 + np.arange(len(spectrum)))
        noise, speech = (
            _NOISE_LEVEL * audio.std() * signal / (signal.std() + 1e-9)
            for signal in (np.fft.irfft(spectrum, len(audio)), speech)
        )
        mixtures = {
            "Clean": audio,
            "Noise": audio + noise,
            "Noise and a second voice": audio + (noise + speech),
        }
        for name, mixture in mixtures.items():
            clips[name].append((mixture.astype(np.float32), recording.target))
    return clips


def recombine_clips(
    recordings: Sequence[Recording], seconds: float
) -> LabeledClips:
    """Join ``recordings`` by speaker and label; cut clips of ``seconds``."""
    groups = defaultdict(list)
    for recording in recordings:
        groups[recording.speaker, recording.target].append(recording)
    length = round(seconds * SAMPLE_RATE)
    clips = []
    for (_, target), group in groups.items():
        blocks = (normalize_peak(load_audio([r])) for r in group)
        for clip in resize_blocks(blocks, length):
            if len(clip) > length // 2:
                clips.append((normalize_peak(np.resize(clip, length)), target))
    return clips


def score_clips(
    task: Task, classify: AudioClassifier, clips: LabeledClips
) -> dict[str, float]:
    """Return the metrics of ``task`` for ``classify`` on ``clips``."""
    results = [classify(audio) for audio, _ in clips]
    return compute_metrics(task, results, [target for _, target in clips])
