"""The type and range of each hyperparameter in a recipe's YAML file."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, ClassVar, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    model_validator,
)
from speechbrain.utils.epoch_loop import EpochCounter

from speechbrain_privacy.audio.channels import RandomChannel
from speechbrain_privacy.brains.trainer import BrainTrainer
from speechbrain_privacy.bundles.bundle import BRAIN_KIND
from speechbrain_privacy.dp.trainer import PrivateTrainer
from speechbrain_privacy.features.front_end import (
    AUXILIARY_FEATURES,
    FRONT_ENDS,
    BaseFrontEnd,
)
from speechbrain_privacy.formats.noise_strength import validate_strength
from speechbrain_privacy.learning import schedules
from speechbrain_privacy.learning.trainer import Trainer
from speechbrain_privacy.sisa.heads import HEADS
from speechbrain_privacy.sisa.slices import SlicePhase
from speechbrain_privacy.sisa.trainer import SISATrainer
from speechbrain_privacy.taac import losses, phases
from speechbrain_privacy.taac.model import COMPONENTS
from speechbrain_privacy.taac.trainer import TAACTrainer
from speechbrain_privacy.tables.confounder_columns import (
    BACKGROUND,
    RESERVED_NAMES,
)
from speechbrain_privacy.utils import plugins

TRAINING_COMPONENTS = (
    "opt_class",
    "lr_scheduler",
    "epoch_counter",
    "losses",
    "phases",
    "phase",
)
"""Training and unlearning both construct these from the workspace's YAML."""
_REGISTRIES = {**COMPONENTS, "front_end": FRONT_ENDS, "head": HEADS}
DEFERRED_SETTINGS = (
    *TRAINING_COMPONENTS,
    *_REGISTRIES,
    "front_ends",
    "augment",
    "train_logger",
)
"""These are constructed on use, and not when the YAML is loaded."""
_BUILT_IN_LOSSES = (
    "orthogonality",
    "reconstruction",
    "adversary",
    "sentence",
    "channel",
)


def _create_serializer(kind: str) -> BeforeValidator:
    """Return a validator that serializes a component of type ``kind``."""

    def serialize_component(component: Any) -> Any:
        if isinstance(component, BaseFrontEnd):
            return component.config
        if not (isinstance(component, partial) or inspect.isclass(component)):
            return plugins.serialize_value(component)
        config = plugins.describe_component(kind, _REGISTRIES[kind], component)
        if config["name"] == kind:
            del config["name"]
        return config["name"] if kind == "head" and len(config) == 1 else config

    return BeforeValidator(serialize_component)


def _validate_keywords(component: Any) -> Any:
    if isinstance(component, partial):
        keywords = dict.fromkeys(component.keywords)
        plugins.bind_arguments(
            component.func, keywords, component.func.__name__
        )
    return component


def _convert_number_to_string(value: Any) -> Any:
    return str(value) if isinstance(value, (int, float)) else value


def _parse_confounder_names(value: Any) -> Any:
    """Accept null or one name for a list, and put the names in lower case."""
    if value is None or (isinstance(value, str) and value != "auto"):
        value = [value] if value else []
    if not isinstance(value, list):
        return value
    names = list(dict.fromkeys(str(name).strip().lower() for name in value))
    if reserved := [name for name in names if name in RESERVED_NAMES]:
        raise ValueError(f"{reserved[0]} cannot be a confounder")
    return names


Component = Annotated[Callable[..., Any], AfterValidator(_validate_keywords)]
Name = Annotated[str, BeforeValidator(_convert_number_to_string)]
Count = Annotated[int, Field(ge=1)]
PositiveFloat = Annotated[float, Field(gt=0)]
Weight = Annotated[float, Field(ge=0)]
Fraction = Annotated[float, Field(ge=0, lt=1)]
PhaseCounts = Annotated[list[Count], Field(min_length=3, max_length=3)]
LabelMap = dict[Name, Name | None]
ConfounderNames = Annotated[
    Literal["auto"] | list[str], BeforeValidator(_parse_confounder_names)
]


class StrictSettings(BaseModel):
    """Settings that reject unknown fields and do not coerce types."""

    model_config = ConfigDict(
        extra="forbid", strict=True, use_attribute_docstrings=True
    )


class CorpusSource(StrictSettings):
    """An entry of ``more_corpora``."""

    data_folder: Name
    label_column: Name | None = None
    label_map: LabelMap | None = None


