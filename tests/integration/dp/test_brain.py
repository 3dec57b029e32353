"""Train a user's Brain with speaker-level differential privacy."""

from functools import partial

import pytest
import speechbrain as sb
import torch
from opacus.accountants import RDPAccountant
from speechbrain.dataio.dataset import DynamicItemDataset
from speechbrain.processing.features import InputNormalization
from speechbrain.utils.checkpoints import Checkpointer
from speechbrain.utils.epoch_loop import EpochCounter
from torch import nn

from speechbrain_privacy import PrivacyError, PrivateBrainMixin
from speechbrain_privacy.dp import brain as private_brain


class PlainBrain(sb.Brain):
    def compute_forward(self, batch, stage):
        return self.modules.model(batch.x.data)

    def compute_objectives(self, predictions, batch, stage):
        return nn.functional.cross_entropy(predictions, batch.y)

    def on_stage_end(self, stage, stage_loss, epoch=None):
        if self.checkpointer and stage == sb.Stage.TRAIN:
            self.checkpointer.save_checkpoint({"epoch": epoch})
            if epoch == self.hparams.interrupted_epoch:
                raise KeyboardInterrupt


class PrivateBrain(PrivateBrainMixin, PlainBrain):
    pass


class RunningSum(nn.Module):
    def __init__(self, tensor_class):
        super().__init__()
        self.total = tensor_class(torch.zeros(()))

    def forward(self, rows):
        self.total.data += rows.detach().sum()
        return rows


def create_dataset(speaker_count=20, outlier_scale=None):
    generator = torch.Generator().manual_seed(0)
    rows = {
        f"{speaker}-{index}": {
            "speaker": f"s{speaker}",
            "x": torch.randn(4, generator=generator) + 3 * (index % 2) - 1.5,
            "y": index % 2,
        }
        for speaker in range(speaker_count)
        for index in range(4)
    }
    for index in range(50 if outlier_scale else 0):
        x = outlier_scale * torch.ones(4)
        rows[f"outlier-{index}"] = {"speaker": "z", "x": x, "y": index % 2}
    return DynamicItemDataset(rows, output_keys=["x", "y"])


def create_brain(directory=None, layers=(), interrupted_epoch=None, **privacy):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 8), *layers, nn.Tanh(), nn.Linear(8, 2))
    counter = EpochCounter(privacy.pop("epochs", 4))
    hparams = {
        "privacy": {"epsilon": 4, "sample_rate": 0.5} | privacy,
        "counter": counter,
        "interrupted_epoch": interrupted_epoch,
    }
    recoverables = {"model": model, "counter": counter}
    return PrivateBrain(
        {"model": model},
        partial(torch.optim.SGD, lr=0.01),
        hparams,
        {"device": "cpu", "noprogressbar": True},
        directory and Checkpointer(directory, recoverables),
    )


def fit_brain(brain, dataset, valid_set=None):
    options = {"batch_size": 64}
    brain.fit(brain.hparams.counter, dataset, valid_set, None, options)
    return nn.utils.parameters_to_vector(brain.modules.parameters()).detach()


def test_epsilon_matches_opacus_accountant():
    brain = create_brain()
    fit_brain(brain, create_dataset())
    accountant = RDPAccountant()
    for _ in range(brain.optimizer_step):
        accountant.step(
            noise_multiplier=brain.noise_multiplier, sample_rate=0.5
        )
    assert brain.optimizer_step == 8
    assert accountant.get_epsilon(1e-5) <= brain.get_epsilon() <= 4
    assert brain.get_epsilon() == pytest.approx(
        accountant.get_epsilon(1e-5), 0.01
    )
    assert brain.get_epsilon() > 3.95


@pytest.mark.parametrize("scale", [0.5, 1e6, float("inf")])
def test_one_speaker_changes_a_step_by_at_most_the_clip_norm(
    scale, monkeypatch
):
    monkeypatch.setattr(
        private_brain, "sample_gaussian_noise", lambda *s: torch.zeros(s)
    )
    without_outlier, with_outlier = (
        fit_brain(
            create_brain(sample_rate=1, epochs=1, clip_norm=0.01),
            create_dataset(outlier_scale=outlier_scale),
        )
        for outlier_scale in (None, scale)
    )
    influence = (with_outlier - without_outlier).norm() / 0.01  # The rate.
    expected = 0 if scale == float("inf") else 0.01
    assert influence == pytest.approx(expected, abs=1e-4)


