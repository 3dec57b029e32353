"""Tests for reading study tables, including REDCap and Qualtrics exports."""

import tracemalloc
from pathlib import Path

import pytest
from support.files import write_workbook

from speechbrain_privacy.corpora.custom import load_table
from speechbrain_privacy.tables.study_table import read_rows
from speechbrain_privacy.utils.errors import CorpusError


def load_targets(table, **options):
    return [r.target for r in load_table(table, **options).recordings]


def test_read_rows_fills_redcap_repeating_instruments(write_table):
    table = write_table(
        "participant_id,redcap_event_name,redcap_repeat_instance,label,split,"
        "audio\n1,first,,low,train,\n1,first,1,,,a.wav\n1,second,,high,train,\n"
        "1,second,1,,,b.wav\n1,third,1,,,c.wav\n2,first,,low,train,\n"
    )
    rows = read_rows(table, require_label=False)
    assert [row["path"] for row in rows] == ["a.wav", "b.wav", "c.wav"]
    assert load_targets(table) == ["low", "high"]


def test_read_rows_does_not_fill_labels_outside_redcap(write_table):
    rows = read_rows(write_table("path,speaker,label\nNA,1,low\na.wav,1,\n,,"))
    assert [(row["path"], row["label"]) for row in rows] == [("a.wav", "")]


def test_read_rows_skips_qualtrics_header_rows(write_table):
    rows = [
        ["StartDate", "ResponseId", "participant", "audio", "score"],
        ["Start Date", "Response ID", "Your ID", "Upload - Name", "Mood?"],
        ['"{""ImportId"":""QID1""}"'] * 5,
        ["2026-01-05", "R_1", "p1", "a.wav", "3"],
    ]
    for table in (
        write_table("\n".join(map(",".join, rows))),
        write_workbook(Path("t.xlsx"), rows[:2] + rows[3:]),
    ):
        assert [row["speaker"] for row in read_rows(table)] == ["p1"]


def test_label_column_overrides_standard_headers(write_table):
    text = "path,speaker,split,label,score,PHQ-8\na.wav,1,train,x,2,14"
    table = write_table(text)
    assert load_targets(table, label_column="phq8") == ["14"]
    assert load_targets(table, label_column="score") == ["2"]
    with pytest.raises(CorpusError, match="no header with the column bdi$"):
        load_table(table, label_column="bdi")


def test_read_rows_uses_under_500_bytes_per_row(write_table):
    lines = (f"{index}.wav,p{index // 20},well" for index in range(5000))
    table = write_table("\n".join(["path,speaker,label", *lines]))
    tracemalloc.start()
    row_count = len(read_rows(table))
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert row_count == 5000
    assert peak_bytes / row_count < 500