class Settings(StrictSettings):
    """The settings that every method has.

    Never change a default here or in a subclass: ``workspace.json`` omits a
    value that equals its default. New runs take their values from the YAML.
    """

    method: ClassVar[str]
    trainer: ClassVar[type[Trainer]]

    corpus: Name
    data_folder: Name | None
    """The corpus directory or study table."""
    output_folder: Name
    """The workspace directory to create or resume."""
    cache_folder: Name
    """The feature cache directory. It is as sensitive as the workspace."""
    fold: Literal[0, 1, 2, 3, 4, "all", "auto"]
    """The test fold of speakers (0 to 4), if the corpus has no split; or all,
    to cross-validate. auto is all for a small corpus, and otherwise 0."""
    split_by: Literal["speaker", "clip", "window"]
    """speaker; or clip or window, which put a speaker in both splits."""
    clips: bool = False
    """Whether to train and test on each window as a separate recording."""
    label_column: Name | None = None
    """The label column of the study table, if its name is nonstandard."""
    label_map: LabelMap | None = None
    """Renames classes, as {old: new}. A null value excludes the class."""
    more_corpora: dict[Name, CorpusSource] | None = None
    """Extra corpora: {N: {data_folder: D, label_column: C, label_map: M}}."""
    leave_out: Name | None = None
    """The name of a corpus to use only for testing."""
    task: Literal["classification", "regression"]
    """classification or regression."""
    positive_label: Name | None
    """The positive class of a binary task."""
    threshold: Annotated[float, Field(gt=0, lt=1)] | None
    """The probability threshold for the positive class."""
    adjust_for: ConfounderNames = []
    """The columns that must not predict the label in training; or auto, for
    site, room and device (or else background), age and sex."""
    seed: int
    window_seconds: Annotated[float, Field(ge=1, le=10)] | None
    """Seconds of speech per window."""
    speech_detector: Literal["silero", "energy"]
    """silero; or energy, which treats any loud sound as speech."""
    pooling: Literal["voice", "all"]
    """voice, which weights Whisper's loud frames more; or all, for uniform."""
    timing: bool = False
    """Whether to add pause and speaking-rate features, for long recordings."""
    words: (
        bool
        | Annotated[
            dict[Literal["transcriber", "language"], str], Field(min_length=1)
        ]
    ) = False
    """Whether to add embeddings of the participant's words; or the options for
    that, {transcriber: MODEL, language: CODE}."""
    interviewer: Name | list[Name] | None = None
    """About 10 s of the interviewer alone, or a list with one file for each."""
    all_speakers: bool = False
    """Whether to use every voice in a recording, without diarization."""
    embedder: Name | None = None
    """The speaker embedder for diarization; by default, the built-in one."""
    segments_from: Name | None = None
    """A workspace whose participant segments are reused."""
    int8: bool = False
    """Whether Whisper runs in int8 on an x86 CPU, which is faster."""
    front_end: Annotated[dict[str, Any], _create_serializer("front_end")]
    """The feature extractor: {name: N, source: S, layers: L}, or a class."""
    augment: Component | None = None
    """A waveform augmenter, applied to the training split."""
    augment_copies: Annotated[int, Field(ge=1, le=100)] = 1
    """Augmented copies per recording."""
    opt_class: Component
    """The optimizer class."""
    lr_scheduler: Component | None = None
    """A torch or SpeechBrain learning-rate scheduler."""
    epoch_counter: Component = EpochCounter
    train_logger: Component | None = None

    @model_validator(mode="after")
    def _validate_combination(self) -> Settings:
        is_speaker_split = self.split_by == "speaker"
        if getattr(self, "audit", False) and not is_speaker_split:
            raise ValueError("audit requires split_by: speaker")
        if self.fold == "all" and (self.leave_out or not is_speaker_split):
            raise ValueError(
                "fold: all requires split_by: speaker and no leave_out"
            )
        # The serialized FNE, which makes the wide code, has no "name".
        auxiliary = next(
            (n for n in AUXILIARY_FEATURES if dict(self).get(n)), ""
        )
        if auxiliary and hasattr(self, "fne") and "name" not in self.fne:
            raise ValueError(f"{auxiliary} needs the tally; set fne to Votes")
        if self.all_speakers and (self.interviewer or self.segments_from):
            raise ValueError(
                "all_speakers excludes interviewer and segments_from"
            )
        if self.split_by == "window" or self.clips:
            self._disable_augment("cannot be split by window")
        front_end_class = plugins.resolve_component(
            "front_end", FRONT_ENDS, self.front_end["name"]
        )
        if not front_end_class.reads_audio:
            self._disable_augment("requires a front end that reads audio")
            if BACKGROUND in self.adjust_for:
                auxiliary = auxiliary or f"adjust_for: {BACKGROUND}"
            if auxiliary:
                raise ValueError(
                    f"{auxiliary} requires a front end that reads audio"
                )
        return self

    def _disable_augment(self, reason: str) -> None:
        """Drop the default augmenter; raise with ``reason`` for any other."""
        if getattr(self.augment, "func", self.augment) is RandomChannel:
            self.augment = None
        if self.augment:
            raise ValueError(f"augment {reason}")


