"""Workspaces of release 0.2.0 resume, classify and unlearn.

Their records, YAML files and ``code/`` contain class paths of that release.
"""

import json
import shutil
from pathlib import Path

import pytest
import safetensors.torch
import torch
from support.runners import read_weights, run_recipe

from speechbrain_privacy import inference
from speechbrain_privacy.corpora.custom import load_table
from speechbrain_privacy.workspace.directory import Workspace

pytestmark = pytest.mark.usefixtures("disable_plots")
WORKSPACES = ["taac", "sisa", "taac_dp", "own"]


@pytest.fixture
def expected(samples_directory, tmp_path, monkeypatch):
    """Change to a copy of the samples, and return their expected values."""
    shutil.copytree(samples_directory / "release-0.2.0", tmp_path / "study")
    monkeypatch.chdir(tmp_path / "study")
    return json.loads(Path("expected.json").read_text())


def resume_training(expected, name):
    # The current YAML files have this setting, which a stored run must ignore.
    arguments = [*expected[name]["arguments"], "--adjust_for", "auto"]
    run_recipe(load_table("study.csv"), arguments)


@pytest.mark.parametrize("name", WORKSPACES)
def test_workspace_classifies_and_unlearns(expected, name):
    Path("own_parts.py").unlink()
    model = inference.load(name, trust_code=True)
    scores = model.classify("audio/1006_SAD.ogg").scores
    assert scores == pytest.approx(expected[name]["scores"], abs=1e-3)
    receipt = model.unlearn("1001", results=False)
    assert receipt.model_before == expected[name]["fingerprint"]
    assert receipt.model_after != receipt.model_before


def test_unlearn_finishes_pending_journal_entry(expected):
    pending = {
        "speakers": ["1001"],
        "requested": "2026-01-01T00:00:00+00:00",
        "finished": None,
        "retrained": ["an earlier step"],
        "deleted": ["log.txt"],
        "model_before": expected["sisa"]["fingerprint"],
        "model_after": None,
        "epsilon": None,
        "not_swept": [],
        "reference": "Request 1",
        "still_in": [],
        "verified": None,
        "statement": "",
    }
    journal_path = Path("sisa/unlearned.json")
    journal_path.write_text(json.dumps([pending]))
    inference.load("sisa").unlearn("1002", results=False)
    (receipt,) = json.loads(journal_path.read_text())
    assert list(receipt) == [*pending, "verdict_before", "purged_encrypt_cache"]
    assert receipt["speakers"] == ["1001", "1002"] and receipt["finished"]
    for key in ("requested", "model_before", "reference"):
        assert receipt[key] == pending[key]
    for key in ("retrained", "deleted"):
        assert receipt[key][0] == pending[key][0] and len(receipt[key]) > 1
    assert not {"1001", "1002"} & set(Workspace("sisa").record.recordings)


@pytest.mark.parametrize("name", WORKSPACES)
def test_workspace_resumes_from_its_checkpoints(expected, name):
    stored_weights = safetensors.torch.load(read_weights(name))
    shutil.rmtree(f"{name}/bundle")
    resume_training(expected, name)
    torch.testing.assert_close(
        safetensors.torch.load(read_weights(name)),
        stored_weights,
        atol=1e-4,
        rtol=0,
    )


def test_augmented_copies_keep_their_seed(expected):
    store = Workspace("taac").get_feature_store()
    stored_examples = store.read_examples("1001")
    store.get_path("1001").unlink()
    resume_training(expected, "taac")
    examples = Workspace("taac").get_feature_store().read_examples("1001")
    assert any(example.copy_of for example in examples)
    for example, stored in zip(examples, stored_examples, strict=True):
        torch.testing.assert_close(
            example.features, stored.features, atol=0.02, rtol=0
        )
