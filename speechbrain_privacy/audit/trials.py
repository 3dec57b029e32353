"""Assemble a corpus's recordings into the samples that attackers compare."""

import math
from collections import Counter, defaultdict
from collections.abc import (
    Callable,
    Container,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
)
from dataclasses import replace
from itertools import accumulate, chain, pairwise
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator

from speechbrain_privacy.audio import read_duration
from speechbrain_privacy.audio.segments import (
    restrict_selection,
    subtract_segments,
)
from speechbrain_privacy.audit.methods import TrialFile
from speechbrain_privacy.corpora.recordings import Recording
from speechbrain_privacy.features.cache import FeatureCache

CLIPS = "Clips"
SHORT_FILES = "30 s files"
LONG_FILES = "Long files"
TEN_FILES = "Ten files"
REPEATED_FILE = "One file, ten times"
WEEKLY_FILES = "52 weekly files"
MULTI_FILE_CONDITIONS = (TEN_FILES, REPEATED_FILE, WEEKLY_FILES)
_WEEK_COUNT = 52
_TEST_ROUND_COUNT = 4  # More samples of test speakers reduce the variance.
_MAX_CLIPS = 60
_DRAW_COUNT = 12
_FILES_PER_SAMPLE = 10
_SHORT_FILE_SECONDS = 30
_LONG_FILE_SECONDS = 180
_MIN_CHUNK_SECONDS = 4
_MAX_CHUNKS = 24


class TrialSample(NamedTuple):
    """Files that an attacker knows to be from the same speaker."""

    files: list[TrialFile]
    speaker: str
    sex: str
    split: str
    side: int
    side_recordings: list[Recording]
    """All of the speaker's recordings on this ``side``."""


Durations = Mapping[Recording, float]
Sampler = Callable[
    [list[Recording], Durations, Generator], list[list[TrialFile]]
]
"""Returns the ``files`` of each sample, given one side of a speaker."""


def sample_clips(
    recordings: list[Recording], _: Durations, rng: Generator
) -> list[list[TrialFile]]:
    """Return samples that each consist of one of ``recordings``."""
    return [[[r]] for r in _shuffle_recordings(recordings, rng)[:_MAX_CLIPS]]


def sample_short_files(
    recordings: list[Recording],
    durations: Durations,
    rng: Generator,
    count: int = _DRAW_COUNT,
) -> list[list[TrialFile]]:
    """Return ``count`` samples of random ``recordings`` that total 30 s."""
    seconds = np.array([durations[recording] for recording in recordings])
    if seconds.sum() < _SHORT_FILE_SECONDS:
        return []
    samples: list[list[TrialFile]] = []
    for _ in range(count):
        order = rng.permutation(len(recordings))
        length = seconds[order].cumsum().searchsorted(_SHORT_FILE_SECONDS) + 1
        samples.append([[recordings[index] for index in order[:length]]])
    return samples


def sample_long_files(
    recordings: list[Recording], durations: Durations, _: Generator
) -> list[list[TrialFile]]:
    """Return copies of all ``recordings`` as one file, if they total 180 s."""
    is_long_enough = sum(durations[r] for r in recordings) >= _LONG_FILE_SECONDS
    return [[recordings]] * _DRAW_COUNT if is_long_enough else []


