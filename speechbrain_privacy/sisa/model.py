"""The SISA++ model: a front end with one head, or with a voting ensemble."""

from collections.abc import Iterable
from typing import Any, cast

import torch
import torch.nn.functional as F
from torch import nn

from speechbrain_privacy.audio.segments import Selection
from speechbrain_privacy.bundles.stored_model import StoredModel
from speechbrain_privacy.features.front_end import (
    compute_mean_features,
    load_front_end,
)
from speechbrain_privacy.formats.audio_source import AudioSource, SourceOpener
from speechbrain_privacy.formats.results import Result
from speechbrain_privacy.learning.normalizer import Normalizer
from speechbrain_privacy.learning.task import Task
from speechbrain_privacy.sisa.heads import build_head
from speechbrain_privacy.utils.errors import ModelError
from speechbrain_privacy.utils.files import Pathlike


class NormalizedHead(nn.Module):
    """A head with input and target normalisers, so shards share no state."""

    def __init__(
        self, head: dict[str, Any], features: int, outputs: int
    ) -> None:
        super().__init__()
        self.inputs = Normalizer(features)
        self.head = build_head(head, features, outputs)
        self.targets = Normalizer(outputs)

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        """Map [batch, features] ``rows`` to logits or regression values."""
        return self.targets.inverse_transform(self.head(self.inputs(rows)))


def create_linear_weights(
    mean: torch.Tensor,
    std: torch.Tensor,
    weight: torch.Tensor,
    bias: torch.Tensor,
) -> dict[str, torch.Tensor]:
    """Return the state dict of a ``NormalizedHead`` with a linear head."""
    state = {
        "inputs.mean": mean,
        "inputs.std": std,
        "head.weight": weight,
        "head.bias": bias,
        "targets.mean": torch.zeros_like(bias),
        "targets.std": torch.ones_like(bias),
    }
    return {name: t.float().contiguous() for name, t in state.items()}


class SISA(StoredModel):
    """The result of sharded training, built from plain data.

    ``front_end`` and ``head`` hold a component's ``name`` and arguments, and
    ``task`` the arguments of ``Task``. ``features`` is the front end's output
    size. ``members`` is 1 after weight averaging, or else the shard count.
    """

    kind = "sisa"
    protects_audio = False

    def __init__(
        self,
        front_end: dict[str, Any],
        head: dict[str, Any],
        features: int,
        members: int,
        task: dict[str, Any],
    ) -> None:
        super().__init__()
        self.task = Task(**task)
        self.features = features
        self.front_end = load_front_end(front_end)
        self.members = nn.ModuleList(
            NormalizedHead(head, features, self.task.output_count)
            for _ in range(members)
        )
        self.config = {
            "front_end": self.front_end.config,
            "head": head,
            "features": features,
            "members": members,
            "task": self.task.config,
        }

    def classify_path(
        self, path: Pathlike, selection: Selection, open_source: SourceOpener
    ) -> Result:
        """Classify the file at ``path``, which need not be audio."""
        if self.front_end.reads_payloads or self.front_end.reads_audio:
            return super().classify_path(path, selection, open_source)
        rows = self.front_end.extract_file(
            path, selection.segments, selection.channel
        )
        return self.attach_status(self._classify_rows(rows, path))

    def classify_audio(self, source: AudioSource) -> Result:
        """Classify the open recording ``source``."""
        return self._classify_rows(self.front_end.extract(source), source.name)

    def encode_audio(self, source: AudioSource) -> torch.Tensor:
        """Return ``source``'s standardised mean features; 0 for no speech."""
        rows = self.front_end.extract(source)
        mean, windows = compute_mean_features(rows, self.features, source.name)
        scores = self._first_member.inputs(mean.to(self.device))
        return scores if windows else torch.zeros_like(scores)

    def compute_outputs(self, vectors: torch.Tensor) -> torch.Tensor:
        """Return the outputs for ``vectors`` from ``encode_audio``."""
        rows = self._first_member.inputs.inverse_transform(vectors)
        outputs = torch.stack([member(rows) for member in self.members], dim=1)
        return torch.stack([self._aggregate_outputs(row) for row in outputs])

    def classify_features(self, rows: torch.Tensor) -> Result:
        """Classify a recording from its [windows, features] ``rows``."""
        return self._classify_rows(rows, "features")

    def get_affine_map(self) -> tuple[torch.Tensor, torch.Tensor]:
        """Return a linear head's weight and bias, or raise ``ModelError``."""
        if type(self._first_member.head).forward is not nn.Linear.forward:
            raise ModelError(
                f"the {self.config['head']['name']} head is not linear; train "
                "with --head ridge or svm"
            )
        if self.task.labels and len(self.members) > 1:
            raise ModelError(
                "a vote is not linear; train with --aggregation average"
            )
        return self._compute_affine_coefficients(
            lambda row: torch.cat([m(row) for m in self.members]).mean(0),
            self.features,
        )

    @property
    def _first_member(self) -> NormalizedHead:
        return cast(NormalizedHead, self.members[0])

    @torch.no_grad()
    def _classify_rows(
        self, rows: Iterable[torch.Tensor], source_name: object
    ) -> Result:
        mean, windows = compute_mean_features(rows, self.features, source_name)
        batch = mean.to(self.device)[None]
        outputs = torch.cat([member(batch) for member in self.members])
        outputs = self._aggregate_outputs(outputs)
        is_protected = self.front_end.reads_payloads
        return self.task.create_result(outputs, windows, is_protected)

    def _aggregate_outputs(self, outputs: torch.Tensor) -> torch.Tensor:
        """Reduce [members, outputs] by majority vote, or by the mean."""
        if len(outputs) == 1 or not self.task.labels:
            return outputs.mean(0)
        votes = F.one_hot(outputs.argmax(1), self.task.output_count).sum(0)
        # The mean probability is below 1, so it only breaks ties.
        return (votes + outputs.softmax(1).mean(0)).log()
