"""A likelihood-ratio attack on tallies that uses their exact noise model."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from speechbrain_privacy.audit.methods import TAACMethod
from speechbrain_privacy.audit.metrics import TrialScores
from speechbrain_privacy.audit.trials import TrialSample
from speechbrain_privacy.formats.payloads import MODEL_VOTE_COUNT

_SIMULATION_COUNT = 120
# The weight of the likelihood ratio, in a mixture with an uninformative one.
_MIXTURE_WEIGHTS = {"likelihood": 0.9, "wary likelihood": 0.4}


def score_tallies(
    method: TAACMethod, samples: Sequence[TrialSample]
) -> dict[str, TrialScores]:
    """Score the tallies of ``samples`` against each speaker's simulated codes.

    Noise only adds votes, and uniformly. So a tally's likelihood is
    proportional to the fraction of codes that exceed it for no label.
    """
    samples_by_side = defaultdict(list)
    for sample in samples:
        samples_by_side[sample.side].append(sample)
    candidates = sorted({sample.speaker for sample in samples})
    ratios, speakers = [], []
    for side, test_samples in samples_by_side.items():
        enrolments = {s.speaker: s for s in samples_by_side[1 - side]}
        lengths = [len(file) for s in test_samples for file in s.files]
        codes = np.array(
            [
                _simulate_codes(method, enrolments[c], lengths)
                for c in candidates
            ]
        )
        for sample in test_samples:
            votes = np.array([method.sample_votes(f) for f in sample.files])
            is_feasible = codes * MODEL_VOTE_COUNT <= votes[:, None, None] + 1
            likelihoods = is_feasible.all(-1).mean(-1) + 0.1 / _SIMULATION_COUNT
            ratios.append(likelihoods / likelihoods.mean(1, keepdims=True))
            speakers.append(sample.speaker)
    return {
        name: TrialScores(
            np.array(
                [np.log(weight * r + 1 - weight).sum(0) for r in ratios]
            ).T,
            np.array(candidates),
            np.array(speakers),
        )
        for name, weight in _MIXTURE_WEIGHTS.items()
    }


def _simulate_codes(
    method: TAACMethod, enrolment: TrialSample, lengths: list[int]
) -> np.ndarray:
    """Return noise-free codes of random files of ``lengths`` recordings."""
    rng = np.random.default_rng(0)
    codes = []
    for length in rng.choice(lengths, _SIMULATION_COUNT):
        indices = rng.integers(len(enrolment.side_recordings), size=length)
        file = [enrolment.side_recordings[index] for index in indices]
        codes.append(method.compute_expected_output(file))
    return np.concatenate(codes)
