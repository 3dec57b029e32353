"""Merge linear models and networks, with and without the sites' results."""

import json
import re
import shutil

import numpy as np
import pytest
import torch
from support.runners import WIDE_CODE_FNE, read_weights, run_cli
from support.sites import train_site, write_audio_site, write_embedding_site

from speechbrain_privacy import PrivacyError, evaluate, inference, merge
from speechbrain_privacy.bundles import bundle
from speechbrain_privacy.formats.results import (
    BETTER_THAN_CHANCE,
    CONFOUNDED,
    NO_BETTER_THAN_CHANCE,
    NOT_TESTED,
)
from speechbrain_privacy.sites.meta_analysis import load_results

pytestmark = pytest.mark.usefixtures("disable_plots")
NAMES = ("north", "south", "east")
FCN = {"head": "fcn", "shards": 1, "slices": 1, "epochs": 10, "batch_size": 8}


def list_paths(study, suffix):
    return [study / f"{name}-{suffix}" for name in NAMES]


def load_model(source):
    return inference.load(source, force=True).model


def compute_log_odds(source, row, first, second):
    scores = load_model(source).classify_features(row[None]).scores
    return np.log(scores[second] / scores[first])


def copy_bundle(source, directory, **metadata):
    """Save ``source`` as another site's model, with slightly other weights."""
    stored = bundle.load_bundle(source)
    weights = {name: 1.001 * t for name, t in stored.weights.items()}
    bundle.save_bundle(
        directory, stored._replace(weights=weights), lineage="other", **metadata
    )
    return directory


def edit_results(study, directory, **fields):
    paths = [directory / f"{name}.json" for name in NAMES]
    for path, source in zip(paths, list_paths(study, "test"), strict=True):
        result = json.loads((source / "site.json").read_text())
        path.write_text(json.dumps(result | fields))
    return paths


def test_linear_merge_averages_log_odds_by_size_in_any_order(study, tmp_path):
    parts = list_paths(study, "run")
    result = merge(parts, tmp_path / "merged")
    counts = [
        bundle.load_bundle(p).metadata["effective_speakers"] for p in parts
    ]
    sizes = [count["a"] * count["b"] / sum(count.values()) for count in counts]
    row = torch.linspace(-1, 2, 12)
    expected = np.average(
        [compute_log_odds(p, row, *"ab") for p in parts], weights=sizes
    )
    assert compute_log_odds(result.directory, row, *"ab") == pytest.approx(
        expected, abs=1e-4
    )
    assert result.verdict == NOT_TESTED
    assert (
        merge(parts[::-1], tmp_path / "reversed").fingerprint
        == result.fingerprint
    )


def test_part_may_lack_a_class(study, tmp_path):
    table = write_embedding_site(tmp_path, "west", [*"abc"] * 12)
    complete, partial = train_site(table, tmp_path / "run"), study / "north-run"
    merged = merge([partial, complete], tmp_path / "merged", weights=[2, 3])
    row = torch.linspace(-1, 2, 12)
    parts = [compute_log_odds(p, row, *"ab") for p in (partial, complete)]
    assert compute_log_odds(merged.directory, row, *"ab") == pytest.approx(
        np.mean(parts), abs=1e-4
    )
    actual, expected = (
        sum(compute_log_odds(source, row, label, "c") for label in "ab")
        for source in (merged.directory, complete)
    )
    assert actual == pytest.approx(expected, abs=1e-4)


def test_regression_merge_averages_predictions_and_calibrates(study, tmp_path):
    tables = [
        write_embedding_site(tmp_path, name, list(range(start, start + 30)))
        for name, start in (("low", 0), ("high", 10))
    ]
    parts = [
        train_site(t, tmp_path / f"{t.stem}-run", task="regression")
        for t in tables
    ]
    merged = merge(parts, tmp_path / "merged", weights=[1, 1]).directory
    *values, actual = (
        load_model(source)
        .classify_features(torch.linspace(-1, 1, 12)[None])
        .label
        for source in (*parts, merged)
    )
    assert actual == pytest.approx(np.mean(values), abs=1e-3)
    results = [tmp_path / "0", tmp_path / "1"]
    for table, part, output in zip(tables, parts[::-1], results, strict=True):
        evaluate(table, part, output)
    assert (
        merge(parts, merged, results, overwrite=True).verdict
        == BETTER_THAN_CHANCE
    )
    assert load_model(merged).task.gain != 1
    with pytest.raises(PrivacyError, match="predicts a number"):
        merge([parts[0], study / "north-run"], tmp_path / "mixed")


