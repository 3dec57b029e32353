import os

# On Intel's AVX-512, MKL rounds differently, so a float16 feature can change
# and move a weight away from the recorded one. MKL reads this at import.
os.environ.setdefault("MKL_ENABLE_INSTRUCTIONS", "AVX2")

import json
import sys
from pathlib import Path

import pytest
import soundfile
import torch
from huggingface_hub.constants import HF_HOME
from hypothesis import HealthCheck, settings
from speechbrain.utils.importutils import LazyModule
from support.datasets import write_crema_d
from support.files import ROOT
from support.interviews import write_interviews
from support.runners import (
    WIDE_CODE_FNE,
    build_taac_arguments,
    run_recipe,
    train_workspace,
)

from speechbrain_privacy import keygen
from speechbrain_privacy.audio.synthesis import synthesize_speech
from speechbrain_privacy.corpora.crema_d import load_crema_d
from speechbrain_privacy.inference import TAACClassifier

SLOWEST_MODULES = (
    "test_real_speech",
    "test_docs",
    "test_execution",
    "test_distributed",
)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")
# Hypothesis reads every module's __file__, which would import SpeechBrain's
# lazy modules and fail on their optional dependencies.
for module in sys.modules.values():
    if type(module) in (LazyModule, *LazyModule.__subclasses__()):
        module.__file__ = None


def pytest_collection_modifyitems(items):
    """Start the slowest files first, so that the workers finish together."""
    items.sort(key=lambda item: item.path.stem not in SLOWEST_MODULES)


@pytest.fixture(autouse=True)
def isolate_cache_directory(tmp_path_factory, monkeypatch):
    """Point XDG_CACHE_HOME at a temporary directory, and keep HF_HOME."""
    monkeypatch.setenv("HF_HOME", HF_HOME)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture
def disable_plots(monkeypatch):
    """Skip the report's plots, which take a third of a small training run."""
    monkeypatch.setattr(
        "speechbrain_privacy.evaluation.report.embed_figure", lambda *_: ""
    )


@pytest.fixture(scope="session")
def whisper_directory(tmp_path_factory):
    """Save a small Whisper with random weights, and return its directory."""
    from transformers import WhisperConfig, WhisperForConditionalGeneration

    torch.manual_seed(0)
    config = WhisperConfig(
        d_model=32,
        encoder_layers=3,
        encoder_attention_heads=2,
        encoder_ffn_dim=64,
        decoder_layers=1,
        decoder_attention_heads=2,
        decoder_ffn_dim=8,
        init_std=0.1,
    )
    directory = tmp_path_factory.mktemp("whisper")
    WhisperForConditionalGeneration(config).save_pretrained(directory)
    return directory


@pytest.fixture(scope="session")
def crema_d_directory(tmp_path_factory):
    return write_crema_d(tmp_path_factory.mktemp("corpus"))


@pytest.fixture(scope="session")
def taac_workspace(tmp_path_factory, whisper_directory, crema_d_directory):
    directory = tmp_path_factory.mktemp("run") / "workspace"
    run_recipe(
        lambda hparams: load_crema_d(crema_d_directory),
        build_taac_arguments(whisper_directory, directory),
    )
    assert json.loads((directory / "results.json").read_text())["recordings"]
    return directory


@pytest.fixture(scope="session")
def corpus(crema_d_directory):
    return load_crema_d(crema_d_directory)


@pytest.fixture(scope="session")
def sisa_workspace(tmp_path_factory, corpus):
    return train_workspace(
        corpus, tmp_path_factory.mktemp("run") / "sisa", head="fcn"
    )


@pytest.fixture(scope="session")
def taac_classifier(taac_workspace):
    return TAACClassifier.from_hparams(source=taac_workspace)


@pytest.fixture(scope="session")
def wide_code_classifier(tmp_path_factory, whisper_directory, corpus):
    """Train a TAAC model whose payload has one code per window."""
    directory = tmp_path_factory.mktemp("run") / "wide"
    run_recipe(
        corpus,
        build_taac_arguments(
            whisper_directory, directory, fne=WIDE_CODE_FNE, epochs=[5, 1, 1]
        ),
    )
    return TAACClassifier.from_hparams(source=directory)


@pytest.fixture(scope="session")
def key_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("keys") / "owner.key"
    keygen(path)
    return path


@pytest.fixture
def clip_path(tmp_path):
    path = tmp_path / "clip.wav"
    soundfile.write(path, synthesize_speech(4.0), 16000)
    return path


@pytest.fixture
def protected_path(taac_classifier, key_path, clip_path):
    return taac_classifier.encrypt(
        clip_path, clip_path.with_name("protected.wav"), key=key_path
    )


@pytest.fixture(scope="session")
def corpora_directory():
    directory = os.environ.get("SPEECHBRAIN_PRIVACY_CORPORA")
    if not directory:
        pytest.skip("SPEECHBRAIN_PRIVACY_CORPORA is not set")
    return Path(directory)


@pytest.fixture(scope="session")
def interviews(corpora_directory, tmp_path_factory):
    return write_interviews(corpora_directory, tmp_path_factory.mktemp("study"))


@pytest.fixture(scope="session")
def samples_directory():
    return ROOT / "tests" / "samples"
