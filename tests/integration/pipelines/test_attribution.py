"""Each answer is bound to its payload, and names the model that computed it."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from support.pipeline_files import read_columns, write_columns, write_speech
from support.runners import run_cli, train_workspace

from speechbrain_privacy import PrivacyError, inference, reveal
from speechbrain_privacy.corpora.custom import load_table

PITCHES = {"a.wav": 330, "b.wav": 170, "c.wav": 80}


@pytest.fixture(autouse=True)
def answers_table(working_directory, taac_classifier, key_path):
    write_recordings("in", seed=0)
    taac_classifier.encrypt_folder("in", "out", key_path, keep_names=True)
    taac_classifier.classify_folder("out", "answers.csv")


def write_recordings(directory, seed):
    for name, pitch in PITCHES.items():
        write_speech(Path(directory, name), 2, pitch, seed)


def test_reveal_rejects_answers_from_other_study(taac_classifier, key_path):
    write_recordings("other", seed=1)
    taac_classifier.encrypt_folder(
        "other", "other out", key_path, keep_names=True
    )
    with pytest.raises(PrivacyError, match="not computed from that file's"):
        reveal("answers.csv", "other out", key_path, "results.csv")
    assert not Path("results.csv").exists()


def test_reveal_rejects_answers_for_clear_audio(taac_classifier, key_path):
    taac_classifier.classify_folder("in", "clear.csv")
    with pytest.raises(PrivacyError, match="not computed from that file's"):
        reveal("clear.csv", "out", key_path)


def test_reveal_omits_labels_after_path_column_is_sorted(
    taac_classifier, key_path
):
    columns = read_columns("answers.csv")
    columns["path"].reverse()
    write_columns("sorted.csv", columns)
    with pytest.raises(PrivacyError, match="2 failed"):
        reveal("sorted.csv", "out", key_path, "results.csv")
    middle_label = taac_classifier.classify("in/b.wav").label
    assert read_columns("results.csv")["label"] == ["", middle_label, ""]


def test_reveal_reads_columns_in_any_order(key_path):
    columns = dict(reversed(read_columns("answers.csv").items()))
    write_columns("reordered.csv", {"age": [31, 45, 52], **columns})
    expected = reveal("answers.csv", "out", key_path)
    assert reveal("reordered.csv", "out", key_path) == expected


def test_classify_with_other_taac_model_reports_owner_model(
    taac_classifier, small_corpus, key_path, capsys
):
    swapped = {"anger": "sadness", "sadness": "anger", "neutral": "neutral"}
    recordings = [
        replace(recording, target=swapped[recording.target])
        for recording in small_corpus.recordings
    ]
    other_workspace = train_workspace(
        replace(small_corpus, recordings=recordings),
        Path("other").absolute(),
        "taac",
        epochs=[1, 1, 1],
    )
    capsys.readouterr()
    flags = ["-o", "b.csv", "--model", other_workspace, "--json"]
    assert run_cli("classify", "out", *flags) == 0
    captured = capsys.readouterr()
    assert captured.err.count("only decodes") == 1
    record = json.loads(captured.out.splitlines()[0])
    owner_model = taac_classifier.model
    expected = "owner", owner_model.fingerprint
    assert (record["answered_by"], record["model"]) == expected
    assert (record["verdict"], record["replaced"]) == ("unknown", "unknown")
    for row in reveal("b.csv", "out", key_path):
        assert (row["answered_by"], row["model"]) == expected
        assert (row["verdict"], row["replaced"]) == (owner_model.verdict, "no")


def test_reveal_reports_processor_model_trained_on_protected_files(key_path):
    rows = ["path,speaker,label,split"]
    for split in ("train", "test"):
        shutil.copytree("out", split)
        for name, label in zip(PITCHES, "xyx", strict=True):
            rows.append(f"{split}/{name},{split}{name},{label},{split}")
    Path("study.csv").write_text("\n".join(rows))
    workspace = train_workspace(
        load_table("study.csv"),
        Path("processor").absolute(),
        front_end={"name": "protected"},
    )
    classifier = inference.load(workspace)
    results = classifier.classify_folder("out", "processor.csv")
    for row in reveal("processor.csv", "out", key_path):
        assert row["label"] == results[row["path"]].label
        assert row["answered_by"] == "processor"
        assert row["model"] == classifier.model.fingerprint
        assert row["verdict"] == "too few people to tell"