def test_networks_need_one_initialization(study, tmp_path):
    north, south, reseeded = (
        train_site(
            study / f"{name}.csv", tmp_path / str(index), seed=seed, **FCN
        )
        for index, (name, seed) in enumerate(
            [("north", 1), ("south", 1), ("south", 2)]
        )
    )
    merged = merge([north, south], tmp_path / "merged").directory
    results = evaluate(study / "east.csv", merged, tmp_path / "test")
    assert results["clear"]["auc"] > 0.85
    with pytest.raises(PrivacyError, match="the same --seed"):
        merge([north, reseeded], tmp_path / "unrelated")
    with pytest.raises(PrivacyError, match="has head"):
        merge([north, study / "south-run"], tmp_path / "mixed")


@pytest.mark.parametrize(
    "name", ["release-0.2.0/taac", "release-0.2.0/taac_dp", "tally"]
)
def test_merge_of_nearly_equal_taac_models_keeps_their_scores(
    samples_directory, tmp_path, name
):
    source = samples_directory / name
    parts = [source, copy_bundle(source, tmp_path / "copy")]
    merged = load_model(merge(parts, tmp_path / "merged").directory)
    original = load_model(source)
    scale = original.dfsd.feature_scale
    rows = scale.mean + scale.std * torch.linspace(-1, 1, len(scale.mean))[None]
    assert merged.protects_audio and merged.code_id == original.code_id
    assert merged.classify_features(rows).scores == pytest.approx(
        original.classify_features(rows).scores, abs=0.02
    )


def test_merged_wide_code_keeps_its_scale(tmp_path):
    table = write_audio_site(tmp_path, "north")
    source = train_site(
        table, tmp_path / "run", "taac", code="ridge", fne=WIDE_CODE_FNE
    )
    parts = [source, copy_bundle(source, tmp_path / "copy")]
    merged = merge(parts, tmp_path / "merged").directory
    expected, actual = (
        model.split_features(
            model.dfsd.feature_scale.std + model.dfsd.feature_scale.mean[None]
        )[0]
        - model.split_features(model.dfsd.feature_scale.mean[None])[0]
        for model in map(load_model, (source, merged))
    )
    assert actual.abs().item() == pytest.approx(expected.abs().item(), rel=0.02)


def test_card_states_budget_of_private_parts(samples_directory, tmp_path):
    private = samples_directory / "release-0.2.0/taac_dp"
    budget = bundle.load_bundle(private).metadata["privacy"]
    other = copy_bundle(
        private, tmp_path / "copy", privacy=budget | {"total_epsilon": 9}
    )
    summary = " ".join(
        merge([private, other], tmp_path / "private").summary.split()
    )
    assert "Every part is differentially private" in summary
    assert (
        "at most epsilon 9 " in summary and "add up to epsilon 17 " in summary
    )
    assert "can guess" not in summary and "too few people" not in summary
    mixed = merge([private, private.with_name("sisa")], tmp_path / "mixed")
    card = " ".join((mixed.directory / "README.md").read_text().split())
    assert "The parts with an epsilon" in card and "can guess" in card
    assert not load_model(mixed.directory).protects_audio


