"""Verification finds every remaining trace, and the statement reports it."""

import json
import os
import shutil
from dataclasses import replace

import pytest
from support.files import find_traces, read_directory, write_workbook
from support.runners import run_cli, train_workspace

from speechbrain_privacy import PrivacyError, inference
from speechbrain_privacy.training import jobs
from speechbrain_privacy.unlearning.execution import execute_plan
from speechbrain_privacy.unlearning.planning import plan_unlearning
from speechbrain_privacy.utils.hashing import (
    compute_digest,
    get_speaker_directory,
)
from speechbrain_privacy.workspace.directory import Workspace


@pytest.fixture(scope="module")
def unlearned_template(trained_workspaces, tmp_path_factory):
    directory = tmp_path_factory.mktemp("unlearned") / "ridge"
    shutil.copytree(trained_workspaces["ridge"], directory)
    inference.load(directory).unlearn("1001")
    return directory


@pytest.fixture
def workspace(unlearned_template, tmp_path):
    """A workspace from which speaker 1001 was unlearned."""
    return shutil.copytree(unlearned_template, tmp_path / "run")


def verify_speaker(directory, speaker="1001", **options):
    """Return the receipt of a verified request, even if verification fails."""
    workspace = Workspace(directory)
    run_opts = {"device": "cpu", "noprogressbar": True}
    with jobs.open_cross_validator(workspace, run_opts) as validator:
        plan = plan_unlearning(workspace, validator, speaker, **options)
        return execute_plan(plan, verify=True, evaluate=False)


@pytest.mark.parametrize("trace", ["copy", "cache", "checkpoints", "bundle"])
def test_verification_fails_on_restored_data(fcn_workspace, trace, capsys):
    original_files = read_directory(fcn_workspace)
    inference.load(fcn_workspace).unlearn("1001", results=False)
    if trace == "copy":
        manifest = original_files["manifests/train.json"]
        (fcn_workspace / "notes.bak").write_bytes(manifest)
    elif trace == "cache":
        old_cache = fcn_workspace / "features/old"
        get_speaker_directory(old_cache, "1001").mkdir(parents=True)
    else:
        for name, data in original_files.items():
            if name.startswith(trace):
                (fcn_workspace / name).write_bytes(data)
    message = "DIFFERENT weights" if trace == "bundle" else "data or IDs"
    with pytest.raises(PrivacyError, match=message):
        inference.load(fcn_workspace).unlearn(
            "1001", verify=True, results=False
        )
    assert "FAILED" in (fcn_workspace / "withdrawals/1.html").read_text()
    command = ["unlearn", "--model", fcn_workspace, "--speaker", "1001"]
    assert run_cli(*command, "--verify") == 1
    assert "The check FAILED" in capsys.readouterr().out


@pytest.mark.parametrize("cache_name", ["cache", "run/features"])
def test_verification_fails_until_missing_cache_is_purged(
    small_corpus, train_unevaluated, tmp_path, cache_name
):
    cache = tmp_path / cache_name
    directory = tmp_path / "run"
    train_unevaluated(small_corpus, directory, cache_folder=cache)
    moved = cache.rename(tmp_path / "moved")
    # This run creates a new cache at the same path.
    train_unevaluated(small_corpus, directory, cache_folder=cache)
    command = ["unlearn", "--model", directory, "--speaker", "1001", "--yes"]
    statement = directory / "withdrawals/1.html"
    assert run_cli(*command, "--verify") == 1 and find_traces("1001", moved)
    assert "check FAILED" in statement.read_text()
    assert "no trace" not in statement.read_text()
    assert run_cli(*command, "--cache", moved) == 0
    assert "check FAILED" in statement.read_text()  # It is still unsearched.
    assert run_cli(*command, "--verify") == 0 and not find_traces("1001", moved)
    assert "check passed" in statement.read_text()


def test_statement_reports_cache_declared_deleted(workspace, tmp_path):
    shutil.rmtree(workspace / "features")
    assert verify_speaker(workspace).unsearched == [str(workspace / "features")]
    empty_directory = tmp_path / "empty"
    empty_directory.mkdir()
    for receipt in (
        verify_speaker(workspace, caches=[empty_directory]),
        verify_speaker(workspace, "1002"),
    ):
        assert not receipt.failed_check
        assert "owner declared" in (workspace / receipt.statement).read_text()


