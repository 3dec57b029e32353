"""Train, unlearn and score each grid combination, and cache the results."""

import json
import logging
import shutil
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any

from speechbrain_privacy.corpora.recordings import Corpus
from speechbrain_privacy.evaluation.metrics import compute_metrics
from speechbrain_privacy.features.cache import FeatureCache
from speechbrain_privacy.features.front_end import (
    COMMON_SETTINGS,
    load_front_end,
)
from speechbrain_privacy.features.store import (
    Example,
    SpeakerFeatureStore,
    group_targets_by_split,
)
from speechbrain_privacy.learning.trainer import TrainingJob
from speechbrain_privacy.sisa.model import SISA
from speechbrain_privacy.sisa.trainer import AGGREGATIONS, SISATrainer
from speechbrain_privacy.training import run_config
from speechbrain_privacy.training.extraction import (
    create_manifest_row,
    extract_examples,
)
from speechbrain_privacy.training.hparams import Hparams
from speechbrain_privacy.utils.errors import CorpusError, FrontEndError
from speechbrain_privacy.utils.files import write_text
from speechbrain_privacy.utils.hashing import compute_digest

logger = logging.getLogger(__name__)
Measurement = dict[str, Any]
MAX_REMOVED_SPEAKERS = 2


class GridSearch:
    """Measure combinations of front end, head and shard count on one corpus.

    ``corpus`` needs test speakers, and validation speakers for ranking.
    Finished measurements, which contain no speaker IDs, are cached in
    ``output_directory``. Features and checkpoints go to ``scratch_directory``.
    """

    def __init__(
        self,
        corpus: Corpus,
        hparams: Hparams,
        output_directory: Path,
        scratch_directory: Path,
        cache_directory: Path,
        run_opts: Any,
    ) -> None:
        training = hparams["settings"].training
        settings = run_config.resolve_settings(training, corpus, run_opts)
        settings["train_logger"] = None
        has_splits = corpus.get_split("valid") and corpus.get_split("test")
        if settings["split_by"] != "speaker" or not has_splits:
            raise CorpusError(
                f"{corpus.name}: the cookbook requires split_by: speaker, and "
                "speakers in both the valid and test splits"
            )
        self.corpus = corpus
        self.settings = settings
        self.run_opts = run_opts
        self.output_directory = output_directory
        self.scratch_directory = scratch_directory
        self.cache_directory = cache_directory
        serialized = run_config.serialize_settings(settings, hparams)
        serialized["threads"] = 0  # Reuse measurements at any thread count.
        self.augmentation = run_config.create_augmentation(
            settings, serialized, hparams
        )
        self.unavailable_front_ends: list[str] = []
        digests = corpus.hash_recordings(adjust_for=settings["adjust_for"])
        self._run_digest = compute_digest(digests, serialized)
        self._manifests: dict[Path, dict[str, Any]] = {}
        self._stores: dict[str, SpeakerFeatureStore] = {}
        self._input_hashes: dict[str, list[Any]] = {}

    def get_measurements(
        self, front_end: dict[str, Any], head: str, shard_count: int, seed: int
    ) -> list[Measurement]:
        """Return a measurement for each removal count and aggregation."""
        common = {k: self.settings["front_end"].get(k) for k in COMMON_SETTINGS}
        config = load_front_end(front_end | common).config
        input_hashes = self._hash_front_end_inputs(config)
        key = compute_digest(
            self._run_digest, config, head, shard_count, seed, *input_hashes
        )
        path = self.output_directory / "rows" / f"{key}.json"
        if path.exists():
            return json.loads(path.read_bytes())
        if not (store := self._get_feature_store(config)):
            return []
        name = config["name"]
        logger.info("%s, %s, %d shards, seed %d", name, head, shard_count, seed)
        settings = self.settings | {
            "front_end": config,
            "head": head,
            "shards": shard_count,
            "seed": seed,
            "slices": self.settings["slices"] if shard_count > 1 else 1,
        }
        measurements = list(self._measure_configuration(store, settings))
        write_text(path, json.dumps(measurements))
        return measurements

    def _hash_front_end_inputs(self, config: dict[str, Any]) -> list[Any]:
        """Identify a front end's code, and its weights or embedding files."""
        key = compute_digest(config)
        if key not in self._input_hashes:
            front_end = load_front_end(config)
            hashes = self._input_hashes[key] = [front_end.code_checksum]
            with suppress(FrontEndError, FileNotFoundError):
                hashes.append(front_end.get_pinned_config())
                if not front_end.reads_audio:
                    get_path = front_end.get_input_path
                    hashes.append(self.corpus.hash_recordings(get_path))
        return self._input_hashes[key]

    def _get_feature_store(
        self, config: dict[str, Any]
    ) -> SpeakerFeatureStore | None:
        """Extract features once; return None if the front end cannot load."""
        key = compute_digest(config)
        if key in self._stores or config["name"] in self.unavailable_front_ends:
            return self._stores.get(key)
        front_end = load_front_end(config).configure_for_recipe(
            self.run_opts, self.settings["int8"]
        )
        cache = FeatureCache(self.cache_directory, front_end)
        examples_by_speaker: dict[str, list[Example]] = defaultdict(list)
        logger.info("Features: %s", config["name"])
        try:
            for recording in self.corpus.recordings:
                examples_by_speaker[recording.speaker] += extract_examples(
                    recording, cache, self.settings, self.augmentation
                )
        except (FrontEndError, FileNotFoundError) as error:
            if isinstance(error, OSError) and front_end.reads_audio:
                raise
            logger.warning("Skipping front end %s: %s", config["name"], error)
            self.unavailable_front_ends.append(config["name"])
            return None
        speaker_index = {
            speaker: group_targets_by_split(examples)
            for speaker, examples in examples_by_speaker.items()
        }
        store = SpeakerFeatureStore(self.scratch_directory / key, speaker_index)
        adjust_for = self.settings["adjust_for"]
        self._manifests[store.directory] = {
            recording.id: create_manifest_row(recording, cache, adjust_for)
            for recording in self.corpus.get_split("train")
            if adjust_for
        }
        for examples in examples_by_speaker.values():
            store.write_examples(examples)
        self._stores[key] = store
        return store

    def _measure_configuration(
        self, store: SpeakerFeatureStore, settings: dict[str, Any]
    ) -> Iterator[Measurement]:
        checkpoint_directory = self.scratch_directory / "checkpoints"
        shutil.rmtree(checkpoint_directory, ignore_errors=True)
        options = {"device": self.run_opts.device, "noprogressbar": True}
        job = TrainingJob(store, settings, checkpoint_directory, options)
        job = job._replace(manifest=self._manifests[store.directory])
        SISATrainer(job).train_model()
        valid_examples = store.read_speech_examples("valid")
        test_examples = store.read_speech_examples("test")
        is_sharded = settings["shards"] > 1
        # One shard of a neural head is the baseline, with no speaker removed.
        is_baseline = not is_sharded and settings["head"] != "ridge"
        speakers = [] if is_baseline else _choose_speakers_to_remove(job)
        for removed_count in range(1 if speakers else 0, len(speakers) + 1):
            job = job.remove_speakers(speakers[:removed_count])
            start_time = time.perf_counter()
            SISATrainer(job).train_model()
            seconds = time.perf_counter() - start_time
            for aggregation in AGGREGATIONS if is_sharded else ["average"]:
                variant = settings | {"aggregation": aggregation}
                trainer = SISATrainer(job._replace(settings=variant))
                model = SISA.from_trained(trainer.train_model())
                yield {
                    "features": settings["front_end"]["name"],
                    **{k: settings[k] for k in ("head", "shards", "seed")},
                    "removed": removed_count,
                    "aggregation": aggregation,
                    "seconds": seconds if removed_count else None,
                    "valid": _score_model(model, valid_examples),
                    "test": _score_model(model, test_examples),
                }


