"""The dataset and the replay buffer."""

import torch
from torch.utils.data import default_collate

from speechbrain_privacy.audio.synthesis import synthesize_speech
from speechbrain_privacy.distillation.data import (
    AugmentedWindowDataset,
    LabeledWindow,
    ReplayBuffer,
)


def test_only_student_input_is_augmented():
    def replace_with_noise(audio):
        return torch.randn_like(audio)

    torch.manual_seed(0)
    windows = [[LabeledWindow(synthesize_speech(2), "calm")]]
    dataset = AugmentedWindowDataset(
        windows, lambda: replace_with_noise, mel_bins=80, size=8, copy_count=2
    )
    buffer = ReplayBuffer(size=8, copy_count=2, mel_bins=80, device="cpu")
    buffer.add_batch(*default_collate([dataset[index] for index in range(8)]))
    clean, degraded, _ = buffer.sample_batch(size=16, stride=8)
    # The level of speech varies over time, and that of noise does not.
    assert clean.mean(2).std(1).min() > 3 * degraded.mean(3).std(2).min()
