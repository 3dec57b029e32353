"""Interviews of LibriSpeech readers whom the speaker embedder never saw."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from speechbrain_privacy.audio import read_audio
from speechbrain_privacy.audio.segments import measure_overlap
from speechbrain_privacy.corpora.librispeech import load_librispeech

PARTICIPANTS = [f"p{index}" for index in range(4)]
QUESTIONS = tuple((7.0 * index, 7.0 * index + 2.5) for index in range(4))
ANSWERS = tuple((7.0 * index + 3, 7.0 * index + 6.5) for index in range(4))


class Interviews(NamedTuple):
    directory: Path
    """Has NAME.wav for each of PARTICIPANTS, with one interviewer."""
    table: Path
    sample: Path
    monologue: Path
    """The first participant alone."""


def write_interviews(corpora_directory, root):
    corpus = load_librispeech(corpora_directory / "librispeech")
    groups = [
        recordings
        for recordings in corpus.group_by_speaker().values()
        if recordings[0].split == "test"
    ]
    groups.sort(key=lambda recordings: recordings[0].sex)
    interviewer = _read_seconds(groups[0], 55)
    study = Interviews(
        root / "audio", root / "study.csv", root / "dr.wav", root / "alone.wav"
    )
    study.directory.mkdir()
    soundfile.write(study.sample, interviewer[-160000:], 16000)
    soundfile.write(study.monologue, _read_seconds(groups[-1], 10), 16000)
    lines = ["path,speaker,label,split"]
    for index, name in enumerate(PARTICIPANTS):
        samples = np.random.default_rng(index).normal(0, 1e-4, 28 * 16000)
        for speech, spans in [
            (interviewer[index * 160000 :], QUESTIONS),
            (_read_seconds(groups[-1 - index], 14), ANSWERS),
        ]:
            indices = np.concatenate(
                [np.arange(int(a * 16000), int(b * 16000)) for a, b in spans]
            )
            samples[indices] += speech[: len(indices)]
        soundfile.write(study.directory / f"{name}.wav", samples, 16000)
        split = "test" if index == 3 else "train"
        lines.append(f"audio/{name}.wav,{name},{'ab'[index % 2]},{split}")
    study.table.write_text("\n".join(lines))
    return study


def assert_selects_answers(segments):
    assert sum(measure_overlap(segments, *span) for span in ANSWERS) > 9
    assert sum(measure_overlap(segments, *span) for span in QUESTIONS) < 0.5


def _read_seconds(recordings, seconds):
    samples = np.empty(0, np.float32)
    for recording in recordings:
        samples = np.r_[samples, read_audio(recording.path)]
        if len(samples) >= seconds * 16000:
            break
    return samples[: seconds * 16000]
