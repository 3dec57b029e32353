"""Run every linking attacker on a method's output, and report the strongest."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np

from speechbrain_privacy.audit import metrics
from speechbrain_privacy.audit.attackers import (
    ATTACKERS,
    SIZE_AWARE_ATTACKERS,
    UNTRAINED_ATTACKERS,
    Attacker,
    Views,
)
from speechbrain_privacy.audit.metrics import TrialScores
from speechbrain_privacy.audit.trials import TrialSample, group_test_speakers

_MAX_CANDIDATES = 10
InformedAttacker = Callable[[list[TrialSample]], dict[str, TrialScores]]


def run_linking_attacks(
    views: Views,
    samples: Sequence[TrialSample],
    attackers: Mapping[str, Attacker] = ATTACKERS,
    extra_views: Views | None = None,
    informed_attacker: InformedAttacker | None = None,
) -> dict[str, Any]:
    """Return the strongest attacker's metrics, and every attacker's EER.

    ``views`` has a row for each of ``samples``. No attacker is trained on a
    speaker that it is tested on. Each of ``attackers`` is trained on all other
    speakers; on only those outside the model's training set, whose codes are
    closer to the test speakers'; and with ``extra_views`` added.
    ``informed_attacker`` needs no training, and gets the protected samples.
    """
    speakers = np.array([sample.speaker for sample in samples])
    is_unseen = np.array([sample.split != "train" for sample in samples])
    groups = group_test_speakers(samples)
    scores = defaultdict(list)
    for group in groups:
        is_trial = np.isin(speakers, sorted(group))
        trial = views.select_rows(is_trial)
        train_sets = {"": views.select_rows(~is_trial)}
        if not is_unseen.all():
            unseen_views = views.select_rows(~is_trial & is_unseen)
            train_sets[", unseen voices"] = unseen_views
        if extra_views:
            train_sets[", more voices"] = train_sets[""].concatenate(
                extra_views
            )
        for suffix, train in train_sets.items():
            can_train = len(set(train.speaker)) > 1
            for name, attacker in attackers.items():
                is_untrained = name in UNTRAINED_ATTACKERS
                if (is_untrained and suffix) or not (is_untrained or can_train):
                    continue
                matrix = attacker(train, trial)
                scores[name + suffix].append(
                    _select_trials(matrix, trial, speakers[is_trial])
                )
        if informed_attacker:
            test_samples = list(compress(samples, is_trial & (views.side == 1)))
            for name, trials in informed_attacker(test_samples).items():
                scores[name].append(trials)
    # An attacker counts only if it could be trained for every group.
    complete_scores = {k: v for k, v in scores.items() if len(v) == len(groups)}
    eers = {name: metrics.compute_eer(v) for name, v in complete_scores.items()}
    best_attacker = min(eers, key=lambda name: eers[name])
    code_attackers = [n for n in eers if not n.startswith(SIZE_AWARE_ATTACKERS)]
    results = {
        **metrics.compute_verification_metrics(complete_scores[best_attacker]),
        "attacker": best_attacker,
        "speakers": sum(map(len, groups)),
        "attackers": eers,
        "code_alone": min(eers[name] for name in code_attackers),
    }
    if views.voice.size:
        candidate_count = min(_MAX_CANDIDATES, *map(len, groups))
        results["among"] = candidate_count
        results["named"] = max(
            metrics.compute_identification_accuracy(trials, candidate_count)
            for trials in complete_scores.values()
        )
    return results


def merge_feature_sets(results: Mapping[str, dict[str, Any]]) -> dict[str, Any]:
    """Combine ``run_linking_attacks`` of each feature set, at their strongest.

    The set named "" is the front end's. If there are others, ``feature_sets``
    has the lowest EER of each.
    """
    if len(results) == 1:
        return results[""]
    name = min(results, key=lambda key: results[key]["eer"])
    merged = results[name] | {
        "attacker": results[name]["attacker"] + (name and f", on {name}"),
        "attackers": results[""]["attackers"],
        "feature_sets": {k: r["eer"] for k, r in results.items() if k},
        "named": max(r["named"] for r in results.values()),
    }
    for key in merged.keys() & {"code_alone", "protected_enrolment"}:
        merged[key] = min(r[key] for r in results.values())
    return merged


def _select_trials(
    scores: np.ndarray, trial: Views, speakers: np.ndarray
) -> TrialScores:
    """Label ``scores``; with clear enrolment, keep only cross-side pairs."""
    enrolled_speakers = speakers[trial.side == 0]
    test_speakers = speakers[trial.side == 1]
    if trial.voice.size:
        # Each speaker is enrolled twice, under an ID that ends with the side.
        sides = np.array([int(speaker[-1]) for speaker in trial.speaker])
        order = np.lexsort((enrolled_speakers, sides[trial.side == 0]))
        side_scores = np.split(scores[order], 2)
        scores = np.choose(sides[trial.side == 1], side_scores)
        enrolled_speakers = enrolled_speakers[order][: len(scores)]
    return TrialScores(scores, enrolled_speakers, test_speakers)
