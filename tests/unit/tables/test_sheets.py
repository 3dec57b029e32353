"""Tests for reading and writing CSV files and workbooks."""

import time

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl.styles import Font

from speechbrain_privacy.tables import sheets
from speechbrain_privacy.tables.numeric import parse_number_columns
from speechbrain_privacy.tables.reader import read_table
from speechbrain_privacy.tables.study_table import read_rows
from speechbrain_privacy.utils.errors import CorpusError

TEXT_CELL = st.text(
    st.sampled_from("=+-@'\",;\t\n _x0") | st.characters(categories="LNPS"),
    max_size=8,
).map(str.strip)
NUMBER_CELL = st.floats(-1e15, 1e15, allow_subnormal=False)


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@settings(max_examples=30)
@given(st.lists(st.tuples(TEXT_CELL, NUMBER_CELL), max_size=5))
def test_write_sheet_round_trips_cells(tmp_path_factory, suffix, rows):
    path = tmp_path_factory.getbasetemp() / f"round_trip.{suffix}"
    sheets.write_sheet(path, [["a", "b"], *rows], overwrite=True)
    actual = read_table(path, {"a": [], "b": []}, ["a", "b"], nullable=["a"])
    decode = sheets.unescape_formula if suffix == "csv" else str
    assert [decode(row["a"]) for row in actual] == [text for text, _ in rows]
    expected_numbers = [[pytest.approx(number)] for _, number in rows]
    assert parse_number_columns(actual, "b") == expected_numbers


def test_read_rows_skips_columns_with_only_formatting(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["path", "speaker", "label"])
    for row_number in range(2, 1002):
        workbook.active.append([f"{row_number}.wav", row_number, "x"])
        workbook.active.cell(row_number, 16384).font = Font(bold=True)
    workbook.save(tmp_path / "t.xlsx")
    start = time.process_time()
    rows = read_rows(tmp_path / "t.xlsx")
    assert time.process_time() - start < 10  # Reading every cell takes 60 s.
    assert [len(row.raw_cells) for row in rows] == [3] * 1000


@pytest.mark.parametrize("limit", ["_MAX_BYTES", "_MAX_ROWS", "_MAX_CELLS"])
def test_read_rows_rejects_table_over_limit(write_table, monkeypatch, limit):
    monkeypatch.setattr(sheets, limit, 9)
    with pytest.raises(CorpusError, match="t.csv.* exceeds the limit"):
        read_rows(write_table("path,speaker,label\n" + "a.wav,1,x\n" * 9))