def sample_ten_files(
    recordings: list[Recording], _: Durations, rng: Generator
) -> list[list[TrialFile]]:
    """Return random partitions of ``recordings`` into ten files."""
    orders = [
        _shuffle_recordings(recordings, rng) for _ in range(_DRAW_COUNT // 2)
    ]
    return [
        [order[start::_FILES_PER_SAMPLE] for start in range(_FILES_PER_SAMPLE)]
        for order in orders
        if len(order) >= _FILES_PER_SAMPLE
    ]


def sample_repeated_files(
    recordings: list[Recording], durations: Durations, rng: Generator
) -> list[list[TrialFile]]:
    """Return samples that each repeat one 30 s file ten times."""
    samples = sample_short_files(recordings, durations, rng)
    return [files * _FILES_PER_SAMPLE for files in samples[: _DRAW_COUNT // 2]]


def sample_weekly_files(
    recordings: list[Recording], durations: Durations, rng: Generator
) -> list[list[TrialFile]]:
    """Return two samples of 52 files of 30 s, which reuse ``recordings``."""
    samples = sample_short_files(recordings, durations, rng, 2 * _WEEK_COUNT)
    files = [file for (file,) in samples]
    return [files[:_WEEK_COUNT], files[_WEEK_COUNT:]] if files else []


SAMPLERS: dict[str, Sampler] = {
    CLIPS: sample_clips,
    SHORT_FILES: sample_short_files,
    LONG_FILES: sample_long_files,
    TEN_FILES: sample_ten_files,
    REPEATED_FILE: sample_repeated_files,
    WEEKLY_FILES: sample_weekly_files,
}


def get_duration(recording: Recording, cache: FeatureCache) -> float:
    """Return the seconds in ``recording``, or in its selected segments."""
    if recording.segments is not None:
        return sum(end - start for start, end in recording.segments)

    def read_duration_minutes() -> Iterator[torch.Tensor]:
        minutes = read_duration(recording.path, recording.channel) / 60
        yield torch.tensor([minutes])

    return (
        60
        * cache.get_features(
            recording, "-minutes", read_duration_minutes()
        ).item()
    )


def chunk_single_recordings(
    recordings: Sequence[Recording], durations: Durations
) -> list[Recording]:
    """Cut a speaker's only recording into chunks, so that it has two sides."""
    counts = Counter(recording.speaker for recording in recordings)
    chunks = []
    for recording in recordings:
        seconds = durations[recording]
        chunk_count = min(int(seconds // _MIN_CHUNK_SECONDS), _MAX_CHUNKS)
        if counts[recording.speaker] > 1 or chunk_count < 2:
            chunks.append(recording)
            continue
        spans = recording.segments or ((0.0, seconds),)
        ends = np.cumsum([end - start for start, end in spans])
        cuts = np.linspace(0, ends[-1], chunk_count + 1)[1:-1]
        times = [
            spans[index][1] - (ends[index] - cut)
            for index, cut in zip(ends.searchsorted(cuts), cuts, strict=True)
        ]
        for index, (start, end) in enumerate(pairwise([0.0, *times, math.inf])):
            segments = subtract_segments(spans, [(0, start), (end, math.inf)])
            selection = restrict_selection(recording.selection, segments)
            chunk_id = f"{recording.id}#{index}"
            chunks.append(
                replace(
                    recording, id=chunk_id, sentence="", **selection._asdict()
                )
            )
    return chunks


def assemble_samples(
    recordings: Sequence[Recording], durations: Durations, sampler: Sampler
) -> list[TrialSample]:
    """Split each speaker's ``recordings`` into two sides, and sample from each.

    The sides share no recording and no sentence, within a speaker or between
    speakers, and every trial compares opposite sides.
    """
    rng = np.random.default_rng(0)
    by_speaker: dict[str, dict[str, list[Recording]]] = defaultdict(dict)
    for recording in recordings:
        key = recording.sentence or recording.id
        by_speaker[recording.speaker].setdefault(key, []).append(recording)
    sentence_sides: dict[str, int] = {}
    samples = []
    for speaker, by_sentence in by_speaker.items():
        group = list(chain.from_iterable(by_sentence.values()))
        sex, split = group[0].sex, group[0].split
        sides: tuple[list[Recording], list[Recording]] = ([], [])
        ends = list(accumulate(durations[r] for r in group))
        for recording, end in zip(group, ends, strict=True):
            key = recording.sentence or recording.id
            side = int(end - durations[recording] / 2 > ends[-1] / 2)
            sides[sentence_sides.setdefault(key, side)].append(recording)
        rounds = range(_TEST_ROUND_COUNT if split == "test" else 1)
        side_samples = [
            [files for _ in rounds for files in sampler(side, durations, rng)]
            for side in sides
        ]
        if len(group) == 1 and split == "train":
            # Looping a single recording gives one more training speaker.
            loop = group * math.ceil(_LONG_FILE_SECONDS / durations[group[0]])
            side_samples = [sampler(loop, durations, rng)[:1]] * 2
            sides = (group, group)
        if all(side_samples):
            samples += [
                TrialSample(files, speaker, sex, split, side, sides[side])
                for side in (0, 1)
                for files in side_samples[side]
            ]
    return samples


def group_test_speakers(samples: Sequence[TrialSample]) -> list[set[str]]:
    """Group the test speakers by sex, so that sex decides no trial.

    Attackers are trained on the other groups, so a single large one is halved.
    """
    by_sex = defaultdict(set)
    for sample in samples:
        if sample.split == "test":
            by_sex[sample.sex].add(sample.speaker)
    groups = [sorted(g) for _, g in sorted(by_sex.items()) if len(g) > 1]
    if len(groups) == 1 and len(groups[0]) >= 8:
        groups = [groups[0][::2], groups[0][1::2]]
    return [set(group) for group in groups]


def count_attacked_speakers(
    conditions: Iterable[Sequence[TrialSample]], chunks: Container[Recording]
) -> dict[str, int]:
    """Count the speakers in any trial, and those whose trials are unmatched.

    ``conditions`` has the samples of each condition of one corpus, and
    ``chunks`` the recordings that ``chunk_single_recordings`` created.
    """
    recordings: set[Recording] = set()
    for samples in conditions:
        speakers = set().union(*group_test_speakers(samples))
        for sample in samples:
            if sample.speaker in speakers:
                recordings.update(sample.side_recordings)
    speaker_sets = {
        "attacked_speakers": {r.speaker for r in recordings},
        "unknown_sex": {r.speaker for r in recordings if not r.sex},
        "unknown_sentence": {r.speaker for r in recordings if not r.sentence},
        "single_recording": {r.speaker for r in recordings if r in chunks},
    }
    return {name: len(speakers) for name, speakers in speaker_sets.items()}


def _shuffle_recordings(
    recordings: list[Recording], rng: Generator
) -> list[Recording]:
    return [recordings[index] for index in rng.permutation(len(recordings))]
