"""Reading a table with a processor's own columns."""

import pytest
from support.files import write_workbook

from speechbrain_privacy import PrivacyError
from speechbrain_privacy.pipelines.anonymized.processor_table import (
    read_processor_table,
)

NAMES = ["1.wav", "2.wav"]


@pytest.mark.parametrize(
    ("text", "headers"),
    [
        ("n,clip,id\n1,/x/2.WAV,007\n2,1.flac,0.5", ["n", "id"]),
        ("clip\tn\tn\nC:\\x\\2.wav\t1\t007\n1\t2\t0.5", ["n", "n 3"]),
        ("2.wav;1;007\n1.wav;2;0.5", ["column 2", "column 3"]),
    ],
)
def test_read_processor_table_finds_key_column(text, headers, tmp_path):
    (path := tmp_path / "answers.csv").write_text(text)
    table = read_processor_table(path, NAMES)
    assert table == (headers, {"2.wav": [[1, "007"]], "1.wav": [[2, 0.5]]}, [])


def test_read_processor_table_keeps_repeated_and_unmatched_rows(tmp_path):
    rows = [["file", "word"], ["1.wav", "a"], ["1.wav", "b"], ["9.wav", "c"]]
    path = write_workbook(tmp_path / "answers.xlsx", rows)
    table = read_processor_table(path, NAMES)
    assert table.rows_by_name == {"1.wav": [["a"], ["b"]]}
    assert [name for _, name in table.unmatched_rows] == ["9.wav"]
    assert read_processor_table(path, ["3.wav"]) is None


def test_read_processor_table_rejects_ambiguous_key(tmp_path):
    (path := tmp_path / "answers.csv").write_text("file,score\n1,2\n2,1")
    with pytest.raises(PrivacyError, match="answers.csv: several columns"):
        read_processor_table(path, NAMES)


def test_read_processor_table_rejects_counter_that_matches_more_stems(tmp_path):
    (path := tmp_path / "answers.csv").write_text("file,turn\n2,1\n2,2")
    with pytest.raises(PrivacyError, match="several columns"):
        read_processor_table(path, NAMES)


def test_read_processor_table_keeps_audio_suffix_within_stem(tmp_path):
    (path := tmp_path / "answers.csv").write_text("file,score\na,1\na.mp3,2")
    table = read_processor_table(path, ["a.wav", "a.mp3.wav"])
    assert table.rows_by_name == {"a.wav": [[1]], "a.mp3.wav": [[2]]}
