"""Small corpora and trained workspaces for the unlearning tests."""

import shutil
from dataclasses import replace

import pytest
from support.runners import read_weights, train_workspace

from speechbrain_privacy.workspace import assessment


@pytest.fixture(autouse=True)
def disable_plots_by_default(disable_plots):
    """Apply ``disable_plots``. The session's workspaces still have plots."""


@pytest.fixture(scope="session")
def short_corpus(corpus):
    """All 15 speakers, with one recording per class."""
    recordings = [r for r in corpus.recordings if "_DFA_" in r.id]
    return replace(corpus, recordings=recordings)


@pytest.fixture(scope="session")
def small_corpus(short_corpus):
    """Speakers 1001 to 1006, of whom 1005 is the test speaker."""
    return short_corpus.exclude_speakers(map(str, range(1007, 1016)))


@pytest.fixture(scope="session")
def trained_workspaces(small_corpus, tmp_path_factory):
    """A workspace for each of two heads. Tests must modify only copies."""
    directory = tmp_path_factory.mktemp("trained")
    return {
        head: train_workspace(
            small_corpus, directory / head, head=head, epochs=2
        )
        for head in ("ridge", "fcn")
    }


@pytest.fixture
def ridge_workspace(trained_workspaces, tmp_path):
    return shutil.copytree(trained_workspaces["ridge"], tmp_path / "ridge")


@pytest.fixture
def fcn_workspace(trained_workspaces, tmp_path):
    return shutil.copytree(trained_workspaces["fcn"], tmp_path / "fcn")


@pytest.fixture
def train_unevaluated(monkeypatch):
    """Return a ``train_workspace`` that skips the metrics and the report."""

    def train_without_metrics(corpus, directory, **settings):
        with monkeypatch.context() as patch:
            patch.setattr(
                assessment, "_evaluate_test_sets", lambda *_: ({}, "")
            )
            return train_workspace(corpus, directory, **settings)

    return train_without_metrics


@pytest.fixture
def train_reference(train_unevaluated, tmp_path_factory):
    """Return a function that gives the weights of a run without speakers."""

    def train_without_speakers(corpus, speakers, **settings):
        remaining = corpus.exclude_speakers(speakers)
        directory = tmp_path_factory.mktemp("reference")
        return read_weights(train_unevaluated(remaining, directory, **settings))

    return train_without_speakers
