"""Tests for label normalization and missing-value codes."""

import pytest

from speechbrain_privacy.corpora.combining import relabel_corpus
from speechbrain_privacy.corpora.custom import load_table
from speechbrain_privacy.utils.errors import CorpusError


@pytest.fixture
def load_labels(write_table):
    """A function that loads a corpus with one speaker per label."""

    def load_labels(labels, **options):
        lines = ["path,speaker,label,split,start,end"]
        for index, label in enumerate(labels):
            lines.append(f"a.wav,{index},{label},train,{index},{index + 1}")
        return load_table(write_table("\n".join(lines)), **options)

    return load_labels


def get_targets(corpus):
    return [recording.target for recording in corpus.recordings]


def test_parse_labels_merges_case_variants(load_labels):
    assert get_targets(load_labels(["Sad", "SAD", "Sad"])) == ["sad"] * 3


def test_parse_labels_normalizes_independently_of_other_rows(load_labels):
    without_variants = load_labels(["Low", "Well"]).recordings[0]
    with_variants = load_labels(["Low", "LOW", "LOW"]).recordings[0]
    assert without_variants == with_variants
    assert with_variants.target == "low"


@pytest.mark.parametrize("regression", [False, True])
@pytest.mark.parametrize("marker", ["", "NA", "n/a", "#N/A", "?", "NaN"])
def test_parse_labels_drops_missing_label(
    load_labels, caplog, marker, regression
):
    corpus = load_labels([1, "1.0", marker], regression=regression)
    assert get_targets(corpus) == [1 if regression else "1"] * 2
    assert "line 4: label is missing" in caplog.text


@pytest.mark.parametrize("regression", [False, True])
@pytest.mark.parametrize("code", [".a", ".Z", "-99", "-9", "999", "99.0"])
def test_parse_labels_drops_missing_value_code(
    load_labels, caplog, code, regression
):
    corpus = load_labels([0, 24, code], regression=regression)
    assert list(map(float, get_targets(corpus))) == [0, 24]
    assert "line 4" in caplog.text and "dropped" in caplog.text
    if not regression:
        assert relabel_corpus(corpus, {code: None}, strict=True) == corpus


@pytest.mark.parametrize(
    "labels, expects_warning",
    [([40, 100, 99], False), ([-12, 8, -9], False), ([40, 80, 99], True)],
)
def test_parse_labels_retains_sentinel_near_score_range(
    load_labels, caplog, labels, expects_warning
):
    assert get_targets(load_labels(labels, regression=True)) == labels
    assert ("used as a value" in caplog.text) is expects_warning


def test_parse_labels_rejects_sentinel_if_move_speakers_is_false(load_labels):
    with pytest.raises(CorpusError, match="line 4: the label -99 is a missing"):
        load_labels(["well", "ill", -99], move_speakers=False)


@pytest.mark.parametrize("label", ["-1:30", "1_5", "inf", "1e999"])
def test_parse_labels_rejects_malformed_score(load_labels, label):
    with pytest.raises(CorpusError, match=f"line 3: .* got '{label}'"):
        load_labels([1, label], regression=True)
