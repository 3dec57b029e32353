"""Decode one audio track, tolerating damaged packets and incorrect headers."""

import math
import re
from collections.abc import Iterator
from typing import Any

import av
from av.container import InputContainer

from speechbrain_privacy.audio import samples, truncation
from speechbrain_privacy.audio.containers import StreamSlice

FrameOrGap = av.AudioFrame | float
"""A decoded frame, or the duration of missing audio in seconds."""
_JITTER_SECONDS = 0.1  # A smaller timestamp error is not missing audio.
_RESET_SECONDS = 1.0  # A larger jump that is not a gap resets the time origin.
_MP4, _MATROSKA = "mov,mp4,m4a,3gp,3g2,mj2", "matroska,webm"
_FORMATS_WITHOUT_TIMESTAMPS = {"mp3", "aac"}
_FORMATS_WITH_DURATION = {"flac", _MP4, _MATROSKA}
_CHUNKED_FORMATS = {"wav", "aiff", "au"}
_VALIDATED_FORMATS = {*_CHUNKED_FORMATS, "caf", "w64", "ogg"}
_CHUNK_HEADER = re.compile(rb"\0?([A-Za-z_][\w -]{3})(....)", re.S)
_DATA_HEADER = re.compile(rb"data....|SSND.{12}", re.S)
_MAX_HEADER_BYTES = 1 << 16
_MIN_PLACEHOLDER_SIZE = 0x7FFF0000  # Streaming encoders write this or more.
_BLOCKS_PER_PACKET = 1024


