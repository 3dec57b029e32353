"""The synthesizer recipe's settings, and the data and phases of one run."""

import copy
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import torch
from pydantic import Field
from torch.utils.data import DataLoader
from tqdm import tqdm

from speechbrain_privacy.anonymization import synthesizer
from speechbrain_privacy.anonymization.synthesizer import (
    FEATURE_SAMPLES,
    ContentEncoder,
    SynthesizerConfig,
)
from speechbrain_privacy.audio.samples import SAMPLE_RATE
from speechbrain_privacy.corpora.recordings import Corpus, Recording
from speechbrain_privacy.learning.checkpoints import (
    load_checkpoint,
    save_checkpoint,
)
from speechbrain_privacy.learning.phase import Phase
from speechbrain_privacy.pipelines.options import ModelOptions
from speechbrain_privacy.synthesizer_training import data
from speechbrain_privacy.synthesizer_training.phases import (
    ReconstructionPhase,
    TaskPhase,
)
from speechbrain_privacy.synthesizer_training.task_loss import TaskLoss
from speechbrain_privacy.training import pretraining
from speechbrain_privacy.training.hparams import Hparams
from speechbrain_privacy.training.settings import (
    Component,
    Count,
    Name,
    PositiveFloat,
    Weight,
)
from speechbrain_privacy.utils.errors import CorpusError, SettingsError
from speechbrain_privacy.utils.hashing import compute_digest

REFERENCE_CORPUS = "voices"
"""The key of the corpus whose speakers the random voices are derived from."""
_DEFAULT_LABEL = "neutral"


class SynthesizerSettings(pretraining.PretrainingSettings):
    """The validated settings of ``hparams/synthesizer.yaml``."""

    content_encoder: Name
    """A Whisper model."""
    content_layer: Count
    width: Count
    depth: Count
    max_recordings: Count
    """The limit for each corpus."""
    reference_fraction: Annotated[float, Field(gt=0, lt=1)]
    """The fraction of the crops that are from the reference voices."""
    crop_seconds: Annotated[float, Field(ge=0.5, le=10)]
    speeds: Annotated[
        list[Annotated[int, Field(ge=60, le=200)]], Field(min_length=1)
    ]
    """Playback speeds of the encoder's input, in percent."""
    task_model: Name
    """The model whose noisy answer conditions the synthesizer when it runs."""
    classifier: Name
    """The model that the second phase trains the output for."""
    task_epochs: Count
    task_steps: Count
    task_batch_size: Count
    task_crop_seconds: Annotated[float, Field(ge=0.5, le=10)]
    task_opt_class: Component
    label_weights: dict[str, PositiveFloat]
    """How often each label is sampled in that phase; 1 if it is absent."""
    anchor_weight: Weight
    """The weight of the distance to the first phase's output."""


