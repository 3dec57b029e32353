"""Resolve the settings that depend on the corpus, or on an earlier run."""

import re
from collections.abc import Mapping
from typing import Any

from speechbrain_privacy.corpora.recordings import (
    Corpus,
    Recording,
    is_validation_speaker,
)
from speechbrain_privacy.learning.schedules import needs_validation
from speechbrain_privacy.learning.task import has_speaker_level_labels
from speechbrain_privacy.tables.confounder_columns import BACKGROUND, AdjustFor
from speechbrain_privacy.training.settings import (
    CalibratedSettings,
    PrivateSettings,
    Settings,
)
from speechbrain_privacy.utils.errors import SettingsError

MAX_SMALL_CORPUS_SIZE = 2000
MIN_CROSS_VALIDATION_SPEAKERS = 10
_NEGATIVE_LABEL = re.compile(
    r"(not|no)\b.*|(non|not_|no_|healthy|control|neg).*|well|normal|ok|hc", re.I
)


def resolve_automatic_settings(
    settings: Settings, corpus: Corpus, stored: Mapping[str, Any] | None
) -> Corpus:
    """Replace each "auto" in ``settings``, and return the corpus to train on.

    ``stored``, the settings of a resumed workspace, takes precedence, so that
    unlearning speakers cannot change the choices.
    """
    settings.adjust_for = resolve_adjust_for(settings.adjust_for, stored)
    speaker_count = len(corpus.group_by_speaker())
    label_count = len({(r.speaker, r.target) for r in corpus.recordings})
    size = len(corpus.recordings)
    if has_speaker_level_labels(label_count, speaker_count):
        size = label_count  # A speaker's recordings are not independent.
    is_small = size <= MAX_SMALL_CORPUS_SIZE and settings.split_by == "speaker"
    if settings.fold == "auto":
        uses_all_folds = (
            is_small
            and all(r.fold is not None for r in corpus.recordings)
            and speaker_count >= MIN_CROSS_VALIDATION_SPEAKERS
            and not settings.leave_out
            # A choice based on private data would be outside the DP budget.
            and isinstance(settings, CalibratedSettings)
        )
        if stored:
            uses_all_folds = stored["fold"] == "all"
        settings.fold = "all" if uses_all_folds else 0
    labels = {str(r.target) for r in corpus.recordings}
    if isinstance(settings, PrivateSettings):  # Only listed labels are public.
        labels = set(settings.labels or corpus.defaults.get("labels", ()))
    is_binary = settings.task == "classification" and len(labels) == 2
    has_default = "positive_label" in corpus.defaults
    if is_binary and not settings.positive_label and not has_default:
        settings.positive_label = (
            stored["positive_label"] if stored else infer_positive_label(labels)
        )
    if isinstance(settings, CalibratedSettings):
        if settings.sensitivity and not is_binary:
            raise SettingsError(
                f"sensitivity requires two classes, got {len(labels)} targets"
            )
        if settings.calibrate == "auto":
            calibrate = stored.get("calibrate") if stored else is_small
            settings.calibrate = bool(calibrate or settings.sensitivity)
    if settings.fold != "all":
        return corpus
    has_validation = needs_validation(dict(settings))

    def choose_split(recording: Recording) -> str:
        is_valid = has_validation and is_validation_speaker(recording.speaker)
        return "valid" if is_valid else "train"

    return corpus.reassign_splits(choose_split)


def resolve_adjust_for(
    adjust_for: Any, stored: Mapping[str, Any] | None
) -> Any:
    """Replace "auto" with [] if ``stored`` was trained without adjustment."""
    is_unadjusted = stored and "adjust_for" not in stored
    return [] if adjust_for == "auto" and is_unadjusted else adjust_for


def validate_confounders(corpus: Corpus, adjust_for: AdjustFor) -> None:
    """Raise ``SettingsError`` if a listed confounder has no value at all."""
    names = set() if adjust_for == "auto" else set(adjust_for) - {BACKGROUND}
    for recording in corpus.recordings:
        if not names:
            return
        names -= recording.get_covariates(adjust_for).keys()
    if names:
        raise SettingsError(
            f"adjust_for: {corpus.name} has no values for {min(names)!r}; add "
            "that column, or remove it from the list"
        )


def infer_positive_label(labels: set[str]) -> str | None:
    """Return the positive of two ``labels``; None selects the last sorted."""
    is_negative = [
        bool(_NEGATIVE_LABEL.fullmatch(label)) for label in sorted(labels)
    ]
    return min(labels) if is_negative == [False, True] else None