class CalibratedSettings(Settings):
    """Settings of methods that have no privacy budget, and can calibrate."""

    calibrate: bool | Literal["auto"] = False
    """Whether to calibrate by cross-validation; auto: for a small corpus."""
    sensitivity: Annotated[float, Field(gt=0, lt=1)] | None = None
    """The target true positive rate, from which the threshold is chosen."""

    @model_validator(mode="after")
    def _validate_calibration(self) -> CalibratedSettings:
        if self.sensitivity and self.threshold:
            raise ValueError("set threshold or sensitivity, not both")
        if self.sensitivity and not self.calibrate:
            raise ValueError("sensitivity requires calibrate: True or auto")
        if self.split_by != "speaker" and (
            self.sensitivity or self.calibrate is True
        ):
            raise ValueError("calibration requires split_by: speaker")
        return self


class _ProtectionSettings(Settings):
    strength: Annotated[float, AfterValidator(validate_strength)] | None
    """The protection strength of the protected test results."""
    audit: bool
    """Whether to run a privacy audit after training."""
    dfsd: Annotated[dict[str, Any], _create_serializer("dfsd")]
    """The encoder that splits features into a task code and a residual."""
    fne: Annotated[dict[str, Any], _create_serializer("fne")]
    """The noise mechanism: Votes for a tally, or FNE for the wide code."""


class TAACSettings(_ProtectionSettings, CalibratedSettings):
    """The hyperparameters of ``hparams/taac.yaml``."""

    method = "taac"
    trainer = TAACTrainer

    code: Literal["auto", "network", "ridge"]
    """How Phase I learns the code: auto, network or ridge."""
    ridge_penalty: PositiveFloat
    vpm: Annotated[dict[str, Any], _create_serializer("vpm")]
    """The classifier head."""
    temperature: PositiveFloat = 1.0
    """The divisor of the logits. Values above 1 lower the confidence."""
    decoder_hidden: Count
    phases: Annotated[list[Component], Field(min_length=3, max_length=3)] = [
        phases.DecompositionPhase,
        phases.ClearPhase,
        phases.ProtectedPhase,
    ]
    """The Brain class of each phase."""
    epochs: PhaseCounts
    """The epoch count of each phase."""
    batch_size: Annotated[int, Field(ge=2)]
    lr_scheduler: Component | None = schedules.warm_up_and_cosine
    """A torch or SpeechBrain learning-rate scheduler."""
    encoder_lr: PositiveFloat
    tuning_lr: PositiveFloat
    """The learning rate of Phases II and III."""
    label_smoothing: Fraction
    code_noise: Weight
    feature_noise: Weight = 0.0
    """Noise on the features, in standard deviations, against overfitting."""
    losses: dict[str, Component | None] = {
        "orthogonality": losses.Orthogonality,
        "reconstruction": losses.Reconstruction,
        "adversary": losses.SpeakerAdversary,
        "sentence": losses.SentenceInvariance,
    }
    """The Phase I losses, by name. A null value disables a loss."""
    orthogonality_weight: Weight
    reconstruction_weight: Weight
    adversary_weight: Weight
    sentence_weight: Weight
    channel_weight: Weight = 1.0

    @model_validator(mode="after")
    def _validate_loss_names(self) -> TAACSettings:
        for name, loss in self.losses.items():
            if name in ("taac", "decoders"):
                raise ValueError(f"losses: the name {name} is reserved")
            if loss is None and name not in _BUILT_IN_LOSSES:
                expected = ", ".join(_BUILT_IN_LOSSES)
                raise ValueError(f"losses: {name} is not one of {expected}")
        return self


