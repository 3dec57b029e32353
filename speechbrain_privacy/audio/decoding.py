"""Decode a local recording to blocks of 16 kHz mono samples."""

import logging
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, groupby
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer

from speechbrain_privacy.audio import containers, samples
from speechbrain_privacy.audio.containers import StreamSlice
from speechbrain_privacy.audio.samples import SAMPLE_RATE
from speechbrain_privacy.audio.track import FrameOrGap, TrackDecoder
from speechbrain_privacy.utils.errors import AudioError, UndecodableError
from speechbrain_privacy.utils.files import Pathlike, Readable, to_readable

logger = logging.getLogger(__name__)
WarningCallback = Callable[[str], object]
"""Receives a message for each recoverable defect in a recording."""
_BLOCK_SAMPLES = 10 * SAMPLE_RATE
AUDIO_SUFFIXES = (
    ".3ga .3gp .aac .aif .aifc .aiff .amr .au .avi .awb .caf .ds2 .dss "
    ".dvf .flac .g722 .gsm .m4a .m4b .m4v .mka .mkv .mov .mp3 .mp4 .msv "
    ".oga .ogg .opus .pcm .raw .sph .vox .w64 .wav .webm .wma .wmv"
).split() + list(containers.G711_SUFFIXES)
_MIN_REPORTED_SECONDS = 0.05
# Above this ratio of failed to decoded packets, the latter are false positives.
_MAX_FAILURE_RATIO = 10
_SILENCE_THRESHOLD = 1e-4
_NO_SAMPLES = "contains no samples"


def read_blocks(
    path: Pathlike | Readable,
    channel: int | None = None,
    warn: WarningCallback | None = None,
) -> Iterator[np.ndarray]:
    """Decode a recording incrementally.

    Damaged or missing audio becomes silence, which preserves later timestamps.

    Arguments
    ---------
    path : str or Path
        A local file in any format that FFmpeg reads.
    channel : int, optional
        The 1-based channel to read, or the track if all tracks are mono. By
        default, the channels of the default track are downmixed.
    warn : callable, optional
        Receives the warnings, which are otherwise logged.

    Yields
    ------
    np.ndarray
        Up to 10 s of 16 kHz mono float32 samples.
    """
    file = to_readable(path)
    warn = warn or (lambda message: logger.warning("%s: %s", file, message))
    blocks = _decode_blocks(file, channel, warn)
    return samples.resize_blocks(blocks, _BLOCK_SAMPLES)


def read_audio(path: Pathlike, channel: int | None = None) -> np.ndarray:
    """Return the entire recording at ``path`` as 16 kHz mono float32."""
    blocks = read_blocks(path, channel)
    return np.concatenate([np.empty(0, np.float32), *blocks])


def read_duration(path: Pathlike, channel: int | None = None) -> float:
    """Return the decoded seconds at ``path``, regardless of its header."""
    items = _decode_frames(Path(path), channel)
    return round(sum(_get_duration(item) for item, _ in items), 6)


def read_sample_rate(path: Pathlike) -> int:
    """Return the sample rate of the first frame at ``path``."""
    for item, _ in _decode_frames(Path(path)):
        if not isinstance(item, float):
            return item.sample_rate
    raise UndecodableError(path, _NO_SAMPLES)


def is_audio_file(path: Path) -> bool:
    """Return whether ``path`` has an audio suffix, or decodes as audio."""
    if path.suffix.lower() in AUDIO_SUFFIXES:
        return True
    try:
        return path.is_file() and bool(read_sample_rate(path))
    except AudioError:
        return False
    except OSError:
        return True  # It may be audio, and reading it will report the error.


def validate_channel(channel: object) -> None:
    """Raise ``AudioError`` unless ``channel`` is None or a 1-based index."""
    if channel is not None and not (isinstance(channel, int) and channel > 0):
        raise AudioError(
            f"channel must be an integer >= 1 (1 is the left), got {channel!r}"
        )


def _get_duration(item: FrameOrGap) -> float:
    return item if isinstance(item, float) else item.samples / item.sample_rate


def _decode_blocks(
    file: Readable, channel: int | None, warn: WarningCallback
) -> Iterator[np.ndarray]:
    """Yield mono blocks of any size, with zeros for each gap."""

    def get_format(pair: tuple[FrameOrGap, int | None]) -> tuple | None:
        # The format can change mid-stream in concatenated files and calls.
        frame, index = pair
        if isinstance(frame, float):
            return None
        return frame.sample_rate, frame.layout.name, frame.format.name, index

    for key, pairs in groupby(_decode_frames(file, channel, warn), get_format):
        items: Iterator[Any] = (item for item, _ in pairs)
        if key is None:
            gap_samples = round(sum(items) * SAMPLE_RATE)
            for remaining in range(gap_samples, 0, -_BLOCK_SAMPLES):
                yield np.zeros(min(remaining, _BLOCK_SAMPLES), np.float32)
            continue
        channel_index = key[-1]
        for block in _resample_frames(items, file):
            if channel_index is None:
                yield samples.downmix_channels(block)
            else:
                _validate_channel_index(channel_index, len(block), file)
                yield block[channel_index]


