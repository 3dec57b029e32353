"""Time encrypt, classify, reveal and decrypt, beside their peers."""

import itertools
import statistics
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import soundfile
import torch
from context import BenchmarkContext, create_egemaps_extractor
from huggingface_hub.constants import HF_HUB_CACHE
from registry import Rows, register_benchmark
from speechbrain.integrations.huggingface.whisper import Whisper
from timers import CLI, time_call, time_process

from speechbrain_privacy.audio import SAMPLE_RATE, read_blocks, read_duration
from speechbrain_privacy.audit.baselines.mcadams import shift_formants
from speechbrain_privacy.inference import TAACClassifier

CLIP_COUNT = 200
LOBE_CLIP_COUNT = 6
CLASSIFY_REPETITIONS = 5
COMMAND_COLUMNS = {
    "Input": "{}",
    "`encrypt`": "{:.3g}",
    "`classify -o`": "{:.2g}",
    "`reveal`": "{:.2g}",
    "`decrypt`": "{:.2g}",
    "Peak GB": "{:.2f}",
}
FileProcessor = Callable[[Path], object]


@register_benchmark(
    "python",
    {
        "Input": "{}",
        "Whisper lobe": "{:g}x",
        "`encrypt`, float32": "{:.0f}x",
        "`encrypt`, int8": "{:.0f}x",
        "`classify`, protected file": "{:,.0f}x",
    },
    is_timed=True,
)
def time_python_interface(context: BenchmarkContext) -> Rows:
    """Time a loaded model beside SpeechBrain's Whisper lobe in float32."""
    model = TAACClassifier.from_hparams(run_opts={"device": context.device})
    front_end = model.model.front_end
    lobe = Whisper(
        front_end.source, HF_HUB_CACHE, encoder_only=True, freeze=True
    )
    lobe.to(context.device).eval()

    @torch.no_grad()
    def run_lobe(path: Path) -> None:
        for samples in model.load_audio(path).split(30 * SAMPLE_RATE):
            lobe(samples[None].to(context.device)).cpu()

    def classify_output(path: Path) -> None:
        model.classify(_get_output_path(context, path))

    encrypt_file = partial(_encrypt_file, context, model)
    for title, paths in _list_inputs(context).items():
        lobe_speed = _measure_speed(context, run_lobe, paths[:LOBE_CLIP_COUNT])
        encrypt_speeds = []
        for precision in ("fp32", "int8"):
            front_end.precision = precision
            encrypt_speeds.append(_measure_speed(context, encrypt_file, paths))
        classify_speed = statistics.median(
            _measure_speed(context, classify_output, paths)
            for _ in range(CLASSIFY_REPETITIONS)
        )
        yield title, round(lobe_speed, 1), *encrypt_speeds, classify_speed


@register_benchmark(
    "peers",
    {"Method": "{}", "2-3 s clips": "{:.0f}x", "10 minutes": "{:.0f}x"},
    is_timed=True,
)
def time_peers(context: BenchmarkContext) -> Rows:
    """Time each shipped model beside McAdams and openSMILE."""

    def anonymize_file(path: Path) -> None:
        output_path = _get_output_path(context, path).with_suffix(".peer.wav")
        with soundfile.SoundFile(output_path, "w", SAMPLE_RATE, 1) as stream:
            for block in read_blocks(path):
                stream.write(shift_formants(block, 0.7))

    processors: dict[str, FileProcessor] = {
        "McAdams": anonymize_file,
        "openSMILE": create_egemaps_extractor(),
    }
    for name in ("fast", "base", "emotion"):
        model = TAACClassifier.from_hparams(
            name, run_opts={"device": context.device}
        )
        processors[f"`encrypt`, with `{name}`"] = partial(
            _encrypt_file, context, model
        )
    inputs = _list_inputs(context).values()
    for title, process_file in processors.items():
        yield title, *(_measure_speed(context, process_file, p) for p in inputs)


@register_benchmark("commands", COMMAND_COLUMNS, is_timed=True)
def time_commands(context: BenchmarkContext) -> Rows:
    """Time each command as a process, with the default model."""
    inputs = {
        "One clip": context.clip_paths[0],
        "1,000 clips": context.create_clip_directory(1000),
        "One hour": context.create_long_recording(60),
    }
    for title, path in inputs.items():
        yield _time_round_trip(context, title, path, "emotion")


@register_benchmark("scale", COMMAND_COLUMNS, is_timed=True)
def time_large_inputs(context: BenchmarkContext) -> Rows:
    """Measure how time and memory grow, with the model ``fast``."""
    inputs = {
        "1,000 clips": context.create_clip_directory(1000),
        "10,000 clips": context.create_clip_directory(10_000),
        "10 minutes": context.create_long_recording(10),
        "Three hours": context.create_long_recording(180),
    }
    for title, path in inputs.items():
        yield _time_round_trip(context, title, path, "fast")


def _time_round_trip(
    context: BenchmarkContext, title: str, input_path: Path, model_name: str
) -> list[Any]:
    directory = context.scratch_directory / title
    protected, restored = f"{directory}/protected/", f"{directory}/restored/"
    answers, results = directory / "answers.csv", directory / "results.csv"
    key = f"--key={context.key_path}"
    options = [f"--device={context.device}", f"--model={model_name}"]
    commands: list[list[Any]] = [
        ["encrypt", input_path, "-o", protected, key, *options],
        ["classify", protected, "-o", answers, *options],
        ["reveal", answers, "--protected", protected, key, "-o", results],
        ["decrypt", protected, "-o", restored, key],
    ]
    measurements = [time_process(CLI, *command) for command in commands]
    seconds, gigabytes = zip(*measurements, strict=True)
    return [title, *seconds, max(gigabytes)]


def _list_inputs(context: BenchmarkContext) -> dict[str, list[Path]]:
    clips = (p for p in context.clip_paths if 2 <= read_duration(p) <= 3)
    return {
        "2-3 s clips": list(itertools.islice(clips, CLIP_COUNT)),
        "10 minutes": [context.create_long_recording(10)],
    }


def _get_output_path(context: BenchmarkContext, path: Path) -> Path:
    return context.scratch_directory / f"{path.stem}.out.wav"


def _encrypt_file(
    context: BenchmarkContext, model: TAACClassifier, path: Path
) -> None:
    output_path = _get_output_path(context, path)
    model.encrypt(path, output_path, context.key_path, overwrite=True)


def _measure_speed(
    context: BenchmarkContext,
    process_file: FileProcessor,
    paths: Sequence[Path],
) -> float:
    """Return the real-time multiple of ``process_file``, after a warm-up."""
    process_file(context.clip_paths[-1])
    seconds = sum(time_call(process_file, path) for path in paths)
    return sum(map(read_duration, paths)) / seconds
