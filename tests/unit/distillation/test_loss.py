"""The distillation loss and its projection."""

import torch
import torch.nn.functional as F

from speechbrain_privacy.distillation.loss import DistillationLoss


def test_fit_projection_recovers_linear_map():
    torch.manual_seed(0)
    inputs = 5 + torch.randn(32, 10, 3) * torch.tensor([0.1, 1, 10])
    targets = 7 + (inputs - 5) @ torch.tensor([[10, 0], [1, 1], [0, -0.1]])
    loss = DistillationLoss(3, 2, 2, frame_weight=1, label_weight=1)
    loss.fit_projection([inputs], [targets])
    exported = F.linear(inputs, *loss.export_projection())
    assert (exported - targets).norm() < 0.15 * (targets - 7).norm()
    projected = loss.theirs.inverse_transform(loss.project_frames(inputs))
    assert torch.allclose(exported, projected, atol=1e-3)


def test_loss_is_higher_along_direction_that_separates_labels():
    torch.manual_seed(0)
    loss = DistillationLoss(4, 4, 2, frame_weight=0, label_weight=1)
    labels = torch.arange(64) % 2
    weights = torch.ones(64, 1)
    label_axis, other_axis = torch.eye(4)[:2]
    targets = torch.randn(64, 1, 4) + 4 * labels[:, None, None] * label_axis
    loss.fit_projection([targets], [targets])
    exact_predictions = loss.theirs(targets)
    for _ in range(50):
        loss(exact_predictions, targets, weights, labels)
    label_loss = loss(exact_predictions + label_axis, targets, weights, labels)
    other_loss = loss(exact_predictions + other_axis, targets, weights, labels)
    assert label_loss > 3 * other_loss
