"""Round trips of the bundle and the workspace manifest."""

import tempfile
from pathlib import Path

import torch
from hypothesis import given
from hypothesis import strategies as st
from support.table_text import NAMES

from speechbrain_privacy.bundles import bundle
from speechbrain_privacy.workspace import manifests
from speechbrain_privacy.workspace.directory import Workspace

FLOATS = st.floats(-100, 100, width=32)


@given(st.lists(NAMES, max_size=3), st.lists(FLOATS, min_size=1, max_size=9))
def test_bundle_round_trip(labels, values):
    config = {"task": {"labels": labels}}
    weight = torch.tensor(values)
    model = bundle.Bundle("", "sisa", config, {"weight": weight}, "", {})
    with tempfile.TemporaryDirectory() as directory:
        fingerprint = bundle.save_bundle(Path(directory), model)
        restored = bundle.load_bundle(directory)
    assert (restored.config, restored.fingerprint) == (config, fingerprint)
    assert restored.weights["weight"].equal(weight)
    assert restored.metadata == {"verdict": "not tested"}


@given(st.dictionaries(NAMES, NAMES, max_size=6), st.data())
def test_manifest_round_trip_omits_removed_speaker(speakers, data):
    rows = {name: {"speaker": speaker} for name, speaker in speakers.items()}
    removed = data.draw(st.sampled_from([*speakers.values(), "unknown"]))
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "manifests/train.json")
        manifests.write_manifest(path, rows)
        assert Workspace(directory).read_manifests("train") == rows
        manifests.remove_speakers(path, [removed])
        assert Workspace(directory).read_manifests("train") == {
            name: row for name, row in rows.items() if row["speaker"] != removed
        }
