"""Multilingual sentence embeddings of what the participant says."""

import re
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import batched, tee
from typing import Any

import numpy as np
import safetensors.torch
import torch

from speechbrain_privacy.audio.samples import MAX_HOURS
from speechbrain_privacy.audio.segments import (
    Cue,
    mask_blocks,
    subtract_segments,
)
from speechbrain_privacy.features.auxiliary import AuxiliaryFeatureExtractor
from speechbrain_privacy.features.checkpoints import (
    FetchFile,
    Files,
    fetch_checkpoint,
)
from speechbrain_privacy.features.transcription import TranscriptionStream
from speechbrain_privacy.formats.audio_source import AudioSource
from speechbrain_privacy.utils.extras import require_extras

SENTENCE_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
EMBEDDING_SIZE = 384
# A head regularizes all features equally, so the embedding is repeated to have
# more weight than the thousands of voice features.
_REPEAT_COUNT = 12
_MAX_TOKENS, _BATCH_SIZE = 128, 16
_SENTENCE_END = re.compile(r"(?<=[.?!])\s+|(?<=[\u3002\uff01\uff1f\u0964])")
_ENTIRE_RECORDING = ((0.0, MAX_HOURS * 3600.0),)
_LOADING_LOCK = threading.Lock()


class WordFeatureExtractor(AuxiliaryFeatureExtractor):
    """The pooled sentence embeddings of the words in ``source.segments``.

    Speech that ``source.cues`` does not cover is transcribed, with ``options``
    for ``TranscriptionStream``. No other audio reaches the transcriber.
    """

    size = EMBEDDING_SIZE * _REPEAT_COUNT

    def __init__(
        self, source: AudioSource, speech_detector: str = "", **options: Any
    ) -> None:
        super().__init__(source, speech_detector)
        self._stream = TranscriptionStream(**options)
        segments = source.segments
        self._segments = subtract_segments(
            _ENTIRE_RECORDING if segments is None else segments,
            [(cue.start, cue.end) for cue in source.cues],
        )

    def observe_blocks(
        self, blocks: Iterable[np.ndarray]
    ) -> Iterator[np.ndarray]:
        """Yield ``blocks``, and transcribe the speech that has no cue."""
        blocks, copies = tee(blocks)
        masked_blocks = mask_blocks(copies, self._segments)
        for block, masked in zip(blocks, masked_blocks, strict=True):
            if self._segments:
                self._stream.add_block(masked)
            yield block

    def get_cues(self) -> tuple[Cue, ...]:
        """Return cues that cover all segments; any new text is in the first."""
        if not self._segments:
            return self.source.cues
        text = "".join(word.text for word in self._stream.finish_stream())
        first, *others = self._segments
        new_cues = Cue(*first, text), *(Cue(*span, "") for span in others)
        return self.source.cues + new_cues

    def compute_features(self) -> np.ndarray:
        """Return float32 [size], which is zero if there are no words."""
        sentences = split_sentences(cue.text for cue in self.get_cues())
        return np.tile(embed_sentences(sentences), _REPEAT_COUNT)


def complete_transcript(
    source: AudioSource, options: Mapping[str, Any]
) -> tuple[Cue, ...]:
    """Return cues for ``source`` with which it needs no more transcription."""
    extractor = WordFeatureExtractor(source, **options)
    observed = replace(source, blocks=extractor.observe_blocks(source.blocks))
    deque(observed.read_clear_blocks(), maxlen=0)
    return extractor.get_cues()


def split_sentences(texts: Iterable[str]) -> list[str]:
    """Split ``texts`` into sentences, in lower case and without end marks.

    Example
    -------
    >>> split_sentences(["Hello. I sleep badly!", ""])
    ['hello', 'i sleep badly']
    """
    parts = (part for text in texts for part in _SENTENCE_END.split(text))
    sentences = (part.strip(" .?!").lower() for part in parts)
    return [text for text in sentences if any(map(str.isalnum, text))]


@torch.inference_mode()
@torch.autocast("cpu", enabled=False)
def embed_sentences(sentences: Sequence[str]) -> np.ndarray:
    """Return the mean embedding of all tokens, with a mean square of 1."""
    total = torch.zeros(EMBEDDING_SIZE)
    if not sentences:
        return total.numpy()
    with _LOADING_LOCK:
        tokenizer, model = _load_sentence_encoder()
    # A long sentence overflows into further sequences, so no word is dropped.
    sequences = sorted(
        (
            part.ids
            for encoding in tokenizer.encode_batch(list(sentences))
            for part in (encoding, *encoding.overflowing)
        ),
        key=len,
    )
    for batch in batched(sequences, _BATCH_SIZE, strict=False):
        ids = torch.nn.utils.rnn.pad_sequence(
            list(map(torch.tensor, batch)), batch_first=True, padding_value=-1
        )
        mask = ids >= 0
        total += model(ids.clamp(min=0), mask).last_hidden_state[mask].sum(0)
    return (total / total.square().mean().sqrt()).numpy()


@cache
def _load_sentence_encoder() -> tuple[Any, Any]:
    require_extras("words")
    from tokenizers import Tokenizer
    from transformers import BertConfig, BertModel

    files = fetch_checkpoint(SENTENCE_ENCODER, _fetch_encoder_files).files
    tokenizer = Tokenizer.from_file(str(files["tokenizer.json"]))
    tokenizer.no_padding()
    tokenizer.enable_truncation(_MAX_TOKENS)
    config = BertConfig.from_json_file(files["config.json"])
    with torch.random.fork_rng(devices=[]), torch.inference_mode(False):
        model = BertModel(config, add_pooling_layer=False)
    weights = safetensors.torch.load_file(files["model.safetensors"])
    model.load_state_dict({name: weights[name] for name in model.state_dict()})
    return tokenizer, model.eval()


def _fetch_encoder_files(fetch_file: FetchFile) -> Files:
    names = "config.json", "model.safetensors", "tokenizer.json"
    return {name: fetch_file(name) for name in names}
