"""Train a TAAC model from stored features."""

import math
import statistics
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch.utils.data import (
    BatchSampler,
    DataLoader,
    RandomSampler,
    TensorDataset,
)

from speechbrain_privacy.features.store import Example
from speechbrain_privacy.learning import checkpoints
from speechbrain_privacy.learning.adjustment import WeightedSampler
from speechbrain_privacy.learning.phase import Phase, create_finished_state
from speechbrain_privacy.learning.schedules import needs_validation
from speechbrain_privacy.learning.task import (
    Task,
    compute_class_weights,
    has_speaker_level_labels,
)
from speechbrain_privacy.learning.trainer import (
    CheckpointSpec,
    TrainedModel,
    Trainer,
    compute_recording_means,
)
from speechbrain_privacy.taac.dfsd import Decoders
from speechbrain_privacy.taac.model import TAAC
from speechbrain_privacy.taac.ridge_code import SCALAR_CODE_GAIN, fit_code
from speechbrain_privacy.utils import plugins, processes
from speechbrain_privacy.utils.errors import ModelError
from speechbrain_privacy.utils.hashing import compute_digest

_MAX_DEFAULT_WIDTH = 5
_MAX_SAMPLE_WINDOWS = 20_000  # For fitting the normalisers and the vote codec.
_LONG_RECORDING_WINDOWS = 8
_MIN_RIDGE_SPEAKERS = 3
_MIN_LINEAR_HEAD_ROWS = 5000
_LINEAR_HEAD_LR_FACTOR = 10


