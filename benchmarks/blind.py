"""Compare blind scores with clear ones, and time them beside stock CKKS."""

import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tenseal
from context import BenchmarkContext
from registry import Rows, register_benchmark
from timers import CLI, time_call, time_process

from speechbrain_privacy import inference, reveal
from speechbrain_privacy.corpora.crema_d import load_crema_d
from speechbrain_privacy.corpora.custom import load_table
from speechbrain_privacy.corpora.recordings import Recording
from speechbrain_privacy.features.cache import FeatureCache
from speechbrain_privacy.formats.audio_source import AudioSource, open_audio
from speechbrain_privacy.formats.results import NO_SPEECH
from speechbrain_privacy.pipelines import encryption
from speechbrain_privacy.pipelines.blind.feature_encryption import (
    FeatureEncryptor,
)
from speechbrain_privacy.pipelines.options import OutputOptions
from speechbrain_privacy.pipelines.segment_options import SegmentOptions

CKKS_FILE_COUNT = 2


@register_benchmark(
    "blind",
    {
        "Corpus": "{}",
        "Files": "{:,}",
        "Same label": "{:.1%}",
        "Largest score difference": "{:.4f}",
        "`encrypt`": "{:.0f}",
        "`classify`": "{:.0f}",
        "`reveal`": "{:.0f}",
        "CKKS product": "{:,.0f}",
    },
    is_timed=True,
)
def measure_blind_screening(context: BenchmarkContext) -> Rows:
    """Encrypt, classify and reveal two corpora, from cached features."""
    svd = load_table(context.svd_directory)
    svd_workspace = context.scratch_directory / "svd"
    context.train_workspace(svd, "sisa", svd_workspace, fold=0, int8=True)
    crema_d = load_crema_d(context.crema_d_directory).get_split("test")
    for title, source, recordings in (
        ("CREMA-D, six labels", "emotion-linear", crema_d),
        ("SVD, two labels", svd_workspace, svd.recordings),
    ):
        classifier = inference.load(source, {"precision": "int8"})
        yield title, *_measure_corpus(context, title, classifier, recordings)


@register_benchmark(
    "blind-scale",
    {
        "Files": "{:,}",
        "`encrypt`": "{:.0f} s, {:.2g} GB",
        "`classify`": "{:.0f} s, {:.2g} GB",
        "`reveal`": "{:.0f} s, {:.2g} GB",
    },
    is_timed=True,
)
def time_large_inputs(context: BenchmarkContext) -> Rows:
    """Time each command as a process, with the MFCC front end."""
    workspace = context.scratch_directory / "model"
    context.train_workspace(
        load_table(context.svd_directory),
        "sisa",
        workspace,
        fold=0,
        front_end={"name": "mfcc", "source": None, "layers": None},
        augment=None,
    )
    key, model = f"--key={context.key_path}", f"--model={workspace}"
    for file_count in (1000, 10_000):
        clips = context.create_clip_directory(file_count)
        blind, answers = f"{clips} blind", f"{clips} answers"
        results = f"{clips} results.csv"
        commands: list[list[Any]] = [
            ["encrypt", clips, "-o", blind, "--blind", key, model],
            ["classify", blind, "-o", answers, model],
            ["reveal", answers, "--protected", blind, key, "-o", results],
        ]
        yield file_count, *(time_process(CLI, *command) for command in commands)


def _measure_corpus(
    context: BenchmarkContext,
    title: str,
    classifier: Any,
    recordings: Sequence[Recording],
) -> list[float]:
    model, paths = classifier.model, [r.path for r in recordings]
    cache = FeatureCache(context.cache_directory, model.front_end)
    features = {r.path.name: cache.get_features(r) for r in recordings}

    def extract_cached_features(source: AudioSource) -> Any:
        for _ in source.read_clear_blocks():
            pass
        return features[Path(str(source.name)).name]

    model.front_end.extract = extract_cached_features
    decoding_seconds = sum(
        time_call(lambda p: extract_cached_features(open_audio(p)), path)
        for path in paths
    )
    blind_directory = context.scratch_directory / f"{title} blind"
    answer_directory = context.scratch_directory / f"{title} answers"
    encryptor = FeatureEncryptor(model.front_end, model.features)
    destination = OutputOptions(f"{blind_directory}/", context.key_path)
    rows: list[dict[str, Any]] = []

    def encrypt_files() -> None:
        encryption.encrypt_files(
            lambda: encryptor, paths, destination, 10, False, SegmentOptions()
        )

    def reveal_answers() -> None:
        rows.extend(reveal(answer_directory, blind_directory, context.key_path))

    step_seconds = [
        time_call(encrypt_files) - decoding_seconds,
        time_call(classifier.classify_blind, blind_directory, answer_directory),
        time_call(reveal_answers),
    ]
    pairs = [
        (row, model.classify_features(features[row["path"]])) for row in rows
    ]
    score_differences = [
        abs(row[label] - score)
        for row, expected in pairs
        for label, score in expected.scores.items()
        if expected.label != NO_SPEECH
    ]
    return [
        len(rows),
        statistics.mean(row["label"] == clear.label for row, clear in pairs),
        max(score_differences),
        *(1000 * seconds / len(paths) for seconds in step_seconds),
        1000 * _time_ckks(model, list(features.values())[:CKKS_FILE_COUNT]),
    ]


def _time_ckks(model: Any, features: Sequence[Any]) -> float:
    """Return the mean seconds of TenSEAL's vector-matrix product."""
    ckks_context = tenseal.context(
        tenseal.SCHEME_TYPE.CKKS,
        8192,
        coeff_mod_bit_sizes=[60, 40, 60],
        n_threads=1,
    )
    ckks_context.global_scale = 2**40
    ckks_context.generate_galois_keys()
    weight = model.get_affine_map()[0].T.tolist()
    vectors = (
        tenseal.ckks_vector(ckks_context, rows.float().mean(0).tolist())
        for rows in features
    )
    return statistics.mean(time_call(v.matmul, weight) for v in vectors)
