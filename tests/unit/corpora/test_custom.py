"""Tests for loading a study table as a corpus."""

import numpy as np
import openpyxl
import pytest
import soundfile
from support.datasets import write_table
from support.files import write_workbook

from speechbrain_privacy.corpora.custom import load_table
from speechbrain_privacy.utils.errors import CorpusError

HEADER = "path,speaker,label,split\n"


@pytest.fixture
def load_recordings(tmp_path):
    """A function that loads a table of audio/a.wav, b.wav and c.wav (2 s)."""
    (tmp_path / "audio").mkdir()
    for stem in "abc":
        soundfile.write(tmp_path / f"audio/{stem}.wav", np.zeros(16000), 8000)

    def load_recordings(text, name="t.csv", **options):
        (tmp_path / name).write_text(text)
        return load_table(tmp_path / name, **options).recordings

    return load_recordings


@pytest.mark.parametrize("separator", [",", ";", "\t", ", "])
@pytest.mark.parametrize("title", ["", "Example study, 2026\n\n"])
def test_load_table_detects_separator_and_title(
    corpus, tmp_path, separator, title
):
    table = write_table(tmp_path / "t.csv", corpus, separator, title)
    ignored_fields = dict.fromkeys(
        ["id", "age", "fold", "is_attributed", "cells"]
    )
    actual = [vars(r) | ignored_fields for r in load_table(table).recordings]
    assert actual == [vars(r) | ignored_fields for r in corpus.recordings]


def test_load_table_parses_ids_decimal_commas_and_windows_paths(
    load_recordings,
):
    text = (
        "File;Speaker ID;Score;Split\naudio\\a.wav;007;1,5;Train\n"
        "C:\\Users\\me\\study\\audio\\b.wav;7;1.234,5;TEST\n"
        "./audio/c.wav;1e3;-2;dev"
    )
    assert [
        (r.path.name, r.speaker, r.target, r.split, r.segments)
        for r in load_recordings(text, regression=True)
    ] == [
        ("a.wav", "007", 1.5, "train", None),
        ("b.wav", "7", 1234.5, "test", None),
        ("c.wav", "1e3", -2, "valid", None),
    ]


@pytest.mark.parametrize(
    "label, expected",
    [("x", [((0, 0.5), (1, 1.5))]), ("y", [((0, 0.5),), ((1, 1.5),)])],
)
def test_load_table_merges_rows_only_with_equal_labels(
    load_recordings, label, expected
):
    recordings = load_recordings(
        "path,speaker,label,split,start,end\n"
        f"audio/a.wav,1,x,train,0,0.5\naudio/a.wav,1,{label},train,1,1.5"
    )
    assert [recording.segments for recording in recordings] == expected


@pytest.mark.parametrize(
    "rows, message",
    [
        ("audio/a.wav,,x,test", "line 2: speaker is missing"),
        ("audio/a.wav,1,1,5,test", "line 2: more cells"),
        ("a.wav,1,x,test", "line 2: no such file"),
        ("audio/a.wav,1,x,train\n./audio/a.wav,2,x,test", "line 3: .* twice"),
        ("audio/a.wav,1,x,train\naudio/b.wav,2,x,", "line 3: split must be"),
        ("audio/a.wav,p1,x,train\naudio/b.wav,P1,x,test", "only in case"),
        ("audio/a.wav,007,x,train\naudio/b.wav,007,x,test", "one split: 007"),
        ("", "lists no recordings"),
    ],
)
def test_load_table_rejects_invalid_rows(load_recordings, rows, message):
    with pytest.raises(CorpusError, match=message):
        load_recordings(HEADER + rows)


@pytest.mark.parametrize(
    "text, message",
    [
        ("path,speaker\n", "t.csv: no header"),
        ("path,speaker,label,Label\n", "two label columns"),
        ("path,speaker,Class,score\na,1,x,2", "'Class' and 'score'"),
        ("path,speaker,label\naudio/a.wav,NA,x", "speaker is missing"),
        ("path,speaker,label\naudio/a.wav,#N/A,x", "speaker is missing"),
        ("path,speaker,label\na,7,x\nb,7.0,x", "a decimal zero"),
        ("path,participant,speaker,label\na,1,P,x\nb,2,P,x", "disagree"),
        (
            "path,speaker,label,split,start,end\naudio/a.wav,1,x,train,0,900",
            "line 2.*times are in seconds",
        ),
        ("path,speaker,label\naudio/a.wav,1,x", "too few"),
    ],
)
def test_load_table_rejects_invalid_table(load_recordings, text, message):
    with pytest.raises(CorpusError, match=message):
        load_recordings(text)