def _resample_frames(
    frames: Iterable[av.AudioFrame], file: Readable
) -> Iterator[np.ndarray]:
    """Yield ``frames`` as [channels, time] blocks at ``SAMPLE_RATE``."""
    resampler = av.AudioResampler("flt", None, SAMPLE_RATE, _BLOCK_SAMPLES)
    try:
        for frame in chain(frames, [None]):  # None flushes the resampler.
            if frame is not None:
                frame.pts = None
            for output in resampler.resample(frame):
                block = output.to_ndarray().reshape(output.samples, -1).T
                yield samples.require_finite_samples(block, file)
    except av.FFmpegError as error:
        raise containers.create_decode_error(file, error.strerror) from None


def _decode_frames(
    file: Readable,
    channel: int | None = None,
    warn: WarningCallback = lambda message: None,
) -> Iterator[tuple[FrameOrGap, int | None]]:
    """Yield each frame or gap, with the 0-based channel to read from it."""
    validate_channel(channel)
    tracks: list[TrackDecoder] = []
    failures: dict[StreamSlice, UndecodableError] = {}
    duration = 0.0
    with containers.split_concatenated_files(file) as parts:
        try:
            for part in parts:
                try:
                    container = containers.open_container(part, file)
                except UndecodableError as error:
                    failures[part] = error
                    continue
                with container:
                    track_index, channel_index = _select_track(
                        container, part, file, channel, warn
                    )
                    tracks.append(TrackDecoder(part, container, track_index))
                    for item in tracks[-1]:
                        duration += _get_duration(item)
                        samples.validate_duration(duration, file)
                        yield item, channel_index
        except GeneratorExit:  # The consumer has read its last segment.
            _report_damage(tracks, warn)
            raise
        if not tracks:
            raise failures[parts[0]]
        decoded_count = sum(track.decoded_count for track in tracks)
        failed_count = sum(track.failed_count for track in tracks)
        if failed_count > _MAX_FAILURE_RATIO * decoded_count:
            raise containers.create_decode_error(file, "damaged")
        if not failures and all(track.is_empty for track in tracks):
            warn(_NO_SAMPLES)
        elif not decoded_count:
            raise UndecodableError(file, "contains no decodable audio")
        _report_damage(tracks, warn)
        for part in failures:
            if part.read_at(0, 3) != b"ID3":  # A lone tag contains no audio.
                warn(f"skipped {part.size:,} bytes that cannot be decoded")


def _validate_channel_index(index: int, count: int, file: Readable) -> None:
    if index >= count:
        raise AudioError(f"{file}: has no channel {index + 1}, only {count}")


def _report_damage(tracks: list[TrackDecoder], warn: WarningCallback) -> None:
    seconds = sum(track.skipped_seconds for track in tracks)
    if seconds >= _MIN_REPORTED_SECONDS:
        warn(f"skipped {seconds:.1f} s of missing or damaged audio")
    if any(track.is_truncated for track in tracks):
        warn("is truncated; the duration of the missing audio is unknown")


def _select_track(
    container: InputContainer,
    part: StreamSlice,
    file: Readable,
    channel: int | None,
    warn: WarningCallback,
) -> tuple[int, int | None]:
    """Return the 0-based track and channel to read; None means downmix."""
    streams = container.streams.audio
    channel_index = channel - 1 if channel else None
    if len(streams) == 1:
        return 0, channel_index
    codecs = (stream.codec_context for stream in streams)
    if channel and all(codec and codec.channels == 1 for codec in codecs):
        _validate_channel_index(channel - 1, len(streams), file)
        return channel - 1, None
    default = av.stream.Disposition.default
    indices = list(range(len(streams)))
    indices.sort(key=lambda index: default not in streams[index].disposition)
    audible = [i for i in indices if _is_audible(part, file, i)] or indices[:1]
    if len(audible) > 1:
        warn(
            f"{len(audible)} tracks have sound, and only track "
            f"{audible[0] + 1} is read"
        )
    return audible[0], channel_index


def _is_audible(part: StreamSlice, file: Readable, track_index: int) -> bool:
    part = part.reopen()
    with containers.open_container(part, file) as container:
        track = TrackDecoder(part, container, track_index)
        frames = (item for item in track if not isinstance(item, float))
        blocks = _resample_frames(frames, file)
        return any(abs(block).max() > _SILENCE_THRESHOLD for block in blocks)
