"""Clustering of synthetic embeddings: a direction per speaker, plus noise."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from speechbrain_privacy.diarization import clustering
from speechbrain_privacy.diarization.diarizer import create_diarization


def create_cells(speakers, cells_per_turn=12):
    labels = np.repeat(speakers, cells_per_turn)
    noise = np.random.default_rng(0).normal(0, 0.1, (len(labels), 64))
    vectors = clustering.normalize_rows(np.eye(64)[labels] + noise)
    indices = np.arange(len(labels))
    starts = indices / 4 + indices // cells_per_turn
    return clustering.Cells(np.float32(vectors), starts, starts + 0.25), labels


@pytest.mark.parametrize(
    "speakers", [[0] * 9, [0, 1], [0, 1] * 5, [0, 1, 2] * 4, [0] * 30 + [1]]
)
def test_cluster_cells_recovers_speakers_and_their_count(speakers):
    cells, expected = create_cells(speakers)
    actual = clustering.cluster_cells(cells)
    pairs = set(zip(actual, expected, strict=True))
    assert len(pairs) == len(set(actual)) == len(set(speakers))


@pytest.mark.parametrize("count", [1, 2, 3])
def test_cluster_cells_returns_speaker_count(count):
    cells, _ = create_cells([0, 1] * 5)
    assert len(set(clustering.cluster_cells(cells, count))) == count


@pytest.mark.parametrize("cell_count", [1, 2, 3, 7])
def test_cluster_cells_gives_one_speaker_for_too_little_speech(cell_count):
    cells, _ = create_cells([0, 1], cell_count)
    assert not clustering.cluster_cells(cells, 2).any()


@given(
    st.lists(
        st.tuples(st.integers(-5, 5), st.integers(0, 4)), min_size=1, max_size=7
    )
)
def test_decode_path_matches_exhaustive_search(pairs):
    gains, penalties = np.array(pairs, float).T

    def score_path(mask):
        return gains @ mask - penalties[1:] @ np.diff(mask)

    masks = np.array(list(product([False, True], repeat=len(gains))))
    actual = clustering._decode_path(gains, penalties)
    assert score_path(actual) == max(map(score_path, masks))


def test_create_diarization_splits_turns_at_pauses_in_speaking_order():
    cells, labels = create_cells([1, 1, 0], 4)
    turns, voices = create_diarization(cells, labels)
    assert turns == [((0, 1), (2, 3)), ((4, 5),)]
    assert voices.argmax(1).tolist() == [1, 0]
