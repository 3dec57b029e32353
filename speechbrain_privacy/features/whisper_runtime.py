"""Convert a Whisper model for CTranslate2, and decode one window with it."""

import math
import os
import tempfile
import threading
import unicodedata
import zlib
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import ctranslate2
import numpy as np
import torch
from filelock import FileLock
from huggingface_hub import constants
from tokenizers import Tokenizer

from speechbrain_privacy.audio.samples import SAMPLE_RATE
from speechbrain_privacy.audio.segments import Cue
from speechbrain_privacy.features.checkpoints import (
    Checkpoint,
    fetch_checkpoint,
)
from speechbrain_privacy.features.transcription import WINDOW_SAMPLES
from speechbrain_privacy.features.whisper import HOP_LENGTH, compute_log_mel
from speechbrain_privacy.features.whisper_encoder import fetch_encoder_files
from speechbrain_privacy.utils.errors import FrontEndError

# Whisper was trained on 30 s, but transcribes a shorter input much faster.
_MIN_WINDOW_SAMPLES, _PADDING_SAMPLES = 12 * SAMPLE_RATE, 3 * SAMPLE_RATE
_SECONDS_PER_POSITION = 0.02
_MAX_COMPRESSION_RATIO = 2.4  # Whisper's own test for a repetition loop.
_MAX_TOKEN_RATE = 30  # Per second of speech.
_MAX_TOKENS = 220  # Half of the decoder's context, minus the prompt.
_LOADING_LOCK = threading.Lock()
_UNSPACED_LANGUAGES = {"ja", "lo", "my", "th", "yue", "zh"}


class EncodedWindow(NamedTuple):
    """The encoder's output, and its input without the padding."""

    states: Any
    samples: np.ndarray


