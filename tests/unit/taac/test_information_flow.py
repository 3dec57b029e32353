"""Which inputs reach the head, and which gradients reach the code."""

import torch

from speechbrain_privacy.learning.task import Task
from speechbrain_privacy.taac.dfsd import DFSD
from speechbrain_privacy.taac.losses import SpeakerAdversary
from speechbrain_privacy.taac.vpm import VPM, HeadMode


def test_vpm_uses_residual_only_in_clear_mode():
    vpm = VPM(2, 3, 4, 8, 0.0)
    for parameter in vpm.parameters():
        torch.nn.init.normal_(parameter)
    code = torch.randn(1, 2)
    residuals = torch.randn(2, 1, 3)
    for mode in HeadMode:
        first, second = (vpm(mode, code, residual) for residual in residuals)
        assert torch.equal(first, second) == (mode is not HeadMode.CLEAR)


def test_speaker_adversary_reverses_gradient():
    adversary = SpeakerAdversary(DFSD(9, 0, 2, 0), Task(), 4, weight=0.5)
    gradients = []
    for weight in (0.5, -1):
        adversary.weight = weight
        code = torch.ones(1, 2, requires_grad=True)
        adversary.predict_speakers(code, torch.ones(1, 1)).sum().backward()
        gradients.append(code.grad)
    assert torch.allclose(gradients[0], -0.5 * gradients[1])
