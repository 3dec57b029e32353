"""Measure anonymized speech beside McAdams, on speakers that no part saw.

Only the voice is changed here; ``redaction.py`` measures the removed words.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from itertools import accumulate, islice
from typing import Any

import numpy as np
import torch
from context import BenchmarkContext
from conversations import load_held_out_speakers
from registry import Rows, register_benchmark
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from speechbrain.utils.edit_distance import accumulatable_wer_stats
from timers import CLI, time_call, time_process

from speechbrain_privacy.audio import SAMPLE_RATE, read_audio, read_duration
from speechbrain_privacy.audit import trials, utility
from speechbrain_privacy.audit.baselines.speech_methods import (
    AnonymizedMethod,
    McAdamsMethod,
)
from speechbrain_privacy.audit.methods import ProtectionMethod
from speechbrain_privacy.audit.runner import AuditConfig, AuditRunner
from speechbrain_privacy.corpora.crema_d import load_crema_d
from speechbrain_privacy.corpora.emodb import load_emodb
from speechbrain_privacy.corpora.librispeech import load_librispeech
from speechbrain_privacy.corpora.recordings import Corpus, Recording
from speechbrain_privacy.corpora.svd import PATIENT, load_svd
from speechbrain_privacy.features.cache import FeatureCache
from speechbrain_privacy.features.transcription import TranscriptionStream
from speechbrain_privacy.pipelines.options import ModelOptions
from speechbrain_privacy.utils.hashing import compute_digest

_RECOGNIZER = "facebook/wav2vec2-base-960h"
_CONDITIONS = trials.CLIPS, trials.SHORT_FILES, trials.LONG_FILES
_READER_SECONDS = 400  # Enough for a long file on each side.
_READERS_PER_SEX, _TRAIN_READER_COUNT = 4, 70
_TRAIN_ACTOR_COUNT, _CLIPS_PER_TRAIN_EMOTION, _CLIPS_PER_TEST_EMOTION = 36, 2, 3
_UTTERANCE_COUNT, _GERMAN_CLIP_COUNT, _SPEAKERS_PER_DIAGNOSIS = 40, 20, 80


@register_benchmark(
    "anonymization-linking",
    {
        "Speakers": "{}",
        "Files": "{}",
        "Clear": "{:.0%}",
        "McAdams": "{:.0%}",
        "Anonymized": "{:.0%} ({:.0%} to {:.0%})",
        "Its strongest attacker": "{}",
        "Timing and pitch alone": "{:.0%}",
    },
)
def measure_linking(context: BenchmarkContext) -> Rows:
    """Report the lowest EER of the audit's attackers."""
    for title, corpus, model_name in (
        ("CREMA-D", _select_actors(context), "emotion"),
        ("LibriSpeech", _select_readers(context), "fast"),
    ):
        clear, *methods = _create_methods(context, model_name)
        config = AuditConfig(corpus, conditions=_CONDITIONS)
        runner = AuditRunner(clear.model, config, clear.cache)
        results = [
            runner.run_attacks(method)["linking"][corpus.name]
            for method in (clear, *methods)
        ]
        for condition, anonymized in results[-1].items():
            yield (
                f"{title}, {anonymized['speakers']}",
                condition,
                *(result[condition]["eer"] for result in results[:-1]),
                [anonymized[key] for key in ("eer", "low", "high")],
                anonymized["attacker"],
                anonymized["feature_sets"]["timing and pitch"],
            )


@register_benchmark(
    "anonymization-emotion",
    {
        "Audio": "{}",
        "Mean recall, retrained head": "{:.1%} ({:.0%})",
        "Mean recall, `emotion`": "{:.1%} ({:.0%})",
        "Sadness recall, `emotion`": "{:.1%} ({:.0%})",
    },
)
def measure_emotion(context: BenchmarkContext) -> Rows:
    """Report each recall, and its ratio to that of clear audio."""
    corpus, clear_recalls = _select_actors(context), None
    methods = _create_methods(context, "emotion")
    train, test = (
        [r for r in corpus.get_split(name) if len(methods[0].get_windows(r))]
        for name in ("train", "test")
    )
    for method in methods:
        results = utility.classify_with_new_head(method, train, test)
        labels = [result.label for result in results]
        recall = balanced_accuracy_score([r.target for r in test], labels)
        unadapted = utility.score_unadapted_task(method, test)
        recalls = np.array(
            [
                recall,
                unadapted["recall"],
                unadapted["recall_sadness"],
            ]
        )
        clear_recalls = recalls if clear_recalls is None else clear_recalls
        yield method.name, *np.c_[recalls, recalls / clear_recalls].tolist()


@register_benchmark(
    "anonymization-words",
    {
        "Audio": "{}",
        "WER, English": "{:.1%}",
        "WER, German": "{:.1%}",
        "Voice disorder AUC": "{:.2f}",
    },
)
def measure_content(context: BenchmarkContext) -> Rows:
    """Recognize the words, and a voice disorder."""
    utterances = _select_utterances(context)
    english = [read_audio(recording.path) for recording in utterances]
    emodb = load_emodb(context.corpora_directory / "emodb")
    clips = _shuffle_recordings(emodb.recordings)[:_GERMAN_CLIP_COUNT]
    german = [read_audio(recording.path) for recording in clips]
    german_reference = _transcribe_german(german)
    for method in _create_methods(context, "fast"):
        german_wer = None
        if method is not method.clear:
            text = _transcribe_german(map(method.protect_audio, german))
            german_wer = _compute_wer([german_reference], [text])
        texts = map(_load_recognizer(), map(method.protect_audio, english))
        yield (
            method.name,
            _compute_wer([r.sentence for r in utterances], list(texts)),
            german_wer,
            _score_disorder(context, method),
        )


