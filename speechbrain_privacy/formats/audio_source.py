"""Open a recording, and detect whether it is clear or protected audio."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import chain
from typing import BinaryIO

import numpy as np

from speechbrain_privacy.audio.decoding import WarningCallback, read_blocks
from speechbrain_privacy.audio.samples import SAMPLE_RATE, validate_duration
from speechbrain_privacy.audio.segments import (
    Cue,
    Segments,
    Selection,
    select_samples,
)
from speechbrain_privacy.formats import riff, waveforms
from speechbrain_privacy.formats.payloads import (
    BlindPayload,
    ModulatedPayload,
    NoisyPayload,
)
from speechbrain_privacy.utils.errors import AudioError, ProtectedFileError
from speechbrain_privacy.utils.files import Pathlike, Readable, to_readable


@dataclass(frozen=True)
class AudioSource:
    """A clear or protected recording, whose ``blocks`` can be read once."""

    name: object
    blocks: Iterable[np.ndarray]
    protected: bool
    segments: Segments | None = None
    cues: tuple[Cue, ...] = ()
    """A transcript's text for any of ``segments``."""
    is_attributed: bool = False
    """Whether ``segments`` are known to have a single speaker."""

    def read_clear_blocks(self) -> Iterator[np.ndarray]:
        """Yield the samples in ``segments``; raise on any protected audio."""
        if self.protected:
            raise ProtectedFileError(f"{self.name}: is already protected")
        blocks = self._reject_marked_blocks()
        if self.segments is None:
            return blocks
        return select_samples(blocks, self.segments, self.name)

    def _reject_marked_blocks(self) -> Iterator[np.ndarray]:
        for block in self.blocks:
            if waveforms.contains_marker_chord(block):
                raise ProtectedFileError(
                    f"{self.name}: is already protected, and was then cut, "
                    "joined, resampled or compressed; use the file as "
                    "encrypt wrote it"
                )
            yield block

    def read_noisy_payload(self) -> NoisyPayload:
        """Return the payload; raise ``ProtectedFileError`` if it is blind."""
        if isinstance(payload := self.read_payload(), BlindPayload):
            raise create_blind_file_error(self.name)
        return payload

    def read_payload(self) -> ModulatedPayload:
        """Demodulate protected audio, and return its noisy or blind payload."""
        if not self.protected:
            # Altered protected audio raises a more specific error here.
            for _ in self.read_clear_blocks():
                pass
            raise ProtectedFileError(f"{self.name}: is not protected audio")
        if self.segments is not None:
            raise ProtectedFileError(
                f"{self.name}: protected audio has no timeline; pass the "
                "segments to encrypt instead"
            )
        return waveforms.read_payload(self.blocks, self.name)


SourceOpener = Callable[[Pathlike, Selection], AudioSource]


def open_audio(
    path: Pathlike | Readable,
    segments: Segments | None = None,
    channel: int | None = None,
    warn: WarningCallback | None = None,
) -> AudioSource:
    """Open ``path``, limited to ``segments`` and ``channel`` if set."""
    file = to_readable(path)
    source = _open_pcm_wav(file) if channel is None else None
    source = source or _create_source(file, read_blocks(file, channel, warn))
    return replace(source, segments=segments)


def is_protected(path: Pathlike) -> bool:
    """Return whether ``path`` is protected audio, even if it is damaged."""
    try:
        return open_audio(path, warn=lambda cause: None).protected
    except ProtectedFileError:
        return True
    except AudioError:
        return False


def is_blind(path: Pathlike, default_if_damaged: bool = False) -> bool:
    """Return whether ``path`` is a blind file, or the default if damaged."""
    try:
        source = open_audio(path, warn=lambda cause: None)
        return source.protected and isinstance(
            source.read_payload(), BlindPayload
        )
    except ProtectedFileError:
        return default_if_damaged
    except AudioError, OSError:
        return False


def create_blind_file_error(name: object) -> ProtectedFileError:
    """Return the error for reading a noisy payload from a blind file."""
    return ProtectedFileError(
        f"{name}: is a blind file, whose answer only its owner can read; "
        "classify it with -o DIRECTORY, or in Python with classify_blind"
    )


def _open_pcm_wav(file: Readable) -> AudioSource | None:
    """Open a 16 kHz 16-bit mono WAV without FFmpeg; None for other formats.

    FFmpeg would take most of the time of classifying a protected file.
    """
    with ExitStack() as stack:
        stream = stack.enter_context(file.open("rb"))
        index = riff.read_riff_index(stream)
        if index is None or riff.DATA not in index.chunks:
            return None
        data_range = index.chunks[riff.DATA]
        blocks = _read_pcm(stream, data_range, stack.pop_all())
    source = _create_source(file, blocks)
    has_seal = riff.SEAL in index.chunks
    if source.protected or (has_seal and riff.ANONYMIZED not in index.chunks):
        index.require_complete_file(file)
        return replace(source, protected=True)
    if not index.is_complete or data_range.size < 2:
        return None
    validate_duration(data_range.size / 2 / SAMPLE_RATE, file)
    return source


def _create_source(name: object, blocks: Iterator[np.ndarray]) -> AudioSource:
    first_block = next(blocks, np.empty(0, np.float32))
    has_payload = waveforms.starts_with_payload(first_block)
    return AudioSource(name, chain([first_block], blocks), has_payload)


def _read_pcm(
    stream: BinaryIO, data_range: riff.ByteRange, cleanup: ExitStack
) -> Iterator[np.ndarray]:
    scale = np.float32(1 / waveforms.FULL_SCALE)
    with cleanup:
        for data in riff.read_range(stream, *data_range):
            yield np.frombuffer(data, "<i2", len(data) // 2) * scale
