"""Validate serialized SEAL objects, which are untrusted, before SEAL loads any.

SEAL 4.3 aborts the process on some malformed compressed streams. The scheme's
parameters fix every byte of an object but its coefficients and its seed, so an
object is decompressed here, compared with that layout, and loaded uncompressed.
"""

import struct
from collections.abc import Sequence
from compression import zstd
from typing import NamedTuple

import numpy as np
from tenseal import sealapi as seal

from speechbrain_privacy.utils.errors import ProtectedFileError

# Magic number, header size, version, compression mode, reserved, total size.
_HEADER = struct.Struct("<3s2sB2xQ")
_MAGIC = b"\x5e\xa1\x10"
_SEAL_HEADER = seal.Serialization.SEALHeader()
_VERSION = bytes([_SEAL_HEADER.version_major, _SEAL_HEADER.version_minor])
_UNCOMPRESSED, _ZSTD = 0, 2
_MAX_WINDOW_LOG = 23
_BLAKE2XB = b"\x01"
_SEED_SIZE = 64


class SealVersionError(ProtectedFileError):
    """An object was serialized by another version of SEAL."""


class ObjectLayout(NamedTuple):
    """The uncompressed byte layout of one type of SEAL object."""

    prefix: bytes
    """The bytes before the coefficients."""
    shape: tuple[int, int, int]
    """The shape of the coefficients: [polynomials, moduli, degree]."""
    moduli: Sequence[int]
    seed_prefix: bytes = b""
    """If a seed replaces the second polynomial, the bytes before the seed."""


def describe_ciphertext(
    parms_id: Sequence[int],
    moduli: Sequence[int],
    degree: int,
    is_ntt: bool = False,
    is_seeded: bool = False,
) -> ObjectLayout:
    """Return the layout of a ciphertext, or with ``is_ntt`` a public key."""
    shape = 1 if is_seeded else 2, len(moduli), degree
    # The last two fields are the scale and the correction factor, both unused.
    prefix = struct.pack(
        "<4Q?3QdQ", *parms_id, is_ntt, 2, degree, len(moduli), 1.0, 1
    )
    seed_prefix = _pack_header(1 + _SEED_SIZE) + _BLAKE2XB if is_seeded else b""
    prefix += _pack_array_header(shape[0] * len(moduli) * degree)
    return ObjectLayout(prefix, shape, moduli, seed_prefix)


def describe_secret_key(
    parms_id: Sequence[int], moduli: Sequence[int], degree: int
) -> ObjectLayout:
    """Return the layout of a secret key."""
    count = len(moduli) * degree
    prefix = struct.pack("<5Qd", *parms_id, count, 1.0)
    shape = 1, len(moduli), degree
    return ObjectLayout(prefix + _pack_array_header(count), shape, moduli)


def split_objects(data: bytes, count: int) -> list[bytes]:
    """Return ``count`` consecutive objects, which only zeros may follow."""
    objects = []
    for _ in range(count):
        size = int.from_bytes(data[8 : _HEADER.size], "little")
        objects.append(data[:size])
        data = data[size:]
    if data.strip(b"\0"):
        raise ValueError(f"{len(data)} trailing bytes after {count} objects")
    return objects


def validate_version(data: bytes) -> None:
    """Raise ``SealVersionError`` if ``data`` is from another SEAL version."""
    version = data[len(_MAGIC) : len(_MAGIC) + 2]
    if data.startswith(_MAGIC) and len(version) == 2 and version != _VERSION:
        raise SealVersionError(
            "the ciphertext is from Microsoft SEAL {}.{}, but the installed "
            "tenseal reads only SEAL {}.{}; the owner and the processor need "
            "the same release of tenseal".format(*version, *_VERSION)
        )


def decompress_object(data: bytes, layout: ObjectLayout) -> bytes:
    """Decompress ``data``; raise ``ValueError`` unless it has ``layout``."""
    validate_version(data)
    header, frame = data[: _HEADER.size], data[_HEADER.size :]
    if header != _pack_header(len(frame), _ZSTD):
        raise ValueError("the object's header is invalid")
    start = len(layout.prefix)
    end = start + 8 * int(np.prod(layout.shape))
    seed_size = _SEED_SIZE if layout.seed_prefix else 0
    body = _decompress_frame(frame, end + len(layout.seed_prefix) + seed_size)
    if not (
        body.startswith(layout.prefix)
        and body.startswith(layout.seed_prefix, end)
    ):
        raise ValueError("the object does not have the scheme's parameters")
    coefficients = np.frombuffer(body[start:end], "<u8").reshape(layout.shape)
    if (coefficients.max(axis=(0, 2)) >= np.array(layout.moduli, "u8")).any():
        raise ValueError("a coefficient is not below its modulus")
    # Without its second polynomial, a ciphertext decrypts under any key.
    if not coefficients[1:].any(axis=2).all():
        raise ValueError("the ciphertext is transparent")
    return _pack_header(len(body)) + body


def _decompress_frame(frame: bytes, size: int) -> bytes:
    """Decompress the Zstandard ``frame``, which must yield ``size`` bytes."""
    decompressor = zstd.ZstdDecompressor(
        options={zstd.DecompressionParameter.window_log_max: _MAX_WINDOW_LOG}
    )
    try:
        body = decompressor.decompress(frame, size + 1)
    except zstd.ZstdError as error:
        raise ValueError(str(error)) from None
    if len(body) != size or not decompressor.eof or decompressor.unused_data:
        raise ValueError(f"the object does not decompress to {size} bytes")
    return body


def _pack_header(body_size: int, compression: int = _UNCOMPRESSED) -> bytes:
    return _HEADER.pack(_MAGIC, _VERSION, compression, _HEADER.size + body_size)


def _pack_array_header(count: int) -> bytes:
    return _pack_header(8 + 8 * count) + struct.pack("<Q", count)