@register_benchmark(
    "anonymization-speed",
    {"Input": "{}", "Times real time": "{:.1f}", "Peak memory": "{:.2f} GB"},
    is_timed=True,
)
def measure_speed(context: BenchmarkContext) -> Rows:
    """Time each method in memory, and ``anonymize --no-redact`` on a file."""
    clips = [read_audio(r.path) for r in _select_utterances(context)[:15]]
    duration = sum(map(len, clips)) / SAMPLE_RATE
    for method in _create_methods(context, "fast")[1:]:
        method.protect_audio(clips[0])  # Loads the weights.
        seconds = time_call(list, map(method.protect_audio, clips))
        yield f"{method.name}, {len(clips)} sentences", duration / seconds, None
    for minutes in 1, 10:
        seconds, memory = time_process(
            CLI,
            "anonymize",
            context.create_long_recording(minutes),
            f"--output={context.scratch_directory}/out-{minutes}.wav",
            f"--key={context.key_path}",
            "--no-redact",
        )
        yield f"The command, {minutes} min", 60 * minutes / seconds, memory


def _select_utterances(context: BenchmarkContext) -> list[Recording]:
    readers = load_held_out_speakers(context.corpora_directory, "test")
    return _shuffle_recordings(
        recording
        for recordings in readers["LibriSpeech"]
        for recording in recordings
        if 8 <= len(recording.sentence.split()) <= 25
    )[:_UTTERANCE_COUNT]


def _create_methods(
    context: BenchmarkContext, model_name: str
) -> list[ProtectionMethod]:
    model = ModelOptions(model_name, context.device).load_taac()
    feature_cache = FeatureCache(context.cache_directory, model.front_end)
    clear = ProtectionMethod(model, feature_cache)
    return [clear, McAdamsMethod(clear), AnonymizedMethod(clear)]


def _shuffle_recordings(recordings: Iterable[Recording]) -> list[Recording]:
    return sorted(recordings, key=lambda r: compute_digest(r.id))


def _select_actors(context: BenchmarkContext) -> Corpus:
    """Return a balanced part of CREMA-D, with every test speaker."""
    corpus = load_crema_d(context.crema_d_directory)
    train_speakers = sorted({r.speaker for r in corpus.get_split("train")})
    limits = {
        r.speaker: _CLIPS_PER_TEST_EMOTION for r in corpus.get_split("test")
    }
    limits |= dict.fromkeys(
        train_speakers[:_TRAIN_ACTOR_COUNT], _CLIPS_PER_TRAIN_EMOTION
    )
    groups: dict[tuple[str, Any], list[Recording]] = {}
    for recording in _shuffle_recordings(corpus.recordings):
        group = groups.setdefault((recording.speaker, recording.target), [])
        if len(group) < limits.get(recording.speaker, 0):
            group.append(recording)
    recordings = [r for group in groups.values() for r in group]
    return replace(corpus, recordings=recordings)


def _select_readers(context: BenchmarkContext) -> Corpus:
    """Return LibriSpeech's test readers, and others for the attackers."""
    corpus = load_librispeech(context.corpora_directory / "librispeech")
    recordings = corpus.get_split("train")[:_TRAIN_READER_COUNT]
    readers = load_held_out_speakers(context.corpora_directory, "test")
    for sex in "fm":
        groups = [g for g in readers["LibriSpeech"] if g[0].sex == sex]
        for group in groups[:_READERS_PER_SEX]:
            ends = accumulate(read_duration(r.path) for r in group)
            recordings += group[: sum(end < _READER_SECONDS for end in ends)]
    return replace(corpus, recordings=recordings)


def _score_disorder(
    context: BenchmarkContext, method: ProtectionMethod
) -> float:
    """Cross-validate a linear head, with one recording of each speaker."""
    groups = load_svd(context.svd_directory).group_by_speaker().values()
    candidates = _shuffle_recordings(group[0] for group in groups)
    rows, targets = [], []
    for is_patient in False, True:
        group = (
            r
            for r in candidates
            if (r.target == PATIENT) == is_patient
            and len(method.clear.get_windows(r))
        )
        for recording in islice(group, _SPEAKERS_PER_DIAGNOSIS):
            rows.append(method.compute_output([recording]).mean(0))
            targets.append(is_patient)
    head = make_pipeline(StandardScaler(), LogisticRegression(alpha=100))
    return cross_val_score(head, rows, targets, scoring="roc_auc").mean()


@cache
def _load_recognizer() -> Callable[[np.ndarray], str]:
    from transformers import Wav2Vec2ForCTC, Wav2Vec2Processor

    processor = Wav2Vec2Processor.from_pretrained(_RECOGNIZER)
    model = Wav2Vec2ForCTC.from_pretrained(_RECOGNIZER).eval()

    @torch.inference_mode()
    def recognize_speech(audio: np.ndarray) -> str:
        inputs = processor(
            audio, sampling_rate=SAMPLE_RATE, return_tensors="pt"
        )
        return processor.decode(model(**inputs).logits[0].argmax(1))

    return recognize_speech


def _transcribe_german(clips: Iterable[np.ndarray]) -> str:
    stream = TranscriptionStream(language="de")
    for clip in clips:
        stream.add_block(np.pad(clip / np.abs(clip).max(), SAMPLE_RATE // 4))
    return "".join(word.text for word in stream.finish_stream())


def _compute_wer(references: Sequence[str], hypotheses: Sequence[str]) -> float:
    words = (
        [re.findall(r"[\w']+", text.lower()) for text in texts]
        for texts in (references, hypotheses)
    )
    return accumulatable_wer_stats(*words)["WER"] / 100
