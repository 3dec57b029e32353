"""Time the recipes, unlearn, audit and publish, each as a process."""

import sys

from context import CUSTOM_RECIPE, BenchmarkContext, get_hparams_path
from registry import Rows, register_benchmark
from tables import ROOT
from timers import CLI, time_process

CLIP_COUNT = 1000


@register_benchmark(
    "recipes",
    {"Command": "{}", "Seconds": "{:.0f}", "Peak GB": "{:.2f}"},
    is_timed=True,
)
def time_recipes(context: BenchmarkContext) -> Rows:
    """Run each method on ``CLIP_COUNT`` clips, which share a feature cache."""
    directory = context.scratch_directory
    cache_directory, table = directory / "features", directory / "clips.csv"
    lines, labels = ["path,speaker,label"], set()
    for path in context.clip_paths[:CLIP_COUNT]:
        speaker, _, label, _ = path.stem.split("_")
        lines.append(f'"{path}",{speaker},{label}')
        labels.add(label)
    table.write_text("\n".join(lines))

    runs = [
        ("sisa", "with no cached features", []),
        ("sisa", "from the cache", []),
        ("taac", "from the cache", []),
        ("taac_dp", "from the cache", [f"--labels={sorted(labels)}"]),
    ]
    workspaces = {}
    for index, (method, cache_state, options) in enumerate(runs):
        workspaces[method] = directory / str(index)
        measurement = time_process(
            sys.executable,
            CUSTOM_RECIPE,
            get_hparams_path(method),
            f"--data_folder={table}",
            f"--output_folder={workspaces[method]}",
            f"--cache_folder={cache_directory}",
            "--fold=0",
            *options,
        )
        yield f"`{method}.yaml`, {cache_state}", *measurement

    speaker = context.clip_paths[0].stem.split("_")[0]
    for method in ("sisa", "taac"):
        options = [f"--model={workspaces[method]}", f"--speaker={speaker}"]
        measurement = time_process(CLI, "unlearn", "--yes", *options)
        yield f"`unlearn`, for `{method}.yaml`", *measurement

    model = f"--model={workspaces['taac']}"
    options = [f"--output={directory}/report", f"--cache={cache_directory}"]
    yield "`audit`", *time_process(CLI, "audit", table, model, *options)
    measurement = time_process(CLI, "publish", "a/b", model, "--dry-run")
    yield "`publish --dry-run`", *measurement
    measurement = time_process(
        sys.executable,
        ROOT / "recipes/DAIC/train.py",
        get_hparams_path("taac"),
        f"--output_folder={directory / 'daic'}",
    )
    yield "The DAIC recipe, on its 30 synthetic interviews", *measurement
