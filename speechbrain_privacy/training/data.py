"""Load a recipe's corpora, and validate them for training."""

import logging
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

from speechbrain_privacy.corpora.combining import (
    combine_corpora,
    hold_out_corpus,
    load_corpus,
    relabel_corpus,
)
from speechbrain_privacy.corpora.recordings import Corpus
from speechbrain_privacy.diarization.participant import ParticipantFinder
from speechbrain_privacy.features.front_end import FRONT_ENDS
from speechbrain_privacy.learning.schedules import needs_validation
from speechbrain_privacy.learning.task import Task
from speechbrain_privacy.training import participants
from speechbrain_privacy.training.automatic_settings import (
    resolve_automatic_settings,
    validate_confounders,
)
from speechbrain_privacy.training.settings import CorpusSource, Settings
from speechbrain_privacy.utils import plugins, processes
from speechbrain_privacy.utils.errors import CorpusError, SettingsError
from speechbrain_privacy.workspace import initialization
from speechbrain_privacy.workspace.directory import RECORD_FILE, Workspace

logger = logging.getLogger(__name__)
Prepare = Callable[[dict[str, Any]], Corpus]
"""A corpus loader. It receives the settings as a dict, with the speakers to
exclude under ``forgotten``."""


def prepare(corpus_loader: Prepare, settings: Settings) -> Corpus:
    """Return the corpus for ``settings``, without the unlearned speakers."""
    if not isinstance(settings, Settings):
        raise SettingsError(
            "train.py requires taac.yaml, sisa.yaml or taac_dp.yaml"
        )
    workspace = Workspace(Path(settings.output_folder).expanduser())
    cache_directory = Path(settings.cache_folder).expanduser()
    is_main_process = processes.get_rank() == 0
    initialization.validate_output_directory(workspace, cache_directory)
    stored_labels: list[Any] = []
    stored_settings = stored_segments = None
    if (workspace.directory / RECORD_FILE).exists():
        for splits in workspace.get_feature_store().speaker_index.values():
            for targets in splits.values():
                stored_labels += targets
        if workspace.model_directory or workspace.list_checkpoints():
            stored_settings = workspace.record.settings
            stored_segments = workspace.record.participant_segments
        if is_main_process:  # Register the cache before audio is unpacked.
            with workspace.create_lock(wait=False):
                workspace.register_cache(cache_directory)
    removed_speakers = workspace.list_removed_speakers()
    if not is_main_process:
        processes.wait_for_processes()  # The main process unpacks the corpus.
    corpus = load_corpora(
        corpus_loader,
        settings,
        cache_directory,
        removed_speakers,
        stored_labels,
        stored_segments,
    )
    if is_main_process:
        processes.wait_for_processes()
    corpus = resolve_automatic_settings(settings, corpus, stored_settings)
    if not removed_speakers:
        _validate_splits(corpus, settings)
        validate_confounders(corpus, settings.adjust_for)
    return corpus


def _validate_splits(corpus: Corpus, settings: Settings) -> None:
    """Require test speakers, and targets that the training split covers."""
    if settings.fold != "all" and not corpus.get_split("test"):
        raise CorpusError(f"{corpus.name}: no speaker is in the test split")
    if needs_validation(dict(settings)) and not corpus.get_split("valid"):
        logger.warning(
            "No speaker is in the valid split, so patience, lr_scheduler and "
            "epoch_counter receive no validation loss"
        )
    train_targets = [r.target for r in corpus.get_split("train")]
    task = Task.fit(train_targets, settings.task)
    task.encode_targets([r.target for r in corpus.recordings])


def load_corpora(
    corpus_loader: Prepare,
    settings: Settings,
    cache_directory: Path,
    removed_speakers: Collection[str] = (),
    stored_labels: Collection[Any] = (),
    stored_segments: participants.ParticipantSegments | None = None,
) -> Corpus:
    """Combine the main corpus with ``settings.more_corpora``.

    Labels take their spelling from ``settings`` or ``stored_labels``.
    ``stored_segments`` replaces diarization, so that a withdrawal cannot change
    what was decided for the other speakers.
    """
    fold = settings.fold if isinstance(settings.fold, int) else 0
    loader_settings: dict[str, Any] = dict(settings) | {
        "cache_folder": cache_directory,
        "forgotten": removed_speakers,
        "fold": fold,
        # A choice based on private labels would be outside the DP budget.
        "move_speakers": not settings.trainer.is_private,
    }
    is_complete = not removed_speakers
    corpus = _apply_labels(
        corpus_loader(loader_settings), settings, is_complete
    )
    extra_corpora = {}
    for name, source in (settings.more_corpora or {}).items():
        extra_corpus = load_corpus(
            source.data_folder,
            cache_directory,
            fold,
            settings.task == "regression",
            removed_speakers,
            prefix=f"{name}/",
            move_speakers=loader_settings["move_speakers"],
            label_column=source.label_column,
        )
        extra_corpora[name] = _apply_labels(extra_corpus, source, is_complete)
    labels = [
        *(loader_settings.get("labels") or ()),
        *stored_labels,
        settings.positive_label or "",
    ]
    corpus = combine_corpora(corpus, extra_corpora)
    corpus = hold_out_corpus(corpus, settings.leave_out)
    corpus = corpus.exclude_speakers(removed_speakers)
    if not settings.words:
        recordings = [replace(r, cues=()) for r in corpus.recordings]
        corpus = replace(corpus, recordings=recordings)
    if stored_segments is None or settings.all_speakers:
        stored_segments = _find_segments(corpus, settings, cache_directory)
    corpus = participants.apply_participant_segments(corpus, stored_segments)
    return corpus.match_label_spelling(labels)


def _find_segments(
    corpus: Corpus, settings: Settings, cache_directory: Path
) -> participants.ParticipantSegments:
    """Return the segments of the recordings that have another voice."""
    front_end_class = plugins.resolve_component(
        "front_end", FRONT_ENDS, settings.front_end["name"]
    )
    if settings.all_speakers or not front_end_class.reads_audio:
        return {}
    finder = ParticipantFinder(settings.interviewer, settings.embedder)
    finder.validate_samples()
    earlier_segments: participants.ParticipantSegments = {}
    if settings.segments_from:
        source = Path(settings.segments_from).expanduser()
        earlier_segments = Workspace(source).record.participant_segments
    return participants.find_participant_segments(
        corpus,
        finder,
        cache_directory,
        earlier_segments,
        # One speaker's audio must not affect another's features under DP.
        should_compare_speakers=not settings.trainer.is_private,
    )


def _apply_labels(
    corpus: Corpus, source: Settings | CorpusSource, is_complete: bool
) -> Corpus:
    """Apply ``label_map``. Raise if the loader ignored ``label_column``."""
    if source.label_column not in (None, corpus.label_column):
        raise SettingsError(
            f"label_column is {source.label_column!r}, but {corpus.name} has "
            "built-in labels; it applies to a table, in recipes/custom"
        )
    return relabel_corpus(corpus, source.label_map, is_complete)
