"""Compare a model's fit to its training speakers with that to other people."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from speechbrain_privacy.evaluation.metrics import compute_auc
from speechbrain_privacy.formats.results import Result, Target


def score_speakers(
    predictions: Iterable[tuple[str, Target, Result]],
) -> list[np.ndarray]:
    """Return each speaker's true-label probabilities, or negated errors.

    ``predictions`` has the speaker, target and result of each recording.
    """
    speaker_scores = defaultdict(list)
    for speaker, target, result in predictions:
        if not result.windows:
            continue
        if isinstance(result.label, float):
            speaker_scores[speaker].append(-abs(result.label - float(target)))
        elif str(target) in result.scores:
            speaker_scores[speaker].append(result.scores[str(target)])
    return list(map(np.array, speaker_scores.values()))


def compute_speaker_auc(
    scores: np.ndarray, other_scores: list[np.ndarray]
) -> float:
    """Return the AUC of one speaker's ``scores`` against ``other_scores``."""
    all_scores = np.concatenate([scores, *other_scores])
    return compute_auc(all_scores, np.arange(len(all_scores)) < len(scores))
