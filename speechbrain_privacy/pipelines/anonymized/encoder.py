"""The ``PayloadEncoder`` for anonymized files."""

import logging
from collections.abc import Sequence
from pathlib import Path

from speechbrain_privacy.formats.audio_source import AudioSource
from speechbrain_privacy.formats.payloads import AnonymizedPayload
from speechbrain_privacy.formats.redactions import write_redactions
from speechbrain_privacy.pipelines.anonymized.speech_anonymizer import (
    AnonymizedSpeech,
    SpeechAnonymizer,
)
from speechbrain_privacy.pipelines.options import AnonymizationOptions
from speechbrain_privacy.utils.hashing import compute_digest

logger = logging.getLogger(__name__)


class AnonymizingEncoder:
    """Anonymizes recordings, and writes the owner's lists of redactions."""

    adds_noise = False  # Its payloads are too large for the ledger.
    fingerprint = source = ""

    def __init__(self, options: AnonymizationOptions) -> None:
        self._options = options
        self._anonymizer = SpeechAnonymizer(
            options.strength,
            options.redact,
            options.redact_list,
            options.synthesizer,
            options.device,
            options.embedder,
        )
        self.family = compute_digest(
            self._anonymizer.identifier, options.embedder, options.all_speakers
        )

    def encode_recording(
        self, source: AudioSource
    ) -> tuple[AnonymizedSpeech, None]:
        """Return the anonymized speech of ``source``, and no prediction."""
        options = self._options
        speech = self._anonymizer.anonymize_source(source, options.all_speakers)
        if not speech.speaker_count:
            logger.warning(
                "%s: no speech found; the output is silent", source.name
            )
        # The list is written first, so that no output is ever without one.
        if options.redact:
            write_redactions(
                options.redaction_directory,
                Path(str(source.name)),
                speech.redactions,
            )
        return speech, None

    def create_payload(
        self, parts: Sequence[AnonymizedSpeech], strength: float
    ) -> AnonymizedPayload:
        """Return the payload for the only element of ``parts``."""
        (speech,) = parts
        return AnonymizedPayload(self.family, strength, speech.read_blocks())
