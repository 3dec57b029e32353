"""Count the verdict "confounded" on real speech, in one room and in two."""

import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
from channels import write_room_recording
from context import STUDENT_FRONT_END, BenchmarkContext
from registry import Rows, register_benchmark

from speechbrain_privacy.audio import read_audio
from speechbrain_privacy.corpora.crema_d import load_crema_d
from speechbrain_privacy.corpora.emodb import load_emodb
from speechbrain_privacy.corpora.recordings import Corpus, Recording
from speechbrain_privacy.corpora.svd import load_svd
from speechbrain_privacy.formats.results import BETTER_THAN_CHANCE, CONFOUNDED

RUN_COUNT = 10
ROOM_SPEAKER_COUNT = 120
ROOMS = ("old-home-living-room", "college-house-office")
Study = list[Recording]


@register_benchmark(
    "confounding",
    dict.fromkeys(
        ["Study", "Runs", "Better than chance", "Confounded", "Other"], "{}"
    ),
)
def measure_detection(context: BenchmarkContext) -> Rows:
    """Count the verdicts of SISA++ with the student front end."""
    for title, studies in (
        *_list_unconfounded_studies(context),
        *_list_two_room_studies(context),
    ):
        verdicts = Counter(_train_study(context, s)["verdict"] for s in studies)
        counts = [
            verdicts.pop(name, 0) for name in (BETTER_THAN_CHANCE, CONFOUNDED)
        ]
        yield title, len(studies), *counts, verdicts.total()


def _train_study(
    context: BenchmarkContext, recordings: Study
) -> dict[str, Any]:
    workspace = context.scratch_directory / "run"
    is_regression = not isinstance(recordings[0].target, str)
    results = context.train_workspace(
        Corpus("study", "", recordings),
        "sisa",
        workspace,
        front_end=STUDENT_FRONT_END,
        task="regression" if is_regression else "classification",
        fold="all",
        augment=None,
        calibrate=False,
        int8=True,
    )
    shutil.rmtree(workspace)
    return results


def list_svd_speakers(context: BenchmarkContext) -> Study:
    """Return the first recording of each SVD speaker."""
    return [
        rows[0]
        for rows in load_svd(context.svd_directory).group_by_speaker().values()
    ]


def _draw_samples(recordings: Study, count: int, run_count: int) -> list[Study]:
    rng = np.random.default_rng([1, count])
    return [
        [recordings[n] for n in rng.permutation(len(recordings))[:count]]
        for _ in range(run_count)
    ]


def _list_unconfounded_studies(
    context: BenchmarkContext,
) -> Iterator[tuple[str, list[Study]]]:
    speakers = list_svd_speakers(context)
    ages = [replace(r, target=r.age) for r in speakers if r.age]
    for count in (30, 83):
        yield (
            f"SVD disorder, {count}",
            _draw_samples(speakers, count, 4 * RUN_COUNT),
        )
        yield f"SVD age, {count}", _draw_samples(ages, count, RUN_COUNT)
    for title, recordings in (
        ("EmoDB", load_emodb(context.corpora_directory / "emodb").recordings),
        ("CREMA-D", _list_crema_d_actors(context)),
    ):
        pairs = combinations(sorted({str(r.target) for r in recordings}), 2)
        studies = [[r for r in recordings if r.target in p] for p in pairs]
        yield f"{title}, each pair of emotions", studies


def _list_crema_d_actors(context: BenchmarkContext) -> Study:
    recordings = load_crema_d(context.crema_d_directory).recordings
    return [r for r in recordings if int(r.speaker) <= 1020]


def _list_two_room_studies(
    context: BenchmarkContext,
) -> Iterator[tuple[str, list[Study]]]:
    """Assign random labels, so that a model can learn only the room."""
    speakers = list_svd_speakers(context)[:ROOM_SPEAKER_COUNT]
    neutral = [
        r for r in _list_crema_d_actors(context) if r.target == "neutral"
    ]
    rng = np.random.default_rng(1)

    def assign_rooms(
        recordings: Study, labels: Sequence[Any], agreement: float
    ) -> Study:
        targets = rng.permutation(
            np.resize(list(labels), len(recordings))
        ).tolist()
        is_swapped = rng.permutation(len(targets)) >= agreement * len(targets)
        upper_half = labels[(len(labels) + 1) // 2 :]
        return [
            replace(
                add_room(context, r, ROOMS[int((t in upper_half) != swap)]),
                target=t,
            )
            for r, t, swap in zip(recordings, targets, is_swapped, strict=True)
        ]

    scores = [*map(float, range(24))]
    designs: list[tuple[str, Study, int, Sequence[Any], float]] = [
        ("Two classes", speakers, 30, "ab", 1),
        ("Two classes", speakers, 83, "ab", 1),
        ("Two classes", speakers, 83, "ab", 0.9),
        ("Two classes", speakers, 83, "ab", 0.8),
        ("One class of three", speakers, 83, "abc", 1),
        ("Regression", speakers, 83, scores, 1),
        ("A label for each recording", neutral, 200, "ab", 1),
        ("A label for each recording", neutral, 200, "ab", 0.9),
    ]
    for title, pool, count, labels, agreement in designs:
        samples = _draw_samples(pool, count, RUN_COUNT)
        yield (
            f"{title}, {count}, room follows label in {agreement:.0%}",
            [assign_rooms(sample, labels, agreement) for sample in samples],
        )


def add_room(
    context: BenchmarkContext, recording: Recording, room: str
) -> Recording:
    """Convolve a recording with ``room``. ``ROOMS[1]`` also has faint rain."""
    path = (
        context.cache_directory.with_name(room) / f"{recording.path.stem}.flac"
    )
    if not path.exists():
        response = read_audio(context.corpora_directory / f"rooms/{room}.flac")
        noise_path = context.rain_path if room == ROOMS[1] else None
        write_room_recording(recording.path, path, response, noise_path)
    return replace(recording, path=path)