class TrackDecoder:
    """Iterates over the frames and gaps of audio stream ``index``.

    ``container`` must be open on ``part``, and not yet read.
    """

    def __init__(
        self, part: StreamSlice, container: InputContainer, index: int
    ) -> None:
        self.part, self.container = part, container
        self.stream = container.streams.audio[index]
        self.codec = self.stream.codec_context
        """None if FFmpeg has no decoder for the stream."""
        self.format = container.format.name
        self.skipped_seconds = 0.0
        """The missing or damaged audio so far."""
        self.decoded_count = self.failed_count = 0
        """The numbers of packets that were decoded, and that failed."""
        self.is_truncated = False
        """Whether it ends early, by a duration that no header declares."""
        self._time_base = float(self.stream.time_base or 0)
        self._has_timestamps = self.format not in _FORMATS_WITHOUT_TIMESTAMPS
        self._is_rifx = part.read_at(0, 4) == b"RIFX"
        self._first_packet: av.Packet | None = None
        self._last_packet: av.Packet | None = None

    @property
    def is_empty(self) -> bool:
        """After iteration, whether it had a valid header and no packets."""
        is_valid = self.format in _VALIDATED_FORMATS and self.codec is not None
        return is_valid and not (self.decoded_count or self.failed_count)

    def __iter__(self) -> Iterator[FrameOrGap]:
        if self.codec is None:
            return
        decoder = self._create_decoder()
        position = origin = 0.0  # In seconds, as are all durations here.
        # The total duration of the packets that failed since the last gap.
        declared_loss = estimated_loss = 0.0
        # MP4 and Matroska timestamps have origin 0, regardless of start_time.
        if self.format not in (_MP4, _MATROSKA):
            origin = (self.container.start_time or 0) / av.time_base
        for packet in self._read_packets():
            try:
                frames = decoder.decode(packet)
            except av.FFmpegError:
                self.failed_count += 1
                nominal = self._to_seconds(packet.duration if packet else 0)
                declared_loss += nominal
                estimated_loss += max(self._estimate_duration(packet), nominal)
                continue
            if frames:
                self.decoded_count += 1
            for frame in frames:
                gap = 0.0 if self._has_timestamps else estimated_loss
                if self._has_timestamps and frame.pts is not None:
                    gap = self._to_seconds(frame.pts) - origin - position
                if gap > _JITTER_SECONDS and self._is_in_range(position + gap):
                    self.skipped_seconds += gap
                    position += gap
                    declared_loss = estimated_loss = 0.0
                    yield gap
                elif abs(gap) > _RESET_SECONDS:
                    origin += gap
                position += frame.samples / frame.sample_rate
                yield frame
        missing = self._read_declared_duration() - position
        if missing > _JITTER_SECONDS:
            declared_loss = max(declared_loss, missing)
        elif self._last_packet:
            rate = self.codec.sample_rate
            self.is_truncated = truncation.is_truncated(
                self.part, self.format, self._last_packet, rate
            )
        self.skipped_seconds += declared_loss

    def _create_decoder(self) -> Any:
        codec = self.codec
        if not self._is_rifx or not codec.name.endswith("le"):
            return codec
        # FFmpeg parses a big-endian WAV, but selects a little-endian codec.
        decoder: Any = av.CodecContext.create(codec.name[:-2] + "be", "r")
        decoder.sample_rate, decoder.layout = codec.sample_rate, codec.layout
        return decoder

    def _read_packets(self) -> Iterator[av.Packet | None]:
        """Yield the packets, and then None, which flushes the decoder."""
        try:
            for packet in self.container.demux(self.stream):
                if packet.size:
                    self._first_packet = self._first_packet or packet
                    self._last_packet = packet
                    yield packet
        except av.FFmpegError:
            self.failed_count += 1
        if self.format in _CHUNKED_FORMATS and "pcm_" in self.codec.name:
            yield from self._read_undeclared_packets()
        yield None

    def _read_undeclared_packets(self) -> Iterator[av.Packet]:
        """Yield data past the declared size, or record that some is missing."""
        codec, part = self.codec, self.part
        first, last = self._first_packet, self._last_packet
        if first and last:
            start, end = first.pos or 0, (last.pos or 0) + last.size
        elif match := _DATA_HEADER.search(part.read_at(0, _MAX_HEADER_BYTES)):
            start = end = match.end()
        else:
            return
        header = part.read_at(max(start - 8, 0), 8)
        size = self._parse_size(header[4:])
        if header.startswith(b"data") and size < _MIN_PLACEHOLDER_SIZE:
            missing_bits = 8 * max(start + size - part.size, 0)
            self.skipped_seconds += missing_bits / (codec.bit_rate or math.inf)
        trailer = part.read_at(end, 9)
        if len(trailer) < 9 or trailer.startswith((b"ID3", b"TAG")):
            return
        chunk = _CHUNK_HEADER.match(trailer)
        if chunk and self._parse_size(chunk[2]) <= part.size - end:
            return
        # The recorder stopped before it updated the size in the header.
        packet_size = first.size if first else part.size
        if codec.name.startswith("pcm_"):
            block_size = (codec.bit_rate or 0) // codec.sample_rate // 8 or 1
            end -= (end - start) % block_size
            packet_size = block_size * _BLOCKS_PER_PACKET
        for offset in range(end, part.size, packet_size):
            yield av.Packet(part.read_at(offset, packet_size))

    def _parse_size(self, field: bytes) -> int:
        is_little_endian = self.format == "wav" and not self._is_rifx
        return int.from_bytes(field, "little" if is_little_endian else "big")

    def _to_seconds(self, ticks: int | None) -> float:
        return (ticks or 0) * self._time_base

    def _estimate_duration(self, packet: av.Packet | None) -> float:
        """Return the seconds in ``packet`` at the codec's bit rate, or 0."""
        bit_rate = self.codec.bit_rate
        return 8 * packet.size / bit_rate if packet and bit_rate else 0.0

    def _is_in_range(self, timestamp: float) -> bool:
        """Return whether ``timestamp`` is plausible, rather than corrupt."""
        duration = (self.container.duration or 0) / av.time_base
        if not duration or not self._has_timestamps:
            duration = samples.MAX_HOURS * 3600
        return timestamp <= duration + _RESET_SECONDS

    def _read_declared_duration(self) -> float:
        """Return the seconds that the header declares, or 0 if it does not."""
        stream_duration = self._to_seconds(self.stream.duration)
        if self.format == "mp3" and self._first_packet:
            declared = truncation.read_mp3_duration(
                self.part, self._first_packet, self.codec.sample_rate
            )
            # FFmpeg's value excludes encoder padding, but may be an estimate.
            return min(declared, stream_duration)
        if self.format not in _FORMATS_WITH_DURATION:
            return 0.0
        if self.stream.duration or len(self.container.streams) > 1:
            return stream_duration
        return (self.container.duration or 0) / av.time_base
