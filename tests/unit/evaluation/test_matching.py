"""Matched metrics, and the verdict where sites predict the label."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score
from support.predictions import BINARY, REGRESSION, create_units

from speechbrain_privacy.evaluation import aggregation, summary
from speechbrain_privacy.evaluation.matching import summarize_matching
from speechbrain_privacy.formats.results import BETTER_THAN_CHANCE, CONFOUNDED

LABELS = np.arange(120) % 2
SITES = LABELS ^ (np.arange(120) % 20 < 2)


def create_site_units(task, values, sites, **outputs):
    units = create_units(task, values, **outputs)
    for unit, site in zip(units, sites, strict=True):
        unit.rows[0]["site"] = f"site {site}"
    return units


def test_matched_auc_averages_strata_and_counts_unmatched_speakers():
    sites = np.r_[[0] * 20, [1] * 90, 2 + LABELS[110:]]
    scores = np.random.default_rng(0).normal(LABELS + 3 * sites)
    units = create_site_units(BINARY, LABELS, sites, clear=scores)
    matched = summarize_matching(BINARY, units, ())["matched"]
    aucs = [
        roc_auc_score(LABELS[sites == s], scores[sites == s]) for s in (0, 1)
    ]
    expected = np.average(aucs, weights=[20, 90])
    assert matched["clear"]["auc"] == pytest.approx(expected)
    low, high = matched["intervals"]["clear"]["auc"]
    assert expected - 0.15 < low < expected < high < expected + 0.15
    assert (matched["speakers"], matched["unmatched_speakers"]) == (110, 10)


def test_matched_correlation_ignores_differences_between_sites():
    targets, scores = np.random.default_rng(0).normal(5 * SITES, size=(2, 120))
    units = create_site_units(REGRESSION, targets, SITES, clear=scores)
    matched = summarize_matching(REGRESSION, units, ())["matched"]
    assert np.corrcoef(targets, scores)[0, 1] > 0.8
    assert abs(matched["clear"]["correlation"]) < 0.2


@pytest.mark.parametrize(
    ("sites", "outputs", "controlled_names", "expected"),
    [
        (SITES, 3 * LABELS, ["site"], BETTER_THAN_CHANCE),
        (SITES, 3 * LABELS + 9 * SITES, [], CONFOUNDED),
        (SITES, 9 * SITES, ["site"], CONFOUNDED),
        (LABELS, 3 * LABELS, ["site"], CONFOUNDED),
    ],
    ids=["adjusted", "not adjusted", "only the site", "no overlap"],
)
def test_verdict_requires_evidence_within_sites(
    sites, outputs, controlled_names, expected
):
    rng = np.random.default_rng(0)
    units = create_site_units(
        BINARY,
        LABELS,
        sites,
        clear=rng.normal(outputs),
        baseline=0 * outputs,
        length_and_background=6 * sites
        + LABELS * 0.01 * (not controlled_names),
    )
    results = aggregation.summarize_units(
        BINARY, units, True, (), controlled_names
    )
    assert results["verdict"] == expected
    (paragraph,) = summary.format_verdict(results | {"unit": "participant"})
    assert ("Do not rely" in paragraph) == (expected == CONFOUNDED)
