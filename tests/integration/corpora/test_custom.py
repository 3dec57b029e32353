"""Tests for training on a study table."""

import runpy
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from support.datasets import write_study, write_table
from support.files import ROOT
from support.runners import (
    build_arguments,
    read_results,
    read_weights,
    run_recipe,
    train_workspace,
)

from speechbrain_privacy import inference
from speechbrain_privacy.audio.synthesis import synthesize_speech
from speechbrain_privacy.corpora.custom import load_table
from speechbrain_privacy.workspace.directory import Workspace

pytestmark = pytest.mark.usefixtures("disable_plots")


def load_relabelled_table(corpus, table, relabel):
    """Write ``corpus`` to ``table`` with ``relabel`` applied, and load it."""
    recordings = [
        replace(r, target=relabel(r.target)) for r in corpus.recordings
    ]
    return load_table(
        write_table(table, replace(corpus, recordings=recordings))
    )


def test_recipe_audits_one_long_recording_per_speaker(
    run_train_script, tmp_path
):
    lines = ["path,speaker,label,split"]
    for index in range(12):
        label = index % 2
        samples = synthesize_speech(17, 90 + 150 * label + 3 * index, index)
        soundfile.write(tmp_path / f"{index}.wav", samples, 16000)
        split = "train" if index < 8 else "test"
        lines.append(f"{index}.wav,{index},{label},{split}")
    (tmp_path / "study.csv").write_text("\n".join(lines))
    directory = tmp_path / "run"
    arguments = build_arguments(
        "taac", directory, data_folder=tmp_path, audit=True
    )
    run_train_script("custom", arguments)
    assert read_results(directory)["clear"]["accuracy"] == 1
    assert "Linking files" in (directory / "audit/audit.html").read_text()
    assert "## Privacy" in (directory / "bundle/README.md").read_text()


def test_training_treats_empty_wav_as_no_speech(tmp_path, capsys):
    (tmp_path / "turns.txt").write_text("0\t1\tParticipant\n")
    lines = ["path,speaker,label,split,start,end,segments"]
    for index, selection in enumerate(["0,,"] * 5 + ["0,1,", ",,turns.txt"]):
        label = index % 2
        samples = (
            synthesize_speech(2, 90 + 150 * label, index) if index < 4 else []
        )
        soundfile.write(tmp_path / f"{index}.wav", samples, 16000)
        split = "test" if index in (2, 3, 6) else "train"
        lines.append(f"{index}.wav,{index},{label},{split},{selection}")
    (tmp_path / "t.csv").write_text("\n".join(lines))
    corpus = load_table(tmp_path / "t.csv")
    directory = train_workspace(corpus, tmp_path / "run", timing=True)
    store = Workspace(directory).get_feature_store()
    window_counts = [
        len(store.read_examples(speaker)[0].features) for speaker in "0123456"
    ]
    assert window_counts == [1, 1, 1, 1, 0, 0, 0]
    output = "".join(capsys.readouterr())
    assert all(f"{stem}.wav: no speech found" in output for stem in "456")


def test_training_applies_each_rows_segments_and_channel(tmp_path):
    low, high = synthesize_speech(4, 80), synthesize_speech(4, 330)
    soundfile.write(tmp_path / "both.wav", np.c_[low, high], 16000)
    soundfile.write(tmp_path / "a.wav", np.r_[low, high], 16000)
    (tmp_path / "a.txt").write_text("0\t4\tP3\n4\t8\tAnn\n")
    (tmp_path / "t.csv").write_text(
        "path,speaker,label,split,channel,segments,segments_speaker\n"
        "both.wav,P1,low,train,1,,\nboth.wav,P2,high,train,2,,\n"
        "a.wav,P3,low,test,,a.txt,\na.wav,P4,high,test,,a.txt,Ann\n"
    )
    directory = train_workspace(
        load_table(tmp_path / "t.csv"), tmp_path / "run"
    )
    store = Workspace(directory).get_feature_store()
    features = {
        speaker: store.read_examples(speaker)[0].features
        for speaker in ("P1", "P2", "P3", "P4")
    }
    assert features["P1"].equal(features["P3"])
    assert features["P2"].equal(features["P4"])
    assert not features["P1"].equal(features["P2"])
    reloaded = load_table(directory / "manifests")
    assert [(r.segments, r.channel) for r in reloaded.recordings] == [
        (((0, 4),), None),
        (((4, 8),), None),
        (None, 1),
        (None, 2),
    ]


def test_positive_label_matches_any_case_and_sets_spelling(corpus, tmp_path):
    corpus = load_relabelled_table(
        corpus,
        tmp_path / "t.csv",
        lambda label: "LOW" if label == "sadness" else "Well",
    )
    directory = train_workspace(corpus, tmp_path / "run", positive_label="Low")
    assert inference.load(directory).model.task.labels == ["well", "Low"]


def test_resumed_workspace_retains_label_spelling(corpus, tmp_path):
    corpus = load_relabelled_table(corpus, tmp_path / "t.csv", str.title)
    capitalized = corpus.match_label_spelling(["Anger", "Neutral", "Sadness"])
    directory = train_workspace(capitalized, tmp_path / "run")
    expected = read_weights(directory)
    assert read_weights(train_workspace(corpus, directory)) == expected
    assert "recall_Anger" in read_results(directory)["clear"]


def test_label_column_option_works_with_yaml_that_lacks_it(tmp_path):
    script = ROOT / "recipes/custom/custom_prepare.py"
    prepare_custom = runpy.run_path(str(script))["prepare_custom"]
    table = write_study(tmp_path / "study", ["ill", "well"] * 10, 1)

    def train_weights(yaml, name, *options):
        _, *flags = build_arguments("sisa", tmp_path / name, data_folder=table)
        flags = [flag for flag in flags if not flag.startswith("--front_end")]
        flags.append("--front_end={name: precomputed}")
        run_recipe(prepare_custom, [str(yaml), *flags, *options])
        return read_weights(tmp_path / name)

    current_yaml = ROOT / "hparams/sisa.yaml"
    legacy_yaml = tmp_path / "legacy.yaml"
    lines = current_yaml.read_text().splitlines()
    legacy_yaml.write_text(
        "\n".join(x for x in lines if "label_column" not in x)
    )
    expected = train_weights(legacy_yaml, "old")
    assert train_weights(current_yaml, "old") == expected
    table.write_text(table.read_text().replace("label", "Group #1"))
    assert (
        train_weights(legacy_yaml, "new", "--label_column", "Group #1")
        == expected
    )
    assert Workspace(tmp_path / "new").record.settings["label_column"]


def test_label_column_option_rejects_corpus_without_table(corpus, tmp_path):
    with pytest.raises(SystemExit, match="has built-in labels"):
        train_workspace(corpus, tmp_path / "run", label_column="sex")
