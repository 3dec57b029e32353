"""Read answers tables that were edited in a spreadsheet."""

import pytest
from support.pipeline_files import read_columns, write_columns

from speechbrain_privacy import PrivacyError
from speechbrain_privacy.formats.answers_table import read_answers


@pytest.mark.parametrize("column", ["label", "anger"])
def test_read_answers_rejects_single_sorted_column(tmp_path, column):
    columns = {
        "path": ["a.wav", "b.wav"],
        "label": ["anger", "calm"],
        "anger": [0.9, 0.2],
        "calm": [0.1, 0.8],
    }
    columns[column].reverse()
    with pytest.raises(PrivacyError, match="line 2: (the label|a score)"):
        read_answers(write_columns(tmp_path / "answers.csv", columns))


def test_read_answers_finds_version_1_columns_by_name(
    samples_directory, tmp_path
):
    original = samples_directory / "tally/answers.csv"
    columns = dict(reversed(read_columns(original).items())) | {"seen": ["x"]}
    reordered = read_answers(write_columns(tmp_path / "a.csv", columns))
    assert reordered.results == read_answers(original).results


def test_read_answers_infers_version_1_positive_class_from_labels(tmp_path):
    columns = {
        "path": ["a.wav", "b.wav"],
        "label": ["low", "well"],
        "low": [0.4, 0.1],
        "well": [0.6, 0.9],
        "threshold": [0.3, 0.3],
    }
    answers = read_answers(write_columns(tmp_path / "a.csv", columns))
    assert answers.score_names == ["well", "low"]
