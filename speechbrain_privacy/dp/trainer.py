"""Train a linear TAAC model with differential privacy.

Every value that depends on the training data passes through one mechanism: the
class counts, their table by confounder, the feature mean, Phase I, the code
scale, and Phases II and III. Nothing is selected on the validation split.
"""

import math
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F

from speechbrain_privacy.dp import accounting, projection
from speechbrain_privacy.dp.adjustment import COUNT_BOUND, PrivateAdjustment
from speechbrain_privacy.dp.mechanism import GaussianMechanism, PrivacyUnits
from speechbrain_privacy.dp.phase import Objective, PrivatePhase
from speechbrain_privacy.features.store import Example
from speechbrain_privacy.learning import checkpoints
from speechbrain_privacy.learning.confounders import Row
from speechbrain_privacy.learning.phase import Phase
from speechbrain_privacy.learning.randomness import SYSTEM
from speechbrain_privacy.learning.schedules import needs_validation
from speechbrain_privacy.learning.task import Task, compute_class_weights
from speechbrain_privacy.learning.trainer import (
    CheckpointSpec,
    TrainedModel,
    Trainer,
    compute_recording_means,
)
from speechbrain_privacy.taac.model import TAAC
from speechbrain_privacy.taac.ridge_code import get_code_gain
from speechbrain_privacy.taac.trainer import build_taac
from speechbrain_privacy.utils import processes
from speechbrain_privacy.utils.errors import CorpusError, ModelError
from speechbrain_privacy.utils.hashing import compute_digest

LEDGER_FILE = "budget.json"
_MEAN_BOUND = 1.5  # Projected public rows have a norm of about 1.
_BIAS_INPUT = 0.2
# Default gradient bounds. In a binary task a speaker usually has one label, so
# their gradients are aligned; with more labels, they mostly cancel.
_BINARY_CLIP_NORM = 0.6
_DEFAULT_CLIP_NORM = 0.03
# Relative to Phase I, because the heads start from good initial weights.
_HEAD_CLIP_FACTOR = 4
_HEAD_LR_FACTOR = 0.02
_HEAD_DRIFT_FACTOR = 0.2


