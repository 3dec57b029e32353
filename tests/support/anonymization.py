"""Test doubles for the converter, the transcriber and the entity tagger."""

from functools import cache

import numpy as np

from speechbrain_privacy.anonymization import converter, redaction
from speechbrain_privacy.anonymization.word_spans import Transcript
from speechbrain_privacy.audio.segments import Cue, mask_blocks
from speechbrain_privacy.pipelines.options import ModelOptions

_load_cached_taac = cache(ModelOptions.load_taac)


class LevelConverter:
    """Replaces the turns of speaker i with the constant level (i + 1) / 8."""

    identifier, task_model = "levels", "fast"
    labels = ("sadness", "anger", "disgust", "fear", "happiness", "neutral")

    def __init__(self):
        self.calls = []

    def convert_blocks(self, blocks, turns, task_codes, strength):
        samples = np.concatenate(list(blocks))
        self.calls.append((samples, turns, task_codes, strength))
        yield sum(
            next(mask_blocks([np.full_like(samples, (index + 1) / 8)], spans))
            for index, spans in enumerate(turns)
        )


class ScriptedTranscriber:
    """Returns the words of each call's script that are audible in its audio.

    The last script is repeated. A word's duration is 0.3 s, with no pause.
    """

    def __init__(self, *scripts, omissions=()):
        self.scripts, self.omissions, self.inputs = scripts, omissions, []

    def __call__(self, blocks, name, verify_language):
        script = self.scripts[min(len(self.inputs), len(self.scripts) - 1)]
        self.inputs.append(samples := np.concatenate(list(blocks)))
        words = [
            word
            for word in create_cues(script)
            if samples[round((word.end - 0.02) * 16000)]
        ]
        return Transcript(words, self.omissions if verify_language else ())


class NullTagger:
    """Finds no entity, so that only the patterns and the list apply."""

    def restore_case(self, words):
        return words

    def tag_words(self, words):
        return [""] * len(words)


def create_cues(script):
    """Return a cue for each word of ``script``, except the underscores."""
    return [
        Cue(round(0.3 * index, 2), round(0.3 * index + 0.3, 2), f" {word}")
        for index, word in enumerate(script.split())
        if word != "_"
    ]


def install_converter(monkeypatch):
    """Return the converter that every anonymizer then uses."""
    double = LevelConverter()
    monkeypatch.setattr(converter, "VoiceConverter", lambda *_: double)
    load_taac = ModelOptions.load_taac
    monkeypatch.setattr(
        ModelOptions,
        "load_taac",
        lambda o: (_load_cached_taac if o.source == "fast" else load_taac)(o),
    )
    return double


def install_transcriber(monkeypatch, *scripts, omissions=()):
    """Return the transcriber that every new ``Redactor`` then uses."""
    double = ScriptedTranscriber(*scripts, omissions=omissions)
    monkeypatch.setattr(redaction, "transcribe_english", double)
    monkeypatch.setattr(redaction, "EntityTagger", NullTagger)
    return double