@pytest.mark.parametrize(
    "text, name, message",
    [
        ("[1]", "t.json", "t.json: not a JSON object"),
        ("path,speaker,label", "t.xlsx", "t.xlsx: not an Excel workbook"),
    ],
)
def test_load_table_rejects_malformed_file(
    load_recordings, text, name, message
):
    with pytest.raises(CorpusError, match=message):
        load_recordings(text, name)


def test_load_table_assigns_split_independently_per_speaker(corpus, tmp_path):
    def load_splits(corpus, fold):
        table = write_table(tmp_path / "t.csv", corpus, split=False)
        return {r.speaker: r.split for r in load_table(table, fold).recordings}

    splits = load_splits(corpus, fold=0)
    removed_speaker = next(s for s in splits if splits[s] == "train")
    subset = corpus.exclude_speakers([removed_speaker])
    assert load_splits(subset, fold=0).items() < splits.items()
    assert load_splits(corpus, fold=1) != splits
    assert "test" in splits.values()


@pytest.mark.parametrize("seed", range(10))
def test_load_table_splits_three_speakers(load_recordings, seed):
    recordings = load_recordings(
        f"path,speaker,label\naudio/a.wav,{seed}-0,a\n"
        f"audio/b.wav,{seed}-1,a\naudio/c.wav,{seed}-2,b"
    )
    assert sum(r.split == "test" for r in recordings) == 1
    train_labels = [r.target for r in recordings if r.split == "train"]
    assert sorted(train_labels) == ["a", "b"]


@pytest.mark.parametrize("header", ["Partition", "set", "SUBSET"])
def test_load_table_accepts_split_aliases(load_recordings, header):
    recordings = load_recordings(
        f"path,speaker,label,{header}\n"
        "audio/a.wav,1,x,train\naudio/b.wav,2,y,test"
    )
    assert [recording.split for recording in recordings] == ["train", "test"]


def test_load_table_warns_about_numeric_sex_code(load_recordings, caplog):
    recordings = load_recordings(
        "path,speaker,label,split,sex\n"
        "audio/a.wav,1,x,train,F\naudio/b.wav,2,x,train,2"
    )
    assert [recording.sex for recording in recordings] == ["f", ""]
    assert "line 3: sex must be female or male" in caplog.text


@pytest.mark.usefixtures("load_recordings")
def test_load_table_reads_displayed_cells_of_one_worksheet(tmp_path):
    rows = [
        ["Example study"],
        [],
        ["File", "Speaker", "Label", "Split"],
        ["audio/a.wav", 7, 1.0, "train"],
        ["audio/b.wav", 7, 0, "test"],
        ["audio/c.wav", "8", "#N/A", "train"],
    ]
    path = write_workbook(tmp_path / "t.xlsx", rows)
    workbook = openpyxl.load_workbook(path)
    workbook.active["B4"].number_format = "000"
    workbook.create_sheet("Notes", 0).append(["Recorded in May"])
    workbook.save(path)
    actual = [(r.speaker, r.target) for r in load_table(tmp_path).recordings]
    assert actual == [("007", "1"), ("7", "0")]
    workbook.copy_worksheet(workbook["Sheet"])
    workbook.save(path)
    with pytest.raises(CorpusError, match="each have the required columns"):
        load_table(path)


def test_load_table_normalizes_unicode_ids_and_paths(load_recordings, tmp_path):
    (tmp_path / "audio/b.wav").rename(tmp_path / "audio/e\u0301.wav")
    text = HEADER + "audio/a.wav,Zo\u00eb,x,train\n"
    recordings = load_recordings(text + "audio/\u00e9.wav,Zoe\u0308,y,train")
    assert [recording.speaker for recording in recordings] == ["Zo\u00eb"] * 2
    with pytest.raises(CorpusError, match="invisible characters"):
        load_recordings(text + "audio/c.wav,Zo\u200b\u00eb,y,train")
