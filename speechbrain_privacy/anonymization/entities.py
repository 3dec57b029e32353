"""Tag people and places in an English transcript, with a BERT model."""

import re
import threading
from collections.abc import Mapping, Sequence
from functools import cache
from math import inf
from typing import Any

import safetensors.torch
import torch

from speechbrain_privacy.features.checkpoints import (
    FetchFile,
    Files,
    fetch_checkpoint,
)

ENTITY_MODEL = "dslim/bert-base-NER"
_CHUNK_WORDS, _CONTEXT_WORDS, _MAX_WORD_TOKENS = 56, 12, 6  # 480 tokens.
_CASING_RADIUS = 12
_MIN_PROBABILITY = 0.3  # A missed name costs more than a removed word.
_LETTERS = re.compile(r"[^\W\d_]{2,}")
_LOADING_LOCK = threading.Lock()


class EntityTagger:
    """Restores capitals and tags entities. The model loads on first use."""

    def restore_case(self, words: Sequence[str]) -> list[str]:
        """Capitalize the likely proper nouns among ``words``.

        The model misses names in lower case, which Whisper sometimes writes.
        """
        vocabulary = _load_model()[1]
        words = [word.lower() if _is_upper(word) else word for word in words]
        has_capital = [word != word.lower() for word in words]
        restored = []
        for index, word in enumerate(words):
            start = max(index - _CASING_RADIUS, 0)
            is_cased = sum(has_capital[start : index + _CASING_RADIUS]) > 1
            if (
                not has_capital[index]
                and (match := _LETTERS.search(word))
                and _is_proper_noun(match[0], vocabulary, not is_cased)
            ):
                word = word.replace(match[0], match[0].capitalize(), 1)
            restored.append(word)
        return restored

    def tag_words(self, words: Sequence[str]) -> list[str]:
        """Return "name", "place" or "" for each of ``words``."""
        vocabulary = _load_model()[1]
        categories = []
        for start in range(0, len(words), _CHUNK_WORDS):
            end = start + _CHUNK_WORDS
            first = max(start - _CONTEXT_WORDS, 0)
            rows = _predict_types(words[first : end + _CONTEXT_WORDS])
            for word, row in zip(
                words[start:end], rows[start - first :], strict=False
            ):
                categories.append(_choose_category(word, row, vocabulary))
        return categories


def _is_upper(word: str) -> bool:
    """Return whether ``word`` is in upper case, and is not spelled out."""
    return word.isupper() and bool(_LETTERS.search(word))


def _is_proper_noun(
    letters: str, vocabulary: Mapping[str, int], default_if_unknown: bool
) -> bool:
    """Compare the IDs of both casings: a frequent token has a low ID."""
    lower_id = vocabulary.get(letters.lower(), inf)
    capitalized_id = vocabulary.get(letters.capitalize(), inf)
    if lower_id == capitalized_id:
        return default_if_unknown
    return capitalized_id < lower_id


def _choose_category(
    word: str, probabilities: Mapping[str, float], vocabulary: Mapping[str, int]
) -> str:
    person, location = probabilities["PER"], probabilities["LOC"]
    if person + location >= _MIN_PROBABILITY:
        return "name" if person >= location else "place"
    # An organization can be named after a person, or be a mistagged person.
    letters = _LETTERS.search(word)
    if probabilities["ORG"] + person + location >= _MIN_PROBABILITY:
        if letters and letters[0].lower() not in vocabulary:
            return "name"
    return ""


@torch.inference_mode()
@torch.autocast("cpu", enabled=False)
def _predict_types(words: Sequence[str]) -> list[dict[str, float]]:
    """Return the probability of each entity type, for each of ``words``."""
    tokenizer, vocabulary, model = _load_model()
    token_ids, indices_by_word = [vocabulary["[CLS]"]], []
    for word in words:
        encoding = tokenizer.encode(word, add_special_tokens=False)
        tokens = encoding.tokens[:_MAX_WORD_TOKENS]
        indices_by_word.append(
            [
                len(token_ids) + index
                for index, token in enumerate(tokens)
                if token[0].isalnum()  # Neither a suffix nor punctuation.
            ]
        )
        token_ids += encoding.ids[:_MAX_WORD_TOKENS]
    token_ids.append(vocabulary["[SEP]"])
    scores = model(torch.tensor([token_ids])).logits[0].softmax(-1)
    label_ids = model.config.label2id
    scores_by_type = {
        name: (
            scores[:, label_ids[f"B-{name}"]]
            + scores[:, label_ids[f"I-{name}"]]
        ).tolist()
        for name in ("PER", "LOC", "ORG")
    }
    return [
        {
            name: max((values[index] for index in indices), default=0.0)
            for name, values in scores_by_type.items()
        }
        for indices in indices_by_word
    ]


def _load_model() -> tuple[Any, dict[str, int], Any]:
    """Return the tokenizer, its vocabulary and the network."""
    with _LOADING_LOCK:
        return _read_model()


@cache
def _read_model() -> tuple[Any, dict[str, int], Any]:
    from tokenizers import BertWordPieceTokenizer
    from transformers import BertConfig, BertForTokenClassification

    files = fetch_checkpoint(ENTITY_MODEL, _fetch_model_files).files
    tokenizer = BertWordPieceTokenizer(str(files["vocab.txt"]), lowercase=False)
    config = BertConfig.from_json_file(files["config.json"])
    with torch.random.fork_rng(devices=[]), torch.inference_mode(False):
        model = BertForTokenClassification(config)
    weights = safetensors.torch.load_file(files["model.safetensors"])
    model.load_state_dict({name: weights[name] for name in model.state_dict()})
    return tokenizer, tokenizer.get_vocab(), model.eval()


def _fetch_model_files(fetch_file: FetchFile) -> Files:
    names = "config.json", "model.safetensors", "vocab.txt"
    return {name: fetch_file(name) for name in names}
