"""The payload types of the output modes, and their byte layouts."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from speechbrain_privacy.formats.noise_strength import DEFAULT_STRENGTH
from speechbrain_privacy.formats.seal import BlindKey

if TYPE_CHECKING:
    import torch

VERSION = 2
BLIND_VERSION = 3
ANONYMIZED_VERSION = 1
FRAME_BYTES = 64
DIGEST_BYTES = 23
MODEL_VOTE_COUNT = 1000
MAX_WIDTH = 40
QUANTIZATION_STEPS = 16  # Per standard deviation.
_COMMON_FIELDS = [("version", "u1"), ("model", "V8"), ("strength", "<u2")]
_WIDE_CODE_FRAME = np.dtype(
    [
        *_COMMON_FIELDS,
        ("width", "u1"),
        ("windows", "<u4"),
        ("index", "<u4"),
        ("checksum", "<u4"),
        ("code", "i1", MAX_WIDTH),
    ]
)
_TALLY_HEADER = np.dtype(
    [
        *_COMMON_FIELDS,
        ("speech", "u1"),
        ("kind", "V6"),
        ("width", "<u2"),
        ("checksum", "<u4"),
        ("centre", "<f4"),
        ("spread", "<f4"),
    ]
)


@dataclass(frozen=True)
class TallyPayload:
    """One noisy vote histogram for a recording (waveform version 2)."""

    model: str
    """The encoding model's fingerprint, in 16 hexadecimal digits."""
    strength: float
    """The noise strength, stored to two decimal places."""
    votes: np.ndarray
    """The count for each label: the model's votes plus the random votes."""
    windows: int
    """1, or 0 for a recording without speech."""
    kind: str
    """A hash of the labels and the noise settings, in 12 hexadecimal digits."""
    centre: float
    spread: float
    """With ``centre``, the model's output scale, equal in all its files."""

    def to_tensor(self) -> torch.Tensor:
        """Return the debiased vote fractions, as [windows, width]."""
        import torch  # Deferred: reading and verifying files do not need it.

        bias = (int(self.votes.sum()) - MODEL_VOTE_COUNT) / len(self.votes)
        fractions = ((self.votes - bias) / MODEL_VOTE_COUNT).astype(np.float32)
        return torch.from_numpy(fractions[None][: self.windows])

    def pack(self) -> bytes:
        """Serialize to full frames, whose count depends only on the width."""
        header = _create_records(self, _TALLY_HEADER, 1, VERSION)
        header["speech"] = bool(self.windows)
        header["width"] = len(self.votes)
        header["kind"] = np.void(bytes.fromhex(self.kind))
        header["centre"], header["spread"] = self.centre, self.spread
        body = self.votes.astype("<u4").tobytes()
        body += bytes(-(_TALLY_HEADER.itemsize + len(body)) % FRAME_BYTES)
        header["checksum"] = zlib.crc32(header.tobytes() + body)
        return header.tobytes() + body


@dataclass(frozen=True)
class WideCodePayload:
    """One noisy code for each speech window (waveform version 1)."""

    model: str
    strength: float
    codes: np.ndarray
    """The quantized codes, as int8 [frames, width]."""
    windows: int
    """The number of speech windows. If it is 0, there is one frame of noise."""

    @property
    def kind(self) -> str:
        """The code type's ID: only the encoding model can decode wide codes."""
        return self.model

    def to_tensor(self) -> torch.Tensor:
        """Return the codes in standard deviations, as [windows, width]."""
        import torch

        codes = self.codes[: self.windows] / np.float32(QUANTIZATION_STEPS)
        return torch.from_numpy(codes)

    def pack(self) -> bytes:
        """Serialize to one frame per window."""
        frame_count, width = self.codes.shape
        frames = _create_records(self, _WIDE_CODE_FRAME, frame_count, 1)
        frames["width"], frames["windows"] = width, self.windows
        frames["index"] = np.arange(frame_count)
        frames["code"][:, :width] = self.codes
        frames["checksum"] = zlib.crc32(frames.tobytes())
        return frames.tobytes()


@dataclass(frozen=True)
class BlindPayload:
    """The digest of the ciphertext in another chunk (waveform version 3)."""

    model: str
    """The front end's ID, in 16 hexadecimal digits."""
    digest: str
    ciphertext: bytes = field(default=b"", repr=False)
    key: BlindKey | None = None
    """The key to seal. It and ``ciphertext`` are set only when writing."""
    strength: ClassVar[float] = DEFAULT_STRENGTH
    """A placeholder for code that reads ``strength``; no noise is added."""

    def pack(self) -> bytes:
        """Serialize to half a frame."""
        return bytes([BLIND_VERSION, *bytes.fromhex(self.model + self.digest)])


@dataclass(frozen=True)
class AnonymizedPayload:
    """Speech in other voices, which is stored as ordinary samples."""

    model: str
    """A digest of the synthesizer and of the options."""
    strength: float
    blocks: Iterable[np.ndarray] = field(default=(), repr=False)
    """The float32 samples. They are set only when writing."""

    def pack(self) -> bytes:
        """Return the contents of the chunk that marks the file: a version."""
        return ANONYMIZED_VERSION.to_bytes(4, "little")


NoisyPayload = TallyPayload | WideCodePayload
ModulatedPayload = NoisyPayload | BlindPayload
Payload = ModulatedPayload | AnonymizedPayload


def unpack_payload(data: bytes) -> ModulatedPayload | None:
    """Parse ``data``; return None unless the result packs to ``data`` again."""
    if (data[0], len(data)) == (BLIND_VERSION, 9 + DIGEST_BYTES):
        return BlindPayload(data[1:9].hex(), data[9:].hex())
    if len(data) % FRAME_BYTES:
        return None
    frames = np.frombuffer(data, _WIDE_CODE_FRAME)
    header = frames[0]
    model = header["model"].tobytes().hex()
    strength = int(header["strength"]) / 100
    payload: NoisyPayload
    if header["version"] == 1:
        codes = frames["code"][:, : header["width"]]
        window_count = int(header["windows"])
        payload = WideCodePayload(model, strength, codes, window_count)
        is_valid = len(frames) == max(window_count, 1)
    else:
        header = np.frombuffer(data, _TALLY_HEADER, 1)[0]
        body = np.frombuffer(data, "<u4", offset=_TALLY_HEADER.itemsize)
        votes = body[: header["width"]].astype(int)
        speech, kind = int(header["speech"]), header["kind"].tobytes().hex()
        scale = float(header["centre"]), float(header["spread"])
        payload = TallyPayload(model, strength, votes, speech, kind, *scale)
        is_valid = len(votes) >= 2 and all(np.isfinite(scale))
    return payload if is_valid and payload.pack() == data else None


def _create_records(
    payload: NoisyPayload, dtype: np.dtype, count: int, version: int
) -> np.ndarray:
    records = np.zeros(count, dtype)
    records["version"] = version
    records["model"] = np.void(bytes.fromhex(payload.model))
    records["strength"] = round(payload.strength * 100)
    return records
