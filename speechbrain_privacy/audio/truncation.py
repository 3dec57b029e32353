"""Detect truncation in MP3, AAC and Ogg, whose duration FFmpeg may estimate."""

import re

import av

from speechbrain_privacy.audio.containers import StreamSlice

_MPEG1_KBPS = (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320)
_MPEG2_KBPS = (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160)
_MPEG1_RATES = (44100, 48000, 32000)
_MAX_MP3_FRAME_BYTES = 1441
_FRAME_COUNT = re.compile(
    rb"(?:(?:Xing|Info)\0\0\0[\x01\x03\x05\x07\x09\x0b\x0d\x0f]|VBRI.{10})"
    rb"(....)",
    re.S,
)
_OGG_HEADER_BYTES, _OGG_END_OF_STREAM = 27, 4


def read_mp3_duration(
    part: StreamSlice, first_packet: av.Packet, rate: int
) -> float:
    """Return the seconds that a Xing or VBRI frame declares, or 0 with none."""
    end = first_packet.pos or 0
    start = max(end - _MAX_MP3_FRAME_BYTES, 0)
    match = _FRAME_COUNT.search(part.read_at(start, end - start))
    if not rate or not match:
        return 0.0
    frame_samples = 1152 if rate in _MPEG1_RATES else 576
    return int.from_bytes(match[1]) * frame_samples / rate


def is_truncated(
    part: StreamSlice, format_name: str, last_packet: av.Packet, rate: int
) -> bool:
    """Return whether ``part`` ends inside an MP3 or AAC frame or Ogg page."""
    if format_name == "ogg":
        return _is_ogg_truncated(part, last_packet.pos or 0)
    header = bytes(last_packet)[:6]
    if format_name not in ("mp3", "aac") or header[0] != 0xFF:
        return False
    if len(header) < 6:
        return True
    if format_name == "aac":
        return last_packet.size < int.from_bytes(header[3:]) >> 5 & 0x1FFF
    return last_packet.size < _get_mp3_frame_size(header, rate)


def _get_mp3_frame_size(header: bytes, rate: int) -> int:
    """Return a Layer III frame's unpadded size in bytes; 0 for other data."""
    bitrate_index = header[2] >> 4
    if header[1] & 0xE6 != 0xE2 or bitrate_index in (0, 15) or not rate:
        return 0
    if rate in _MPEG1_RATES:
        return 144_000 * _MPEG1_KBPS[bitrate_index - 1] // rate
    return 72_000 * _MPEG2_KBPS[bitrate_index - 1] // rate


def _is_ogg_truncated(part: StreamSlice, offset: int) -> bool:
    """Return whether the Ogg pages from ``offset`` end with a partial one.

    A file that ends on a page boundary is complete even with no end-of-stream
    flag, which live encoders may omit.
    """
    has_ended = False
    while part.read_at(offset, 4) == b"OggS":
        page = part.read_at(offset, _OGG_HEADER_BYTES + 255)
        if len(page) < _OGG_HEADER_BYTES:
            return True
        header_size = _OGG_HEADER_BYTES + page[_OGG_HEADER_BYTES - 1]
        offset += header_size + sum(page[_OGG_HEADER_BYTES:header_size])
        has_ended = bool(page[5] & _OGG_END_OF_STREAM)
    return offset > part.size or (offset < part.size and not has_ended)
