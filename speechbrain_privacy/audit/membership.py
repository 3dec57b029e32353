"""Test whether a model's scores reveal that it was trained on some speakers."""

from collections.abc import Callable, Collection, Iterable
from typing import Any

import numpy as np
import torch
from scipy import stats

from speechbrain_privacy.audit import speaker_splits
from speechbrain_privacy.bundles.stored_model import StoredModel
from speechbrain_privacy.corpora.recordings import Corpus, Recording
from speechbrain_privacy.evaluation.membership import (
    compute_speaker_auc,
    score_speakers,
)
from speechbrain_privacy.utils.errors import CorpusError

FeatureGetter = Callable[[Recording], torch.Tensor]
_ALPHA = 0.01
_MIN_TEST_SPEAKERS = 3


def run_membership_attack(
    model: StoredModel,
    corpus: Corpus,
    members: Collection[str],
    get_features: FeatureGetter,
) -> dict[str, Any]:
    """Compare the fit of ``model`` to ``members`` with that to test speakers.

    A model fits its training data more closely. Speakers also differ in
    difficulty, so chance is the range for equally many unseen speakers.

    Arguments
    ---------
    model : StoredModel
        A TAAC or SISA++ model.
    corpus : Corpus
        The members' recordings, and a test split that ``model`` has not seen.
    members : collection of str
        The speaker IDs to test.
    get_features : callable
        Returns a recording's [windows, features].

    Returns
    -------
    dict
        ``auc``: the probability that a member's recording fits better than a
        test speaker's. ``chance``: its 99% prediction interval for unseen
        speakers. ``detected``: whether it is above that. It has no speaker ID.
    """
    speaker_splits.validate_test_speakers(model, corpus)
    if unknown_ids := sorted(set(members) - corpus.group_by_speaker().keys()):
        raise CorpusError(
            f"{corpus.name}: has no speaker {', '.join(unknown_ids)}; every ID "
            "in --members needs recordings in the data"
        )
    recordings = [r for r in corpus.recordings if r.speaker in members]
    member_scores = _score_speakers(model, recordings, get_features)
    recordings = [
        r for r in corpus.get_split("test") if r.speaker not in members
    ]
    test_scores = _score_speakers(model, recordings, get_features)
    member_count, test_count = len(member_scores), len(test_scores)
    if not member_count or test_count < _MIN_TEST_SPEAKERS:
        raise CorpusError(
            f"{corpus.name}: the attack needs speech from a member and from "
            f"{_MIN_TEST_SPEAKERS} other speakers in the test split, got "
            f"{member_count} and {test_count}"
        )
    auc = float(
        np.mean([compute_speaker_auc(s, test_scores) for s in member_scores])
    )
    null_aucs = [
        compute_speaker_auc(
            scores, test_scores[:index] + test_scores[index + 1 :]
        )
        for index, scores in enumerate(test_scores)
    ]
    # A prediction interval for the mean of ``member_count`` new speakers.
    error = np.std(null_aucs, ddof=1) * np.sqrt(
        1 / member_count + 1 / test_count
    )
    margin = float(stats.t.ppf(1 - _ALPHA / 2, test_count - 1) * error)
    return {
        **speaker_splits.describe_model(model, corpus),
        "corpus": corpus.name,
        "members": member_count,
        "test_speakers": test_count,
        "auc": auc,
        "chance": [max(0.5 - margin, 0.0), min(0.5 + margin, 1.0)],
        "detected": auc > 0.5 + margin,
    }


def _score_speakers(
    model: StoredModel,
    recordings: Iterable[Recording],
    get_features: FeatureGetter,
) -> list[np.ndarray]:
    return score_speakers(
        (r.speaker, r.target, model.classify_features(get_features(r)))
        for r in recordings
    )
