"""Compute training examples from recordings, and sample batches of them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from scipy.signal import resample_poly
from torch.utils.data import Dataset

from speechbrain_privacy.anonymization import pitch, vocoder
from speechbrain_privacy.anonymization.chunks import split_at_pauses
from speechbrain_privacy.anonymization.network import FRAMES_PER_FEATURE
from speechbrain_privacy.anonymization.synthesizer import (
    FEATURE_SAMPLES,
    ContentEncoder,
)
from speechbrain_privacy.anonymization.vocoder import VocoderParameters
from speechbrain_privacy.corpora.recordings import Recording

_MIN_SAMPLES = 25 * FEATURE_SAMPLES


class Example(NamedTuple):
    """The inputs and targets of one chunk of speech, or of a batch of crops."""

    features: torch.Tensor
    """Content features, less their mean."""
    voice_index: torch.Tensor
    label_index: torch.Tensor
    envelope: torch.Tensor
    log_pitch: torch.Tensor
    voicing: torch.Tensor

    @property
    def targets(self) -> VocoderParameters:
        """The vocoder parameters that were measured."""
        return VocoderParameters(self.envelope, self.log_pitch, self.voicing)


def create_examples(
    recording: Recording,
    voice_index: int,
    label_index: int,
    encoder: ContentEncoder,
    speeds: Sequence[int],
    augmenter: Any,
) -> list[Example]:
    """Return an example for each chunk of ``recording``, with pitch in Hz.

    The encoder's input has a random channel and one of ``speeds``, but the
    targets have neither, so the network learns to ignore the source's voice.
    """
    examples = []
    for chunk in split_at_pauses(recording.open_audio().read_clear_blocks()):
        chunk = chunk[: len(chunk) // FEATURE_SAMPLES * FEATURE_SAMPLES]
        if len(chunk) < _MIN_SAMPLES or not chunk.std():
            continue
        samples = torch.from_numpy(chunk / chunk.std())
        log_hz, is_voiced = pitch.track_pitch(samples)
        envelope = vocoder.compute_envelope(samples, log_hz.exp())
        speed = speeds[int(torch.randint(len(speeds), ()))]
        source = torch.from_numpy(resample_poly(chunk, 100, speed))[None]
        source = augmenter(source) if augmenter else source
        features = encoder.extract_features(source[0]).cpu()
        features = F.interpolate(
            features.T[None], len(chunk) // FEATURE_SAMPLES, mode="linear"
        )[0].T
        examples.append(
            Example(
                (features - features.mean(0)).half().contiguous(),
                torch.tensor(voice_index),
                torch.tensor(label_index),
                envelope.half(),
                log_hz,
                is_voiced,
            )
        )
    return examples


def compute_median_pitch(examples: Sequence[Example]) -> dict[int, float]:
    """Return each voice's median ``log_pitch``, by its index."""
    tracks: dict[int, list[torch.Tensor]] = {}
    for example in examples:
        # Without a voiced frame, the track is constant.
        mask = example.voicing | ~example.voicing.any()
        track = example.log_pitch[mask]
        tracks.setdefault(int(example.voice_index), []).append(track)
    return {i: float(torch.cat(rows).median()) for i, rows in tracks.items()}


class CropDataset(Dataset):
    """An epoch of ``size`` random crops, with pitch relative to the voice's.

    ``weights`` has the relative probability of each of ``examples``. With
    ``is_centered``, a crop surrounds a voiced frame.
    """

    def __init__(
        self,
        examples: Sequence[Example],
        weights: torch.Tensor,
        frame_count: int,
        size: int,
        is_centered: bool = False,
    ) -> None:
        self.examples, self.weights, self.size = examples, weights, size
        self.frame_count, self.is_centered = frame_count, is_centered
        self.medians = compute_median_pitch(examples)

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: int) -> Example:
        example = self.examples[int(torch.multinomial(self.weights, 1))]
        length = len(example.features)
        weights = example.voicing[::FRAMES_PER_FEATURE] * self.is_centered
        center = int(torch.multinomial(weights + 1e-6, 1))
        start = min(center - self.frame_count // 2, length - self.frame_count)
        indices = (max(start, 0) + torch.arange(self.frame_count)) % length
        envelope, log_hz, voicing = (
            track.unflatten(0, (length, -1))[indices].flatten(0, 1).float()
            for track in example.targets
        )
        return example._replace(
            features=example.features[indices].float(),
            envelope=envelope,
            log_pitch=log_hz - self.medians[int(example.voice_index)],
            voicing=voicing,
        )
