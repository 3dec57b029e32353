"""Measure SISA++ on a user's Brain, and an imported scikit-learn model."""

import csv
import importlib
import json
import random
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Collection, Sequence
from pathlib import Path

import soundfile
from context import BenchmarkContext
from registry import Rows, register_benchmark
from sklearn.linear_model import LogisticRegression
from tables import ROOT
from timers import time_call

import speechbrain_privacy as privacy
from speechbrain_privacy import inference
from speechbrain_privacy.audio import SAMPLE_RATE, read_audio
from speechbrain_privacy.bundles.bundle import WEIGHTS_FILE
from speechbrain_privacy.corpora.crema_d import load_crema_d
from speechbrain_privacy.corpora.recordings import Recording
from speechbrain_privacy.training import yaml_tree
from speechbrain_privacy.utils.plugins import allow_imports_from

TEMPLATE = ROOT / "recipes" / "template"
WHISPER_OVERRIDES = """
compute_features: !new:whisper_layers.WhisperLayers {depth: 2}
mean_var_norm: !new:whisper_layers.FrameNorm
embedding_model: !new:speechbrain.nnet.pooling.StatisticsPooling
classifier: !name:whisper_layers.LinearHead {gain: 30}
lr: 0.00005
lr_final: 0.00001
batch_size: 8
"""
SENTENCES = ("DFA", "IOM", "TIE", "WSI")
REQUEST_COUNT = 8
IMPORT_CLIP_COUNT = 1000
COLUMNS = {
    "Shards": "{}",
    "Weight average": "{:.1%}",
    "Ensemble": "{:.1%}",
    "Selected": "{}",
    "Retraining or unlearning": "{:.0f} s",
    "Speed-up": "{:.1f}x",
}


@register_benchmark("brain-xvector", COLUMNS, is_timed=True)
def measure_xvector(context: BenchmarkContext) -> Rows:
    """Train the template's x-vector from random weights."""
    return _compare_shard_counts(context, "")


@register_benchmark("brain-whisper", COLUMNS, is_timed=True)
def measure_fine_tuning(context: BenchmarkContext) -> Rows:
    """Fine-tune two layers of whisper-tiny."""
    overrides = WHISPER_OVERRIDES + "number_of_epochs: 4"
    return _compare_shard_counts(context, overrides)


@register_benchmark(
    "brain-exactness",
    {"Model": "{}", "After unlearn": "{}", "After a killed unlearn": "{}"},
)
def measure_exactness(context: BenchmarkContext) -> Rows:
    """Compare the weights with a run without the speaker, on one sentence."""
    recordings = _convert_recordings(context, ["DFA"])
    speaker = _shuffle_speakers(recordings)[0]
    remaining = [r for r in recordings if r.speaker != speaker]
    for title, overrides in {
        "X-vector": "",
        "Whisper": WHISPER_OVERRIDES,
    }.items():
        overrides += "number_of_epochs: 2\nsisa: {shards: 2, slices: 2}"
        directory = context.scratch_directory / title
        reference, workspace = directory / "reference", directory / "run"
        _fit_template(context, remaining, reference, overrides)
        _fit_template(context, recordings, workspace, overrides)
        killed_workspace = shutil.copytree(workspace, directory / "killed")
        _kill_unlearning(killed_workspace, speaker)
        cells = []
        for path in (workspace, killed_workspace):
            privacy.unlearn(path, speaker, results=False)
            is_identical = _read_weights(path) == _read_weights(reference)
            cells.append("Bit-identical" if is_identical else "DIFFERENT")
        yield title, *cells


@register_benchmark(
    "imported",
    {
        "Model": "{}",
        "Accuracy": "{:.1%}",
        "No speech": "{}",
        "Equal labels, with speech": "{} of {}",
    },
)
def measure_imported_model(context: BenchmarkContext) -> Rows:
    """Compare blind labels with scikit-learn's, on held-out speakers."""
    corpus = load_crema_d(context.crema_d_directory)
    model = inference.load("fast-linear", {"device": context.device})
    train, test = (
        random.Random(0).sample(corpus.get_split(split), IMPORT_CLIP_COUNT)
        for split in ("train", "test")
    )
    train_features, test_features = (
        [
            model.encode_batch(model.load_audio(r.path))[0, 0].tolist()
            for r in rows
        ]
        for rows in (train, test)
    )
    directory = context.scratch_directory
    privacy.encrypt_blind(
        [recording.path for recording in test],
        directory / "blind",
        context.key_path,
        "fast",
        device=context.device,
    )
    estimator = LogisticRegression(max_iter=1000)
    estimator.fit(train_features, [recording.target for recording in train])
    source = privacy.import_linear_model(estimator, directory / "model")
    inference.load(source).classify_blind(
        directory / "blind", directory / "answers"
    )
    rows = privacy.reveal(
        directory / "answers", directory / "blind", context.key_path
    )
    labels = {row["path"]: row["label"] for row in rows}
    actual = [labels[recording.path.name] for recording in test]
    expected = estimator.predict(test_features)
    accuracy = estimator.score(test_features, [r.target for r in test])
    equal_count = int((expected == actual).sum())
    no_speech_count = actual.count(inference.NO_SPEECH)
    counts = [equal_count, len(test) - no_speech_count]
    yield "LogisticRegression", accuracy, no_speech_count, counts


