"""Classification results, and pooling them per speaker. Imports no torch."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean

Target = str | float
"""A class, or a number for regression."""
NO_SPEECH = "no_speech"
# Model verdicts. Stored files contain these strings.
BETTER_THAN_CHANCE = "better than chance"
NO_BETTER_THAN_CHANCE = "no better than chance"
CONFOUNDED = "confounded"
TOO_FEW_SPEAKERS = "too few people to tell"
NOT_TESTED = "not tested"
UNKNOWN = "unknown"
# The values of ``Result.answered_by``.
OWNER, PROCESSOR = "owner", "processor"


@dataclass(frozen=True)
class Result:
    """A model's prediction for one recording.

    Arguments
    ---------
    label : str or float
        The class, or the number for regression. It is ``"no_speech"`` for a
        recording without speech.
    scores : dict
        Each class's probability. For regression, ``{"value": label}``.
    windows : int
        The number of speech windows, which is 0 without speech. Protection
        hides it: it is then 1, or a noisy count for the wide code.
    protected : bool
        Whether the audio was protected.
    model : str
        The fingerprint of the model that computed the scores. TAAC only decodes
        protected audio, so in that case it is the model that wrote the file.
    intervals : dict
        For a tally, the likely lower and upper bound of each noise-free score.
    verdict : str
        That model's verdict, or ``"unknown"``.
    replaced : str
        Whether a withdrawal has replaced that model: ``"yes"``, ``"no"`` or
        ``"unknown"``.
    answered_by : str
        For protected audio, whose model that is: ``"owner"`` or
        ``"processor"``.
    payload : str
        For protected audio, an ID that binds the result to the waveform.
    """

    label: Target
    scores: dict[str, float]
    windows: int
    protected: bool
    model: str = ""
    intervals: dict[str, tuple[float, float]] = field(default_factory=dict)
    # Not compared: they depend on what the reader knows about the model.
    verdict: str = field(default="", compare=False)
    replaced: str = field(default="", compare=False)
    answered_by: str = ""
    payload: str = ""


def choose_label(scores: dict[str, float], threshold: float) -> Target:
    """Return the regression value or the predicted class for ``scores``.

    Of two classes, the second is positive, and is chosen above ``threshold``.
    """
    names = list(scores)
    if len(names) == 1:
        return scores[names[0]]
    if len(names) == 2:
        return names[1] if scores[names[1]] > threshold else names[0]
    return max(names, key=scores.__getitem__)


def pool_results(results: Sequence[Result], threshold: float) -> Result:
    """Return the mean of those of a speaker's ``results`` that have speech.

    Its ``windows`` is the number of those results.

    Example
    -------
    >>> visits = [Result(x, {"value": x}, 9, True) for x in (4.0, 8.0)]
    >>> pool_results([*visits, Result(NO_SPEECH, {}, 0, True)], 0.5).label
    6.0
    """
    rows = [result.scores for result in results if result.windows]
    if not rows:
        return results[0]
    scores = {name: fmean(row[name] for row in rows) for name in rows[0]}
    label = choose_label(scores, threshold)
    return Result(label, scores, len(rows), results[0].protected)
