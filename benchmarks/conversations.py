"""Recordings with known turns, from speakers that the embedder never saw."""

import csv
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import cycle, permutations
from pathlib import Path
from typing import NamedTuple

import numpy as np
from channels import add_reverberation

from speechbrain_privacy.audio import SAMPLE_RATE, read_audio
from speechbrain_privacy.audio.segments import (
    Span,
    select_samples,
    subtract_segments,
)
from speechbrain_privacy.corpora.emotion import load_speech
from speechbrain_privacy.corpora.recordings import Recording
from speechbrain_privacy.corpora.speechocean import load_speechocean
from speechbrain_privacy.utils.hashing import hash_to_index

INTERVIEWER, PARTICIPANT = "agent", "caller"
SAMPLE_SECONDS = 10
_NOISE_SNR_DB = 30
_read_cached = lru_cache(maxsize=2048)(read_audio)


class Conversation(NamedTuple):
    """A recording, each role's turns, and other speech by the interviewer."""

    samples: np.ndarray
    turns: dict[str, list[Span]]
    interviewer_sample: np.ndarray | None = None


def list_calls(corpora: Path, split: str) -> list[dict[str, str]]:
    """Return the Harper Valley calls with both speakers in ``split``."""
    return [
        call
        for call in read_calls(corpora)
        if _get_split(call[INTERVIEWER])
        == _get_split(call[PARTICIPANT])
        == split
    ]


def read_calls(corpora: Path) -> list[dict[str, str]]:
    """Return the rows of Harper Valley's ``calls.csv``, with absolute paths."""
    directory = corpora / "harper-valley"
    rows = _read_table(directory / "calls.csv")
    return [row | {"path": str(directory / row["path"])} for row in rows]


def read_call_turns(call: dict[str, str]) -> dict[str, list[Span]]:
    """Return the makers' turns of each role in ``call``."""
    turns = defaultdict(list)
    for row in _read_table(Path(call["path"]).with_suffix(".csv")):
        turns[row["speaker"]].append((float(row["start"]), float(row["end"])))
    return turns


def iterate_calls(corpora: Path, split: str) -> Iterator[Conversation]:
    """Yield calls. A sample is from another call of the agent, if any."""
    all_calls = read_calls(corpora)
    for call in list_calls(corpora, split):
        samples = (
            cut_interviewer_sample(other)
            for other in all_calls
            if other != call and other[INTERVIEWER] == call[INTERVIEWER]
        )
        audio = read_audio(call["path"])
        yield Conversation(audio, read_call_turns(call), next(samples, None))


def cut_interviewer_sample(call: dict[str, str]) -> np.ndarray:
    """Return up to 10 s of ``call`` in which only the agent speaks."""
    turns = read_call_turns(call)
    spans = subtract_segments(turns[INTERVIEWER], turns[PARTICIPANT])
    blocks = select_samples([read_audio(call["path"])], spans, call["path"])
    return np.concatenate(list(blocks))[: SAMPLE_SECONDS * SAMPLE_RATE]


def load_held_out_speakers(
    corpora: Path, split: str
) -> dict[str, list[list[Recording]]]:
    """Return the recordings of each speaker in ``split``, by corpus."""
    all_corpora = load_speech(corpora)
    ocean = load_speechocean(corpora / "speechocean762")
    table = _read_table(corpora / "speechocean762" / "utterances.csv")
    sexes = {row["speaker"]: row["sex"] for row in table}
    recordings = {
        "CREMA-D": all_corpora["CREMA-D"].get_split(split),
        "speechocean762": [
            replace(r, sex=sexes[r.speaker]) for r in ocean.get_split(split)
        ],
    }
    for name, held_out in {
        "EmoDB": all_corpora["EmoDB"].recordings,
        "BanglaSER": all_corpora["BanglaSER"].get_split("test"),
        "LibriSpeech": all_corpora["LibriSpeech"].get_split("test"),
    }.items():
        recordings[name] = [
            r for r in held_out if _get_split(r.speaker) == split
        ]
    speakers = {}
    for name, rows in recordings.items():
        groups = defaultdict(list)
        for recording in rows:
            groups[recording.speaker].append(recording)
        speakers[name] = list(groups.values())
    return speakers


