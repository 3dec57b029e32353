"""Modulate a payload into a quiet, playable waveform, and demodulate it.

A payload occupies 2 s frames of 64 symbols. Each symbol encodes one byte as two
tones over a constant three-tone chord, which marks the audio as protected even
after resampling or compression. Demodulation requires bit-exact samples.
"""

from collections.abc import Iterable, Iterator
from functools import cache

import numpy as np

from speechbrain_privacy.audio.samples import resize_blocks
from speechbrain_privacy.formats.payloads import (
    BLIND_VERSION,
    FRAME_BYTES,
    ModulatedPayload,
    unpack_payload,
)
from speechbrain_privacy.utils.errors import ProtectedFileError

FULL_SCALE = 32768
SYMBOL_SAMPLES = 500
FRAME_SAMPLES = FRAME_BYTES * SYMBOL_SAMPLES
_BLOCK_FRAMES = 16
# Frequencies are in cycles per symbol: multiples of 32 Hz.
_CHORD = [13, 19, 29]
_LOW_TONES = 36 + 2 * np.arange(16)
_HIGH_TONES = 70 + 2 * np.arange(16)
_AMPLITUDE = 400
_KEY_SAMPLES = slice(248, 252)  # Uniquely identifies each of 256 symbols.
_MIN_CHORD_SYMBOLS = 8


def render_payload(payload: ModulatedPayload) -> Iterator[np.ndarray]:
    """Yield the waveform of ``payload`` as int16 blocks at 16 kHz.

    Example
    -------
    >>> from speechbrain_privacy.formats.payloads import WideCodePayload
    >>> payload = WideCodePayload("00" * 8, 10, np.int8([[3, -4]]), 1)
    >>> blocks = [block / FULL_SCALE for block in render_payload(payload)]
    >>> read_payload(blocks, "example").codes.tolist()
    [[3, -4]]
    """
    data = np.frombuffer(payload.pack(), np.uint8)
    step = _BLOCK_FRAMES * FRAME_BYTES
    for start in range(0, len(data), step):
        yield _get_symbols()[data[start : start + step]].ravel()


def starts_with_payload(samples: np.ndarray) -> bool:
    """Return whether ``samples`` starts with a bit-exact symbol."""
    return (
        len(samples) >= SYMBOL_SAMPLES
        and _demodulate(samples[:SYMBOL_SAMPLES]) is not None
    )


def read_payload(
    blocks: Iterable[np.ndarray], name: object
) -> ModulatedPayload:
    """Demodulate ``blocks``; raise ``ProtectedFileError`` if altered."""
    packed = bytearray()
    for block in resize_blocks(blocks, _BLOCK_FRAMES * FRAME_SAMPLES):
        data = None if len(block) % SYMBOL_SAMPLES else _demodulate(block)
        if data is None:
            raise _create_altered_error(name)
        packed += data.tobytes()
    if packed and (payload := unpack_payload(bytes(packed))):
        return payload
    if packed and packed[0] > BLIND_VERSION:
        raise ProtectedFileError(
            f"{name}: the waveform has format version {packed[0]}; "
            "upgrade speechbrain-privacy to read it"
        )
    raise _create_altered_error(name)


def _create_altered_error(name: object) -> ProtectedFileError:
    return ProtectedFileError(
        f"{name}: protected audio that was damaged, cut, joined, resampled or "
        "compressed; use the file as encrypt wrote it"
    )


def contains_marker_chord(samples: np.ndarray) -> bool:
    """Return whether ``samples`` contains at least 0.25 s of the chord."""
    symbols = samples[: len(samples) - len(samples) % SYMBOL_SAMPLES]
    if len(symbols) < _MIN_CHORD_SYMBOLS * SYMBOL_SAMPLES:
        return False
    spectrum = np.fft.rfft(symbols.reshape(-1, SYMBOL_SAMPLES))
    power = np.square(np.abs(spectrum[:, : _CHORD[-1] + 4]), dtype=np.float64)
    chord_power = power[:, _CHORD]
    is_dominant = chord_power.sum(1) > 0.7 * power[:, 4:].sum(1)
    is_balanced = chord_power.min(1) > 0.1 * chord_power.max(1)
    kernel = np.ones(_MIN_CHORD_SYMBOLS)
    chord_counts = np.convolve(is_dominant & is_balanced, kernel, mode="valid")
    return bool(chord_counts.max() >= _MIN_CHORD_SYMBOLS)


@cache
def _get_symbols() -> np.ndarray:
    """Return the waveform of each byte value, as int16 [256, samples]."""
    phase = 2 * np.pi * np.arange(SYMBOL_SAMPLES) / SYMBOL_SAMPLES
    chord = np.sin(np.outer(_CHORD, phase)).sum(axis=0)
    low_tones = np.sin(np.outer(_LOW_TONES, phase))
    high_tones = np.sin(np.outer(_HIGH_TONES, phase))
    tones = (high_tones[:, None] + low_tones).reshape(256, SYMBOL_SAMPLES)
    envelope = np.sin(phase / 2)
    return np.rint(_AMPLITUDE * (chord + tones * envelope)).astype("<i2")


@cache
def _get_lookup_table() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the symbols as floats, their sorted keys, and each key's byte."""
    symbols = (_get_symbols() / FULL_SCALE).astype(np.float32)
    keys = _compute_keys(symbols)
    order = np.argsort(keys).astype(np.uint8)
    return symbols, keys[order], order


def _compute_keys(symbols: np.ndarray) -> np.ndarray:
    samples = symbols[:, _KEY_SAMPLES].clip(-0.5, 0.5) * FULL_SCALE
    return np.ascontiguousarray(samples, "<i2").view("<i8").ravel()


def _demodulate(samples: np.ndarray) -> np.ndarray | None:
    """Return one byte per symbol of ``samples``; None unless all are exact."""
    symbols, keys, byte_values = _get_lookup_table()
    received = samples.reshape(-1, SYMBOL_SAMPLES)
    indices = np.searchsorted(keys, _compute_keys(received))
    data = byte_values[indices % len(keys)]
    return data if np.array_equal(symbols[data], received) else None
