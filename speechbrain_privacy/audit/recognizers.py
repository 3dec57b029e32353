"""Pretrained speaker and speech recognizers, applied to protected audio."""

import os
import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from unittest import mock

import numpy as np
import torch
from speechbrain.utils.edit_distance import accumulatable_wer_stats

from speechbrain_privacy.audio import SAMPLE_RATE
from speechbrain_privacy.audit import metrics
from speechbrain_privacy.audit.methods import load_audio
from speechbrain_privacy.audit.metrics import TrialScores
from speechbrain_privacy.audit.trials import TrialSample, group_test_speakers
from speechbrain_privacy.corpora.recordings import Recording
from speechbrain_privacy.utils.errors import ModelError

AudioTransform = Callable[[np.ndarray], np.ndarray]
_MAX_FILES_PER_SIDE = 2
_MAX_UTTERANCES = 20
_MAX_TOKENS = 64
_ALLOW_PICKLE_VARIABLES = {"TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "1"}


class SpeakerVerifier:
    """A speaker verifier on ``device`` that is not adapted to the protection.

    ``name`` is "resemblyzer", or the Hub ID or directory of a SpeechBrain
    speaker model. SpeechBrain runs the code that such a model's YAML names.
    """

    def __init__(self, name: str, device: str) -> None:
        self.embed_audio: AudioTransform
        if name.lower() == "resemblyzer":
            with warnings.catch_warnings(action="ignore"):
                from resemblyzer import VoiceEncoder, normalize_volume
            # The weights are a legacy pickle, inside the installed package.
            with (
                mock.patch.dict(os.environ, _ALLOW_PICKLE_VARIABLES),
                warnings.catch_warnings(action="ignore"),
            ):
                encoder = VoiceEncoder(device, verbose=False)
            self.embed_audio = lambda audio: encoder.embed_utterance(
                normalize_volume(audio, -30, increase_only=True), rate=0.8
            )
            return
        from speechbrain.inference.classifiers import EncoderClassifier

        try:
            model = EncoderClassifier.from_hparams(
                name, run_opts={"device": device}
            )
        except Exception as error:  # The model's YAML can raise any exception.
            raise ModelError(
                f"{name}: cannot load this verifier ({type(error).__name__}); "
                "--verifier takes a SpeechBrain speaker model or resemblyzer"
            ) from error
        self.embed_audio = lambda audio: (
            model.encode_batch(torch.from_numpy(audio)).flatten().cpu().numpy()
        )

    def verify_speakers(
        self, transform: AudioTransform, samples: Sequence[TrialSample]
    ) -> dict[str, float]:
        """Return the metrics of cosine scoring, after ``transform``."""
        files = defaultdict(list)
        for sample in samples:
            files[sample.speaker, sample.side].append(sample.files[0])

        def embed_side(group: set[str], side: int) -> tuple[np.ndarray, ...]:
            rows, speakers = [], []
            for speaker in sorted(group):
                for file in files[speaker, side][:_MAX_FILES_PER_SIDE]:
                    rows.append(self.embed_audio(transform(load_audio(file))))
                    speakers.append(speaker)
            norms = np.linalg.norm(rows, axis=1, keepdims=True)
            return rows / norms, np.array(speakers)

        groups = []
        for group in group_test_speakers(samples):
            enrolments, enrolled_speakers = embed_side(group, 0)
            tests, test_speakers = embed_side(group, 1)
            scores = enrolments @ tests.T
            groups.append(TrialScores(scores, enrolled_speakers, test_speakers))
        return metrics.compute_verification_metrics(groups)


class Transcriber:
    """A Whisper model, loaded from the Hub ID or directory ``source``."""

    def __init__(self, source: str) -> None:
        from transformers import (
            WhisperForConditionalGeneration,
            WhisperProcessor,
        )

        try:
            self.processor = WhisperProcessor.from_pretrained(source)
            self.model = WhisperForConditionalGeneration.from_pretrained(source)
        except OSError as error:
            raise ModelError(
                f"{source}: cannot load this Whisper model; check --transcriber"
            ) from error

    @torch.no_grad()
    def compute_wer(
        self, transform: AudioTransform, recordings: Sequence[Recording]
    ) -> float:
        """Return the WER on up to 20 English ``recordings``, as a fraction."""
        step = max(len(recordings) // _MAX_UTTERANCES, 1)
        recordings = recordings[::step][:_MAX_UTTERANCES]
        inputs = self.processor(
            [transform(load_audio([recording])) for recording in recordings],
            sampling_rate=SAMPLE_RATE,
            return_tensors="pt",
            return_attention_mask=True,
        )
        tokens = self.model.generate(
            **inputs,
            language="en",
            task="transcribe",
            max_new_tokens=_MAX_TOKENS,
        )
        texts = self.processor.batch_decode(tokens, skip_special_tokens=True)
        references = [_split_words(r.sentence) for r in recordings]
        hypotheses = [_split_words(text) for text in texts]
        return accumulatable_wer_stats(references, hypotheses)["WER"] / 100


def _split_words(text: str) -> list[str]:
    return re.findall(r"[\w']+", text.lower())
