"""Resynthesize a stream of speech in a random voice for each speaker."""

import secrets
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
import torch.nn.functional as F

from speechbrain_privacy.anonymization import prosody, synthesizer, vocoder
from speechbrain_privacy.anonymization.chunks import (
    assign_frames,
    split_at_pauses,
)
from speechbrain_privacy.anonymization.network import FRAMES_PER_FEATURE
from speechbrain_privacy.anonymization.pitch import HOP_SAMPLES, track_pitch
from speechbrain_privacy.anonymization.synthesizer import FEATURE_SAMPLES
from speechbrain_privacy.anonymization.vocoder import VocoderParameters
from speechbrain_privacy.anonymization.voices import Voice, sample_voices
from speechbrain_privacy.audio.segments import Segments
from speechbrain_privacy.utils.files import Pathlike

_OUTPUT_GAIN = 0.06
_CODE_EXPONENT = 3  # Training uses one-hot codes, and noisy scores are flatter.
_MIN_CHUNK_SAMPLES = 2 * FEATURE_SAMPLES


@dataclass
class _RunningMean:
    total: torch.Tensor | float = 0.0
    count: int = 0

    def add_rows(self, rows: torch.Tensor) -> torch.Tensor:
        """Add ``rows``, and return the mean of all rows so far."""
        self.total = self.total + rows.sum(0)
        self.count += len(rows)
        return self.total / max(self.count, 1)


@dataclass
class _Speaker:
    """A speaker's new voice, and the source's means, which are subtracted."""

    voice: Voice
    task_code: torch.Tensor
    features: _RunningMean = field(default_factory=_RunningMean)
    log_hz: _RunningMean = field(default_factory=_RunningMean)


class VoiceConverter:
    """Runs the synthesizer at ``source``; by default, the shipped one."""

    def __init__(
        self, source: Pathlike | None = None, device: str = "cpu"
    ) -> None:
        self.config, self.network, self.identifier = (
            synthesizer.load_synthesizer(
                source or synthesizer.SHIPPED_DIRECTORY
            )
        )
        self.network.to(device)
        self.task_model = self.config.task_model
        self.labels = self.config.labels
        self.content_encoder = synthesizer.ContentEncoder(
            self.config.content_encoder, self.config.content_layer, device
        )

    def convert_blocks(
        self,
        blocks: Iterable[np.ndarray],
        turns: Sequence[Segments],
        task_codes: np.ndarray,
        strength: float,
    ) -> Iterator[np.ndarray]:
        """Yield as many samples as ``blocks`` has, silent outside ``turns``.

        ``turns`` has the segments of each speaker, and ``task_codes`` their
        [speakers, labels] probabilities.
        """
        voices = sample_voices(len(turns), self.config.reference_hz)
        codes = torch.tensor(task_codes).float() ** _CODE_EXPONENT
        speakers = [
            _Speaker(voice, code / code.sum())
            for voice, code in zip(voices, codes, strict=True)
        ]
        offset = 0
        for chunk in split_at_pauses(blocks):
            length = max(len(chunk), _MIN_CHUNK_SAMPLES)
            length += -length % FEATURE_SAMPLES
            indices = assign_frames(turns, offset, length // FEATURE_SAMPLES)
            offset += len(chunk)
            if (indices < 0).all():
                yield np.zeros_like(chunk)
                continue
            samples = torch.from_numpy(np.pad(chunk, (0, length - len(chunk))))
            converted = self._convert_chunk(
                samples, indices, speakers, strength
            )
            yield converted[: len(chunk)].numpy()

    @torch.inference_mode()
    @torch.autocast("cpu", enabled=False)
    def _convert_chunk(
        self,
        samples: torch.Tensor,
        speaker_indices: torch.Tensor,
        speakers: Sequence[_Speaker],
        strength: float,
    ) -> torch.Tensor:
        """Synthesize ``samples``, given the speaker of each feature frame."""
        features = self.content_encoder.extract_features(samples)
        frame_count = FRAMES_PER_FEATURE * len(features)
        tracks = torch.zeros(frame_count, vocoder.BAND_COUNT + 2)
        for index in speaker_indices[speaker_indices >= 0].unique():
            mask = speaker_indices == index
            parameters = self._predict_parameters(
                samples, features, mask, speakers[index], strength
            )
            # Frames without a speaker are silenced, but need valid values.
            rows = (mask | (speaker_indices < 0)).repeat_interleave(
                FRAMES_PER_FEATURE
            )
            tracks[rows] = torch.column_stack(parameters)[rows]
        is_speech = (speaker_indices >= 0).repeat_interleave(FRAMES_PER_FEATURE)
        positions = prosody.sample_time_warp(frame_count, strength)
        warped = vocoder.interpolate_columns(
            torch.column_stack([tracks, is_speech]).T, positions[None]
        )
        log_hz, voicing, gains = warped[vocoder.BAND_COUNT :]
        output = vocoder.synthesize_speech(
            VocoderParameters(warped[: vocoder.BAND_COUNT].T, log_hz, voicing),
            torch.Generator().manual_seed(secrets.randbits(63)),
        )
        gains = F.interpolate(
            gains[None, None], scale_factor=HOP_SAMPLES, mode="linear"
        )
        return (_OUTPUT_GAIN * gains.flatten() * output).tanh()

    def _predict_parameters(
        self,
        samples: torch.Tensor,
        features: torch.Tensor,
        mask: torch.Tensor,
        speaker: _Speaker,
        strength: float,
    ) -> VocoderParameters:
        """Predict a chunk for ``speaker``, whose frames are ``mask``."""
        voice = speaker.voice
        features = features - speaker.features.add_rows(features[mask])
        inputs = features, voice.reference_weights, speaker.task_code
        outputs = self.network(*(row[None].to(features) for row in inputs))
        envelope, log_pitch, voicing = (batch[0].cpu() for batch in outputs)
        pitch = track_pitch(samples * mask.repeat_interleave(FEATURE_SAMPLES))
        mean = speaker.log_hz.add_rows(pitch.log_hz[pitch.is_voiced])
        log_pitch = prosody.blend_pitch(
            log_pitch, pitch.log_hz - mean, pitch.is_voiced, strength
        )
        return voice.transform_parameters(
            VocoderParameters(envelope, log_pitch, voicing)
        )
