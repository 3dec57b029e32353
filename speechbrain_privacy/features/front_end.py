"""The base classes of front ends, and their construction from settings."""

import inspect
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType
from typing import Any, Self

import torch
from torch import nn

from speechbrain_privacy.audio.segments import Segments, Span
from speechbrain_privacy.audio.voice_activity import DETECTORS
from speechbrain_privacy.features import kernels
from speechbrain_privacy.features.auxiliary import AuxiliaryFeatureExtractor
from speechbrain_privacy.features.timing import PauseFeatureExtractor
from speechbrain_privacy.features.windowing import extract_speech_windows
from speechbrain_privacy.features.words import WordFeatureExtractor
from speechbrain_privacy.formats.audio_source import AudioSource, open_audio
from speechbrain_privacy.utils import plugins
from speechbrain_privacy.utils.errors import AudioError, ModelError
from speechbrain_privacy.utils.files import Pathlike
from speechbrain_privacy.utils.hashing import compute_digest
from speechbrain_privacy.utils.source_code import hash_class_source

_PACKAGE = "speechbrain_privacy.features"
FRONT_ENDS = {
    "whisper": f"{_PACKAGE}.whisper:WhisperFrontEnd",
    "student": f"{_PACKAGE}.student:StudentFrontEnd",
    "wav2vec2": f"{_PACKAGE}.self_supervised:Wav2Vec2",
    "wavlm": f"{_PACKAGE}.self_supervised:WavLM",
    "xls_r": f"{_PACKAGE}.self_supervised:XLSR",
    "xvector": f"{_PACKAGE}.cepstral:XVector",
    "mfcc": f"{_PACKAGE}.cepstral:MFCC",
    "precomputed": f"{_PACKAGE}.precomputed:PrecomputedFrontEnd",
    "protected": f"{_PACKAGE}.precomputed:ProtectedCodeFrontEnd",
}
AUXILIARY_FEATURES: dict[str, type[AuxiliaryFeatureExtractor]] = {
    "timing": PauseFeatureExtractor,
    "words": WordFeatureExtractor,
}
"""Maps each enabling setting to its class, in the order of concatenation."""
COMMON_SETTINGS = (
    "window_seconds",
    "speech_detector",
    "pooling",
    *AUXILIARY_FEATURES,
)
"""The settings that every front end accepts."""
WEIGHTS_CHECKSUM = "weights_checksum"
WEIGHT_LOADING_LOCK = threading.Lock()
"""Held while weights load, so that threads share one copy."""
# A config omits these values. Cache keys and front end IDs are hashes of it.
_IMPLICIT_SETTINGS = {"speech_detector": "energy", "pooling": "all"}
_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
_MAX_WINDOW_SECONDS = 10
TimedRows = Iterator[tuple[Span, torch.Tensor]]
"""(span, features) pairs. A span is in seconds of the selected speech."""