def test_results_give_verdict_threshold_and_forest_plot(study, tmp_path):
    parts, merged = list_paths(study, "run"), tmp_path / "merged"
    results = list_paths(study, "test")
    flags = "--results", *results, "--sensitivity", 0.95
    assert run_cli("merge", *parts, "-o", merged, *flags) == 0
    assert load_model(merged).verdict == BETTER_THAN_CHANCE
    table = write_embedding_site(tmp_path, "new", ["a", "b"] * 60, offset=1)
    metrics = evaluate(table, merged, tmp_path / "test")["clear"]
    assert metrics["sensitivity"] == pytest.approx(0.95, abs=0.05)
    assert metrics["specificity"] > 0.6 and metrics["ece"] < 0.12
    card = (merged / "README.md").read_text()
    north, *others = map(bundle.load_bundle, parts)
    assert all(part.fingerprint in card for part in others)
    auc = north.metadata["membership_auc"]
    assert re.search(rf"{north.fingerprint}.* {auc:.2f} ", card)
    assert (merged / "forest.png").read_bytes().startswith(b"\x89PNG")
    assert run_cli("publish", "a/b", "--model", merged, "--dry-run") == 0
    merge(parts, merged, overwrite=True)
    assert not {"forest.png", "report.html"} & {
        p.name for p in merged.iterdir()
    }


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        (
            {"p_value": 0.04, "verdict": NO_BETTER_THAN_CHANCE},
            BETTER_THAN_CHANCE,
        ),
        (
            {"p_value": 0.1, "verdict": NO_BETTER_THAN_CHANCE},
            NO_BETTER_THAN_CHANCE,
        ),
        ({"verdict": CONFOUNDED}, CONFOUNDED),
    ],
)
def test_verdict_combines_evidence_of_sites(
    study, tmp_path, monkeypatch, fields, expected
):
    monkeypatch.setattr(
        "speechbrain_privacy.sites.merging.render_figure", lambda *_: b""
    )
    results = edit_results(study, tmp_path, **fields)
    result = merge(list_paths(study, "run"), tmp_path / "merged", results)
    assert result.verdict == expected


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"parts": ["0123"]}, "0123, which is not a part"),
        ({"name": "same"}, "another result has the name"),
        ({"format": 2}, "upgrade speechbrain-privacy"),
        ({"p_value": -1}, "north.json: p_value"),
        ({"labels": []}, "do not match labels"),
    ],
)
def test_merge_rejects_invalid_results(study, tmp_path, fields, message):
    results = edit_results(study, tmp_path, **fields)
    with pytest.raises(PrivacyError, match=message):
        merge(list_paths(study, "run"), tmp_path / "merged", results)
    assert not (tmp_path / "merged").exists()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("    - b\n", "    - z\n", "one model must have every label"),
        (
            "    - a\n    - b\n",
            "    - b\n    - a\n",
            "the same --positive_label",
        ),
        (
            "window_seconds: 2.0",
            "window_seconds: 3.0",
            "front end has window_seconds",
        ),
        ("lineage: other", "lineage: other\n  verdict: confounded", "--force"),
    ],
)
def test_merge_rejects_incompatible_part(study, tmp_path, old, new, message):
    part = copy_bundle(study / "south-run", tmp_path / "copy")
    path = part / bundle.SETTINGS_FILE
    text = path.read_text().replace("  verdict:", "  old_verdict:")
    path.write_text(text.replace(old, new).replace(" b: ", " z: 9\n    b: "))
    with pytest.raises(PrivacyError, match=message):
        merge([study / "north-run", part], tmp_path / "merged")


def test_merge_rejects_repeated_part_and_foreign_output(study, tmp_path):
    north, south, _ = list_paths(study, "run")
    with pytest.raises(PrivacyError, match="from the same workspace"):
        merge([north, study / "without-south"], tmp_path / "merged")
    output = shutil.copytree(north / "bundle", tmp_path / "trained")
    with pytest.raises(PrivacyError, match="is never overwritten"):
        merge([north, south], output, overwrite=True)
    assert read_weights(output) == read_weights(north)


def test_load_results_rejects_result_that_cannot_show_withdrawal(study):
    source = study / "north-test/site.json"
    tested = json.loads(source.read_text())["parts"]
    parts = [{"fingerprint": fingerprint} for fingerprint in tested]
    parts.append({"fingerprint": "own", "lineage": "unrecorded"})
    assert len(load_results([source], parts)) == 1
    parts[-1]["unlearned"] = 1
    with pytest.raises(PrivacyError, match="may include speakers"):
        load_results([source], parts)
