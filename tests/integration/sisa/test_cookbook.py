"""The cookbook's grid search over SISA++ settings."""

import json
import tempfile
from pathlib import Path

import pytest
from support.datasets import add_validation_split
from support.files import ROOT, list_files

from speechbrain_privacy.training.cookbook.grid import GridSearch
from speechbrain_privacy.training.cookbook.runner import run_cookbook
from speechbrain_privacy.training.launch import launch

pytestmark = pytest.mark.usefixtures("disable_plots")


def run_grid_search(corpus, output_directory, **overrides):
    settings = {
        "output_folder": str(output_directory),
        "front_ends": [{"name": "mfcc"}],
        "heads": ["ridge"],
        "seeds": [1],
        **overrides,
    }
    flags = [f"--{k}={json.dumps(v)}" for k, v in settings.items()]
    argv = [str(ROOT / "hparams/cookbook.yaml"), *flags]
    corpus = add_validation_split(corpus)
    with launch("tiny", argv) as (hparams, run_opts):
        run_cookbook(lambda _: corpus, hparams["settings"], hparams, run_opts)


def test_cookbook_measures_each_grid_point_once(corpus, tmp_path, monkeypatch):
    settings = {
        "front_ends": [{"name": "mfcc"}, {"name": "precomputed"}],
        "heads": ["ridge", "svm"],
        "shard_counts": [2],
        "leaders": 3,
        "seeds": [1, 2],
    }
    run_grid_search(corpus, tmp_path, **settings)
    rows = json.loads((tmp_path / "cookbook.json").read_text())
    assert {
        (r["head"], r["shards"], r["removed"], r["aggregation"]) for r in rows
    } == {
        ("ridge", 1, 1, "average"),
        ("ridge", 1, 2, "average"),
        ("svm", 1, 0, "average"),
        ("svm", 2, 1, "average"),
        ("svm", 2, 2, "average"),
        ("svm", 2, 1, "vote"),
        ("svm", 2, 2, "vote"),
    }
    assert {r["seed"] for r in rows if r["removed"]} == {1, 2}
    report = (tmp_path / "cookbook.md").read_text()
    assert "Recommended: mfcc" in report
    assert "loaded: precomputed" in report
    assert "cookbook.png" in list_files(tmp_path)
    monkeypatch.delattr(GridSearch, "_measure_configuration")
    run_grid_search(corpus, tmp_path, **settings)
    assert (tmp_path / "cookbook.md").read_text() == report


def test_cookbook_preserves_existing_files(corpus, tmp_path):
    cache_directory = tmp_path / "features"
    cache_directory.mkdir()
    (cache_directory / "existing.npy").touch()
    with pytest.raises(SystemExit, match="such as features"):
        run_grid_search(corpus, tmp_path)
    run_grid_search(corpus, tmp_path, cache_folder=str(cache_directory))
    assert "existing.npy" in list_files(cache_directory)
    assert len(list_files(cache_directory)) > 100


def test_cookbook_deletes_scratch_files_of_interrupted_run(
    corpus, tmp_path, monkeypatch
):
    def interrupt_search(*_):
        assert not list_files(temporary_directory)
        raise KeyboardInterrupt

    output_directory, temporary_directory = tmp_path / "out", tmp_path / "tmp"
    temporary_directory.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary_directory))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(GridSearch, "_measure_configuration", interrupt_search)
        run_grid_search(corpus, output_directory)
    assert list_files(output_directory / "cookbook.scratch")
    run_grid_search(corpus, output_directory)
    suffixes = {Path(name).suffix for name in list_files(output_directory)}
    assert suffixes == {"", ".json", ".md", ".png"}
