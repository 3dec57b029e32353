#!/usr/bin/env python3
"""Train an x-vector classifier from which a speaker can be unlearned.

To run this recipe:
> python train.py hparams.yaml --data_folder study.csv --output_folder mine

Authors
 * The speechbrain-privacy maintainers
"""

import sys
from functools import partial
from typing import Any

import numpy as np
import speechbrain as sb
import torch
from hyperpyyaml import load_hyperpyyaml
from template_prepare import prepare_study

from speechbrain_privacy import fit_sharded
from speechbrain_privacy.formats.audio_source import open_audio

SAMPLE_RATE = 16000
SPLITS = ("train", "valid", "test")


class ClassifierBrain(sb.Brain):
    """Classifies waveforms from an embedding of their features."""

    def compute_forward(self, batch: Any, stage: sb.Stage) -> torch.Tensor:
        """Return [batch, 1, classes] log-probabilities."""
        wavs, lengths = batch.to(self.device).sig
        features = self.modules.compute_features(wavs)
        features = self.modules.mean_var_norm(features, lengths)
        embeddings = self.modules.embedding_model(features, lengths)
        return self.modules.classifier(embeddings)

    def compute_objectives(
        self, predictions: torch.Tensor, batch: Any, stage: sb.Stage
    ) -> torch.Tensor:
        """Return the cross-entropy, and count errors outside training."""
        targets, _ = batch.label_encoded
        if stage != sb.Stage.TRAIN:
            self.error_metrics.append(batch.id, predictions, targets)
        return sb.nnet.losses.nll_loss(predictions, targets)

    def on_stage_start(self, stage: sb.Stage, epoch: int | None = None) -> None:
        """Reset the error counts."""
        self.error_metrics = self.hparams.error_stats()

    def on_stage_end(
        self, stage: sb.Stage, stage_loss: float, epoch: int | None = None
    ) -> None:
        """Log the stage. After validation, anneal the rate and save."""
        if stage == sb.Stage.TRAIN:
            self.train_loss = stage_loss
            return
        error_rate = self.error_metrics.summarize("average")
        stats = {"loss": stage_loss, "error": error_rate}
        if stage == sb.Stage.TEST:
            self.hparams.train_logger.log_stats({}, test_stats=stats)
            return
        old_rate, new_rate = self.hparams.lr_annealing(epoch)
        sb.nnet.schedulers.update_learning_rate(self.optimizer, new_rate)
        self.hparams.train_logger.log_stats(
            {"epoch": epoch, "lr": old_rate}, {"loss": self.train_loss}, stats
        )
        self.checkpointer.save_and_keep_only(meta=stats)


def load_signal(
    wav: str,
    segments: Any,
    channel: int | None,
    seconds: float,
    is_random: bool,
) -> torch.Tensor:
    """Return up to ``seconds`` of a recording: a random crop, or the start."""
    blocks = open_audio(wav, segments, channel).read_clear_blocks()
    samples = np.concatenate([np.empty(0, np.float32), *blocks])
    length = int(seconds * SAMPLE_RATE)
    max_start = max(len(samples) - length, 0) if is_random else 0
    start = int(torch.randint(max_start + 1, ()))
    crop = torch.tensor(samples[start : start + length])
    # The convolutions need a minimum length.
    return torch.nn.functional.pad(crop, (0, max(SAMPLE_RATE - len(crop), 0)))


def dataio_prep(hparams: dict[str, Any]) -> dict[str, Any]:
    """Return a dataset for each split, and add the classifier to the model."""
    label_encoder = sb.dataio.encoder.CategoricalEncoder()

    @sb.utils.data_pipeline.takes("label")
    @sb.utils.data_pipeline.provides("label_encoded")
    def encode_label(label: str) -> torch.Tensor:
        return label_encoder.encode_label_torch(label)

    datasets = {}
    for split in SPLITS:
        dataset = sb.dataio.dataset.DynamicItemDataset.from_json(
            hparams[f"{split}_annotation"], dynamic_items=[encode_label]
        )
        is_training = split == "train"
        seconds = hparams["crop_seconds" if is_training else "max_seconds"]
        dataset.add_dynamic_item(
            partial(load_signal, seconds=seconds, is_random=is_training),
            takes=["wav", "segments", "channel"],
            provides="sig",
        )
        dataset.set_output_keys(["id", "sig", "label_encoded"])
        datasets[split] = dataset
    labels = [row["label"] for row in datasets["train"].data.values()]
    label_encoder.load_or_create(
        hparams["label_encoder_file"], from_iterables=[labels]
    )
    label_encoder.expect_len(len(label_encoder))
    # The table determines the class count, so the YAML cannot build this.
    classifier = hparams["classifier"](out_neurons=len(label_encoder))
    hparams["modules"]["classifier"] = classifier
    hparams["checkpointer"].add_recoverable("classifier", classifier)
    return datasets


if __name__ == "__main__":
    hparams_file, run_opts, overrides = sb.parse_arguments(sys.argv[1:])
    sb.utils.distributed.ddp_init_group(run_opts)
    with open(hparams_file, encoding="utf-8") as stream:
        hparams = load_hyperpyyaml(stream, overrides)
    sb.create_experiment_directory(
        hparams["output_folder"], hparams_file, overrides, save_env_desc=False
    )
    manifest_paths = {s: hparams[f"{s}_annotation"] for s in SPLITS}
    sb.utils.distributed.run_on_main(
        prepare_study,
        [hparams["data_folder"], manifest_paths],
        {key: hparams[key] for key in ("fold", "interviewer", "all_speakers")},
    )
    brain, datasets = fit_sharded(
        ClassifierBrain, dataio_prep, hparams_file, overrides, run_opts
    )
    brain.evaluate(
        datasets["test"], test_loader_kwargs=hparams["test_dataloader_opts"]
    )
