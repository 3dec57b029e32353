"""Decode local recordings to 16 kHz mono samples, without importing torch."""

from speechbrain_privacy.audio.decoding import (
    is_audio_file,
    read_audio,
    read_blocks,
    read_duration,
    read_sample_rate,
)
from speechbrain_privacy.audio.samples import SAMPLE_RATE

__all__ = [
    "SAMPLE_RATE",
    "is_audio_file",
    "read_audio",
    "read_blocks",
    "read_duration",
    "read_sample_rate",
]
