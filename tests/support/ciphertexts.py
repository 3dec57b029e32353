"""Repack and mutate serialized SEAL objects."""

import struct
from compression import zstd

from hypothesis import strategies as st

HEADER_SIZE = 16


def compress_body(body, minor_version=3):
    """Return ``body`` as a compressed object of SEAL 4.``minor_version``."""
    frame = zstd.compress(body)
    size = HEADER_SIZE + len(frame)
    header = 0xA15E, HEADER_SIZE, 4, minor_version, 2, 0, size
    return struct.pack("<HBBBBHQ", *header) + frame


def decompress_body(data):
    return zstd.decompress(data[HEADER_SIZE:])


@st.composite
def mutate_bytes(draw, data):
    """Replace, delete or insert bytes, often in the headers at either end."""
    indices = st.integers(0, 120) | st.integers(0, len(data) - 1)
    start = draw(indices | indices.map(lambda index: len(data) - 1 - index))
    inserted = draw(st.binary(max_size=8))
    size = draw(st.sampled_from([len(inserted), 0, 1, len(data)]))
    return data[:start] + inserted + data[start + size :]