class PrivateTrainer(Trainer):
    """Train a linear TAAC. Each release is checkpointed with its DP cost."""

    MODEL = TAAC
    is_private = True
    is_reproducible = False  # Sampling is unseeded, even with no epsilon.

    @cached_property
    def task(self) -> Task:
        """The task from the settings alone: the data's labels are private."""
        is_regression = self.settings["task"] == "regression"
        name = "target_range" if is_regression else "labels"
        targets = self.settings[name]
        if not isinstance(targets, list) or len(targets) < 2:
            raise CorpusError(
                f"give --{name} as a list of two or more values, got "
                f"{targets}; the privacy budget does not cover reading them "
                "from the data"
            )
        task = self.job.get_task(targets)
        if task.labels:
            return task
        low, high = min(targets), max(targets)
        return Task(mean=(high + low) / 2, std=(high - low) / 2)

    def get_target_range(self) -> list[float]:
        """Return the public ``target_range`` setting."""
        return sorted(map(float, self.settings["target_range"]))

    def validate_settings(self) -> None:
        """Raise for settings that would void the privacy guarantee."""
        super().validate_settings()
        settings, task = self.settings, self.task
        if processes.get_world_size() > 1:
            raise ModelError(
                "private training runs as one process: several would each "
                "sample and add noise, which the budget does not cover"
            )
        if extra_keys := sorted(settings["dfsd"].keys() - {"width"}):
            raise ModelError(
                "a private model is linear, so dfsd takes only width and no "
                f"custom class; got the keys {extra_keys}"
            )
        if needs_validation(settings):
            raise ModelError(
                "lr_scheduler and epoch_counter must not use the validation "
                "loss, which is outside the budget"
            )
        if not (settings["public_folder"] or self._projection_path.exists()):
            raise ModelError(
                "this front end needs --public_folder: a directory of "
                "non-private speech to fit the projection on"
            )
        targets = self.job.store.list_targets("train")
        if unknown := {str(t) for t in targets if not task.has_target(t)}:
            raise CorpusError(f"labels does not list {sorted(unknown)}")
        build_taac(settings, task, feature_count=1, is_linear=True)

    def list_checkpoints(self) -> list[CheckpointSpec]:
        """Return the single checkpoint, which covers all phases."""
        digest = compute_digest(self.job.store.list_speakers("train"))
        path = self.job.checkpoint_directory / f"private-{digest}.pt"
        return [("all phases, with fresh noise", path)]

    def list_adjusted_confounders(self) -> list[str]:
        """Return the confounders that predict the label in the noisy table."""
        return self.adjusted_confounders

    def count_effective_speakers(self) -> dict[str, float]:
        """Return the noisy counts of units, which spend no further budget."""
        counts = self.state["counts"].clamp(min=0).tolist()
        return dict(zip(self.task.score_names, counts, strict=True))

    def get_trained_model(self) -> TrainedModel:
        """Return the model, with the spent budget in its metadata."""
        weights = self.model.get_weights()
        metadata = self.model.get_metadata() | self.describe_training()
        if self.mechanism.multipliers and self.job.is_release:
            history = self.mechanism.accountant.history
            delta = self.settings["delta"]
            samples = [t.flatten()[:8].tolist() for t in weights.values()]
            ledger_path = self.job.checkpoint_directory.parent / LEDGER_FILE
            release_count, total_epsilon = accounting.record_release(
                ledger_path, compute_digest(samples), history, delta
            )
            metadata["privacy"] = {
                "unit": self.settings["unit"],
                "epsilon": accounting.get_epsilon(history, delta),
                "delta": delta,
                "releases": release_count,
                "total_epsilon": total_epsilon,
            }
        return TrainedModel(TAAC.kind, self.model.config, weights, metadata)

    def create_phases(self) -> Iterator[Phase]:
        """Yield the three phases, and release the statistics between them."""
        self._restore_state()
        centre, matrix = projection.load_projection(self._projection_path)
        units, manifest_rows = self._read_units(centre, matrix)
        model = self.model = build_taac(
            self.settings, self.task, len(centre), is_linear=True
        )
        self._estimate_counts(units)
        units = self._weight_units(units, manifest_rows)
        mean = self._estimate_mean(units)
        rows = _append_bias(units.rows - mean, _BIAS_INPUT)

        dfsd = model.dfsd.requires_grad_(False)
        basis = _create_dct_basis(self.task.output_count, dfsd.width)
        weight = yield from self._run_phase(
            0,
            units._replace(rows=rows),
            torch.zeros(dfsd.width, rows.shape[1]),
            compute_inputs=torch.nn.Identity(),
            compute_loss=lambda x, y: self._compute_loss(x @ basis.T, y),
        )
        codes = rows @ weight.T
        scale = self._estimate_code_scale(units._replace(rows=codes))
        slope, bias = weight[:, :-1], _BIAS_INPUT * weight[:, -1]
        dfsd.feature_scale.mean.copy_(centre)
        dfsd.to_code.weight.copy_(slope @ matrix.T)
        dfsd.to_code.bias.copy_(bias - slope @ mean)
        dfsd.code_scale.std.fill_(scale)

        units = units._replace(rows=codes / scale)
        weight = F.pad(basis * scale, (0, 1))
        weight = yield from self._run_phase(1, units, weight, _append_bias)
        _set_affine_map(model.vpm.clear, weight)

        # Synthetic codes with the released scale spend no further budget.
        axes = torch.eye(dfsd.width) * get_code_gain(dfsd.width)
        codes = torch.cat([axes, -axes]) * dfsd.width**0.5
        model.code_format.fit_encoder(codes, codes[:, :0])
        model.code_format.init_protected_head()
        state = model.vpm.protected.state_dict()
        weight = torch.column_stack([state["weight"], state["bias"]])
        weight = yield from self._run_phase(2, units, weight, self._add_noise)
        _set_affine_map(model.vpm.protected, weight)

    @property
    def _is_adjusted(self) -> bool:
        return bool(self.settings.get("adjust_for") and self.task.labels)

    @property
    def _projection_path(self) -> Path:
        if self.settings["public_folder"]:
            workspace_directory = self.job.checkpoint_directory.parent
            return workspace_directory / projection.PROJECTION_FILE
        return projection.get_shipped_path(self.settings["front_end"])

    def _restore_state(self) -> None:
        """Load any checkpoint, and create the mechanism with its history."""
        settings = self.settings
        [(_, self.checkpoint_path)] = self.list_checkpoints()
        self.state: dict[str, Any] = {"history": []}
        if self.checkpoint_path.exists():
            self.state = checkpoints.load_checkpoint(self.checkpoint_path)
        multipliers = None
        if epsilon := settings["epsilon"]:
            steps = sum(settings["steps"])
            statistic_count = accounting.STATISTIC_COUNT + self._is_adjusted
            multipliers = accounting.get_noise_multipliers(
                epsilon,
                settings["delta"],
                settings["sample_rate"],
                steps,
                statistic_count,
            )
        self.mechanism = GaussianMechanism(multipliers, self.state["history"])

    def _save_release(self, name: str, value: Any) -> None:
        """Checkpoint ``value`` atomically with the accountant's history."""
        self.state[name] = value
        self.state["history"] = self.mechanism.accountant.history
        checkpoints.save_checkpoint(self.checkpoint_path, self.state)

    def _read_units(
        self, centre: torch.Tensor, matrix: torch.Tensor
    ) -> tuple[PrivacyUnits, list[Row]]:
        """Return the projected recordings in units, and their manifest rows."""
        manifest, manifest_rows = self.job.manifest, []
        rows, targets = [], []
        sizes: list[int] = []
        for speaker in self.job.store.list_speakers("train"):
            examples = self.job.store.read_speech_examples("train", [speaker])
            means, encoded = compute_recording_means(examples, self.task)
            rows.append((means - centre) @ matrix)
            targets.append(encoded.clamp(-1, 1))
            if self._is_adjusted:
                ids = (
                    example.get_recording_id(manifest) for example in examples
                )
                manifest_rows += [manifest[key] for key in ids]
            if self.settings["unit"] == "clip":
                sizes += Counter(map(self._get_recording_id, examples)).values()
            else:
                sizes.append(len(examples))
        units = PrivacyUnits(
            torch.cat(rows), torch.cat(targets), torch.tensor(sizes)
        )
        return units, manifest_rows

    def _get_recording_id(self, example: Example) -> str:
        """Return the ID of the recording that ``example`` derives from."""
        original_id = example.copy_of or example.id
        if self.settings["clips"]:  # Each window's ID ends in "#<index>".
            return original_id.rpartition("#")[0]
        return original_id

    def _release_sum(
        self, name: str, rows: torch.Tensor, sizes: torch.Tensor, bound: float
    ) -> tuple[torch.Tensor, float]:
        """Return the noisy sum ``name``, released once, and the noise's std."""
        mechanism = self.mechanism
        if name not in self.state:
            self._save_release(name, mechanism.release_sum(rows, sizes, bound))
        sigma = mechanism.multipliers.statistic if mechanism.multipliers else 0
        return self.state[name], sigma * bound

    def _estimate_counts(self, units: PrivacyUnits) -> None:
        """Set ``class_weights`` and ``unit_count`` from noisy class counts."""
        ones = torch.ones(len(units.rows), 1)
        rows = units.targets if self.task.labels else ones
        counts, noise_std = self._release_sum("counts", rows, units.sizes, 1.0)
        self.unit_count = max(counts.sum().item(), 3 * noise_std, 1.0)
        # When noise dominates the counts, smoothing makes the weights uniform.
        smoothed_counts = counts.clamp(min=0) + 3 * noise_std + 1e-3
        self.class_weights = compute_class_weights(smoothed_counts)

    def _weight_units(
        self, units: PrivacyUnits, manifest_rows: list[Row]
    ) -> PrivacyUnits:
        """Scale the one-hot targets, and so each loss and clipping bound."""
        self.adjusted_confounders: list[str] = []
        if not self._is_adjusted:
            return units
        adjustment = PrivateAdjustment(
            self.settings["adjust_for"], manifest_rows
        )
        rows = adjustment.encode_counts(units.targets)
        counts, noise_std = self._release_sum(
            "strata", rows, units.sizes, COUNT_BOUND
        )
        names, weights = adjustment.compute_weights(
            counts, noise_std, units.targets
        )
        if not names:
            return units
        self.adjusted_confounders = names
        # The weights already balance the classes.
        self.class_weights = torch.ones_like(self.class_weights)
        return units._replace(targets=weights[:, None] * units.targets)

    def _estimate_mean(self, units: PrivacyUnits) -> torch.Tensor:
        """Return the noisy mean of ``units``, with James-Stein shrinkage."""
        rows, _, sizes = units
        total, noise_std = self._release_sum("mean", rows, sizes, _MEAN_BOUND)
        factor = 1 - len(total) * noise_std**2 / (total.square().sum() + 1e-9)
        return factor.clamp(min=0) * total / self.unit_count

    def _estimate_code_scale(self, codes: PrivacyUnits) -> float:
        """Return the divisor for ``codes``, from their mean absolute value."""
        bound = 4.0 if self.task.labels else 1.0
        rows = codes.rows.abs().mean(1, keepdim=True)
        total, noise_std = self._release_sum("scale", rows, codes.sizes, bound)
        # An underestimate would weaken the protection, so apply a floor.
        magnitude = max(total.item(), 2 * noise_std, 1e-3) / self.unit_count
        std = magnitude * math.sqrt(math.pi / 2)
        return std / get_code_gain(codes.rows.shape[1])

    @torch.no_grad()
    def _add_noise(self, codes: torch.Tensor) -> torch.Tensor:
        """Return the protected head's inputs for simulated noisy ``codes``."""
        model, vpm = self.model, self.model.vpm
        rows = model.compute_payload_rows(codes, codes[:, :0])
        clean_codes = model.code_format.encode_windows(rows)
        code, noise = model.fne.simulate(clean_codes, SYSTEM)
        return _append_bias(vpm.compute_head_inputs(vpm.protected, code, noise))

    def _compute_loss(
        self, outputs: torch.Tensor, targets: torch.Tensor
    ) -> torch.Tensor:
        if self.task.labels:
            weights = self.class_weights
            return F.cross_entropy(outputs, targets, weights, reduction="sum")
        return F.huber_loss(outputs, targets, reduction="sum", delta=0.25) / 4

    def _run_phase(
        self,
        index: int,
        units: PrivacyUnits,
        initial_weight: torch.Tensor,
        compute_inputs: Callable[[torch.Tensor], torch.Tensor],
        compute_loss: Callable[..., torch.Tensor] | None = None,
    ) -> Generator[Phase, None, torch.Tensor]:
        """Yield phase ``index`` for fitting, then return its weight matrix."""
        settings = self.settings
        is_head = index > 0
        is_binary = len(self.task.labels) == 2
        default_norm = _BINARY_CLIP_NORM if is_binary else _DEFAULT_CLIP_NORM
        clip_norm = settings["clip_norm"][settings["unit"]] or default_norm
        batch_size = settings["sample_rate"] * self.unit_count
        objective = Objective(
            initial_weight,
            settings["steps"][index],
            compute_inputs,
            compute_loss or self._compute_loss,
            clip_norm * (_HEAD_CLIP_FACTOR if is_head else 1),
            (_HEAD_LR_FACTOR if is_head else 1) / batch_size,
            settings["noise_reach"] * (_HEAD_DRIFT_FACTOR if is_head else 1),
            self.class_weights if self.task.labels else None,
        )
        name = f"phase{index + 1}"
        state, save = self.state.get(name), partial(self._save_release, name)
        phase = PrivatePhase(
            objective, units, self.mechanism, settings, state, save
        )
        phase.title = f"Phase {('I', 'II', 'III')[index]} (private)"
        yield phase
        return phase.layer.weight.detach()


def _set_affine_map(layer: torch.nn.Module, matrix: torch.Tensor) -> None:
    """Load ``matrix``, whose last column is the bias, into ``layer``."""
    weights = {"weight": matrix[:, :-1], "bias": matrix[:, -1]}
    layer.load_state_dict(layer.state_dict() | weights)


def _append_bias(rows: torch.Tensor, value: float = 1) -> torch.Tensor:
    return F.pad(rows, (0, 1), value=value)


def _create_dct_basis(output_count: int, width: int) -> torch.Tensor:
    """Return a fixed [output_count, width] map that separates the classes."""
    if output_count == 1:
        return torch.eye(1, width)
    positions = (torch.arange(output_count)[:, None] + 0.5) / output_count
    cosines = torch.cos(math.pi * positions * torch.arange(1, width + 1))
    return cosines * math.sqrt(2 / output_count)