class SynthesizerJob:
    """A run on the train splits of ``corpora``, which resumes if it can."""

    def __init__(
        self, hparams: Hparams, corpora: Mapping[str, Corpus], run_opts: Any
    ) -> None:
        self.settings = settings = hparams["settings"]
        self.run_opts = run_opts
        corpora = pretraining.select_corpora(settings, corpora, run_opts)
        self.path = pretraining.resolve_checkpoint(hparams, corpora)
        classifier, task_model = (
            ModelOptions(source, run_opts.device).load_taac()
            for source in (settings.classifier, settings.task_model)
        )
        labels = tuple(task_model.task.labels)
        if labels != tuple(classifier.task.labels):
            raise SettingsError("task_model and classifier need equal labels")
        if unknown := sorted(settings.label_weights.keys() - set(labels)):
            raise SettingsError(
                f"label_weights: {unknown[0]} is not one of {', '.join(labels)}"
            )
        self.task_loss = TaskLoss(classifier)
        self.examples = self._load_examples(corpora, labels)
        medians = data.compute_median_pitch(self.examples)
        reference_count = len(corpora[REFERENCE_CORPUS].group_by_speaker())
        if not medians.keys() > set(range(reference_count)):
            raise CorpusError(
                "training needs speech from each reference voice, and from "
                "at least one other speaker"
            )
        self.config = SynthesizerConfig(
            **{
                name: getattr(settings, name)
                for name in SynthesizerConfig.model_fields.keys()
                & SynthesizerSettings.model_fields.keys()
            },
            labels=labels,
            reference_hz=[math.exp(medians[i]) for i in range(reference_count)],
            content_size=self.examples[0].features.shape[1],
        )
        torch.manual_seed(settings.seed)
        self.network = self.config.create_network(
            max(medians) + 1 - reference_count
        )

    def create_reconstruction_phase(self) -> ReconstructionPhase:
        """Return the first phase, to ``fit``."""
        settings = self.settings
        phase = ReconstructionPhase(
            {"network": self.network},
            *pretraining.load_phase_arguments(
                settings, self.run_opts, self.path
            ),
        )
        self._add_train_set(phase, settings.reference_fraction)
        return phase

    def create_task_phase(self) -> TaskPhase:
        """Return the second phase. Call it after the first is complete."""
        names = "epochs", "steps", "batch_size", "crop_seconds", "opt_class"
        settings = self.settings.model_copy(
            update={n: getattr(self.settings, f"task_{n}") for n in names}
        )
        path = self.path.parent / "task" / self.path.name
        phase = TaskPhase(
            {"network": self.network.requires_grad_(False)},
            *pretraining.load_phase_arguments(settings, self.run_opts, path),
        )
        phase.task_loss = self.task_loss
        phase.label_weights = torch.tensor(
            [settings.label_weights.get(x, 1.0) for x in self.config.labels]
        )
        phase.reference_hz = self.config.reference_hz
        phase.initial_network = copy.deepcopy(self.network)
        self._add_train_set(phase, 0, is_centered=True)
        return phase

    def save_synthesizer(self, directory: Path) -> None:
        """Write the synthesizer to ``directory``."""
        synthesizer.save_synthesizer(directory, self.config, self.network)

    def _add_train_set(
        self, phase: Phase, reference_fraction: float, is_centered: bool = False
    ) -> None:
        hparams = phase.hparams
        weights = torch.tensor([float(len(e.features)) for e in self.examples])
        voice_indices = torch.stack([e.voice_index for e in self.examples])
        mask = voice_indices < len(self.config.reference_hz)
        weights[mask] *= reference_fraction / weights[mask].sum()
        weights[~mask] *= (1 - reference_fraction) / weights[~mask].sum()
        dataset = data.CropDataset(
            self.examples,
            weights,
            round(hparams.crop_seconds * SAMPLE_RATE / FEATURE_SAMPLES),
            hparams.steps * hparams.batch_size,
            is_centered,
        )
        phase.train_set = DataLoader(
            dataset, hparams.batch_size, num_workers=hparams.workers
        )

    def _load_examples(
        self, corpora: Mapping[str, Corpus], labels: tuple[str, ...]
    ) -> list[data.Example]:
        """Return the examples, which are computed once and then cached."""
        settings = self.settings
        path = self.path.parent / "examples" / self.path.name
        if path.exists():
            return [data.Example(*e) for e in load_checkpoint(path)["examples"]]
        torch.manual_seed(settings.seed)
        encoder = ContentEncoder(
            settings.content_encoder,
            settings.content_layer,
            self.run_opts.device,
        )
        augmenter = settings.augment and settings.augment()
        # The reference voices come first, and so get the lowest indices.
        recordings = [
            (name, recording)
            for name in sorted(corpora, key=REFERENCE_CORPUS.__ne__)
            for recording in self._select_recordings(corpora[name])
        ]
        voices: dict[tuple[str, str], int] = {}
        examples = []
        for name, recording in tqdm(
            recordings,
            "Encoding",
            unit="file",
            disable=self.run_opts.noprogressbar,
        ):
            label = (
                recording.target
                if recording.target in labels
                else _DEFAULT_LABEL
            )
            examples += data.create_examples(
                recording,
                voices.setdefault((name, recording.speaker), len(voices)),
                labels.index(str(label)) if label in labels else 0,
                encoder,
                settings.speeds,
                augmenter,
            )
        save_checkpoint(path, {"examples": list(map(tuple, examples))})
        return examples

    def _select_recordings(self, corpus: Corpus) -> list[Recording]:
        recordings = sorted(
            corpus.get_split("train"), key=lambda r: compute_digest(r.id)
        )
        return recordings[: self.settings.max_recordings]
