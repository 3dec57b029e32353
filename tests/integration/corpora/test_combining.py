"""Tests for training one model on several corpora."""

from dataclasses import replace

import pytest
from support.datasets import write_crema_d, write_table
from support.files import find_traces
from support.runners import read_results, read_weights, run_cli, train_workspace

from speechbrain_privacy import inference
from speechbrain_privacy.corpora.crema_d import load_crema_d
from speechbrain_privacy.workspace.directory import Workspace

pytestmark = pytest.mark.usefixtures("disable_plots")
LAB_LABELS = {"anger": "Wut", "neutral": "neutral", "sadness": "Trauer"}
LABEL_MAP = {"wut": "anger", "TRAUER": None}


@pytest.fixture(scope="module")
def lab_corpus(tmp_path_factory):
    """A corpus with the speaker IDs of ``corpus``, but other class names."""
    directory = write_crema_d(tmp_path_factory.mktemp("lab"), range(1001, 1006))
    corpus = load_crema_d(directory)
    recordings = [
        replace(r, target=LAB_LABELS[r.target]) for r in corpus.recordings
    ]
    return replace(corpus, recordings=recordings)


def train_two_corpora(corpus, lab_corpus, directory, label_map=LABEL_MAP):
    table = write_table(directory.with_suffix(".csv"), lab_corpus)
    more_corpora = {"lab": {"data_folder": table, "label_map": label_map}}
    return train_workspace(corpus, directory, more_corpora=more_corpora)


def test_combined_training_reports_each_corpus(corpus, lab_corpus, tmp_path):
    directory = train_two_corpora(corpus, lab_corpus, tmp_path / "run")
    assert inference.load(directory).model.task.labels == list(LAB_LABELS)
    store = Workspace(directory).get_feature_store()
    assert len(store.read_examples("1001")) == 12
    assert len(store.read_examples("lab/1001")) == 8
    results = read_results(directory)
    counts = {row["corpus"]: row["recordings"] for row in results["corpora"]}
    assert counts == {corpus.name: 36, "lab": 8}
    assert results["recordings"] == 44
    assert all(row["clear"]["accuracy"] > 0.9 for row in results["corpora"])
    assert "1001" not in (directory / "bundle/README.md").read_text()


def test_unlearn_retains_same_id_in_other_corpus(corpus, lab_corpus, tmp_path):
    directory = train_two_corpora(corpus, lab_corpus, tmp_path / "run")
    options = ["--model", directory, "--speaker", "lab/1001", "--yes"]
    assert run_cli("unlearn", *options) == 0
    assert find_traces("lab/1001", directory) == ["unlearned.json"]
    assert "1001" in Workspace(directory).get_feature_store().speaker_index
    subset = lab_corpus.exclude_speakers(["1001"])
    expected = read_weights(
        train_two_corpora(corpus, subset, tmp_path / "subset")
    )
    assert read_weights(directory) == expected
    train_two_corpora(corpus, lab_corpus, directory)
    assert read_weights(directory) == expected


def test_label_map_merges_classes_of_main_corpus(corpus, tmp_path):
    label_map = {"anger": "upset", "sadness": "upset"}
    directory = train_workspace(corpus, tmp_path / "run", label_map=label_map)
    assert inference.load(directory).model.task.labels == ["neutral", "upset"]


def test_label_map_rejects_unknown_class(corpus, lab_corpus, tmp_path):
    with pytest.raises(SystemExit, match="wutt"):
        train_two_corpora(
            corpus, lab_corpus, tmp_path / "run", {"wutt": "anger"}
        )


def test_combined_training_rejects_duplicate_recording(corpus, tmp_path):
    with pytest.raises(SystemExit, match="is in both"):
        train_two_corpora(corpus, corpus, tmp_path / "run", label_map=None)
