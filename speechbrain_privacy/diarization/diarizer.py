"""Find the speaker turns of a recording, storing one vector per cell."""

from array import array
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from speechbrain_privacy.audio.samples import SAMPLE_RATE
from speechbrain_privacy.audio.segments import Segments, merge_segments
from speechbrain_privacy.audio.speech_runs import iterate_speech_runs
from speechbrain_privacy.diarization import clustering
from speechbrain_privacy.diarization.clustering import Cells
from speechbrain_privacy.diarization.embedders import (
    SpeakerEmbedder,
    get_cell_bounds,
)

_MAX_PAUSE_SECONDS = 0.5  # A longer pause ends a turn.


class Diarization(NamedTuple):
    """The speakers of one recording, in the order of their first turns."""

    turns: list[Segments]
    """The segments of each speaker."""
    centroids: np.ndarray
    """[speakers, size] unit vectors. They are voiceprints, and private."""

    def get_segments(self, speaker_indices: Iterable[int]) -> Segments:
        """Return the union of the turns of ``speaker_indices``."""
        return merge_segments(s for i in speaker_indices for s in self.turns[i])


NO_SPEAKERS = Diarization([], np.empty((0, 0), np.float32))


def embed_recording(
    blocks: Iterable[np.ndarray], embedder: SpeakerEmbedder
) -> Cells | None:
    """Return the cells of speech in ``blocks``, or None if there are none."""
    # Small arrays allocated among large ones would fragment the heap.
    embeddings, spans = array("f"), array("q")
    for runs in iterate_speech_runs(blocks):
        vectors = embedder.embed_cells([run.samples for run in runs])
        embeddings.frombytes(clustering.normalize_rows(vectors).tobytes())
        for run in runs:
            bounds = run.offset + get_cell_bounds(len(run.samples))
            spans.extend(np.column_stack([bounds[:-1], bounds[1:]]).flat)
    if not spans:
        return None
    starts, ends = np.reshape(spans, (-1, 2)).T / SAMPLE_RATE
    return Cells(np.reshape(embeddings, (len(starts), -1)), starts, ends)


def create_diarization(cells: Cells, labels: np.ndarray) -> Diarization:
    """Join consecutive ``cells`` with equal ``labels`` into turns."""
    is_first = np.diff(labels, prepend=-1) != 0
    is_first[1:] |= cells.starts[1:] - cells.ends[:-1] > _MAX_PAUSE_SECONDS
    starts, ends = cells.starts[is_first], cells.ends[np.roll(is_first, -1)]
    spans = np.column_stack([starts, ends]).round(2)
    order = list(dict.fromkeys(labels.tolist()))
    turns = [merge_segments(spans[labels[is_first] == i]) for i in order]
    return Diarization(
        turns, clustering.compute_centroids(cells, labels)[order]
    )
