"""The answers table, as CSV and XLSX."""

import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.table_text import NAMES

from speechbrain_privacy.formats.answers_table import (
    AnswersTable,
    read_answers,
    write_answers,
)
from speechbrain_privacy.formats.results import Result, choose_label


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
@given(
    classes=st.lists(NAMES, min_size=2, max_size=4, unique_by=str.casefold),
    weights=st.lists(st.integers(1, 9), min_size=4, max_size=4),
    file_name=NAMES,
)
def test_answers_table_round_trip(suffix, classes, weights, file_name):
    weights = np.array(weights[: len(classes)])
    probabilities = (weights / weights.sum()).round(6).tolist()
    scores = dict(zip(classes, probabilities, strict=True))
    result = Result(
        choose_label(scores, 0.3), scores, 1, True, "f" * 16, payload="p1234"
    )
    threshold = 0.3 if len(classes) == 2 else 0.5
    answers = AnswersTable({f"{file_name}.wav": result}, classes, threshold)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, f"a{suffix}")
        write_answers(path, answers, overwrite=False)
        assert read_answers(path) == answers
