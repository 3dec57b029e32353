"""Recipes adjust for confounders, and unlearning stays exact."""

import numpy as np
import pytest
from support.runners import read_results, read_weights
from support.sites import (
    FEATURE_COUNT,
    train_site,
    write_audio_site,
    write_embedding_site,
)

from speechbrain_privacy import inference, unlearn
from speechbrain_privacy.bundles import bundle

pytestmark = pytest.mark.usefixtures("disable_plots")
SVM = {"head": "svm", "shards": 2, "slices": 1, "epochs": 5}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """A study whose room follows 85% of the labels."""
    indices = np.arange(120)
    rooms = indices % 2 ^ (indices % 40 < 6)
    directory = tmp_path_factory.mktemp("rooms")
    return write_embedding_site(directory, "p", ["a", "b"] * 60, rooms)


def measure_room_effect(workspace):
    """Return the room's effect on the logit, relative to the label's."""
    weight, _ = inference.load(workspace, force=True).model.get_affine_map()
    slope = weight[1] - weight[0]
    label_effect = 1.2 * (slope[2:FEATURE_COUNT:3].sum() - slope[1::3].sum())
    return (6 * slope[0] / label_effect).item()


@pytest.mark.parametrize("overrides", [{}, SVM], ids=["ridge", "svm"])
def test_adjusted_model_ignores_room_and_unlearns_exactly(
    table, tmp_path, overrides
):
    plain = train_site(table, tmp_path / "plain", adjust_for=[], **overrides)
    workspace = train_site(table, tmp_path / "run", **overrides)
    assert abs(measure_room_effect(workspace)) < measure_room_effect(plain) / 2
    receipt = unlearn(workspace, "p01", results=False)
    assert receipt.model_before != receipt.model_after
    assert len({name.split(",")[0] for name in receipt.retrained}) == 1
    reference = train_site(
        table, tmp_path / "new", without=["p01"], **overrides
    )
    assert read_weights(workspace) == read_weights(reference)


@pytest.mark.parametrize("code", ["ridge", "network"])
def test_adjusted_taac_unlearns_exactly(tmp_path, code):
    table = write_audio_site(tmp_path, "north")
    settings = {"method": "taac", "code": code, "strength": None}
    workspace = train_site(table, tmp_path / "run", **settings)
    unlearn(workspace, "n07", results=False)
    assert bundle.load_bundle(workspace).metadata["adjusted_for"] == ["age"]
    settings["without"] = ["n07"]
    reference = train_site(table, tmp_path / "new", **settings)
    plain = train_site(table, tmp_path / "plain", adjust_for=[], **settings)
    assert (
        read_weights(plain)
        != read_weights(workspace)
        == read_weights(reference)
    )


def test_report_leads_with_matched_auc_and_lists_rooms(table, tmp_path):
    workspace = train_site(table, tmp_path / "run", evaluate=True)
    results = read_results(workspace)
    assert results["matched"]["matched_on"] == ["room"]
    assert results["groups"]["Room: <i>0"]["speakers"] >= 5
    page = (workspace / "report.html").read_text()
    assert f"Verdict: {results['verdict']}. Matched on room, the" in page
    assert "so that room did not predict" in page and "<i>" not in page


def test_resume_rejects_edited_confounder(table, tmp_path):
    workspace = train_site(table, tmp_path / "run")
    edited = table.with_name("edited.csv")
    edited.write_text(table.read_text().replace("<i>0", "<i>1", 1))
    with pytest.raises(SystemExit, match="trained with other recordings"):
        train_site(edited, workspace)


def test_adjust_for_takes_any_header(table, tmp_path):
    renamed = table.with_name("renamed.csv")
    renamed.write_text(table.read_text().replace("Room", "Ward name"))
    workspace = train_site(renamed, tmp_path / "run", adjust_for="Ward Name")
    assert bundle.load_bundle(workspace).metadata["adjusted_for"] == [
        "ward name"
    ]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["smoker"], "p has no values for 'smoker'"),
        (["label"], "label cannot be a confounder"),
        (["background"], "requires a front end that reads audio"),
    ],
)
def test_recipe_rejects_invalid_confounder(table, tmp_path, names, message):
    with pytest.raises(SystemExit, match=message):
        train_site(table, tmp_path / "run", adjust_for=names)
