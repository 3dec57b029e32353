"""One of each part, as a user would write them."""

import os
from pathlib import Path

import torch

from speechbrain_privacy.features.front_end import FrontEnd
from speechbrain_privacy.learning.randomness import system_uniform
from speechbrain_privacy.sisa.slices import SlicePhase
from speechbrain_privacy.taac.dfsd import DFSD
from speechbrain_privacy.taac.losses import Loss
from speechbrain_privacy.taac.noise import Noise
from speechbrain_privacy.taac.phases import DecompositionPhase
from speechbrain_privacy.taac.vpm import VPM


class Bands(FrontEnd):
    def __init__(self, size=256):
        super().__init__()
        self.size = size

    def forward(self, window):
        frames = window.unfold(0, self.size, self.size)
        return torch.fft.rfft(frames).abs().square().mean(0).add(1e-6).log()


class Head(torch.nn.Sequential):
    def __init__(self, features, outputs, activation=torch.nn.ReLU):
        layers = torch.nn.Linear(features, 8), torch.nn.Linear(8, outputs)
        super().__init__(layers[0], activation(), torch.nn.Dropout(), layers[1])


class OwnVPM(VPM):
    def make_head(self):
        return Head(self.width + self.rest + 1, self.outputs)


class Squashed(DFSD):
    def split(self, features):
        code, rest = super().split(features)
        return code.tanh(), rest


class Uniform(Noise):
    def __init__(self, reach=0.5):
        super().__init__()
        self.reach = reach

    def size(self, rows, strength):
        return self.reach

    def forward(self, codes, strength):
        offset = self.reach * (2 * system_uniform(1, codes.shape[1]) - 1)
        return codes.mean(0) + offset

    def simulate(self, codes, random):
        offsets = self.reach * (2 * random.uniform(*codes.shape) - 1)
        return codes + offsets, codes.new_full((len(codes), 1), self.reach)


class Sparse(Loss):
    def forward(self, step):
        return self.weight * step.rest.abs().mean()


class Jittered(DecompositionPhase):
    def compute_forward(self, batch, stage):
        noise = (
            self.hparams.jitter
            * self.hparams.twice
            * torch.randn_like(batch.features)
        )
        batch = batch._replace(features=batch.features + noise)
        return super().compute_forward(batch, stage)


class RunningMean:
    def __init__(self, file):
        self.mean = float(Path(os.fspath(file)).read_text())

    def __call__(self, rows):
        self.mean = 0.99 * self.mean + 0.01 * rows.mean()
        return rows - self.mean


class Rooted(SlicePhase):
    def compute_forward(self, batch, stage):
        return super().compute_forward([self.hparams.norm(batch[0])], stage)

    def compute_objectives(self, outputs, batch, stage):
        return super().compute_objectives(outputs, batch, stage).sqrt()


class SignSGD(torch.optim.SGD):
    def step(self):
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.grad is not None:
                    parameter.grad.sign_()
        super().step()
