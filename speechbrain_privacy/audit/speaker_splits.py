"""Keep a model's training speakers out of the test split of an audit."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from speechbrain_privacy.bundles import bundle
from speechbrain_privacy.bundles.stored_model import StoredModel
from speechbrain_privacy.corpora import banglaser, crema_d, emodb
from speechbrain_privacy.corpora.recordings import FOLD_COUNT, Corpus, Recording
from speechbrain_privacy.tables.normalization import normalize_nfc
from speechbrain_privacy.utils.errors import CorpusError
from speechbrain_privacy.workspace.directory import (
    FOLDS_DIRECTORY,
    Workspace,
    get_model_fold,
)

_MIN_TEST_SPEAKER_RECORDINGS = 10


def get_speakers(corpus: Corpus, split: str) -> set[str]:
    """Return the speaker IDs in ``split`` of ``corpus``."""
    return {recording.speaker for recording in corpus.get_split(split)}


def validate_test_speakers(model: StoredModel, corpus: Corpus) -> None:
    """Raise ``CorpusError`` if ``model`` was trained on a test speaker."""
    training_speakers = _find_training_speakers(model, corpus) or set()
    if overlap := sorted(get_speakers(corpus, "test") & training_speakers):
        raise CorpusError(
            f"{corpus.name}: the model was trained on the test speakers "
            f"{', '.join(overlap)}; use the split that it was trained with"
        )


def describe_model(model: StoredModel, corpus: Corpus) -> dict[str, Any]:
    """Return the fields of an audit's JSON that identify the attacked model."""
    is_in_workspace = Workspace.from_model_path(model.source) is not None
    training_speakers = _find_training_speakers(model, corpus)
    return {
        "model": model.fingerprint,
        "fold": get_model_fold(model.source) if is_in_workspace else None,
        "training_speakers_checked": training_speakers is not None,
    }


def select_fold_model(
    workspace: Workspace, corpus: Corpus, fold: int
) -> tuple[Path | None, Corpus]:
    """Return the directory of the model for ``fold``, and the matching split.

    Return None and the unchanged ``corpus`` if the final model can be attacked,
    because it was not trained on the test speakers.
    """
    record = workspace.record
    folds, test_speakers = record.folds, get_speakers(corpus, "test")
    is_held_out = test_speakers and test_speakers.isdisjoint(folds)
    if record.settings["fold"] != "all" or is_held_out:
        return None, corpus
    model_directory = workspace.directory / FOLDS_DIRECTORY / str(fold)
    if model_directory not in workspace.list_fold_models():
        raise CorpusError(
            f"{workspace.directory}: the final model is trained on all "
            f"speakers, and no model holds out fold {fold}; run the recipe "
            "again, or choose another --fold"
        )

    def get_split(recording: Recording) -> str:
        if recording.speaker not in folds:
            return recording.split
        return "test" if folds[recording.speaker] == fold else "train"

    return model_directory, corpus.reassign_splits(get_split)


def split_extra_corpus(model: StoredModel, corpus: Corpus) -> list[Recording]:
    """Assign the recordings of a ``--voices`` corpus to "train" or "test".

    Test speakers are unseen by ``model``, and have ten recordings or more. A
    speaker with fewer contributes one recording to the attackers' training.
    """
    seen_speakers = _find_training_speakers(model, corpus, is_main_corpus=False)
    if seen_speakers is None:
        seen_speakers = get_speakers(corpus, "train")
    recordings = []
    for speaker, group in corpus.group_by_speaker().items():
        if len(group) < _MIN_TEST_SPEAKER_RECORDINGS:
            recordings.append(replace(group[0], split="train"))
        else:
            split = "train" if speaker in seen_speakers else "test"
            recordings += [replace(r, split=split) for r in group]
    return recordings


def _find_training_speakers(
    model: StoredModel, corpus: Corpus, is_main_corpus: bool = True
) -> set[str] | None:
    """Return the IDs that ``model`` was trained on, or None if unknown."""
    if workspace := Workspace.from_model_path(model.source):
        record = workspace.record
        speakers = workspace.get_feature_store().list_speakers("train")
        if (fold := get_model_fold(model.source)) is not None:
            speakers = [s for s in speakers if record.folds.get(s) != fold]
        speaker_ids = set(map(normalize_nfc, speakers))
        # One of several training corpora may be audited, with unprefixed IDs.
        for prefix, name in record.corpus.get("others", {}).items():
            if name == corpus.name:
                matches = (s for s in speaker_ids if s.startswith(prefix))
                return {speaker.removeprefix(prefix) for speaker in matches}
        is_first = record.corpus["name"].split(" + ")[0] == corpus.name
        return speaker_ids if is_main_corpus or is_first else set()
    if Path(model.source) not in bundle.SHIPPED_MODELS.values():
        return None
    training_credits = [crema_d.CREDIT]
    if model.fingerprint not in bundle.LEGACY_MODELS:
        training_credits += [emodb.CREDIT, banglaser.CREDIT]
    if corpus.credit not in training_credits:
        return set()
    # The shipped models were tested on fold 0, and trained on the other folds.
    return {s for s in corpus.group_by_speaker() if int(s) % FOLD_COUNT}