class WhisperRuntime:
    """The converted model in ``directory``, with int8 weights."""

    def __init__(self, directory: Path) -> None:
        self.tokenizer = Tokenizer.from_file(str(directory / "tokenizer.json"))
        self.model = ctranslate2.models.Whisper(
            str(directory), compute_type="auto"
        )

    def encode_window(
        self, samples: np.ndarray, min_length: int = _MIN_WINDOW_SAMPLES
    ) -> EncodedWindow:
        """Encode up to 30 s of ``samples``, padded to ``min_length``."""
        length = max(len(samples) + _PADDING_SAMPLES, min_length)
        scaled = samples * (0.9 / (np.abs(samples).max() + 1e-9))
        padded = np.pad(scaled, (0, min(length, WINDOW_SAMPLES) - len(samples)))
        mel = compute_log_mel(torch.from_numpy(padded), self.model.n_mels)
        features = np.ascontiguousarray(mel.T[None].numpy())
        states = self.model.encode(ctranslate2.StorageView.from_array(features))
        return EncodedWindow(states, samples)

    def detect_language(self, window: EncodedWindow) -> dict[str, float]:
        """Return the probability of each language code."""
        if not self.model.is_multilingual:
            return {"en": 1.0}
        (pairs,) = self.model.detect_language(window.states)
        return {token.strip("<|>"): probability for token, probability in pairs}

    def decode_words(self, window: EncodedWindow, language: str) -> list[Cue]:
        """Return the words of ``window``, with times relative to its start."""
        names = ["startoftranscript"]
        if self.model.is_multilingual:
            names += [language, "transcribe"]
        prompt: list[Any] = [
            self.tokenizer.token_to_id(f"<|{name}|>") for name in names
        ]
        if None in prompt:
            raise FrontEndError(
                f"language must be a code that Whisper knows, such as en or "
                f"it, got {language!r}"
            )
        tokens = self._generate_tokens(window, prompt)
        text = self.tokenizer.decode(tokens).encode()
        if len(text) > _MAX_COMPRESSION_RATIO * len(zlib.compress(text)):
            window = self.encode_window(window.samples, WINDOW_SAMPLES)
            tokens = self._generate_tokens(
                window, prompt, no_repeat_ngram_size=4
            )
        if len(tokens) >= _MAX_TOKENS:  # The end of the window is missing.
            return self._decode_halves(window.samples, language)
        if not tokens:
            return []
        frame_count = len(window.samples) // HOP_LENGTH
        (result,) = self.model.align(
            window.states, prompt, [tokens], frame_count
        )
        indices, positions = np.transpose(result.alignments)
        # The path has one more token than the text: the end marker.
        times = (
            positions[np.diff(indices, prepend=-1) > 0] * _SECONDS_PER_POSITION
        )
        return self._join_tokens(tokens, times.tolist(), language)

    def _decode_halves(self, samples: np.ndarray, language: str) -> list[Cue]:
        words = []
        for index, half in enumerate(np.array_split(samples, 2)):
            offset = index * len(half) / SAMPLE_RATE
            words += [
                Cue(word.start + offset, word.end + offset, word.text)
                for word in self.decode_words(
                    self.encode_window(half), language
                )
            ]
        return words

    def _generate_tokens(
        self, window: EncodedWindow, prompt: list[int], **options: Any
    ) -> list[int]:
        end_id = self.tokenizer.token_to_id("<|endoftext|>")
        seconds = len(window.samples) / SAMPLE_RATE
        (result,) = self.model.generate(
            window.states,
            [[*prompt, self.tokenizer.token_to_id("<|notimestamps|>")]],
            beam_size=1,
            # CTranslate2 generates at most half of max_length.
            max_length=min(2 * math.ceil(_MAX_TOKEN_RATE * seconds) + 16, 448),
            **options,
        )
        return [token for token in result.sequences_ids[0] if token < end_id]

    def _join_tokens(
        self, tokens: list[int], times: list[float], language: str
    ) -> list[Cue]:
        """Group ``tokens`` into words; ``times`` has their boundaries."""
        words: list[Cue] = []
        start = 0
        for end in range(1, len(tokens) + 1):
            text = self.tokenizer.decode(tokens[start:end])
            if text.endswith("\N{REPLACEMENT CHARACTER}") or not text:
                continue  # A character can span several tokens.
            end_time = times[min(end, len(times) - 1)]
            is_punctuation = unicodedata.category(text[0]).startswith("P")
            starts_word = text[0].isspace() or (
                language in _UNSPACED_LANGUAGES and not is_punctuation
            )
            if starts_word or not words:
                words.append(Cue(times[start], end_time, text))
            else:
                word = words.pop()
                end_time = word.end if is_punctuation else end_time
                words.append(Cue(word.start, end_time, word.text + text))
            start = end
        return words


def load_runtime(source: str) -> WhisperRuntime:
    """Load ``source``, which is converted once into the Hugging Face cache."""
    with _LOADING_LOCK:
        return _load_runtime(source)


@lru_cache(maxsize=1)
def _load_runtime(source: str) -> WhisperRuntime:
    checkpoint = fetch_checkpoint(source, fetch_encoder_files)
    root = Path(constants.HF_ASSETS_CACHE, "speechbrain-privacy")
    directory = root / f"ctranslate2-{checkpoint.checksum}"
    if not directory.exists():
        root.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{directory}.lock"):
            if not directory.exists():
                _convert_model(checkpoint, directory)
    return WhisperRuntime(directory)


def _convert_model(checkpoint: Checkpoint, directory: Path) -> None:
    # A Hub snapshot's directory is named after the verified commit.
    source, snapshot = checkpoint.source, checkpoint.files["config.json"].parent
    revision = None if os.path.isdir(source) else snapshot.name
    converter = ctranslate2.converters.TransformersConverter(
        source, copy_files=["tokenizer.json"], revision=revision
    )
    with tempfile.TemporaryDirectory(dir=directory.parent) as scratch:
        try:
            converter.convert(f"{scratch}/model", quantization="int8")
        except (OSError, ValueError) as error:
            raise FrontEndError(
                f"{source}: cannot convert this Whisper model ({error})"
            ) from error
        os.rename(f"{scratch}/model", directory)
