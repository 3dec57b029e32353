"""A regression recipe with CSV manifests, a tuple of datasets and no audio."""

import speechbrain as sb
import torch

from speechbrain_privacy import fit_sharded


class Regressor(sb.Brain):
    def compute_forward(self, batch, stage):
        return self.modules.model(batch.features.data), None

    def compute_objectives(self, predictions, batch, stage):
        return (predictions[0] - batch.target.data).square().mean()


def parse_numbers(text):
    return torch.tensor([float(word) for word in text.split()])


def dataio_prep(hparams):
    items = [
        {"func": parse_numbers, "takes": "x", "provides": "features"},
        {"func": parse_numbers, "takes": "score", "provides": "target"},
    ]
    return tuple(
        sb.dataio.dataset.DynamicItemDataset.from_csv(
            hparams[key], {}, items, ["features", "target"]
        )
        for key in ("train_csv", "test_csv")
    )


if __name__ == "__main__":
    fit_sharded(Regressor, dataio_prep, "hparams.yaml", "", {"device": "cpu"})
