"""Unlearning purges every cache it can locate, and reports the others."""

import json
import shutil
from pathlib import Path

import pytest
from support.files import find_traces, list_files, read_directory
from support.runners import run_cli

from speechbrain_privacy import PrivacyError, inference


@pytest.fixture(params=["format 2", "format 1", "format 1, relative"])
def project(request, small_corpus, train_unevaluated, tmp_path, monkeypatch):
    """A directory with a workspace, ``run``, and its cache, ``cache``."""
    directory = tmp_path / "project"
    directory.mkdir()
    with monkeypatch.context() as patch:
        patch.chdir(directory)
        root = Path() if "relative" in request.param else directory
        train_unevaluated(
            small_corpus, root / "run", cache_folder=root / "cache"
        )
    if "format 1" in request.param:
        record_path = directory / "run/workspace.json"
        record = json.loads(record_path.read_text())
        record |= {"format": 1, "caches": [str(directory / "cache")]}
        del record["device"], record["yaml"]
        record["settings"]["opt_class"] = ["Adam", {"lr": 3e-4, "fused": True}]
        record_path.write_text(json.dumps(record))
        (directory / "cache/.cache-id").unlink()
    return directory


@pytest.fixture
def train_with_cache(small_corpus, train_unevaluated, tmp_path):
    """Return a function that trains a workspace with the cache ``cache``."""
    return lambda name: train_unevaluated(
        small_corpus, tmp_path / name, cache_folder=tmp_path / "cache"
    )


def run_unlearn_command(workspace, capsys, *options):
    """Unlearn speaker 1001, and return stdout and stderr."""
    command = ["unlearn", "--model", workspace, "--speaker", "1001", "--yes"]
    assert run_cli(*command, *options) == 0
    return "".join(capsys.readouterr())


def test_unlearn_purges_cache_moved_with_workspace(project, capsys):
    moved = project.rename(project.with_name("moved"))
    assert "Done at" in run_unlearn_command(moved / "run", capsys)
    assert find_traces("1001", moved) == ["run/unlearned.json"]


def test_unlearn_in_copied_project_keeps_original(project, capsys):
    original_files = read_directory(project)
    copy = shutil.copytree(project, project.with_name("copy"))
    assert "Done at" in run_unlearn_command(copy / "run", capsys)
    assert find_traces("1001", copy) == ["run/unlearned.json"]
    assert read_directory(project) == original_files


def test_unlearn_purges_cache_after_only_workspace_moved(project, capsys):
    moved = (project / "run").rename(project.with_name("run"))
    assert "Done at" in run_unlearn_command(moved, capsys)
    assert not find_traces("1001", project)


def test_unlearn_reports_missing_cache_until_located(project, capsys):
    workspace = project / "run"
    moved = (project / "cache").rename(project.with_name("moved"))
    for _ in range(2):
        output = run_unlearn_command(workspace, capsys)
        assert "done at" not in output.lower()
        assert f"The cache {project / 'cache'} was not found" in output
    model = inference.load(workspace)
    assert model.unlearn("1001").not_swept == [str(project / "cache")]
    with pytest.raises(PrivacyError, match="not a feature cache"):
        model.unlearn("1001", caches=[project])
    assert find_traces("1001", moved)
    assert "Done at" in run_unlearn_command(workspace, capsys, "--cache", moved)
    assert not model.unlearn("1003", results=False).not_swept
    assert not find_traces("1001", moved) + find_traces("1003", moved)


def test_unlearn_in_copied_workspace_reports_original_cache(
    train_with_cache, tmp_path
):
    cache = tmp_path / "cache"
    copy = shutil.copytree(train_with_cache("run"), tmp_path / "other/run")
    assert inference.load(copy).unlearn("1001").not_swept == [str(cache)]
    assert find_traces("1001", cache)


def test_unlearn_distinguishes_new_cache_at_old_path(
    train_with_cache, tmp_path
):
    cache = tmp_path / "cache"
    model = inference.load(train_with_cache("first"))
    moved = cache.rename(tmp_path / "moved")
    train_with_cache("second")
    assert model.unlearn("1001", caches=[cache]).not_swept == [str(cache)]
    assert find_traces("1001", moved) and not find_traces("1001", cache)
    shutil.rmtree(moved)
    moved.mkdir()
    assert not model.unlearn("1001", caches=[moved]).not_swept
    assert not model.unlearn("1003").not_swept and not list_files(moved)


def test_repeated_request_purges_refilled_cache(train_with_cache, tmp_path):
    cache = tmp_path / "cache"
    model = inference.load(train_with_cache("first"))
    first_receipt = model.unlearn("1001")
    other_workspace = train_with_cache("second")
    assert model.unlearn("1001", dry_run=True).deleted
    assert find_traces("1001", cache)
    second_receipt = model.unlearn("1001")
    assert second_receipt.finished == first_receipt.finished
    assert not find_traces("1001", cache)
    assert second_receipt.still_in == [str(other_workspace)]


def test_partly_repeated_request_purges_refilled_cache(
    train_with_cache, tmp_path
):
    cache = tmp_path / "cache"
    model = inference.load(train_with_cache("first"))
    model.unlearn("1001", results=False)
    train_with_cache("second")
    assert model.unlearn(["1001", "1003"], results=False).speakers == ["1003"]
    assert not find_traces("1001", cache) + find_traces("1003", cache)
