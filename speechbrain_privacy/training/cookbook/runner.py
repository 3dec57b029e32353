"""Run the cookbook's grid search, and repeat its top points with more seeds."""

import json
import logging
import shutil
from pathlib import Path
from typing import Any

from filelock import FileLock

from speechbrain_privacy.training.cookbook.grid import (
    GridSearch,
    iterate_combinations,
)
from speechbrain_privacy.training.data import Prepare, load_corpora
from speechbrain_privacy.training.hparams import Hparams
from speechbrain_privacy.training.settings import CookbookSettings
from speechbrain_privacy.utils.errors import (
    CorpusError,
    SettingsError,
    WorkspaceError,
)
from speechbrain_privacy.utils.files import atomic_write, write_text

_SCRATCH = "cookbook.scratch"
_OUTPUTS = {"rows", _SCRATCH, "cookbook.json", "cookbook.md", "cookbook.png"}


def run_cookbook(
    corpus_loader: Prepare,
    settings: CookbookSettings,
    hparams: Hparams,
    run_opts: Any,
) -> None:
    """Write a table, a plot and a recommendation to ``settings.output_folder``.

    ``hparams``, its ``settings`` and ``run_opts`` come from ``launch``.
    """
    if not isinstance(settings, CookbookSettings):
        raise SettingsError("cookbook.py requires hparams/cookbook.yaml")
    progress_logger = logging.getLogger(__package__)
    progress_logger.setLevel(logging.INFO)
    progress_logger.handlers = [logging.StreamHandler()]
    directory = Path(settings.output_folder).expanduser()
    scratch = directory / _SCRATCH  # An interrupted run resumes from it.
    cache = Path(settings.cache_folder or scratch / "features").expanduser()
    for path in directory.glob("[!.]*"):
        if path.name not in _OUTPUTS and path.resolve() != cache.resolve():
            raise WorkspaceError(
                f"{directory}: contains other files, such as {path.name}; "
                "choose another --output_folder"
            )
    directory.mkdir(parents=True, exist_ok=True)
    with FileLock(directory / ".lock", timeout=0):
        scratch.mkdir(0o700, exist_ok=True)
        corpus = load_corpora(corpus_loader, settings.training, cache)
        grid = GridSearch(corpus, hparams, directory, scratch, cache, run_opts)
        _run_search(grid, settings)
        # Unlearning cannot reach this directory, so no features may remain.
        shutil.rmtree(scratch)
    if settings.cache_folder:
        print(f"The speakers' features remain in {cache}")


def _run_search(grid: GridSearch, settings: CookbookSettings) -> None:
    from speechbrain_privacy.training.cookbook.summary import GridSummary

    first_seed, *other_seeds = settings.seeds
    combinations = list(
        iterate_combinations(
            settings.front_ends, settings.heads, settings.shard_counts
        )
    )
    rows = []
    for front_end, head, shards in combinations:
        rows += grid.get_measurements(front_end, head, shards, first_seed)
    if not rows:
        raise CorpusError("none of the front_ends could be loaded")
    top_points = GridSummary(rows, first_seed).rank_points()[: settings.leaders]
    top_combinations = {(p.features, p.head, p.shards) for p in top_points}
    for front_end, head, shards in combinations:
        if (front_end["name"], head, shards) in top_combinations:
            for seed in other_seeds:
                rows += grid.get_measurements(front_end, head, shards, seed)

    summary = GridSummary(rows, first_seed)
    page = summary.format_markdown(
        grid.corpus.name, top_points, grid.unavailable_front_ends
    )
    directory = grid.output_directory
    write_text(directory / "cookbook.json", json.dumps(rows, indent=1) + "\n")
    write_text(directory / "cookbook.md", page)
    with atomic_write(directory / "cookbook.png", overwrite=True) as stream:
        summary.plot_grid().savefig(stream, format="png", dpi=90)
    print(f"Recommended: {summary.rank_points(top_points)[0]}")
    print(f"Table and plot: {directory / 'cookbook.md'}")
