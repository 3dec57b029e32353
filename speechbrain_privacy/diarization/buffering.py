"""Diarize a file, and keep a short one's samples for the next step."""

from collections.abc import Callable
from dataclasses import replace
from itertools import chain

from speechbrain_privacy.audio.samples import SAMPLE_RATE
from speechbrain_privacy.diarization.clustering import MIN_SPEAKER_SECONDS
from speechbrain_privacy.diarization.diarizer import NO_SPEAKERS, Diarization
from speechbrain_privacy.formats.audio_source import AudioSource

_MAX_BUFFERED_SAMPLES = 120 * SAMPLE_RATE


def diarize_and_buffer(
    source: AudioSource, diarize_audio: Callable[[AudioSource], Diarization]
) -> tuple[Diarization, AudioSource | None]:
    """Return the speakers of ``source``, and an unread copy if it is short.

    A recording that is too short for two speakers is not analyzed.
    """
    blocks, buffer, sample_count = iter(source.blocks), [], 0
    for block in blocks:
        buffer.append(block)
        sample_count += len(block)
        if sample_count > _MAX_BUFFERED_SAMPLES:
            source = replace(source, blocks=chain(buffer, blocks))
            return diarize_audio(source), None
    source = replace(source, blocks=buffer)
    if sample_count < 2 * MIN_SPEAKER_SECONDS * SAMPLE_RATE:
        return NO_SPEAKERS, source
    return diarize_audio(source), source
