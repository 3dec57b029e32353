"""Train the attackers on synthetic data whose leakage is known."""

from functools import partial

import numpy as np
import pytest
import torch

from speechbrain_privacy.audit import likelihood, trials
from speechbrain_privacy.audit.attack_features import AttackFeatureExtractor
from speechbrain_privacy.audit.attackers import (
    ATTACKERS,
    Views,
    pool_statistics,
)
from speechbrain_privacy.audit.attribute_inference import infer_attribute
from speechbrain_privacy.audit.linking import run_linking_attacks
from speechbrain_privacy.audit.methods import ProtectionMethod, TAACMethod
from speechbrain_privacy.audit.trials import TrialSample
from speechbrain_privacy.corpora.recordings import Recording
from speechbrain_privacy.features.cache import FeatureCache


def link_synthetic_files(leak):
    """Attack files in which only ``leak`` depends on the speaker."""
    rng, view_rows, samples = np.random.default_rng(0), [], []
    for index in range(60):
        speaker, sex = str(index), "fm"[index % 2]
        split = "test" if index < 24 else "valid"
        trait = rng.normal(size=3)
        for side in (0, 1) * 6:
            length = 80 + (int(15 * trait[0]) if leak == "length" else 0)
            rows = rng.normal(size=(length, 3))
            if leak == "autocorrelation":
                rows += np.tanh(trait) * np.roll(rows, 1, axis=0)
                rows /= rows.std(0)
            if leak == "variance":
                rows *= np.exp(trait / 2)
            rows += rng.normal(size=3) + (4 * trait if leak == "mean" else 0)
            mean, detail = pool_statistics([rows], [1])
            view_rows.append((mean, detail, speaker, sex, side, ()))
            samples.append(TrialSample([], speaker, sex, split, side, []))
    views = Views(*map(np.array, zip(*view_rows, strict=True)))
    return run_linking_attacks(views, samples)


@pytest.mark.parametrize(
    ("leak", "attacker_names"),
    [
        ("mean", ["distance", "PLDA", "pooled", "neural"]),
        ("variance", ["pooled", "neural"]),
        ("autocorrelation", ["pooled", "neural"]),
        ("length", ["duration", "pooled"]),
    ],
)
def test_attackers_detect_each_kind_of_leak(leak, attacker_names):
    results = link_synthetic_files(leak)
    eers = results["attackers"]
    assert all(eers[name] < 0.25 for name in attacker_names), results
    assert results["eer"] == min(eers.values())


def test_attackers_stay_at_chance_without_leak():
    assert link_synthetic_files(leak=None)["eer"] > 0.46


def test_infer_attribute_detects_variance_but_not_noise():
    rng = np.random.default_rng(0)
    labels = rng.choice(["a", "b"], 3000, p=[0.9, 0.1])
    noise, is_test = rng.normal(size=(3000, 2)), np.arange(3000) < 1500
    assert infer_attribute(noise, labels, is_test)["accuracy"] < 0.56
    features = noise * np.where(labels == "a", 1, 8)[:, None]
    assert infer_attribute(features, labels, is_test)["accuracy"] > 0.9


def link_speaker_specific_codes(model, directory, strength):
    """Link 90 distinct codes, with clear and with protected enrolment."""
    rng, durations = np.random.default_rng(0), {}
    clear = ProtectionMethod(model, FeatureCache(directory, model.front_end))
    method = TAACMethod(clear, strength)
    for speaker in range(90):
        code = torch.tensor(rng.dirichlet([0.4] * 3, 1)).float()
        split, sex = "test" if speaker < 60 else "valid", "fm"[speaker % 2]
        for index in range(8):
            recording = Recording(
                f"{speaker}-{index}", directory, str(speaker), "", split, sex
            )
            method._windows[recording] = code
            clear._windows[recording] = torch.randn(1, 4)
            durations[recording] = 3.0
    samples = trials.assemble_samples(
        list(durations), durations, trials.sample_clips
    )
    extractor = AttackFeatureExtractor(method, list(durations), durations)
    views = extractor.extract_views(samples)
    all_samples, all_views = extractor.add_enrolments(samples, views)
    attackers = {name: ATTACKERS[name] for name in ("distance", "Gaussian")}
    tally_attacker = partial(likelihood.score_tallies, method)
    clear_results = run_linking_attacks(
        all_views, all_samples, attackers, None, tally_attacker
    )
    return clear_results, run_linking_attacks(views, samples, attackers)


def test_clear_enrolment_is_stronger_and_respects_leakage_bound(
    taac_classifier, tmp_path, monkeypatch
):
    model = taac_classifier.model
    monkeypatch.setattr(
        type(model.code_format),
        "compute_clean_code",
        lambda _, rows: rows.mean(0),
    )
    eers = []
    for strength in (5, 10, 25):
        clear, protected = link_speaker_specific_codes(
            model, tmp_path, strength
        )
        bound = taac_classifier.leakage(strength).factor / clear["among"]
        assert 0.35 * min(bound, 1) < clear["named"] < bound + 0.02
        assert clear["eer"] < protected["eer"] - 0.02
        eers.append(clear["eer"])
    assert eers == sorted(eers)