def test_statement_lists_workspaces_that_still_contain_speaker(
    small_corpus, train_unevaluated, tmp_path, capsys
):
    options = {"cache_folder": tmp_path / "x/cache"}
    first = train_unevaluated(small_corpus, tmp_path / "a/first", **options)
    second = train_unevaluated(small_corpus, tmp_path / "b/second", **options)
    remaining = small_corpus.exclude_speakers(["1001"])
    train_unevaluated(remaining, tmp_path / "a/without-speaker", **options)
    train_unevaluated(small_corpus, tmp_path / "a/other-cache")
    command = ["unlearn", "--speaker", "1001", "--yes", "--json", "--model"]
    capsys.readouterr()
    assert run_cli(*command, first, "--reference", "<i>REC/7") == 0
    receipt = json.loads(capsys.readouterr().out)
    assert receipt["still_in"] == [str(second)]
    page = (first / receipt["statement"]).read_text()
    assert "&lt;i&gt;REC/7" in page and str(second) in page
    assert receipt["model_after"] in page and "1001" not in page
    assert run_cli(*command, second) == 0
    assert run_cli(*command, first, "--verify") == 0
    page = (first / receipt["statement"]).read_text()
    assert "REC/7" in page and "passed" in page and str(second) not in page


def test_verification_searches_reports_workbooks_and_symlinks(
    workspace, tmp_path
):
    other_speaker_directory = get_speaker_directory("features", "1002")
    names = [
        "log.txt",
        "train_log.txt",
        "report.html",
        "hyperparams.yaml",
        "bundle/README.md",
        "bundle/old/README.md",
        "audit/audit.html",
        "code/notes.txt",
        "withdrawals/letter.txt",
        f"{compute_digest('x')}.npy",
        f"{compute_digest('x')}/{compute_digest('y')}/notes",
        f"{other_speaker_directory}/notes.txt",
    ]
    for name in names:
        (workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace / name).write_text("# Call 1001 on Monday", "utf-16")
    write_workbook(workspace / "results.xlsx", [["speaker"], ["1001"]])
    write_workbook(workspace / "others.xlsx", [["speaker"], ["1002"]])
    (tmp_path / "disk").mkdir()
    (tmp_path / "disk/1001.txt").touch()
    (tmp_path / "disk/cycle").symlink_to(workspace)
    (workspace / "link").symlink_to(tmp_path / "disk")
    receipt = verify_speaker(workspace)
    expected = [workspace / name for name in [*names, "results.xlsx"]]
    expected.append(tmp_path / "disk/1001.txt")
    assert set(receipt.verified["traces"]) == set(map(str, expected))
    assert not receipt.unsearched


def test_verification_fails_on_unreadable_paths(workspace, monkeypatch):
    def scan_directory(path, scandir=os.scandir):
        if str(path).endswith("locked"):  # Root ignores the mode bits.
            raise PermissionError(13, "Permission denied", str(path))
        return scandir(path)

    assert not verify_speaker(workspace).failed_check
    (workspace / "locked").mkdir()
    (workspace / "unmounted").symlink_to("/missing")
    feature_files = sorted(workspace.glob("features/*/*.npy"))
    array_names = [f"array-{i:03}.npy" for i in range(len(feature_files))]
    assert array_names
    for path, name in zip(feature_files, array_names, strict=True):
        shutil.copy(path, workspace / name)
    monkeypatch.setattr(os, "scandir", scan_directory)
    receipt = verify_speaker(workspace)
    assert receipt.failed_check and not receipt.verified["traces"]
    names = [*array_names, "locked", "unmounted"]
    assert receipt.unsearched == [str(workspace / name) for name in names]


def test_verification_fails_while_reference_contains_id(workspace):
    receipt = verify_speaker(workspace, reference="Letter from 1001")
    assert receipt.verified["traces"] == [str(workspace / receipt.statement)]
    assert not verify_speaker(workspace, reference="Letter 7").failed_check


def test_verification_ignores_numbers_in_reports(short_corpus, tmp_path):
    # The IDs equal a fold, a percentage and the seed.
    new_ids = {"1001": "1", "1002": "100", "1003": "1234"}
    corpus = short_corpus.exclude_speakers(map(str, range(1008, 1016)))
    recordings = [
        replace(r, speaker=new_ids.get(r.speaker, r.speaker))
        for r in corpus.recordings
    ]
    train_workspace(replace(corpus, recordings=recordings), tmp_path)
    receipt = inference.load(tmp_path).unlearn(new_ids.values(), verify=True)
    assert receipt.verified["traces"] == []
    assert verify_speaker(tmp_path, "1").verified["traces"] == []


def test_verification_searches_for_previously_removed_speaker(workspace):
    (workspace / "notes.txt").write_text("Call 1001 on Monday")
    model = inference.load(workspace)
    with pytest.raises(PrivacyError, match=r"notes\.txt"):
        model.unlearn(["1001", "1002"], verify=True, results=False)


def test_verification_ignores_other_speakers_unpacked_archive(ridge_workspace):
    directory = get_speaker_directory(ridge_workspace / "features", "1002")
    transcript = directory / compute_digest("archive") / "1002_TRANSCRIPT.csv"
    transcript.parent.mkdir()
    transcript.write_text("1001.25,1003.5,Participant")
    receipt = inference.load(ridge_workspace).unlearn("1001", verify=True)
    assert receipt.verified["traces"] == []