class PrivateSettings(_ProtectionSettings):
    """The hyperparameters of ``hparams/taac_dp.yaml``."""

    method = "taac_dp"
    trainer = PrivateTrainer

    split_by: Literal["speaker", "clip"]
    """speaker; or clip, which puts a speaker in both splits."""
    epsilon: Annotated[float, Field(ge=0.2, le=1000)] | None
    """The privacy budget. null trains the same model without privacy."""
    delta: Annotated[float, Field(ge=1e-9, le=0.01)]
    unit: Literal["speaker", "clip"]
    """The unit of the privacy guarantee: speaker or clip."""
    labels: list[Name] | None
    """The class labels, which are treated as public."""
    target_range: (
        Annotated[list[float], Field(min_length=2, max_length=2)] | None
    )
    """For regression, [minimum, maximum] of the target."""
    public_folder: Name | None
    """A directory of public speech to fit the projection on."""
    steps: PhaseCounts
    """The step count of each phase."""
    sample_rate: Annotated[float, Field(ge=0.001, le=1)]
    """The probability that a batch samples a given unit."""
    clip_norm: Annotated[
        dict[Literal["speaker", "clip"], PositiveFloat | None],
        Field(min_length=2),
    ]
    """The gradient clipping norm for each kind of unit."""
    lr_scheduler: Component | None = schedules.hold_and_fall
    """A learning-rate scheduler that does not use the validation loss."""
    segments_from: None = None
    """Not available: another run's segments depend on several speakers."""
    noise_reach: Annotated[float, Field(ge=1e-6, le=1e6)]
    """The bound on the weight change that is due to noise alone."""

    @model_validator(mode="after")
    def _validate_adjustment(self) -> PrivateSettings:
        if self.adjust_for != "auto" and self.adjust_for:
            if self.task == "regression" or BACKGROUND in self.adjust_for:
                raise ValueError(
                    "adjust_for: the privacy budget covers neither regression "
                    "nor background"
                )
        return self


class SISASettings(CalibratedSettings):
    """The hyperparameters of ``hparams/sisa.yaml``."""

    method = "sisa"
    trainer = SISATrainer

    head: Annotated[str | dict[str, Any], _create_serializer("head")]
    """ridge, svm, fcn, cnn, transformer, a plugin's name or a class."""
    ridge_penalty: PositiveFloat | None
    """The L2 penalty. With null, it is higher for smaller corpora."""
    shards: Annotated[int, Field(ge=1, le=1000)]
    slices: Annotated[int, Field(ge=1, le=1000)]
    aggregation: Literal["average", "vote"]
    """average, which is SISA++, or vote."""
    phase: Component = SlicePhase
    """The Brain class that trains a slice."""
    epochs: Annotated[int, Field(ge=1, le=10**5)]
    patience: Count | None
    """Epochs without a lower validation loss before a slice stops early."""
    batch_size: Annotated[int, Field(ge=1, le=10**6)]
    dropout: Fraction
    label_smoothing: Fraction


class CookbookSettings(StrictSettings):
    """The hyperparameters of ``hparams/cookbook.yaml``."""

    training: SISASettings
    """Overrides for sisa.yaml, as {name: value}."""
    output_folder: Name
    cache_folder: Name | None
    """A feature cache directory that persists after the run."""
    front_ends: list[Annotated[dict[str, Any], _create_serializer("front_end")]]
    heads: list[str]
    shard_counts: list[Count]
    leaders: Count
    """The number of top configurations to repeat with every seed."""
    seeds: Annotated[list[int], Field(min_length=1)]

    @model_validator(mode="after")
    def _validate_front_end_names(self) -> CookbookSettings:
        names = [front_end["name"] for front_end in self.front_ends]
        if len(set(names)) < len(names):
            raise ValueError("front_ends: duplicate name; use separate runs")
        return self


class BrainSettings(StrictSettings):
    """The ``sisa`` mapping in the YAML of a recipe for ``fit_sharded``."""

    method: ClassVar[str] = BRAIN_KIND
    trainer: ClassVar[type[Trainer]] = BrainTrainer

    shards: Annotated[int, Field(ge=1, le=1000)] = 4
    slices: Annotated[int, Field(ge=1, le=1000)] = 2
    aggregation: Literal["auto", "average", "ensemble"] = "auto"
    speaker_key: str = "speaker"
    label_key: str | None = "label"
    audio_key: str | None = "wav"
    task: Literal["classification", "regression"] = "classification"
    positive_label: Name | None = None
    adjust_for: ConfounderNames = []
    min_key: str | None = None
    max_key: str | None = None


METHODS: dict[str, Any] = {
    settings_class.method: settings_class
    for settings_class in (
        TAACSettings,
        PrivateSettings,
        SISASettings,
        BrainSettings,
    )
}
