"""Generate a synthetic corpus with the directory layout of DAIC-WOZ."""

import io
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import soundfile

from speechbrain_privacy.audio import SAMPLE_RATE
from speechbrain_privacy.audio.synthesis import synthesize_speech
from speechbrain_privacy.corpora import daic

_SPLIT_CYCLE = ("train", "train", "train", "dev", "test")
_MAX_UNIQUE_ANSWERS = 8
_QUESTION_SECONDS, _ANSWER_SECONDS = 2.0, 4.0


def write_interview(
    directory: Path, speaker: str, turns: Iterable[tuple[str, np.ndarray]]
) -> None:
    """Write a zip archive of ``turns``: ("Ellie" or "Participant", samples)."""
    buffer = io.BytesIO()
    transcript = "start_time\tstop_time\tspeaker\tvalue\n"
    with soundfile.SoundFile(buffer, "w", SAMPLE_RATE, 1, format="WAV") as wav:
        for role, samples in turns:
            start = wav.frames / SAMPLE_RATE
            wav.write(samples)
            end = wav.frames / SAMPLE_RATE
            transcript += f"{start:.3f}\t{end:.3f}\t{role}\t\n"
    with zipfile.ZipFile(directory / f"{speaker}_P.zip", "w") as archive:
        archive.writestr(f"{speaker}_AUDIO.wav", buffer.getvalue())
        archive.writestr(f"{speaker}_TRANSCRIPT.csv", transcript)


def write_labels(
    directory: Path, labels: Mapping[str, tuple[str, int]]
) -> None:
    """Write ``labels``: each ID's split ("train", "dev", "test") and score."""
    for split in set(_SPLIT_CYCLE):
        name = f"{split}_split_Depression_AVEC2017.csv"
        lines = ["Participant_ID,PHQ8_Binary,PHQ8_Score,Gender"] + [
            f"{speaker},{int(score >= daic.PHQ_THRESHOLD)},{score},0"
            for speaker, (speaker_split, score) in labels.items()
            if speaker_split == split
        ]
        path = directory / ("full_test_split.csv" if split == "test" else name)
        path.write_text("\n".join(lines) + "\n")
    marker_path = directory / daic.SYNTHETIC_MARKER_FILE
    marker_path.write_text(daic.SYNTHETIC_NOTICE + "\n")


def write_corpus(
    directory: Path, interview_count: int = 30, seconds: float = 36
) -> Path:
    """Write interviews of ``seconds`` each; pitch decreases with the score."""
    directory.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    question = synthesize_speech(_QUESTION_SECONDS, 300)
    answer_count = round(seconds / (_QUESTION_SECONDS + _ANSWER_SECONDS))
    labels = {}
    for index in range(interview_count):
        speaker = str(500 + index)  # Avoids the IDs that have known errors.
        score = int(rng.integers(0, 8) if index % 3 else rng.integers(12, 23))
        labels[speaker] = _SPLIT_CYCLE[index % len(_SPLIT_CYCLE)], score
        pitch = 220 - 6 * score + rng.normal(0, 8)
        answers = [
            synthesize_speech(_ANSWER_SECONDS, pitch, seed=100 * index + turn)
            for turn in range(min(answer_count, _MAX_UNIQUE_ANSWERS))
        ]
        turns = []
        for turn in range(answer_count):
            answer = answers[turn % len(answers)]
            turns += [("Ellie", question), ("Participant", answer)]
        write_interview(directory, speaker, turns)
    write_labels(directory, labels)
    return directory
