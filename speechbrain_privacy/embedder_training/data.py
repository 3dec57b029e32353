"""Load each training speaker's speech, and sample augmented crops of it."""

from collections import deque
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy.signal import resample_poly
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

from speechbrain_privacy.audio.augmentation import AugmenterFactory
from speechbrain_privacy.audio.speech_runs import iterate_speech_runs
from speechbrain_privacy.corpora.recordings import Corpus, Recording
from speechbrain_privacy.utils.errors import CorpusError

_SAMPLING_EXPONENT = 0.6  # Of a speaker's duration, for their probability.
_BUFFER_SIZE, _REUSE_COUNT = 4096, 3
_EXCERPT_RATIO = 1.25  # The length of a buffered excerpt, relative to a crop.
_CROSSTALK_PROBABILITY, _CROSSTALK_RANGE_DB = 0.2, (-30, -12)


def read_speaker_speech(
    corpora: Mapping[str, Corpus], detector: str, worker_count: int, quiet: bool
) -> list[np.ndarray]:
    """Return the concatenated speech of each training speaker."""
    groups: Any = [
        recordings
        for corpus in corpora.values()
        for recordings in corpus.group_by_speaker().values()
        if recordings[0].split == "train"
    ]
    # With no batch size, collate_fn maps each item, in a worker process.
    loader = DataLoader(
        groups,
        batch_size=None,
        num_workers=worker_count,
        collate_fn=partial(_read_speech, detector=detector),
    )
    progress = tqdm(loader, "Reading", unit="speaker", disable=quiet)
    speech = [samples for samples in progress if len(samples)]
    if len(speech) < 2:
        raise CorpusError("training needs speech from at least 2 speakers")
    return speech


def _read_speech(recordings: Sequence[Recording], detector: str) -> np.ndarray:
    runs = [np.empty(0, np.float16)]
    for recording in recordings:
        source = recording.open_audio()
        for section in iterate_speech_runs(
            source.read_clear_blocks(), detector
        ):
            peak = max(np.abs(run.samples).max() for run in section)
            runs += [(run.samples / peak).astype(np.float16) for run in section]
    return np.concatenate(runs)


class SpeakerCropDataset(Dataset):
    """An epoch of ``size`` random crops, each with its class index.

    A class is a speaker at one of ``speeds``, in percent: a change of speed
    shifts pitch and formants, and so gives a new voice. Channel simulation is
    slow, so its results stay in a replay buffer, and are cropped several times.
    """

    def __init__(
        self,
        speech: Sequence[np.ndarray],
        speeds: Sequence[int],
        crop_samples: int,
        create_augmenter: AugmenterFactory | None,
        size: int,
    ) -> None:
        self.speech, self.speeds = speech, speeds
        self.crop_samples, self.size = crop_samples, size
        self.augmenter = create_augmenter() if create_augmenter else None
        lengths = torch.tensor([float(len(samples)) for samples in speech])
        self.speaker_weights = lengths**_SAMPLING_EXPONENT
        self.class_count = len(speech) * len(speeds)
        self.buffer: deque[tuple[torch.Tensor, int]] = deque(
            maxlen=min(size, _BUFFER_SIZE)
        )

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        if index % _REUSE_COUNT == 0:
            self.buffer.append(self._create_excerpt())
        while len(self.buffer) < min(self.size, _BUFFER_SIZE) / 2:
            self.buffer.append(self._create_excerpt())
        crop, class_index = self._sample_crop()
        if torch.rand(()) < _CROSSTALK_PROBABILITY:
            gain_db = torch.empty(()).uniform_(*_CROSSTALK_RANGE_DB)
            crop = crop + self._sample_crop()[0] * 10 ** (gain_db / 20)
        return crop, class_index

    def _sample_crop(self) -> tuple[torch.Tensor, int]:
        excerpt, class_index = self.buffer[_sample_index(len(self.buffer))]
        start = _sample_index(len(excerpt) - self.crop_samples + 1)
        return excerpt[start : start + self.crop_samples], class_index

    def _create_excerpt(self) -> tuple[torch.Tensor, int]:
        speaker_index = int(torch.multinomial(self.speaker_weights, 1))
        speed_index = _sample_index(len(self.speeds))
        speech, speed = self.speech[speaker_index], self.speeds[speed_index]
        length = round(self.crop_samples * _EXCERPT_RATIO * speed / 100)
        indices = (_sample_index(len(speech)) + np.arange(length)) % len(speech)
        samples = resample_poly(speech[indices].astype(np.float32), 100, speed)
        excerpt = torch.from_numpy(samples)
        if self.augmenter:
            excerpt = self.augmenter(excerpt[None])[0]
        return excerpt, speaker_index * len(self.speeds) + speed_index


def _sample_index(count: int) -> int:
    return int(torch.randint(count, ()))
