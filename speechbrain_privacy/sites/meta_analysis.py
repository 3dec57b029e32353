"""Combine the sites' results into a verdict, estimates and a calibration."""

import logging
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any, Literal

import numpy as np
from scipy.linalg import null_space
from scipy.special import ndtr, ndtri

from speechbrain_privacy.evaluation.significance import (
    POOLED_FOLDS_ALPHA,
    SINGLE_SPLIT_ALPHA,
)
from speechbrain_privacy.formats.results import (
    BETTER_THAN_CHANCE,
    CONFOUNDED,
    NO_BETTER_THAN_CHANCE,
    TOO_FEW_SPEAKERS,
)
from speechbrain_privacy.learning.calibration import fit_calibration
from speechbrain_privacy.learning.task import Task
from speechbrain_privacy.sites.site_result import (
    Estimate,
    Moments,
    SiteResult,
    read_site_result,
)
from speechbrain_privacy.utils.errors import PrivacyError
from speechbrain_privacy.utils.files import Pathlike

logger = logging.getLogger(__name__)
_NORMAL_QUANTILE = float(ndtri(0.975))
_MAX_P_VALUE = 1 - 1e-5


def load_results(
    sources: Sequence[Pathlike], parts: Sequence[Mapping[str, Any]]
) -> list[SiteResult]:
    """Return the results by name; raise if one is not for these ``parts``."""
    fingerprints = {part["fingerprint"] for part in parts}
    results: dict[str, SiteResult] = {}
    for source in sources:
        result = read_site_result(source)
        if unknown := sorted(set(result.parts) - fingerprints):
            raise PrivacyError(
                f"{source}: tested the model {unknown[0]}, which is not a part "
                "of this merge; after a withdrawal, every site evaluates again"
            )
        for part in parts:
            count = part.get("unlearned", 0)
            if result.unlearned.get(part.get("lineage", ""), count) < count:
                raise PrivacyError(
                    f"{source}: includes speakers who were later unlearned "
                    f"from the part {part['fingerprint']}; evaluate again"
                )
        if results.setdefault(result.name, result) is not result:
            raise PrivacyError(
                f"{source}: another result has the name {result.name!r}; give "
                "each site's result once, and evaluate with distinct --name"
            )
    recorded_lineages = {x for r in results.values() for x in r.unlearned}
    for part, result in product(parts, results.values()):
        # A result that leaves out a part is from that part's own site.
        if (
            part.get("unlearned")
            and part["fingerprint"] not in result.parts
            and part.get("lineage") not in recorded_lineages
        ):
            raise PrivacyError(
                f"the result {result.name!r} may include speakers who were "
                f"unlearned from the part {part['fingerprint']}; evaluate "
                "again at that part's site, with --workspace"
            )
    return [results[name] for name in sorted(results)]


def combine_verdicts(results: Sequence[SiteResult], part_count: int) -> str:
    """Return the verdict of Stouffer's test over the unconfounded sites."""
    # As with folds, a model may be trained on the other sites' test speakers.
    is_crossed = len(results) > 1 and any(
        len(r.parts) < part_count for r in results
    )
    alpha = POOLED_FOLDS_ALPHA if is_crossed else SINGLE_SPLIT_ALPHA
    tests = [
        (result.p_value, result.speakers)
        for result in results
        if result.p_value and result.verdict != CONFOUNDED
    ]
    if tests:
        p_values, sizes = np.transpose(tests)
        z_values = ndtri(p_values.clip(max=_MAX_P_VALUE))
        if ndtr(z_values @ np.sqrt(sizes / sizes.sum())) <= alpha:
            return BETTER_THAN_CHANCE
    verdicts = {result.verdict for result in results}
    if CONFOUNDED in verdicts:
        return CONFOUNDED
    is_underpowered = verdicts == {TOO_FEW_SPEAKERS}
    return TOO_FEW_SPEAKERS if is_underpowered else NO_BETTER_THAN_CHANCE


def pool_estimates(
    estimates: Sequence[Estimate], minimum: float
) -> Estimate | None:
    """Return the mean by size, with an interval that covers heterogeneity.

    The metric ranges from ``minimum`` to 1.
    """
    if len(estimates) < 2:
        return estimates[0] if estimates else None
    values, widths, sizes = np.transpose(
        [(e.value, e.high - e.low, e.speakers) for e in estimates]
    )
    weights = sizes / sizes.sum()
    mean = weights @ values
    within_variance = weights**2 @ (widths / (2 * _NORMAL_QUANTILE)) ** 2
    between_variance = weights**2 @ (values - mean) ** 2
    between_variance *= len(values) / (len(values) - 1)
    margin = _NORMAL_QUANTILE * max(within_variance, between_variance) ** 0.5
    return Estimate(
        value=mean,
        low=max(mean - margin, minimum),
        high=min(mean + margin, 1),
        speakers=int(sizes.sum()),
    )


def calibrate_from_results(
    task: Task,
    results: Sequence[SiteResult],
    sensitivity: float | Literal["auto"] | None,
) -> Task:
    """Calibrate as a recipe does, on normal samples with the sites' moments."""
    groups = [
        (name, moments)
        for result in results
        if result.verdict != CONFOUNDED and result.labels == list(task.labels)
        for name, moments in result.moments.items()
    ]
    if len({name for name, _ in groups}) < min(task.output_count, 2):
        logger.warning(
            "The unconfounded sites have too few speakers to calibrate the "
            "model, or to choose its threshold"
        )
        return task
    samples = np.concatenate([_sample_outputs(m, task) for _, m in groups])
    if task.labels:
        labels = [name for name, m in groups for _ in range(m.speakers)]
        targets = task.encode_targets(labels).double().numpy()
    else:
        samples, targets = np.hsplit((samples - task.mean) / task.std, 2)
    speakers = list(map(str, range(len(samples))))
    return fit_calibration(task, samples, targets, speakers, sensitivity)


def _sample_outputs(moments: Moments, task: Task) -> np.ndarray:
    """Return one deterministic row per speaker, with these ``moments``."""
    count, size = moments.speakers, len(moments.mean)
    if task.labels:  # Centred logits lie in a subspace.
        factor = null_space(np.ones((1, size))).T * (size / (size - 1)) ** 0.5
    else:
        correlation = moments.correlation
        factor = np.array([[1, correlation], [0, (1 - correlation**2) ** 0.5]])
    quantiles = ndtri((np.arange(count) + 0.5) / count)
    rng = np.random.default_rng(0)
    normal = np.column_stack([rng.permutation(quantiles) for _ in factor])
    if count > len(factor):  # Remove the chance correlation of the columns.
        normal = np.linalg.qr(normal)[0]
    return moments.mean + normal / normal.std(0) @ factor * moments.std
