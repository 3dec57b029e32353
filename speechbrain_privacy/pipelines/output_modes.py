"""The registry of output modes. A new mode is one more ``OUTPUT_MODES`` entry.

``reveal`` must not import torch, so heavy modules are imported on first call.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from pkgutil import resolve_name
from types import UnionType
from typing import Any, NamedTuple, Protocol

from speechbrain_privacy.crypto.keys import Keys
from speechbrain_privacy.formats import riff
from speechbrain_privacy.formats.anonymized_file import render_speech
from speechbrain_privacy.formats.answers_table import AnswersTable
from speechbrain_privacy.formats.audio_source import AudioSource, is_blind
from speechbrain_privacy.formats.payloads import (
    AnonymizedPayload,
    BlindPayload,
    NoisyPayload,
    Payload,
)
from speechbrain_privacy.formats.results import Result
from speechbrain_privacy.formats.waveforms import render_payload
from speechbrain_privacy.pipelines.inputs import BatchResult
from speechbrain_privacy.pipelines.options import ModelOptions
from speechbrain_privacy.pipelines.seal_records import SealRecord
from speechbrain_privacy.pipelines.table_answers import (
    TableAnswerSet,
    classify_to_table,
)
from speechbrain_privacy.utils.files import Pathlike


class PayloadEncoder(Protocol):
    """A model that converts clear audio to a payload for the processor."""

    fingerprint: str
    source: str
    adds_noise: bool
    """Whether two payloads of one recording would leak more than one."""

    @property
    def family(self) -> str:
        """An ID shared by the models whose outputs are interchangeable."""

    def encode_recording(
        self, source: AudioSource
    ) -> tuple[Any, dict[str, Any] | None]:
        """Return the noise-free rows of ``source``, and any prediction."""

    def create_payload(self, parts: Sequence[Any], strength: float) -> Payload:
        """Return one payload for ``parts``, the rows of each recording."""


class AnswerSet(Protocol):
    """A processor's answers for the files with the relative paths ``names``."""

    names: list[str]

    def read_answers(
        self, records: Mapping[str, SealRecord], key: Keys, batch: BatchResult
    ) -> AnswersTable:
        """Return the answers for ``records``, and add errors to ``batch``."""


class OutputMode(NamedTuple):
    """The parts of the commands that depend on the type of output file."""

    name: str
    payload_type: type | UnionType
    has_strength: bool
    """Whether its payloads have noise, whose strength the owner chooses."""
    supports_one_release: bool
    load_encoder: Callable[[Any], PayloadEncoder]
    """Takes its command's ``ModelOptions`` or ``AnonymizationOptions``."""
    render_waveform: Callable[[Any], Iterable[Any]] = render_payload
    """Yields a payload's samples, as int16 arrays."""
    get_last_chunk: Callable[[Any], riff.Chunk | None] = lambda _: None
    """Returns the chunk of a payload to append to the WAV file."""
    get_seal_fields: Callable[[Any], dict[str, Any]] = lambda _: {}
    """Returns the values of a payload to seal, by ``SealManifest`` field."""
    is_input_file: Callable[..., bool] | None = None
    """Selects this mode in ``classify``; called like ``is_blind``."""
    classify_files: Callable[..., dict[str, Result]] = classify_to_table
    is_answers_path: Callable[[Path], bool] | None = None
    """Selects this mode in ``reveal``."""
    open_answers: Callable[[Pathlike], AnswerSet] = TableAnswerSet


def _create_lazy_proxy(name: str) -> Callable[..., Any]:
    """Return a proxy for "module:function" ``name``, in this package."""
    return lambda *args: resolve_name(f"{__package__}.{name}")(*args)


_PROTECTED = OutputMode(
    name="protected",
    payload_type=NoisyPayload,
    has_strength=True,
    supports_one_release=True,
    load_encoder=ModelOptions.load_taac,
)
_BLIND = OutputMode(
    name="blind",
    payload_type=BlindPayload,
    has_strength=False,
    supports_one_release=False,
    load_encoder=_create_lazy_proxy("blind.feature_encryption:load_encryptor"),
    get_last_chunk=lambda payload: riff.Chunk(riff.BLIND, payload.ciphertext),
    get_seal_fields=lambda payload: {"blind": payload.key},
    is_input_file=is_blind,
    classify_files=_create_lazy_proxy(
        "blind.homomorphic_classification:classify_files"
    ),
    is_answers_path=lambda path: path.is_dir() or path.suffix == ".answer",
    open_answers=_create_lazy_proxy(
        "blind.answer_decryption:EncryptedAnswerSet"
    ),
)
_ANONYMIZED = OutputMode(
    name="anonymized",
    payload_type=AnonymizedPayload,
    has_strength=False,
    supports_one_release=False,
    load_encoder=_create_lazy_proxy("anonymized.encoder:AnonymizingEncoder"),
    render_waveform=render_speech,
    get_last_chunk=lambda payload: riff.Chunk(riff.ANONYMIZED, payload.pack()),
    get_seal_fields=lambda payload: {
        "anonymization": {"model": payload.model, "strength": payload.strength}
    },
)
OUTPUT_MODES = {mode.name: mode for mode in (_PROTECTED, _BLIND, _ANONYMIZED)}
DEFAULT_MODE = _PROTECTED


def get_payload_mode(payload: Payload) -> OutputMode:
    """Return the mode that creates payloads of the type of ``payload``."""
    modes = OUTPUT_MODES.values()
    return next(m for m in modes if isinstance(payload, m.payload_type))


def detect_input_mode(paths: list[Path], is_table_output: bool) -> OutputMode:
    """Return the mode to classify ``paths`` in. Files of other modes fail."""
    for mode in OUTPUT_MODES.values():
        if mode.is_input_file and (
            all(map(mode.is_input_file, paths))
            if is_table_output
            else any(
                mode.is_input_file(p, default_if_damaged=True) for p in paths
            )
        ):
            return mode
    return DEFAULT_MODE


def detect_answers_mode(path: Pathlike) -> OutputMode:
    """Return the mode whose ``classify_files`` wrote ``path``."""
    for mode in OUTPUT_MODES.values():
        if mode.is_answers_path and mode.is_answers_path(Path(path)):
            return mode
    return DEFAULT_MODE
