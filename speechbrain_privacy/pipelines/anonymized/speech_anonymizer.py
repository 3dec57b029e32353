"""Anonymize one recording: find its speakers, redact it, and convert it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from speechbrain_privacy.anonymization import converter, prosody, redaction
from speechbrain_privacy.anonymization.redact_list import RedactListSource
from speechbrain_privacy.anonymization.sample_spool import SampleSpool
from speechbrain_privacy.audio.samples import (
    SAMPLE_RATE,
    require_finite_samples,
)
from speechbrain_privacy.audio.segments import (
    Segments,
    mask_blocks,
    subtract_segments,
    validate_segment_bounds,
)
from speechbrain_privacy.diarization.participant import ParticipantFinder
from speechbrain_privacy.formats import noise_strength
from speechbrain_privacy.formats.audio_source import AudioSource
from speechbrain_privacy.formats.redactions import Redaction
from speechbrain_privacy.pipelines.options import ModelOptions
from speechbrain_privacy.utils.devices import choose_device
from speechbrain_privacy.utils.errors import AudioError, PrivacyError
from speechbrain_privacy.utils.files import Pathlike
from speechbrain_privacy.utils.hashing import compute_digest


class AnonymizedSpeech(NamedTuple):
    """The conversion of one recording, and what to remove from it."""

    converted: SampleSpool
    """Not for release: it contains the words that later passes found."""
    redactions: Sequence[Redaction]
    speaker_count: int

    def read_blocks(self) -> Iterator[np.ndarray]:
        """Yield the final float32 samples, as many as the source has."""
        return redaction.silence_blocks(self.converted, self.redactions)


class SpeechAnonymizer:
    """Replaces each voice with a random one, and removes identifying words.

    The arguments are those of ``Anonymizer``, and a speaker ``embedder``.
    """

    def __init__(
        self,
        strength: float = prosody.DEFAULT_STRENGTH,
        redact: bool = True,
        redact_list: RedactListSource = None,
        synthesizer: Pathlike | None = None,
        device: str | None = None,
        embedder: Pathlike | None = None,
    ) -> None:
        self.strength = validate_strength(strength)
        if redact_list is not None and not redact:
            raise PrivacyError("give --redact-list or --no-redact, not both")
        self.redactor = redaction.Redactor(redact_list) if redact else None
        device = choose_device(device)
        self.converter = converter.VoiceConverter(synthesizer, device)
        task_options = ModelOptions(self.converter.task_model, device)
        self._task_model = task_options.load_taac()
        self._finder = ParticipantFinder(None, embedder)

    @property
    def identifier(self) -> str:
        """A digest of the synthesizer, and of what is redacted."""
        redactor_id = self.redactor.identifier if self.redactor else None
        return compute_digest(self.converter.identifier, redactor_id)

    def anonymize_samples(
        self, samples: np.ndarray, is_single_speaker: bool = False
    ) -> np.ndarray:
        """Return 16 kHz ``samples`` anonymized, as float32 of equal length."""
        samples = require_finite_samples(samples, "samples").astype(np.float32)
        source = AudioSource(
            "samples", [samples], False, is_attributed=is_single_speaker
        )
        return np.concatenate(list(self.anonymize_source(source).read_blocks()))

    def anonymize_source(
        self, source: AudioSource, keep_other_speakers: bool = False
    ) -> AnonymizedSpeech:
        """Anonymize ``source.segments``, and silence the rest.

        They are diarized unless ``source.is_attributed``. In that case,
        ``keep_other_speakers`` diarizes and converts the rest too.
        """
        name, segments = source.name, source.segments
        keeps_rest = keep_other_speakers and source.is_attributed
        blocks = replace(source, segments=None).read_clear_blocks()
        spool = SampleSpool(
            blocks if keeps_rest else mask_blocks(blocks, segments)
        )
        if not (duration := spool.sample_count / SAMPLE_RATE):
            raise AudioError(f"{name}: has no samples to anonymize")
        validate_segment_bounds(segments or (), duration, name)
        source = replace(source, blocks=spool)
        turns = self._find_turns(source, 1 if source.is_attributed else None)
        if keeps_rest and segments:
            rest = subtract_segments([(0, duration)], segments)
            turns += self._find_turns(replace(source, segments=rest), None)
        findings = redaction.SourceFindings([])
        if self.redactor and turns:
            findings = self.redactor.inspect_source(spool, name)
        redactions = findings.redactions
        converted = SampleSpool(self._convert_turns(source, turns, redactions))
        if self.redactor and turns:
            redactions = self.redactor.inspect_output(converted, findings, name)
        return AnonymizedSpeech(converted, redactions, len(turns))

    def _find_turns(
        self, source: AudioSource, speaker_count: int | None
    ) -> list[Segments]:
        return list(self._finder.diarize_audio(source, speaker_count).turns)

    def _convert_turns(
        self,
        source: AudioSource,
        turns: Sequence[Segments],
        redactions: Sequence[Redaction],
    ) -> Iterator[np.ndarray]:
        """Yield the conversion of ``turns``, without ``redactions``."""
        silence = redaction.get_spans(redactions)
        turns = [subtract_segments(segments, silence) for segments in turns]
        if not (turns := [segments for segments in turns if segments]):
            return map(np.zeros_like, source.blocks)
        task_codes = np.array(
            [
                self._sample_task_code(replace(source, segments=segments))
                for segments in turns
            ],
            np.float32,
        )
        # The content encoder would spread a name to the frames around it.
        blocks = redaction.silence_blocks(source.blocks, redactions)
        return self.converter.convert_blocks(
            blocks, turns, task_codes, self.strength
        )

    def _sample_task_code(self, source: AudioSource) -> list[float]:
        """Return the scores that a protected file of ``source`` would give."""
        model, labels = self._task_model, self.converter.labels
        payload = model.protect_audio(source, noise_strength.DEFAULT_STRENGTH)
        if not payload.windows:
            return [1 / len(labels)] * len(labels)
        scores = model.classify_payload(payload).scores
        return [scores[label] for label in labels]


def validate_strength(strength: float) -> float:
    """Check the range of ``strength``, and round it to the stored precision."""
    limits = prosody.MIN_STRENGTH, prosody.MAX_STRENGTH
    return noise_strength.validate_strength(strength, *limits)