class TAACTrainer(Trainer):
    """Train TAAC in three phases, each on all training speakers."""

    MODEL = TAAC
    sampling_weights: torch.Tensor | None
    """The confounder weight of each row of the phases' training set."""

    def validate_settings(self) -> None:
        """Raise ``ModelError`` if the model's components cannot be built."""
        super().validate_settings()
        if self.settings["code"] == "ridge" and self._has_custom_network():
            raise ModelError(
                "code: ridge does not support a custom dfsd, loss or first "
                "phase; use code: network"
            )
        build_taac(self.settings, self.job.get_task(), feature_count=1)

    def list_checkpoints(self) -> list[CheckpointSpec]:
        """Return one checkpoint per phase."""
        speaker_lists = [self.job.store.list_speakers("train")]
        if needs_validation(self.settings):
            speaker_lists.append(self.job.store.list_speakers("valid"))
        digest = compute_digest(*speaker_lists)
        specs = []
        for number, factory in enumerate(self.settings["phases"], start=1):
            path = self.job.checkpoint_directory / f"phase{number}-{digest}.pt"
            specs.append((getattr(factory, "func", factory).title, path))
        return specs

    def create_phases(self) -> Iterator[Phase]:
        """Yield each phase, which resumes from its checkpoint if it exists."""
        examples = self.job.store.read_speech_examples("train")
        task = self.job.get_task().fit_scale([e.target for e in examples])
        speakers = self.job.store.list_speakers("train")
        self.speaker_indices = {name: i for i, name in enumerate(speakers)}
        if self._uses_ridge(examples):
            return self._create_ridge_phases(task, examples)
        return self._create_network_phases(task, examples)

    def get_trained_model(self) -> TrainedModel:
        """Return the model's configuration, weights and metadata."""
        model = self.model
        metadata = model.get_metadata() | self.describe_training()
        return TrainedModel(
            TAAC.kind, model.config, model.get_weights(), metadata
        )

    def _has_custom_network(self) -> bool:
        """Return whether Phase I has a user-defined DFSD, loss or phase."""
        losses = self.settings["losses"].values()
        factories = filter(None, [self.settings["phases"][0], *losses])
        modules = {getattr(f, "func", f).__module__ for f in factories}
        is_built_in = all(m.startswith(f"{__package__}.") for m in modules)
        return "name" in self.settings["dfsd"] or not is_built_in

    def _uses_ridge(self, examples: Sequence[Example]) -> bool:
        """Resolve the ``code`` setting for the training ``examples``."""
        speaker_count = len(self.speaker_indices)
        if speaker_count < _MIN_RIDGE_SPEAKERS:
            return False
        if self.settings["code"] != "auto" or self._has_custom_network():
            return self.settings["code"] == "ridge"
        median_windows = statistics.median(len(e.features) for e in examples)
        pair_count = len(self.job.store.list_targets("train"))
        is_speaker_level = has_speaker_level_labels(pair_count, speaker_count)
        is_small_study = is_speaker_level and self.uses_calibration
        return is_small_study or median_windows >= _LONG_RECORDING_WINDOWS

    def _read_valid_examples(self, task: Task) -> list[Example]:
        """Return the validation examples, or [] if validation is not used."""
        if not needs_validation(self.settings):
            return []
        examples = self.job.store.read_speech_examples("valid")
        examples = [e for e in examples if task.has_target(e.target)]
        return examples if len(examples) > 1 else []

    def _create_network_phases(
        self, task: Task, examples: list[Example]
    ) -> Iterator[Phase]:
        """Yield Phases I to III, which train on the windows of ``examples``."""
        settings = self.copy_settings()
        train_set = self._create_window_dataset(examples, task)
        valid_set = None
        if valid_examples := self._read_valid_examples(task):
            valid_set = self._create_window_dataset(valid_examples, task)
        self.sampling_weights = self.adjustment.get_example_weights(examples)
        if self.sampling_weights is not None:
            self.sampling_weights = self.sampling_weights.repeat_interleave(
                torch.tensor([len(example.features) for example in examples])
            )
        features = train_set.tensors[0]
        sample = features[:: len(features) // _MAX_SAMPLE_WINDOWS + 1].float()

        model = self.model = build_taac(settings, task, features.shape[1])
        dfsd = model.dfsd
        dfsd.feature_scale.fit(sample)
        modules = {"decoders": Decoders(dfsd, settings["decoder_hidden"])}
        losses = {k: loss for k, loss in settings["losses"].items() if loss}
        for name, loss_class in losses.items():
            modules[name] = plugins.call_with_supported_arguments(
                loss_class,
                weight=settings.get(f"{name}_weight", 1.0),
                dfsd=dfsd,
                task=task,
                speakers=len(self.speaker_indices),
                examples=examples,
            )
        yield self._build_phase(0, train_set, valid_set, modules, losses=losses)
        with torch.no_grad():
            dfsd.code_scale.fit(dfsd.split(sample.to(model.device))[0])
        yield self._build_phase(1, train_set, valid_set, branches=dfsd)
        model.code_format.fit_encoder(*model.split_features(sample))
        yield self._build_phase(2, train_set, valid_set, branches=dfsd)

    def _create_ridge_phases(
        self, task: Task, examples: list[Example]
    ) -> Iterator[Phase]:
        """Solve Phase I, and yield Phases II and III on out-of-fold codes."""
        means, targets = compute_recording_means(examples, task)
        speakers = self._encode_speakers(examples)
        model = build_taac(self.settings, task, means.shape[1], is_linear=True)
        self.model = model
        weights = self.adjustment.get_example_weights(examples)
        penalty = (
            self.settings["ridge_penalty"] * self.adjustment.penalty_factor
        )
        codes = fit_code(model.dfsd, means, targets, speakers, penalty, weights)
        if processes.get_rank() == 0:
            _, path = self.list_checkpoints()[0]
            checkpoints.save_checkpoint(path, model.dfsd.state_dict())
        repeat_count = math.ceil(_MIN_LINEAR_HEAD_ROWS / len(codes))
        rows = torch.arange(len(codes)).repeat(repeat_count)
        train_set = TensorDataset(codes[rows], targets[rows], speakers[rows])
        self.sampling_weights = None if weights is None else weights[rows]
        valid_set = None
        if valid_examples := self._read_valid_examples(task):
            means, targets = compute_recording_means(valid_examples, task)
            valid_codes = model.split_features(means)[0].cpu()
            speakers = torch.zeros(len(means), dtype=torch.long)
            valid_set = TensorDataset(valid_codes, targets, speakers)
        hparams = {
            "branches": lambda code: (code, code[:, :0]),
            "tuning_lr": _LINEAR_HEAD_LR_FACTOR * self.settings["tuning_lr"],
        }
        yield self._build_phase(1, train_set, valid_set, **hparams)
        model.code_format.fit_encoder(codes, codes[:, :0])
        yield self._build_phase(2, train_set, valid_set, **hparams)

    def _build_phase(
        self,
        index: int,
        train_set: TensorDataset,
        valid_set: TensorDataset | None,
        extra_modules: Mapping[str, torch.nn.Module] | None = None,
        **hparams: Any,
    ) -> Phase:
        """Return phase ``index``, with ``hparams`` added to its settings."""
        _, path = self.list_checkpoints()[index]
        epochs = self.settings["epochs"][index]
        state = checkpoints.load_checkpoint(path) if path.exists() else None
        # A version 1 checkpoint has no optimiser state, so it cannot resume.
        if state and "counter" not in state:
            finished_state = create_finished_state(state["modules"], epochs)
            state = finished_state if state["epoch"] == epochs else None
        # All processes read the checkpoint before rank 0 writes it.
        processes.wait_for_processes()
        class_counts = train_set.tensors[1].sum(0)
        hparams["speakers"] = len(self.speaker_indices)
        hparams["class_weights"] = compute_class_weights(class_counts)
        settings = self.copy_settings() | hparams
        modules = {"taac": self.model, **(extra_modules or {})}
        save_state = partial(checkpoints.save_checkpoint, path)
        phase = settings["phases"][index](
            modules, settings, self.job.run_opts, epochs, state, save_state
        )
        batch_size = min(self.settings["batch_size"], len(train_set))
        sampler = (
            RandomSampler(train_set)
            if self.sampling_weights is None
            else WeightedSampler(self.sampling_weights)
        )
        batches = BatchSampler(sampler, batch_size, drop_last=True)
        phase.train_set = DataLoader(train_set, None, sampler=batches)
        if valid_set:
            phase.valid_set = DataLoader(valid_set, None, sampler=[slice(None)])
        return phase

    def _create_window_dataset(
        self, examples: Sequence[Example], task: Task
    ) -> TensorDataset:
        """Return every window's features, encoded target and speaker index."""
        window_counts = torch.tensor([len(e.features) for e in examples])
        targets = task.encode_targets([e.target for e in examples])
        return TensorDataset(
            torch.cat([e.features for e in examples]),
            targets.repeat_interleave(window_counts, dim=0),
            self._encode_speakers(examples).repeat_interleave(window_counts),
        )

    def _encode_speakers(self, examples: Sequence[Example]) -> torch.Tensor:
        # The adversary ignores validation speakers, so their index is unused.
        indices = [self.speaker_indices.get(e.speaker, 0) for e in examples]
        return torch.tensor(indices)


def build_taac(
    settings: Mapping[str, Any],
    task: Task,
    feature_count: int,
    is_linear: bool = False,
) -> TAAC:
    """Return an untrained model; ``is_linear`` omits hidden and rest layers."""
    dfsd = {"features": feature_count, **settings["dfsd"]}
    fne, vpm = dict(settings["fne"]), dict(settings.get("vpm", {}))
    if dfsd.get("width") is None:
        # Dimensions that the task does not need encode the speaker, or are
        # redundant, which lets an attacker average out the noise.
        dfsd["width"] = min(max(task.output_count - 1, 1), _MAX_DEFAULT_WIDTH)
    if is_linear:
        dfsd |= {"hidden": 0, "rest": 0, "dropout": 0.0}
        vpm = vpm if "name" in vpm else {"hidden": 0, "dropout": 0.0}
        if dfsd["width"] == 1 and "name" not in fne:
            fne["limit"] = SCALAR_CODE_GAIN
    torch.manual_seed(settings["seed"])
    temperature = settings.get("temperature", 1.0)
    return TAAC(settings["front_end"], dfsd, fne, vpm, task.config, temperature)
