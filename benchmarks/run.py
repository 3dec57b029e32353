"""Run benchmarks, and write their results to benchmarks/results/NAME.json.

> python benchmarks/run.py CORPORA [NAME ...]

CORPORA contains the directories crema-d, emodb, banglaser, librispeech, svd,
esc10, rooms, speechocean762 and harper-valley.
With no NAME, every benchmark runs.
"""

import argparse
import importlib
import json
import tempfile
from pathlib import Path

import torch
from context import BenchmarkContext
from registry import BENCHMARKS
from tables import RESULTS_DIRECTORY, format_row

MODULE_NAMES = (
    "encryption",
    "decryption",
    "blind",
    "training",
    "unlearning",
    "brains",
    "robustness",
    "clinical",
    "significance",
    "interval_coverage",
    "confounding",
    "sites",
    "differential_privacy",
    "interviews",
    "diarization",
    "words",
    "anonymization",
    "redaction",
)


def describe_hardware(device: str) -> str:
    """Return the name of ``device``, the thread count and torch's version."""
    if device.startswith("cuda"):
        processor = torch.cuda.get_device_name(device)
    else:
        processor = torch.cpu.get_capabilities()["cpu_name"]
    version = torch.__version__.partition("+")[0]
    thread_count = torch.get_num_threads()
    threads = "1 thread" if thread_count == 1 else f"{thread_count} threads"
    return f"{processor}, {threads}, torch {version}"


def run_benchmark(name: str, arguments: argparse.Namespace) -> None:
    """Run the benchmark ``name`` in a temporary directory, and save it."""
    measure, columns, is_timed = BENCHMARKS[name]
    print(f"\n{name}: {' | '.join(columns)}", flush=True)
    rows = []
    with tempfile.TemporaryDirectory() as scratch_directory:
        context = BenchmarkContext(
            arguments.corpora.resolve(),
            arguments.cache.resolve(),
            Path(scratch_directory),
            arguments.device,
        )
        for values in measure(context):
            rows.append(list(values))
            print(format_row(columns, rows[-1]), flush=True)
    result = {
        "hardware": describe_hardware(arguments.device) if is_timed else None,
        "columns": columns,
        "rows": rows,
    }
    arguments.output.mkdir(parents=True, exist_ok=True)
    text = json.dumps(result, indent=1, default=float)
    (arguments.output / f"{name}.json").write_text(text + "\n")


def main() -> None:
    """Run the benchmarks that the command line names."""
    for module_name in MODULE_NAMES:
        importlib.import_module(module_name)
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpora", type=Path)
    parser.add_argument("names", nargs="*", choices=list(BENCHMARKS))
    parser.add_argument("--cache", type=Path, default="results/features")
    parser.add_argument("--output", type=Path, default=RESULTS_DIRECTORY)
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    for name in arguments.names or BENCHMARKS:
        run_benchmark(name, arguments)


if __name__ == "__main__":
    main()