class BaseFrontEnd(nn.Module):
    """A frozen map from an entire recording to rows of features.

    A subclass defines ``encode_recording``, and may override ``encode_batch``.
    Each constructor argument is plain data, stored in an attribute of the same
    name. A bundle does not store a front end's weights.
    """

    name = ""
    window_seconds, speech_detector, pooling = 2.0, "silero", "voice"
    auxiliary_options: Mapping[str, Mapping[str, Any]] = MappingProxyType({})
    """The keyword arguments for each enabled key of ``AUXILIARY_FEATURES``."""
    weights_checksum: str | None = None
    """The expected checksum of a ``PretrainedFrontEnd``'s files."""
    precision = "auto"
    """One of "auto", "fp32", "bf16", "fp16" and "int8". "auto" selects
    ``native_dtype``, as does "int8" where it is unsupported."""
    has_int8 = has_pooling = False
    reads_audio, reads_payloads = True, False
    """Whether the input is clear audio, and whether it is protected files."""
    _device_marker: torch.Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("_device_marker", torch.empty(0), persistent=False)
        # Computed now, while a trusted model's modules are still importable.
        cls: type = type(self)
        self.code_checksum = hash_class_source(
            cls, BaseFrontEnd, "speechbrain_privacy.front_ends"
        )

    @property
    def config(self) -> dict[str, Any]:
        """The settings that define the features, for ``load_front_end``."""
        names = ["name", *inspect.signature(type(self)).parameters]
        config = {key: getattr(self, key) for key in [*names, "window_seconds"]}
        for key, is_used in [
            ("speech_detector", self.reads_audio),
            ("pooling", self.has_pooling),
        ]:
            if is_used and getattr(self, key) != _IMPLICIT_SETTINGS[key]:
                config[key] = getattr(self, key)
        config |= {k: v or True for k, v in self.auxiliary_options.items()}
        if self.weights_checksum:
            config[WEIGHTS_CHECKSUM] = self.weights_checksum
        return config

    def get_pinned_config(self) -> dict[str, Any]:
        """Return a ``config`` that also identifies the weights."""
        return self.config

    @property
    def device(self) -> torch.device:
        """The device that features are computed on."""
        return self._device_marker.device

    @property
    def dtype(self) -> torch.dtype:
        """The compute type of a large encoder, resolved from ``precision``."""
        if self.precision == "int8" and self.device.type == "cpu":
            if self.has_int8 and kernels.has_int8():
                return torch.int8
        if self.precision in ("auto", "int8"):
            return self.native_dtype
        return _DTYPES[self.precision]

    @property
    def native_dtype(self) -> torch.dtype:
        """The faster of bfloat16 and float32 on ``device``."""
        if self.device.type == "cuda":
            use_bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            use_bf16 = self.device.type == "cpu" and kernels.has_bfloat16()
        return torch.bfloat16 if use_bf16 else torch.float32

    def apply_run_options(self, run_opts: Any) -> None:
        """Set ``precision`` if SpeechBrain's ``run_opts`` override it."""
        overrides = getattr(run_opts, "overridden_args", run_opts) or ()
        if "precision" in overrides:
            precision = run_opts["precision"]
            _validate_choice("precision", precision, [*_DTYPES, "int8"])
            self.precision = precision

    def apply_bundle_metadata(self, metadata: Mapping[str, Any]) -> None:
        """Replace float32 with int8 if ``metadata["int8"]`` is true."""
        if metadata.get("int8") and self.dtype == torch.float32:
            self.precision = "int8"

    def configure_for_recipe(self, run_opts: Any, int8: bool) -> Self:
        """Apply ``int8``, then the precision and device of ``run_opts``."""
        self.precision = "int8" if int8 else self.precision
        self.apply_run_options(run_opts)
        return self.to(run_opts.device)

    def get_input_path(self, path: Pathlike) -> Path:
        """Return the file that is read for the recording at ``path``."""
        return Path(path)

    def encode_recording(self, source: AudioSource) -> TimedRows:
        """Yield the float32 rows of ``source``, without auxiliary features."""
        raise NotImplementedError

    def encode_batch(self, sources: Sequence[AudioSource]) -> list[TimedRows]:
        """Return ``encode_recording`` of each of ``sources``.

        An override may compute them together, but no recording's rows may
        depend on another speaker's audio, or unlearning would not be exact.
        """
        return [self.encode_recording(source) for source in sources]

    def extract_file(
        self,
        path: Pathlike,
        segments: Segments | None = None,
        channel: int | None = None,
    ) -> Iterator[torch.Tensor]:
        """Yield the rows of ``path``, for ``segments`` and ``channel``."""
        yield from self.extract(open_audio(path, segments, channel))

    def extract(self, source: AudioSource) -> Iterator[torch.Tensor]:
        """Yield the rows of ``source``, with auxiliary features."""
        return (row for _, row in self.extract_with_spans(source))

    @torch.no_grad()
    def extract_with_spans(self, source: AudioSource) -> TimedRows:
        """Yield (span, row) pairs of ``source``, with auxiliary features."""
        source, extractors = self._attach_extractors(source)
        rows = self.encode_recording(source)
        yield from self._append_auxiliary_features(rows, extractors)

    @torch.no_grad()
    def extract_batch(
        self, sources: Sequence[AudioSource]
    ) -> list[torch.Tensor]:
        """Return [rows, features] on the CPU for each of ``sources``."""
        attached = [self._attach_extractors(source) for source in sources]
        batch = self.encode_batch([source for source, _ in attached])
        return [
            stack_features(self._append_auxiliary_features(rows, extractors))[1]
            for rows, (_, extractors) in zip(batch, attached, strict=True)
        ]

    def _attach_extractors(
        self, source: AudioSource
    ) -> tuple[AudioSource, list[AuxiliaryFeatureExtractor]]:
        """Create the extractors, and a copy of ``source`` that feeds them."""
        extractors = []
        for name, options in self.auxiliary_options.items():
            extractors.append(
                AUXILIARY_FEATURES[name](
                    source, self.speech_detector, **options
                )
            )
            blocks = extractors[-1].observe_blocks(source.blocks)
            source = replace(source, blocks=blocks)
        return source, extractors

    def _append_auxiliary_features(
        self, timed_rows: TimedRows, extractors: list[AuxiliaryFeatureExtractor]
    ) -> TimedRows:
        """Append the features of ``extractors``, once all rows are computed."""
        if not extractors:
            yield from timed_rows
            return
        spans, rows = stack_features(timed_rows)
        if spans:
            vectors = [
                torch.from_numpy(a.compute_features()) for a in extractors
            ]
            for span, row in zip(spans, rows, strict=True):
                yield span, torch.cat([row, *vectors]).to(self.device)


