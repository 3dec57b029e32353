"""Anonymize real speech, with the shipped synthesizer and the real redactor."""

import json
from pathlib import Path

import numpy as np
import pytest
import soundfile
from support.files import read_code_blocks
from support.pipeline_files import read_columns

import speechbrain_privacy as privacy
from speechbrain_privacy.anonymization.redaction import Redactor
from speechbrain_privacy.audio import read_audio

# Seconds in the excerpt "my name is John Garcia, I would like to reset my
# password", from forced alignment.
NAME, REQUEST = slice(13760, 30400), slice(56000, 76000)


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_anonymize_removes_name_and_replaces_samples(corpora_directory):
    call = corpora_directory / "harper-valley/calls/01cefd6f5c044a6f.opus"
    source = read_audio(call)[160000:245000]
    soundfile.write("call.wav", source, 16000)
    privacy.anonymize("call.wav", "out.wav", redactions="lists")
    output = read_audio("out.wav")
    assert len(output) == len(source)
    assert not output[NAME].any() and output[REQUEST].std() > 0.003
    assert abs(np.corrcoef(source[REQUEST], output[REQUEST])[0, 1]) < 0.3
    (path,) = Path("lists").iterdir()
    assert "Garcia" in read_columns(path)["text"][0]


def test_redactor_finds_entities_without_cues_or_capitals():
    text = "so i told margaret that we moved to san diego and she cried"
    words = text.split()
    categories = Redactor().categorize_words(words)
    found = {w: c for w, c in zip(words, categories, strict=True) if c}
    assert found == {"margaret": "name", "san": "place", "diego": "place"}


def test_documented_speechbrain_model_trains_on_output(corpora_directory):
    paths = sorted(
        corpora_directory.glob("crema-d/**/100[1-7]_[DI][FW][AW]_NEU*")
    )
    entries = [
        (path.stem, {"wav": str(path), "label": int("DFA" in path.name)})
        for path in paths
    ]
    assert len(entries) == 14
    Path("train.json").write_text(json.dumps(dict(entries[:10])))
    Path("test.json").write_text(json.dumps(dict(entries[10:])))
    (hparams,) = read_code_blocks("docs/anonymization.md", "yaml")
    Path("anonymized.yaml").write_text(hparams)
    (example,) = read_code_blocks("docs/anonymization.md", "python")
    exec(example, namespace := {})
    brain, options = namespace["brain"], {"batch_size": 16}
    train_loss = brain.evaluate(
        namespace["train_set"], test_loader_kwargs=options
    )
    assert train_loss < np.log(2) / 2 and np.isfinite(namespace["test_loss"])
