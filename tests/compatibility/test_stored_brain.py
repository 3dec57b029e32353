"""Open a stored workspace of fit_sharded, whose model computes 2a - b + 3."""

import runpy
import shutil
from pathlib import Path

import pytest
import speechbrain as sb
from support.files import find_traces
from support.runners import read_results, read_weights

from speechbrain_privacy import load_brain, unlearn

WORKSPACE = Path("workspace")


@pytest.fixture(autouse=True)
def copy_sample(samples_directory, tmp_path, monkeypatch, disable_plots):
    directory = shutil.copytree(samples_directory / "brain", tmp_path / "study")
    monkeypatch.chdir(directory)


def test_stored_workspace_loads_and_unlearns():
    brain, datasets = load_brain(WORKSPACE)
    batch = sb.dataio.batch.PaddedBatch([datasets["test"][0]])
    predictions, _ = brain.compute_forward(batch, sb.Stage.TEST)
    assert predictions.item() == pytest.approx(batch.target.data.item(), 0.02)
    receipt = unlearn(WORKSPACE, "person1")
    assert len([name for name in receipt.retrained if "shard" in name]) == 1
    assert find_traces("person1", WORKSPACE) == ["unlearned.json"]
    assert read_results(WORKSPACE)["clear"]["mae"] < 0.1


def test_stored_workspace_resumes_with_the_same_weights():
    expected = read_weights(WORKSPACE)
    shutil.rmtree(WORKSPACE / "bundle")
    runpy.run_path("train.py", run_name="__main__")
    assert read_weights(WORKSPACE) == expected