class FrontEnd(BaseFrontEnd):
    """A front end that maps each window of speech to one feature vector.

    A subclass defines ``forward``, from [time] peak-normalized 16 kHz samples
    to float32 [features] of about unit scale. Each constructor argument is
    plain data, stored in an attribute of the same name.

    Example
    -------
    >>> class LogEnergy(FrontEnd):
    ...     def forward(self, window):
    ...         return window.square().mean().log()[None]
    >>> LogEnergy()(torch.ones(16000))
    tensor([0.])
    """

    def encode_recording(self, source: AudioSource) -> TimedRows:
        """Yield ``forward`` of each window of speech in ``source``."""
        blocks = source.read_clear_blocks()
        for samples, start, end in extract_speech_windows(
            blocks, self.window_seconds, self.speech_detector
        ):
            yield (start, end), self(torch.from_numpy(samples).to(self.device))


def build_front_end(name: str, **settings: Any) -> BaseFrontEnd:
    """Build a front end.

    Arguments
    ---------
    name : str
        A key of ``FRONT_ENDS``, or the name of a plugin's entry point.
    **settings
        ``COMMON_SETTINGS`` and constructor arguments. None selects the default.

    Returns
    -------
    BaseFrontEnd

    Example
    -------
    >>> build_front_end("mfcc", coefficients=13)(torch.zeros(16000)).shape
    torch.Size([26])
    """
    arguments = _drop_none_values(settings)
    seconds = float(arguments.pop("window_seconds", FrontEnd.window_seconds))
    if not 1 <= seconds <= _MAX_WINDOW_SECONDS:
        raise ModelError(
            f"window_seconds must be from 1 to {_MAX_WINDOW_SECONDS}, "
            f"got {seconds:g}"
        )
    detector = arguments.pop("speech_detector", FrontEnd.speech_detector)
    _validate_choice("speech_detector", detector, DETECTORS)
    pooling = arguments.pop("pooling", FrontEnd.pooling)
    _validate_choice("pooling", pooling, ["voice", "all"])
    auxiliary = {
        key: {} if value is True else dict(value)
        for key in AUXILIARY_FEATURES
        if (value := arguments.pop(key, False))
    }
    weights_checksum = arguments.pop(WEIGHTS_CHECKSUM, None)
    cls = plugins.resolve_component("front_end", FRONT_ENDS, name)
    factory = plugins.bind_arguments(cls, arguments, f"the {name} front end")
    front_end = factory()
    front_end.name, front_end.weights_checksum = name, weights_checksum
    front_end.window_seconds = seconds
    front_end.speech_detector, front_end.pooling = detector, pooling
    front_end.auxiliary_options = auxiliary if front_end.reads_audio else {}
    return front_end


def load_front_end(config: Mapping[str, Any]) -> BaseFrontEnd:
    """Build a front end from its ``config``, restoring the omitted settings."""
    return build_front_end(**_IMPLICIT_SETTINGS | _drop_none_values(config))


def compute_front_end_id(config: Mapping[str, Any]) -> str:
    """Return a hash of ``config``, as 16 hexadecimal digits."""
    return compute_digest(config)[:16]


def stack_features[Key](
    pairs: Iterable[tuple[Key, torch.Tensor]],
) -> tuple[list[Key], torch.Tensor]:
    """Split (key, row) ``pairs`` into keys and [rows, features] on the CPU."""
    # Small tensors allocated among large ones would fragment the heap.
    keys, data = [], bytearray()
    for key, row in pairs:
        keys.append(key)
        data += row.cpu().numpy().tobytes()
    if not keys:
        return keys, torch.empty(0, 0)
    return keys, torch.frombuffer(data, dtype=row.dtype).view(len(keys), -1)


def compute_mean_features(
    rows: Iterable[torch.Tensor], size: int, name: object
) -> tuple[torch.Tensor, int]:
    """Return the [size] mean of ``rows`` on the CPU, and the row count."""
    total, row_count = torch.zeros(size), 0
    for row in rows:
        if len(row) != size:
            raise AudioError(
                f"{name}: has {len(row)} features per window, but the model "
                f"expects {size}"
            )
        total += row.to(total)
        row_count += 1
    return total / max(row_count, 1), row_count


def _validate_choice(name: str, value: Any, choices: Iterable[str]) -> None:
    if value not in choices:
        raise ModelError(
            f"{name} must be {' or '.join(choices)}, got {value!r}"
        )


def _drop_none_values(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if value is not None}
