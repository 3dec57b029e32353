"""Speaker-level DP-SGD for any ``Brain``.

Each sampled speaker gets a separate forward and backward pass, so the bound on
their gradient does not depend on the layers or the loss.
"""

import json
import logging
import math
import secrets
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import speechbrain as sb
import torch
from pydantic import BaseModel, Field, ValidationError
from speechbrain.dataio.dataset import DynamicItemDataset
from speechbrain.processing.features import GlobalNorm, InputNormalization
from speechbrain.utils import checkpoints
from torch import nn
from torch.utils.data import DataLoader

from speechbrain_privacy.dp import accounting
from speechbrain_privacy.dp.mechanism import sample_gaussian_noise
from speechbrain_privacy.learning.brain_modules import (
    get_tensors,
    iterate_modules,
)
from speechbrain_privacy.learning.randomness import system_uniform
from speechbrain_privacy.tables.normalization import normalize_speaker_id
from speechbrain_privacy.utils import processes
from speechbrain_privacy.utils.errors import (
    CorpusError,
    ModelError,
    SettingsError,
)

if TYPE_CHECKING:
    from speechbrain import Brain as _MixinBase
else:
    _MixinBase = object

logger = logging.getLogger(__name__)
_BUDGET_NAME = "privacy_budget"


class PrivacyOptions(BaseModel, extra="forbid", frozen=True):
    """The ``privacy`` mapping of a recipe's YAML file."""

    epsilon: Annotated[float, Field(ge=0.2, le=1000)]
    delta: Annotated[float, Field(ge=1e-9, le=0.01)] = 1e-5
    sample_rate: Annotated[float, Field(ge=0.001, le=1)] = 0.25
    clip_norm: Annotated[float, Field(gt=0, allow_inf_nan=False)] = 1.0
    speaker_key: str = "speaker"


@checkpoints.register_checkpoint_hooks
class PrivacyBudget:
    """An Opacus accountant, as a recoverable whose history only grows."""

    def __init__(self) -> None:
        self.accountant = accounting.create_accountant([])

    @property
    def step_count(self) -> int:
        """The number of steps that have been accounted for."""
        return sum(steps for _, _, steps in self.accountant.history)

    @checkpoints.mark_as_saver
    def save_history(self, path: Path) -> None:
        """Write the accountant's history to ``path``."""
        Path(path).write_text(json.dumps(self.accountant.history))

    @checkpoints.mark_as_loader
    def load_history(self, path: Path, end_of_epoch: bool = True) -> None:
        """Adopt the history in ``path``, unless the current one is longer."""
        history = json.loads(Path(path).read_text())
        if sum(steps for _, _, steps in history) > self.step_count:
            self.accountant = accounting.create_accountant(history)