def _compare_shard_counts(context: BenchmarkContext, overrides: str) -> Rows:
    recordings = _convert_recordings(context, SENTENCES)
    speakers = _shuffle_speakers(recordings)[:REQUEST_COUNT]
    for shards, slices in (1, 1), (8, 4):
        workspace = context.scratch_directory / f"{shards} shards"
        options = {"shards": shards, "slices": slices, "audio_key": None}
        yaml = f"{overrides}\nsisa: {json.dumps(options)}"
        _fit_template(context, recordings, workspace, yaml)
        results = json.loads((workspace / "results.json").read_text())
        if shards == 1:
            # From the import of the data to the saved model, without the test.
            start, end = (
                (workspace / name).stat().st_mtime
                for name in ("manifests/test.json", f"bundle/{WEIGHTS_FILE}")
            )
            seconds = retraining_seconds = end - start
        else:
            seconds = statistics.mean(
                _time_unlearning(workspace, s) for s in speakers
            )
        yield (
            shards,
            results["average"]["accuracy"],
            results["ensemble"]["accuracy"] if shards > 1 else None,
            results["aggregation"] if shards > 1 else None,
            seconds,
            retraining_seconds / seconds,
        )


def _convert_recordings(
    context: BenchmarkContext, sentences: Collection[str]
) -> list[Recording]:
    """Write CREMA-D's ``sentences`` as WAV files that decode fast."""
    recordings = [
        recording
        for recording in load_crema_d(context.crema_d_directory).recordings
        if recording.sentence in sentences
    ]
    for recording in recordings:
        path = context.scratch_directory / f"{recording.path.stem}.wav"
        soundfile.write(path, read_audio(recording.path), SAMPLE_RATE)
    return recordings


def _shuffle_speakers(recordings: Sequence[Recording]) -> list[str]:
    speakers = sorted({r.speaker for r in recordings if r.split == "train"})
    return random.Random(0).sample(speakers, len(speakers))


def _fit_template(
    context: BenchmarkContext,
    recordings: Sequence[Recording],
    workspace: Path,
    overrides: str,
) -> None:
    table = context.scratch_directory / "study.csv"
    with open(table, "w", newline="") as stream:
        writer = csv.writer(stream)
        writer.writerow(["path", "speaker", "label", "split"])
        writer.writerows(
            [f"{r.path.stem}.wav", r.speaker, r.target, r.split]
            for r in recordings
        )
    overrides += f"\ndata_folder: {table}\noutput_folder: {workspace}"
    # HyperPyYAML's overrides would keep the class of a replaced module.
    tree = yaml_tree.parse_yaml((TEMPLATE / "hparams.yaml").read_text())
    yaml_tree.apply_overrides(tree, yaml_tree.parse_yaml(overrides))
    recipe = context.scratch_directory / "recipe"
    shutil.copytree(TEMPLATE, recipe, dirs_exist_ok=True)
    (recipe / "hparams.yaml").write_text(yaml_tree.dump_yaml(tree))
    with allow_imports_from(recipe, prepend=True):
        script = importlib.import_module("train")
        paths = {s: workspace / "save" / f"{s}.json" for s in script.SPLITS}
        script.prepare_study(table, paths)
        privacy.fit_sharded(
            script.ClassifierBrain,
            script.dataio_prep,
            recipe / "hparams.yaml",
            run_opts={"device": context.device, "noprogressbar": True},
        )


def _time_unlearning(workspace: Path, speaker: str) -> float:
    workspace_copy = shutil.copytree(workspace, workspace.with_name("copy"))
    seconds = time_call(
        lambda: privacy.unlearn(workspace_copy, speaker, results=False)
    )
    shutil.rmtree(workspace_copy)
    return seconds


def _kill_unlearning(workspace: Path, speaker: str) -> None:
    """Start ``unlearn``, and kill it once it has logged a training epoch."""
    log_path = workspace / "train_log.txt"
    log_path.unlink()
    command = [sys.executable, "-m", "speechbrain_privacy", "unlearn", "--yes"]
    command += ["--model", str(workspace), "--speaker", speaker]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while not log_path.exists():
            if process.poll() is not None:
                raise RuntimeError("unlearn exited before it could be killed")
            time.sleep(0.01)
        process.kill()


def _read_weights(workspace: Path) -> bytes:
    return (workspace / "bundle" / WEIGHTS_FILE).read_bytes()
