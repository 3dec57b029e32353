"""The embedder recipe's settings and its training phase."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import safetensors.torch
import speechbrain as sb
import torch
import torch.nn.functional as F
from pydantic import Field
from torch.utils.data import DataLoader

from speechbrain_privacy.audio.samples import SAMPLE_RATE
from speechbrain_privacy.corpora.recordings import Corpus
from speechbrain_privacy.diarization import embedders
from speechbrain_privacy.diarization.network import SpeakerNetwork
from speechbrain_privacy.embedder_training.data import (
    SpeakerCropDataset,
    read_speaker_speech,
)
from speechbrain_privacy.learning.phase import Phase
from speechbrain_privacy.training import pretraining
from speechbrain_privacy.training.hparams import Hparams
from speechbrain_privacy.training.settings import Count, PositiveFloat, Weight
from speechbrain_privacy.utils.files import atomic_write, write_text

_NETWORK_SETTINGS = ("channels", "width", "embedding_size")
_MARGIN_RAMP_FRACTION = 0.4


class EmbedderSettings(pretraining.PretrainingSettings):
    """The validated settings of ``hparams/embedder.yaml``."""

    speech_detector: Literal["silero", "energy"]
    channels: Annotated[list[Count], Field(min_length=3, max_length=3)]
    """The channel count of each stage over time and frequency."""
    width: Count
    """The channel count of the layers over time."""
    embedding_size: Count
    crop_seconds: Annotated[float, Field(ge=0.5, le=10)]
    speeds: Annotated[
        list[Annotated[int, Field(ge=50, le=200)]], Field(min_length=1)
    ]
    """Playback speeds in percent. Each makes a new class of every speaker."""
    margin: Weight
    """The additive margin on the cosine of the true class."""
    logit_scale: PositiveFloat


class EmbedderPhase(Phase):
    """Trains a ``SpeakerNetwork`` with an additive-margin softmax."""

    title = "Speaker embedder"

    def compute_forward(self, batch: Any, stage: sb.Stage) -> torch.Tensor:
        """Return the cosine between each crop and each class."""
        embeddings = self.modules.network(batch[0].to(self.device))
        centroids = F.normalize(self.modules.classes.weight)
        return F.normalize(embeddings) @ centroids.T

    def compute_objectives(
        self, predictions: torch.Tensor, batch: Any, stage: sb.Stage
    ) -> torch.Tensor:
        """Return the cross-entropy, with a margin that starts at 0."""
        targets = batch[1].to(self.device)
        ramp = self.optimizer_step / (_MARGIN_RAMP_FRACTION * self.total_steps)
        margins = F.one_hot(targets, predictions.shape[1]) * self.hparams.margin
        logits = predictions - min(ramp, 1) * margins
        return F.cross_entropy(self.hparams.logit_scale * logits, targets)

    def save(self, directory: Path) -> None:
        """Write the network to ``directory``, for ``load_embedder``."""
        weights = {
            name: tensor.half() if name.endswith("weight") else tensor
            for name, tensor in self.modules.network.state_dict().items()
        }
        with atomic_write(directory / embedders.WEIGHTS_FILE, True) as stream:
            stream.write(safetensors.torch.save(weights))
        network = {k: getattr(self.hparams, k) for k in _NETWORK_SETTINGS}
        config = {"version": embedders.FORMAT_VERSION, "network": network}
        write_text(directory / embedders.CONFIG_FILE, json.dumps(config) + "\n")


def create_embedder_phase(
    hparams: Hparams, corpora: Mapping[str, Corpus], run_opts: Any
) -> EmbedderPhase:
    """Load the training split of ``corpora``, and return a phase to ``fit``.

    The phase resumes from the last completed epoch in ``output_folder``.
    """
    settings = hparams["settings"]
    corpora = pretraining.select_corpora(settings, corpora, run_opts)
    path = pretraining.resolve_checkpoint(hparams, corpora)
    quiet, workers = run_opts.noprogressbar, settings.workers
    dataset = SpeakerCropDataset(
        read_speaker_speech(corpora, settings.speech_detector, workers, quiet),
        settings.speeds,
        round(settings.crop_seconds * SAMPLE_RATE),
        settings.augment,
        settings.steps * settings.batch_size,
    )
    arguments = pretraining.load_phase_arguments(settings, run_opts, path)
    network = SpeakerNetwork(*(getattr(settings, k) for k in _NETWORK_SETTINGS))
    classes = torch.nn.Linear(
        settings.embedding_size, dataset.class_count, bias=False
    )
    phase = EmbedderPhase(
        {"network": network, "classes": classes},
        *arguments,
    )
    phase.train_set = DataLoader(
        dataset, settings.batch_size, num_workers=workers
    )
    return phase
