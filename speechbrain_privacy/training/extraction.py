"""Extract each speaker's features to the workspace, and write manifests."""

import logging
from collections.abc import Iterator, Mapping
from typing import Any

from tqdm import tqdm

from speechbrain_privacy.corpora.recordings import SPLITS, Corpus, Recording
from speechbrain_privacy.dp import projection
from speechbrain_privacy.features.augmentation import Augmentation
from speechbrain_privacy.features.background import get_background_features
from speechbrain_privacy.features.cache import FeatureCache
from speechbrain_privacy.features.store import Example, group_targets_by_split
from speechbrain_privacy.learning.checkpoints import save_checkpoint
from speechbrain_privacy.tables.confounder_columns import AdjustFor
from speechbrain_privacy.training.experiment import Experiment
from speechbrain_privacy.utils import processes
from speechbrain_privacy.utils.errors import CorpusError
from speechbrain_privacy.utils.hashing import hash_to_index
from speechbrain_privacy.workspace.directory import (
    MANIFESTS_DIRECTORY,
    Workspace,
)
from speechbrain_privacy.workspace.manifests import create_row, write_manifest

logger = logging.getLogger(__name__)
_SPLIT_BUCKET_COUNT = 5  # Bucket 0 is the test split, which gives 80:20.


def extract_features(experiment: Experiment) -> None:
    """Store the features of each missing speaker, sharded across processes."""
    cache = experiment.cache
    store = experiment.workspace.get_feature_store()
    recordings_by_speaker = experiment.corpus.group_by_speaker()
    _fit_projection(experiment)
    pending = [
        recordings_by_speaker[speaker]
        for speaker in processes.get_local_shard(sorted(recordings_by_speaker))
        if not store.get_path(speaker).exists()
    ]
    is_quiet = experiment.run_opts.noprogressbar or not pending
    with tqdm(
        desc="Features",
        total=sum(map(len, pending)),
        unit="file",
        disable=is_quiet or not experiment.is_main_process,
    ) as progress_bar:
        for recordings in pending:
            examples: list[Example] = []
            for recording in recordings:
                examples += extract_examples(
                    recording,
                    cache,
                    experiment.settings,
                    experiment.augmentation,
                )
                if cache.front_end.reads_audio:
                    # Cache these in parallel; the manifests need them later.
                    get_background_features(recording, cache)
                progress_bar.update()
            store.write_examples(examples)
    processes.wait_for_processes()
    if experiment.is_main_process:
        _write_manifests(experiment.workspace, experiment.corpus, cache)
    processes.wait_for_processes()


def extract_examples(
    recording: Recording,
    cache: FeatureCache,
    settings: Mapping[str, Any],
    augmentation: Augmentation | None,
) -> Iterator[Example]:
    """Yield ``recording`` or its windows, and the augmented training copies."""
    windows = cache.get_features(recording)
    features_by_id = {recording.id: windows}
    if not len(windows):
        logger.warning("%s: no speech found", recording.path)
    elif settings["split_by"] == "window" or settings["clips"]:
        features_by_id = {
            f"{recording.id}#{index}": window[None]
            for index, window in enumerate(windows)
        }
    for name, features in features_by_id.items():
        split = recording.split
        if settings["split_by"] != "speaker":
            bucket = hash_to_index(_SPLIT_BUCKET_COUNT, settings["seed"], name)
            split = "test" if bucket == 0 else "train"
        example = Example(
            name,
            recording.speaker,
            recording.target,
            split,
            recording.sentence,
            features,
        )
        yield example
        if augmentation and split == "train" and len(features):
            copies = augmentation.extract_copies(recording, cache)
            for copy_number, copy in enumerate(copies, start=1):
                yield example._replace(
                    id=f"{name}+{copy_number}", features=copy, copy_of=name
                )


def _fit_projection(experiment: Experiment) -> None:
    """Fit the DP projection on ``public_folder``, if it is set."""
    directory = experiment.settings.get("public_folder")
    path = experiment.workspace.directory / projection.PROJECTION_FILE
    if not directory or path.exists():
        return
    recordings = tqdm(
        projection.list_public_recordings(directory, experiment.corpus),
        desc="Public speech",
        unit="file",
        disable=experiment.run_opts.noprogressbar,
    )
    features = map(experiment.cache.get_features, recordings)
    save_checkpoint(path, projection.fit_projection(features))


def create_manifest_row(
    recording: Recording, cache: FeatureCache, adjust_for: AdjustFor
) -> dict[str, Any]:
    """Return the row of ``recording``, with its background if it is audio."""
    if not cache.front_end.reads_audio:
        return create_row(recording, adjust_for)
    background = get_background_features(recording, cache)
    return create_row(recording, adjust_for, background=background)


def _write_manifests(
    workspace: Workspace, corpus: Corpus, cache: FeatureCache
) -> None:
    """Write a manifest per split and the speaker index; check feature sizes."""
    store = workspace.get_feature_store()
    adjust_for = workspace.record.settings.get("adjust_for", ())
    speaker_index = {}
    expected_size = None
    manifests: dict[str, dict[str, Any]] = {split: {} for split in SPLITS}
    for speaker, recordings in sorted(corpus.group_by_speaker().items()):
        examples = store.read_examples(speaker)
        speaker_index[speaker] = group_targets_by_split(examples)
        by_id = {recording.id: recording for recording in recordings}
        for example in examples:
            if example.copy_of:
                continue
            recording = by_id[example.get_recording_id(by_id)]
            rows = manifests[example.split]
            if recording.id not in rows:
                rows[recording.id] = create_manifest_row(
                    recording, cache, adjust_for
                )
            if len(example.features):
                size = example.features.shape[1]
                expected_size = expected_size or size
                if size != expected_size:
                    raise CorpusError(
                        f"{recording.path}: has {size} features per window, "
                        f"but other recordings have {expected_size}"
                    )
    for split, rows in manifests.items():
        write_manifest(
            workspace.directory / MANIFESTS_DIRECTORY / f"{split}.json", rows
        )
    workspace.update_record(
        speaker_index=speaker_index, folds=corpus.get_folds()
    )
