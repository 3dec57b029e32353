"""Determine which model computed each answer, and that model's status."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from speechbrain_privacy.bundles import status
from speechbrain_privacy.bundles.status import ModelStatus
from speechbrain_privacy.formats.answers_table import AnswersTable, find_class
from speechbrain_privacy.formats.results import (
    NO_SPEECH,
    NOT_TESTED,
    OWNER,
    PROCESSOR,
    UNKNOWN,
    Result,
    choose_label,
)
from speechbrain_privacy.formats.seal import SealManifest
from speechbrain_privacy.utils.errors import PrivacyError
from speechbrain_privacy.utils.files import Pathlike

_MISSING_PAYLOAD_ID_NOTE = (
    "matched by name alone: the answers table has no payload IDs"
)


class AttributedAnswer(NamedTuple):
    """The answer for one protected file."""

    result: Result
    """The result to report to the owner."""
    received: Result
    """The result that the processor returned."""
    threshold: float
    is_sealed: bool
    """Whether ``result`` is the noise-free answer from the seal."""
    note: str


class StatusResolver:
    """Looks up model statuses, and reads each workspace only once.

    The bundle or workspace ``model`` takes precedence over those in the seals.
    """

    def __init__(self, model: Pathlike | None) -> None:
        self._explicit_statuses = status.read_statuses(model) if model else {}
        self._get_statuses = cache(_read_statuses)

    def resolve_status(
        self, result: Result, manifest: SealManifest
    ) -> ModelStatus:
        """Return the status of ``result.model``, which may be unknown."""
        local_status = (
            self._explicit_statuses.get(result.model)
            or self._get_statuses(manifest.model_source).get(result.model)
            or status.get_shipped_status(result.model)
        )
        verdicts = [
            verdict
            for verdict in (local_status.verdict, result.verdict)
            if verdict in status.VERDICTS
        ]
        # A copy of a bundle can lack a verdict that the seal has.
        verdicts.sort(key=lambda verdict: verdict == NOT_TESTED)
        # A withdrawal may have happened since the processor reported "no".
        replaced = "yes" if result.replaced == "yes" else local_status.replaced
        return ModelStatus(verdicts[0] if verdicts else UNKNOWN, replaced)


def _read_statuses(source: str) -> dict[str, ModelStatus]:
    with suppress(PrivacyError, OSError):  # The workspace may have been moved.
        if Path(source).is_absolute():
            return status.read_statuses(Path(source))
    return {}


def attribute_answer(
    received: Result,
    manifest: SealManifest,
    answers: AnswersTable,
    resolver: StatusResolver,
) -> AttributedAnswer:
    """Return the sealed answer, or ``received`` for a processor's model."""
    result, threshold = received, answers.threshold
    sealed, answered_by = manifest.answer, received.answered_by
    if answered_by not in (OWNER, PROCESSOR):
        answered_by = UNKNOWN
        if sealed:
            is_owner_model = received.model in ("", sealed["model"])
            answered_by = OWNER if is_owner_model else PROCESSOR
    is_sealed = False
    if sealed and answered_by == OWNER:
        if sealed_result := _read_sealed_result(sealed, received, answers):
            result, threshold = sealed_result, sealed["threshold"]
            is_sealed = True
    verdict, replaced = resolver.resolve_status(result, manifest)
    result = replace(
        result, answered_by=answered_by, verdict=verdict, replaced=replaced
    )
    note = _MISSING_PAYLOAD_ID_NOTE if answers.version == 1 else ""
    return AttributedAnswer(result, received, threshold, is_sealed, note)


def _read_sealed_result(
    sealed: Mapping[str, Any], received: Result, answers: AnswersTable
) -> Result | None:
    """Return ``sealed``, or None if its classes differ from ``answers``."""
    scores = {}
    for name, score in sealed["scores"].items() if sealed["windows"] else ():
        if (table_name := find_class(name, answers.score_names)) is None:
            return None
        scores[table_name] = score
    if scores and len(scores) != len(answers.score_names):
        return None
    is_same_model = received.model == sealed["model"]
    return Result(
        choose_label(scores, sealed["threshold"]) if scores else NO_SPEECH,
        scores,
        sealed["windows"],
        protected=False,
        model=sealed["model"],
        verdict=sealed["verdict"]
        or (received.verdict if is_same_model else ""),
        replaced=received.replaced if is_same_model else UNKNOWN,
    )
