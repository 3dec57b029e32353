"""The student recipe's settings, and the setup of its training phase."""

from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any, Literal

import torch
from pydantic import Field
from torch.utils.data import DataLoader
from tqdm import tqdm

from speechbrain_privacy.corpora.recordings import Corpus
from speechbrain_privacy.distillation.data import (
    AugmentedWindowDataset,
    read_windows,
)
from speechbrain_privacy.distillation.phase import DistillationPhase
from speechbrain_privacy.distillation.student import StudentEncoder
from speechbrain_privacy.features.whisper import WhisperFrontEnd
from speechbrain_privacy.training import pretraining
from speechbrain_privacy.training.hparams import Hparams
from speechbrain_privacy.training.settings import (
    Count,
    Name,
    Weight,
)
from speechbrain_privacy.utils.errors import SettingsError

Layers = Annotated[list[Count], Field(min_length=1)]


class StudentSettings(pretraining.PretrainingSettings):
    """The validated settings of ``hparams/student.yaml``."""

    speech_detector: Literal["silero", "energy"]
    teacher: Name
    """The Hub ID or directory of a Whisper model."""
    teacher_layers: Layers
    start: Name
    """The Whisper model that initializes the student."""
    layers: Layers
    """The student's layers that are projected to the teacher's features."""
    merge: Annotated[int, Field(ge=1, le=6)]
    """The number of 20 ms frames per student frame."""
    augment_copies: Count
    """Augmented copies per window. The teacher runs once for all of them."""
    int8: bool
    """Whether the teacher runs in int8 on a CPU."""
    new_copies: Count
    """Windows added to the replay buffer per step, each with its copies."""
    pool_size: Count
    """The capacity of the replay buffer, in windows."""
    frame_weight: Weight
    """The weight of the frame loss, relative to the loss on window means."""
    label_weight: Weight
    """The weight of the loss along the directions that separate the labels."""


def create_distillation_phase(
    hparams: Hparams, corpora: Mapping[str, Corpus], run_opts: Any
) -> DistillationPhase:
    """Load the training split of ``corpora``, and return a phase to ``fit``.

    The phase resumes from the last completed epoch in ``output_folder``.
    """
    settings = hparams["settings"]
    corpora = pretraining.select_corpora(settings, corpora, run_opts)
    path = pretraining.resolve_checkpoint(hparams, corpora)
    torch.manual_seed(settings.seed)
    teacher = WhisperFrontEnd(settings.teacher, settings.teacher_layers)
    teacher.configure_for_recipe(run_opts, settings.int8)
    student = StudentEncoder(settings.start, settings.layers, settings.merge)
    mel_bins = teacher.get_encoder().mel_bins
    if student.mel_bins != mel_bins:
        raise SettingsError(
            f"teacher has {mel_bins} mel bins, but start has {student.mel_bins}"
        )
    quiet, workers = run_opts.noprogressbar, settings.workers
    recordings = {name: corpora[name].get_split("train") for name in corpora}
    windows = read_windows(recordings, settings.speech_detector, workers, quiet)
    epoch_size = settings.steps * settings.new_copies
    dataset = AugmentedWindowDataset(
        windows, settings.augment, mel_bins, epoch_size, settings.augment_copies
    )

    arguments = pretraining.load_phase_arguments(settings, run_opts, path)
    phase = DistillationPhase(
        student,
        teacher,
        len(dataset.labels),
        *arguments,
    )
    create_loader = partial(DataLoader, dataset, num_workers=workers)
    loader = create_loader(sampler=range(settings.pool_size))
    phase.fill_buffer(tqdm(loader, "Replay buffer", disable=quiet))
    phase.train_set = create_loader(
        batch_size=settings.new_copies, persistent_workers=workers > 0
    )
    return phase
