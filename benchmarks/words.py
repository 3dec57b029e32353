"""Measure transcription, and what the words add on Harper Valley's calls."""

import csv
import re
import time
from contextlib import suppress
from pathlib import Path

import soundfile
from context import STUDENT_FRONT_END, BenchmarkContext
from conversations import (
    PARTICIPANT,
    cut_interviewer_sample,
    list_calls,
    read_calls,
)
from registry import Rows, register_benchmark
from speechbrain.utils.edit_distance import accumulatable_wer_stats

import speechbrain_privacy as privacy
from speechbrain_privacy.audio import SAMPLE_RATE, read_audio
from speechbrain_privacy.corpora.custom import load_table
from speechbrain_privacy.corpora.librispeech import load_librispeech
from speechbrain_privacy.features.transcription import DEFAULT_TRANSCRIBER


@register_benchmark(
    "words",
    {
        "Method": "{}",
        "Calls": "{}",
        "Model": "{:.1%}",
        "Protected": "{:.1%}",
        "Linear, voice": "{:.1%}",
        "Linear, words": "{:.1%}",
        "Linear, both": "{:.1%}",
    },
)
def measure_task_accuracy(context: BenchmarkContext) -> Rows:
    """Predict each call's task from its audio, in folds of callers."""
    directory = context.cache_directory / "calls"
    directory.mkdir(parents=True, exist_ok=True)
    rows = [["path", "speaker", "label", "segments"]]
    for call in read_calls(context.corpora_directory):
        path, sample = Path(call["path"]), directory / "sample.wav"
        transcript = directory / f"{path.stem}.rttm"
        if not transcript.exists():
            soundfile.write(sample, cut_interviewer_sample(call), SAMPLE_RATE)
            with suppress(privacy.PrivacyError):  # The sample is too short.
                privacy.diarize(path, directory, 2, interviewer=sample)
        if transcript.exists() and "Participant" in transcript.read_text():
            rows.append(
                [str(path), call[PARTICIPANT], call["task"], str(transcript)]
            )
    with open(directory / "study.csv", "w", newline="") as stream:
        csv.writer(stream).writerows(rows)
    corpus = load_table(directory / "study.csv")
    for method in "sisa", "taac":
        results = context.train_workspace(
            corpus,
            method,
            context.scratch_directory / method,
            words=True,
            front_end=STUDENT_FRONT_END,
        )
        names = "clear", "protected", "voice", "words", "voice_and_words"
        accuracies = [results.get(name, {}).get("accuracy") for name in names]
        yield f"`{method}.yaml`", results["recordings"], *accuracies


@register_benchmark(
    "transcription",
    {
        "Input": "{}",
        "Ours": "{:.1f}x",
        "transformers": "{:.1f}x",
        "Speed-up": "{:.1f}x",
        "WER, ours": "{:.1%}",
        "WER, transformers": "{:.1%}",
    },
    is_timed=True,
)
def measure_transcription(context: BenchmarkContext) -> Rows:
    """Time both with word times, greedy decoding and the language given."""
    from transformers import pipeline

    peer = pipeline(
        "automatic-speech-recognition", DEFAULT_TRANSCRIBER, device="cpu"
    )
    options = {"language": "en", "num_beams": 1}

    def run_ours(path: Path) -> str:
        return "".join(w.text for w in privacy.transcribe(path, language="en"))

    def run_peer(path: Path) -> str:
        audio = read_audio(path)
        return peer(audio, return_timestamps="word", generate_kwargs=options)[
            "text"
        ]

    corpus = load_librispeech(context.corpora_directory / "librispeech")
    clips = {r.path: r.sentence for r in corpus.get_split("test")[::200][:5]}
    call = Path(list_calls(context.corpora_directory, "test")[0]["path"])
    run_ours(next(iter(clips)))  # Loads the model.
    for title, references in {
        "5 LibriSpeech sentences": clips,
        "A call": {call: ""},
    }.items():
        duration = sum(len(read_audio(p)) for p in references) / SAMPLE_RATE
        expected = [_split_words(text) for text in references.values()]
        speeds, error_rates = [], []
        for transcribe in run_ours, run_peer:
            start = time.perf_counter()
            actual = [_split_words(transcribe(path)) for path in references]
            speeds.append(duration / (time.perf_counter() - start))
            # A call's reference spells out its numbers, unlike Whisper.
            error_rates.append(
                accumulatable_wer_stats(expected, actual)["WER"] / 100
                if all(expected)
                else None
            )
        yield title, *speeds, speeds[0] / speeds[1], *error_rates


def _split_words(text: str) -> list[str]:
    return re.findall(r"[\w']+", text.lower())
