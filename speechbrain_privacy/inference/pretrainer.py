"""Load a bundle through SpeechBrain's own ``EncoderClassifier``."""

import math
from typing import Any

import torch
from speechbrain.dataio.encoder import CategoricalEncoder
from speechbrain.utils.fetching import FetchConfig
from torch import nn

from speechbrain_privacy.bundles import bundle
from speechbrain_privacy.bundles.stored_model import StoredModel
from speechbrain_privacy.formats.results import NO_SPEECH
from speechbrain_privacy.inference.batches import open_batch
from speechbrain_privacy.utils.files import Pathlike
from speechbrain_privacy.workspace import model_loading


class BundlePretrainer:
    """The ``pretrainer`` in a bundle's ``hyperparams.yaml``.

    Arguments
    ---------
    modules : nn.ModuleDict
        Receives the modules that ``EncoderClassifier`` calls.
    label_encoder : CategoricalEncoder
        Receives the labels, followed by ``no_speech``.
    trust_code, force : bool
        As for ``TAACClassifier.from_hparams``.
    """

    def __init__(
        self,
        modules: nn.ModuleDict,
        label_encoder: CategoricalEncoder,
        trust_code: bool = False,
        force: bool = False,
    ) -> None:
        self.modules, self.label_encoder = modules, label_encoder
        self.trust_code, self.force = trust_code, force

    def set_collect_in(self, path: Pathlike | None) -> None:
        """Ignore ``path``: a copy would outlive the model's unlearning."""

    def collect_files(
        self,
        default_source: Pathlike,
        local_strategy: Any = None,
        fetch_config: FetchConfig | None = None,
    ) -> None:
        """Read the bundle at ``default_source``."""
        revision = fetch_config.revision if fetch_config else None
        self._bundle = bundle.load_bundle(default_source, revision)

    def load_collected(self) -> None:
        """Build the model, and fill ``modules`` and ``label_encoder``."""
        model_class = model_loading.get_model_class(self._bundle)
        model = model_loading.restore_model(
            model_class, self._bundle, None, self.trust_code, self.force
        ).require_usable_model()
        labels = [*model.task.score_names, NO_SPEECH]
        self.label_encoder.update_from_iterable(labels)
        self.label_encoder.expect_len(len(labels))
        self.modules.update(
            {
                "compute_features": nn.Identity(),
                "mean_var_norm": _IdentityNormalizer(),
                "embedding_model": _Scorer(model),
                "classifier": nn.Identity(),
            }
        )


class _IdentityNormalizer(nn.Module):
    def forward(self, wavs: torch.Tensor, wav_lens: Any) -> torch.Tensor:
        return wavs


class _Scorer(nn.Module):
    """Maps waveforms to scores whose argmax is the label of ``model``."""

    def __init__(self, model: StoredModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, wavs: torch.Tensor, wav_lens: Any) -> torch.Tensor:
        model, task = self.model, self.model.task
        scores = torch.full(
            (len(wavs), task.output_count + 1), -math.inf, dtype=torch.float64
        )
        for row, source in zip(scores, open_batch(wavs, wav_lens), strict=True):
            result = model.attach_status(model.classify_audio(source))
            values = row.new_tensor(list(result.scores.values()))
            if len(task.labels) == 2:  # Move the threshold to 0.5.
                values *= row.new_tensor([task.threshold, 1 - task.threshold])
            if not result.windows:
                row[-1] = 0
            else:
                row[:-1] = (
                    (values / values.sum()).log() if task.labels else values
                )
        return scores.float().to(model.device).unsqueeze(1)
