"""Tests for a directory with one table per split."""

import json

import pytest

from speechbrain_privacy.corpora.custom import load_table
from speechbrain_privacy.utils.errors import CorpusError


def test_load_table_reads_speechbrain_manifests(write_table):
    write_table(
        "ID,duration,wav,start,stop,spk_id,emo\n"
        "u1,1.0,$data_root/a.wav,4000,12000,007,x",
        "train.csv",
    )
    wav = {"file": "{data_root}/b.wav", "start": 0, "stop": 8000}
    entries = {
        "u2": {"wav": wav, "spk_id": 7, "label": "x"},
        "u3": {"wav": "c.wav", "length": 2.0, "spk_id": "08", "label": "y"},
    }
    write_table(json.dumps(entries), "test.json")
    recordings = load_table(".").recordings
    assert [(r.speaker, r.split, r.segments) for r in recordings] == [
        ("007", "train", ((0.5, 1.5),)),
        ("7", "test", ((0, 1),)),
        ("08", "test", None),
    ]


def test_load_table_rejects_extra_table_with_new_recordings(write_table):
    for name, stem in [("train", "a"), ("devel", "b"), ("all", "a")]:
        write_table(f"path,speaker,label\n{stem}.wav,{stem},x", f"{name}.csv")
    write_table("speaker,age\na,40", "demographics.csv")
    assert [r.split for r in load_table(".").recordings] == ["train", "valid"]
    write_table("path,speaker,label\nc.wav,c,x", "holdout.csv")
    with pytest.raises(CorpusError, match="rename holdout.csv"):
        load_table(".")