def iterate_combinations(
    front_ends: list[dict[str, Any]], heads: list[str], shard_counts: list[int]
) -> Iterator[tuple[dict[str, Any], str, int]]:
    """Yield (front end, head, shard count), always including one shard."""
    for front_end, head in product(front_ends, heads):
        counts = [1] if head == "ridge" else dict.fromkeys([1, *shard_counts])
        for shard_count in counts:
            yield front_end, head, shard_count


def _choose_speakers_to_remove(job: TrainingJob) -> list[str]:
    """Choose speakers by the seed, from different shards if possible."""
    shards = [
        sorted(
            (speaker for spec in slice_specs for speaker in spec.new_speakers),
            key=lambda speaker: compute_digest(job.settings["seed"], speaker),
        )
        for slice_specs in SISATrainer(job).plan_shards()
    ]
    candidates = [speakers[0] for speakers in shards] + shards[0][1:]
    return candidates[:MAX_REMOVED_SPEAKERS]


def _score_model(model: SISA, examples: list[Example]) -> dict[str, float]:
    examples = [e for e in examples if model.task.has_target(e.target)]
    results = [model.classify_features(e.features) for e in examples]
    metrics = compute_metrics(model.task, results, [e.target for e in examples])
    names = ("accuracy", "macro_f1") if model.task.labels else ("mae", "rmse")
    return {name: metrics[name] for name in names}
