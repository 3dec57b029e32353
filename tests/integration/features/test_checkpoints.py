"""Verification of pretrained weights by checksum, and cache invalidation."""

import json
import os
import shutil

import pytest
import safetensors.torch
import soundfile
import torch
from huggingface_hub import constants
from support.runners import read_weights, train_workspace

from speechbrain_privacy import encrypt_blind, inference
from speechbrain_privacy.audio.synthesis import synthesize_speech
from speechbrain_privacy.bundles import bundle
from speechbrain_privacy.corpora.recordings import Recording
from speechbrain_privacy.features import checkpoints
from speechbrain_privacy.features.cache import FeatureCache
from speechbrain_privacy.features.front_end import build_front_end
from speechbrain_privacy.features.whisper import WhisperFrontEnd
from speechbrain_privacy.utils import fetch
from speechbrain_privacy.utils.errors import (
    FrontEndError,
    ModelError,
    PrivacyError,
)

pytestmark = pytest.mark.usefixtures("disable_plots")


@pytest.fixture
def whisper_copy(whisper_directory, tmp_path):
    return shutil.copytree(whisper_directory, tmp_path / "whisper")


@pytest.fixture
def train_model(corpus, whisper_copy, tmp_path):
    small_corpus = corpus.exclude_speakers(map(str, range(1006, 1016)))
    front_end = {"source": str(whisper_copy), "layers": [1]}
    return lambda name: train_workspace(
        small_corpus, tmp_path / name, front_end=front_end
    )


def build_whisper(source, layers):
    return build_front_end(
        "whisper", source=source, layers=layers, speech_detector="energy"
    )


def change_weights(directory):
    """Change the weights, but neither the file's size nor its mtime."""
    path = directory / "model.safetensors"
    stat, data = path.stat(), path.read_bytes()
    weight = safetensors.torch.load(data)["model.encoder.conv1.weight"]
    path.write_bytes(
        data.replace(weight.numpy().tobytes(), (-weight).numpy().tobytes())
    )
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))


def test_stored_model_rejects_changed_weights(
    train_model, whisper_copy, clip_path, key_path, tmp_path
):
    workspace = train_model("first")
    encrypt_blind(clip_path, tmp_path / "blind.wav", key_path, workspace)
    change_weights(whisper_copy)
    with pytest.raises(FrontEndError, match="whisper: .* have the checksum"):
        inference.load(workspace).classify(clip_path)
    with pytest.raises(FrontEndError, match="have the checksum"):
        encrypt_blind(clip_path, tmp_path / "second.wav", key_path, workspace)
    with pytest.raises(SystemExit, match="trained with other front_end"):
        train_model("first")
    retrained = inference.load(train_model("second"))
    with pytest.raises(PrivacyError, match="another front end"):
        retrained.classify_blind(tmp_path / "blind.wav", tmp_path / "answers")


def test_workspace_without_checksum_resumes(train_model):
    workspace = train_model("run")
    expected = read_weights(workspace)
    path = workspace / "workspace.json"
    record = json.loads(path.read_text())
    del record["settings"]["front_end"]["weights_checksum"]
    path.write_text(json.dumps(record))
    shutil.rmtree(workspace / "bundle")
    assert read_weights(train_model("run")) == expected
    assert (
        "weights_checksum"
        not in bundle.load_bundle(workspace).config["front_end"]
    )


def test_cache_misses_after_weights_change(whisper_copy, clip_path, tmp_path):
    def get_features():
        front_end = build_whisper(whisper_copy, [1])
        cache = FeatureCache(tmp_path / "cache", front_end)
        return cache.get_features(Recording("a", clip_path, "7", "", "train"))

    original = get_features()
    change_weights(whisper_copy)
    assert not torch.equal(get_features(), original)


def test_cache_misses_after_file_or_layers_change(
    whisper_directory, clip_path, tmp_path
):
    def get_features(layers, rows=None):
        cache = FeatureCache(
            tmp_path / "cache", build_whisper(whisper_directory, layers)
        )
        return cache.get_features(
            Recording("a", clip_path, "007", "", "train"), "", rows
        )

    original = get_features([1])
    assert original.shape == (2, 32)
    assert torch.equal(get_features([1], [torch.zeros(32)]), original)
    assert not torch.equal(get_features([2]), original)
    soundfile.write(clip_path, synthesize_speech(6), 16000)
    assert get_features([1]).shape == (3, 32)


def test_pinned_revision_replaces_a_changed_main_branch(
    whisper_directory, whisper_copy, monkeypatch
):
    def download_file(repository, filename, revision, prefer_cache):
        if revision not in revisions:
            raise ModelError("no such revision")
        return revisions[revision] / filename

    def fetch_directory():
        files = WhisperFrontEnd("owner/name").checkpoint.files
        return files["model.safetensors"].parent

    pin = checkpoints.PinnedRevision(
        WhisperFrontEnd(whisper_copy).checkpoint.checksum, "abc"
    )
    monkeypatch.setitem(checkpoints.PINS, "owner/name", pin)
    monkeypatch.setattr(fetch, "_download_from_hub", download_file)
    revisions = {None: whisper_copy}
    assert fetch_directory() == whisper_copy
    change_weights(whisper_copy)
    with pytest.raises(FrontEndError, match=f"needs {pin.checksum}"):
        fetch_directory()
    revisions["abc"] = whisper_directory
    assert fetch_directory() == whisper_directory


def test_large_file_is_hashed_once_until_it_changes(
    whisper_copy, tmp_path, monkeypatch
):
    def record_hash(path, hash_file=checkpoints.hash_file):
        hashed_names.append(path.name)
        return hash_file(path)

    hashed_names = []
    monkeypatch.setattr(checkpoints, "hash_file", record_hash)
    monkeypatch.setattr(checkpoints, "_MIN_CACHED_BYTES", 10_000)
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", tmp_path / "assets")
    first, second = (WhisperFrontEnd(whisper_copy).checkpoint for _ in range(2))
    assert first == second and hashed_names.count("model.safetensors") == 1
    change_weights(whisper_copy)
    assert WhisperFrontEnd(whisper_copy).checkpoint != first