def test_noise_has_the_accounted_scale_and_ignores_the_seed():
    layers = nn.Linear(8, 500), nn.Linear(500, 8)
    steps = []
    for _ in range(2):
        brain = create_brain(None, layers, sample_rate=1, epochs=1, clip_norm=2)
        before = nn.utils.parameters_to_vector(brain.modules.parameters())
        steps.append(fit_brain(brain, create_dataset(1)) - before.detach())
    expected = 0.01 * 2 * brain.noise_multiplier
    assert steps[0].std() == pytest.approx(expected, rel=0.05)
    assert torch.corrcoef(torch.stack(steps))[0, 1].abs() < 0.06


def test_private_brain_learns_with_many_speakers():
    brain, dataset = create_brain(epochs=2), create_dataset(200)
    fit_brain(brain, dataset)
    rows = list(dataset.data.values())
    outputs = brain.modules.model(torch.stack([row["x"] for row in rows]))
    is_correct = outputs.argmax(1) == torch.tensor([row["y"] for row in rows])
    assert is_correct.float().mean() > 0.9


def test_fit_steps_optimizer_that_is_only_an_attribute():
    def init_optimizers():
        first, _, last = brain.modules.model
        brain.encoder_optimizer = torch.optim.SGD(first.parameters(), 0.01)
        brain.optimizer = torch.optim.SGD(last.parameters(), 0.01)

    brain = create_brain(epochs=1)
    brain.init_optimizers = init_optimizers
    before = nn.utils.parameters_to_vector(brain.modules.parameters()).detach()
    assert (fit_brain(brain, create_dataset()) != before).all()


def test_budget_survives_resuming_and_checkpoint_selection(tmp_path):
    dataset = create_dataset()
    with pytest.raises(KeyboardInterrupt):
        fit_brain(create_brain(tmp_path, interrupted_epoch=2), dataset)
    brain = create_brain(tmp_path)
    assert 0 < brain.get_epsilon() < 3.5
    fit_brain(brain, dataset)
    assert brain.privacy_budget.step_count == 8
    brain = create_brain(tmp_path)
    brain.evaluate(dataset, min_key="epoch")
    assert brain.get_epsilon() > 3.95
    with pytest.raises(PrivacyError, match="would spend epsilon"):
        fit_brain(create_brain(tmp_path, epochs=8), dataset)


@pytest.mark.parametrize(
    "layer, message",
    [
        (nn.BatchNorm1d(8, affine=False), r"modules.model.1 \(BatchNorm1d\)"),
        (InputNormalization(), r"modules.model.1 \(InputNormalization\)"),
        (RunningSum(nn.Buffer), "modules.model.1.total changed"),
        (RunningSum(nn.Parameter), "modules.model.1.total changed"),
    ],
)
def test_fit_rejects_layer_that_mixes_samples(layer, message):
    with pytest.raises(PrivacyError, match=message):
        fit_brain(create_brain(layers=[layer]), create_dataset())


def test_fit_rejects_configuration_outside_the_guarantee(tmp_path):
    dataset = create_dataset()
    with pytest.raises(PrivacyError, match="also in valid_set"):
        fit_brain(create_brain(), dataset, dataset)
    with pytest.raises(PrivacyError, match="requires a DynamicItemDataset"):
        fit_brain(create_brain(), torch.utils.data.DataLoader(dataset))
    with pytest.raises(PrivacyError, match="privacy.speaker_key"):
        fit_brain(create_brain(speaker_key="spk_id"), dataset)
    Checkpointer(tmp_path, {"model": nn.Linear(1, 1)}).save_checkpoint()
    with pytest.raises(PrivacyError, match="without differential privacy"):
        create_brain(tmp_path)
    with pytest.raises(TypeError, match="first base class"):
        type("Reversed", (PlainBrain, PrivateBrainMixin), {})