class PrivateBrainMixin(_MixinBase):
    """Make ``fit`` differentially private for each training speaker.

    List it before the ``Brain``, as in ``class Private(PrivateBrainMixin,
    MyBrain)``. ``hparams["privacy"]`` has ``epsilon``, and optionally
    ``delta``, ``sample_rate``, ``clip_norm`` and ``speaker_key``.
    """

    optimizers_dict: dict[str, torch.optim.Optimizer] | None

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for name in ("fit", "fit_batch"):
            if getattr(cls, name) is not getattr(PrivateBrainMixin, name):
                raise TypeError(
                    f"{cls.__name__} overrides {name}, which would bypass the "
                    "privacy mechanism; list PrivateBrainMixin as the first "
                    "base class, and use the on_* hooks"
                )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        try:
            self.privacy = PrivacyOptions(**self.hparams.privacy)
        except (AttributeError, TypeError, ValidationError) as error:
            raise SettingsError(
                f"hparams needs a privacy mapping with epsilon: {error}"
            ) from None
        self.privacy_budget = PrivacyBudget()
        # Clipping the noisy sum again would only rescale the learning rate.
        self.max_grad_norm = math.inf
        if self.checkpointer is not None:
            self.checkpointer.add_recoverable(_BUDGET_NAME, self.privacy_budget)
            # The steps after a selected checkpoint also count.
            for checkpoint in self.checkpointer.list_checkpoints():
                if _BUDGET_NAME not in checkpoint.paramfiles:
                    raise ModelError(
                        f"{checkpoint.path}: was trained without differential "
                        "privacy; choose another checkpoint directory"
                    )
                path = checkpoint.paramfiles[_BUDGET_NAME]
                self.privacy_budget.load_history(path)

    def get_epsilon(self) -> float:
        """Return the epsilon spent so far, at ``privacy.delta``."""
        history = self.privacy_budget.accountant.history
        return accounting.get_epsilon(history, self.privacy.delta)

    def fit(
        self,
        epoch_counter: Any,
        train_set: DynamicItemDataset,
        valid_set: Any = None,
        progressbar: bool | None = None,
        train_loader_kwargs: dict[str, Any] | None = None,
        valid_loader_kwargs: dict[str, Any] | None = None,
    ) -> None:
        """Train as ``Brain.fit``, with ``1 / sample_rate`` steps per epoch.

        A sampled speaker contributes at most ``batch_size`` random recordings.
        """
        self._validate_configuration()
        privacy, options = self.privacy, train_loader_kwargs or {}
        groups = _group_by_speaker(train_set, privacy.speaker_key)
        if valid_set is not None:
            dataset = getattr(valid_set, "dataset", valid_set)
            valid_groups = _group_by_speaker(dataset, privacy.speaker_key)
            if shared_count := len(groups.keys() & valid_groups.keys()):
                raise CorpusError(
                    f"{shared_count} training speakers are also in valid_set, "
                    "whose loss is outside the privacy budget"
                )
        self._train_set = train_set
        self._speaker_indices = list(groups.values())
        self._batch_size = options.get("batch_size") or 1
        self._collate = options.get("collate_fn", sb.dataio.batch.PaddedBatch)
        epoch_steps = round(1 / privacy.sample_rate)
        self._calibrate_noise(epoch_counter.limit * epoch_steps)
        super().fit(
            epoch_counter,
            DataLoader(range(epoch_steps), None),  # type: ignore[arg-type]
            valid_set,
            progressbar,
            valid_loader_kwargs=valid_loader_kwargs or {},
        )
        logger.info(
            "Spent epsilon %.3g at delta %g", self.get_epsilon(), privacy.delta
        )

    def fit_batch(self, batch: int) -> torch.Tensor:
        """Take one noisy step. Return 0, because the loss is not private."""
        loss = torch.zeros(())
        if self.privacy_budget.step_count >= self._total_steps:
            return loss
        parameters = list(
            dict.fromkeys(
                parameter
                for optimizer in self._register_optimizers()
                for group in optimizer.param_groups
                for parameter in group["params"]
                if parameter.requires_grad
            )
        )
        sums = self.sum_clipped_gradients(self._sample_batches(), parameters)
        self.privacy_budget.accountant.step(
            noise_multiplier=self.noise_multiplier,
            sample_rate=self.privacy.sample_rate,
        )
        noise_std = self.noise_multiplier * self.privacy.clip_norm
        for parameter, total in zip(parameters, sums, strict=True):
            noise = sample_gaussian_noise(*total.shape).to(total.device)
            parameter.grad = (total + noise_std * noise).to(parameter)
        self.optimizers_step()
        self.on_fit_batch_end(None, None, loss, True)
        return loss

    def sum_clipped_gradients(
        self, batches: Iterator[Any], parameters: Sequence[torch.Tensor]
    ) -> list[torch.Tensor]:
        """Sum the gradients of ``batches``, each clipped to ``clip_norm``."""
        sums = [torch.zeros_like(p, dtype=torch.float32) for p in parameters]
        tensors = self._copy_tensors()
        for batch in batches:
            self.on_fit_batch_start(batch, True)
            with self.training_ctx:
                outputs = self.compute_forward(batch, sb.Stage.TRAIN)
                loss = self.compute_objectives(outputs, batch, sb.Stage.TRAIN)
            gradients = torch.autograd.grad(
                loss, parameters, materialize_grads=True
            )
            norm = nn.utils.get_total_norm([g.float() for g in gradients])
            if norm.isfinite():  # NaN would propagate through the noise.
                scale = min(self.privacy.clip_norm / (norm.item() + 1e-6), 1)
                for total, gradient in zip(sums, gradients, strict=True):
                    total.add_(gradient, alpha=scale)
        for name, tensor in get_tensors(self).items():
            if name not in tensors or not tensor.equal(tensors[name]):
                raise ModelError(
                    f"{name} changed in the forward pass, so it could store "
                    "statistics without noise; remove that layer"
                )
        return sums

    def _copy_tensors(self) -> dict[str, torch.Tensor]:
        return {k: v.detach().clone() for k, v in get_tensors(self).items()}

    def _register_optimizers(self) -> list[torch.optim.Optimizer]:
        """Add optimizer attributes to ``optimizers_dict``, and return all."""
        optimizers = dict(self.optimizers_dict or {})
        for name, value in vars(self).items():
            is_optimizer = isinstance(value, torch.optim.Optimizer)
            if is_optimizer and value not in optimizers.values():
                optimizers[name] = value
        if not optimizers:
            raise SettingsError("private training requires an optimizer")
        self.optimizers_dict = optimizers
        return list(optimizers.values())

    def _sample_batches(self) -> Iterator[Any]:
        """Yield one batch for each speaker in a Poisson sample."""
        samples = system_uniform(len(self._speaker_indices)).tolist()
        generator = secrets.SystemRandom()
        for indices, sample in zip(self._speaker_indices, samples, strict=True):
            if sample < self.privacy.sample_rate:
                # With a fixed seed, one speaker's presence would shift the
                # dropout and augmentation of every later speaker.
                sb.utils.seed_everything(secrets.randbits(32), verbose=False)
                size = min(self._batch_size, len(indices))
                selection = generator.sample(indices, size)
                yield self._collate([self._train_set[i] for i in selection])

    def _calibrate_noise(self, total_steps: int) -> None:
        """Set the noise for ``total_steps``, counting those already taken."""
        privacy, budget = self.privacy, self.privacy_budget
        self._total_steps = total_steps
        self.noise_multiplier = accounting.get_noise_multipliers(
            privacy.epsilon,
            privacy.delta,
            privacy.sample_rate,
            total_steps,
            statistic_count=0,
        ).step
        remaining_steps = max(total_steps - budget.step_count, 0)
        history = [
            *budget.accountant.history,
            (self.noise_multiplier, privacy.sample_rate, remaining_steps),
        ]
        epsilon = accounting.get_epsilon(history, privacy.delta)
        if epsilon > privacy.epsilon:
            raise SettingsError(
                f"with the {budget.step_count} steps already taken, this run "
                f"would spend epsilon {epsilon:.3g}, above {privacy.epsilon:g}"
                "; restore the earlier privacy options and epoch count"
            )

    def _validate_configuration(self) -> None:
        if names := [
            f"{name} ({type(module).__name__})"
            for name, module in iterate_modules(self)
            if _is_mixing_layer(module)
        ]:
            raise ModelError(
                "these layers mix samples or store their statistics without "
                f"noise: {', '.join(names)}. Use LayerNorm, GroupNorm, or "
                "InputNormalization with norm_type: sentence"
            )
        if processes.get_world_size() > 1 or self.data_parallel_backend:
            raise SettingsError("private training runs as one process")
        if self.grad_accumulation_factor != 1 or self.precision == "fp16":
            raise SettingsError(
                "private training requires grad_accumulation_factor 1, and "
                "precision fp32 or bf16"
            )
        if super().fit_batch.__func__ is not sb.Brain.fit_batch:
            logger.warning(
                "Private training replaces the Brain's fit_batch; move any "
                "scheduler step to on_fit_batch_end"
            )


def _is_mixing_layer(module: nn.Module) -> bool:
    if isinstance(module, InputNormalization):
        return module.norm_type != "sentence"
    return isinstance(
        module, (nn.modules.batchnorm._BatchNorm, GlobalNorm)
    ) or getattr(module, "track_running_stats", False)


def _group_by_speaker(dataset: Any, speaker_key: str) -> dict[str, list[int]]:
    """Return the indices of each speaker's recordings in ``dataset``."""
    if not isinstance(dataset, DynamicItemDataset):
        raise SettingsError(
            "private training samples speakers itself, so it requires a "
            f"DynamicItemDataset, got {type(dataset).__name__}"
        )
    groups = defaultdict(list)
    for index, data_id in enumerate(dataset.data_ids):
        row = dataset.data[data_id]
        if row.get(speaker_key) in (None, ""):
            raise CorpusError(
                f"row {data_id!r} has no {speaker_key!r}; fill it in, or set "
                f"privacy.speaker_key to one of {list(row)}"
            )
        groups[normalize_speaker_id(row[speaker_key])].append(index)
    return groups