def iterate_interviews(
    corpora: Path, split: str, count: int, changes_room: bool = False
) -> Iterator[Conversation]:
    """Yield same-sex pairs from one corpus, in one measured room.

    The interviewer's sample has other sentences. It is in the same room, or
    with ``changes_room`` in another.
    """
    rng = np.random.default_rng(0)
    speakers = load_held_out_speakers(corpora, split)
    rooms = _load_rooms(corpora)
    for index in range(count):
        name = ("LibriSpeech", "speechocean762", "CREMA-D")[index % 3]
        pairs = [
            pair
            for pair in permutations(speakers[name], 2)
            if pair[0][0].sex == pair[1][0].sex
        ]
        streams = [
            _iterate_clips(recordings, rng)
            for recordings in pairs[rng.integers(len(pairs))]
        ]
        sample = _take_seconds(streams[0], SAMPLE_SECONDS)
        parts, turns, time = [], defaultdict(list), 0.0
        for _ in range(6):
            for role, stream, seconds in zip(
                (INTERVIEWER, PARTICIPANT),
                streams,
                ([1, 4], [2, 9]),
                strict=True,
            ):
                turn = _take_seconds(
                    stream, rng.uniform(seconds[0], seconds[1])
                )
                pause = np.zeros(round(rng.uniform(0, 0.8) * SAMPLE_RATE))
                turns[role].append((time, time + len(turn) / SAMPLE_RATE))
                time += (len(turn) + len(pause)) / SAMPLE_RATE
                parts += [turn / turn.std(), pause]
        room, other_room = rng.choice(len(rooms), 2, replace=False)
        yield Conversation(
            _record_in_room(np.concatenate(parts), rooms[room], rng),
            turns,
            _record_in_room(
                sample, rooms[other_room if changes_room else room], rng
            ),
        )


def iterate_monologues(
    corpora: Path,
    split: str,
    count: int,
    names: Sequence[str],
    interleave: bool,
) -> Iterator[Conversation]:
    """Yield 8 to 60 s of one speaker, whose emotion changes if the corpus's do.

    The emotion changes 1 to 3 times or, with ``interleave``, at random with
    each sentence. Every other round of the corpora ``names`` is in a room.
    """
    rng = np.random.default_rng(1)
    speakers = list(
        map(load_held_out_speakers(corpora, split).__getitem__, names)
    )
    rooms = _load_rooms(corpora)
    for index in range(count):
        group = speakers[index % len(speakers)]
        recordings = group[rng.integers(len(group))]
        labels = rng.permutation(sorted({str(r.target) for r in recordings}))
        labels = labels[: rng.integers(2, 5)]
        seconds = np.exp(rng.uniform(np.log(8), np.log(60)))
        parts = []
        for label in labels:
            clips = [r for r in recordings if r.target == label]
            stream = _iterate_clips(clips, rng)
            parts.append(_take_seconds(stream, seconds / len(labels)))
        if interleave:
            parts = [_take_seconds(_iterate_clips(recordings, rng), seconds)]
        samples = np.concatenate(parts)
        if index // len(speakers) % 2:
            samples = _record_in_room(
                samples, rooms[rng.integers(len(rooms))], rng
            )
        yield Conversation(samples, {PARTICIPANT: [(0, seconds)]})


def _get_split(speaker: str) -> str:
    """Assign a speaker of a corpus that has no validation split."""
    return "valid" if hash_to_index(5, "diarization", speaker) < 2 else "test"


def _read_table(path: Path) -> list[dict[str, str]]:
    with open(path, newline="", encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


def _load_rooms(corpora: Path) -> list[np.ndarray]:
    responses = map(read_audio, sorted(corpora.glob("rooms/*.flac")))
    return [r[max(np.abs(r).argmax() - 16, 0) :] for r in responses]


def _iterate_clips(
    recordings: Sequence[Recording], rng: np.random.Generator
) -> Iterator[np.ndarray]:
    for index in cycle(rng.permutation(len(recordings)).tolist()):
        yield _read_cached(recordings[index].path)


def _take_seconds(clips: Iterator[np.ndarray], seconds: float) -> np.ndarray:
    samples = next(clips)
    while len(samples) < seconds * SAMPLE_RATE:
        samples = np.concatenate([samples, next(clips)])
    return samples[: round(seconds * SAMPLE_RATE)]


def _record_in_room(
    samples: np.ndarray, response: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    samples = add_reverberation(samples, response)
    noise_std = samples.std() / 10 ** (_NOISE_SNR_DB / 20)
    samples = samples + rng.normal(0, noise_std, len(samples))
    return (0.9 * samples / np.abs(samples).max()).astype(np.float32)
