"""Evaluate a workspace's model on the stored features of its test speakers."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from speechbrain_privacy.brains.scores import AVERAGE, ScoredSplit
from speechbrain_privacy.brains.trainer import BrainTrainer
from speechbrain_privacy.bundles import bundle
from speechbrain_privacy.bundles.stored_model import StoredModel
from speechbrain_privacy.corpora.recordings import SPLITS
from speechbrain_privacy.evaluation import (
    aggregation,
    baselines,
    input_probes,
    membership,
    metrics,
    report,
)
from speechbrain_privacy.evaluation.units import (
    EvaluationUnit,
    pool_by_speaker,
)
from speechbrain_privacy.features.store import Example, SpeakerFeatureStore
from speechbrain_privacy.formats.audio_source import AudioSource
from speechbrain_privacy.formats.results import Result
from speechbrain_privacy.formats.waveforms import FULL_SCALE, render_payload
from speechbrain_privacy.learning.confounders import Row
from speechbrain_privacy.learning.cross_validation import NestedCrossValidator
from speechbrain_privacy.learning.trainer import TrainedModel
from speechbrain_privacy.taac.model import TAAC
from speechbrain_privacy.utils import processes
from speechbrain_privacy.utils.files import write_text
from speechbrain_privacy.utils.hashing import compute_digest
from speechbrain_privacy.utils.version import __version__
from speechbrain_privacy.workspace import directory as layout
from speechbrain_privacy.workspace.directory import Workspace

logger = logging.getLogger(__name__)
# For each fold's membership attack.
_MAX_MEMBER_COUNT = 50
_MAX_MEMBERSHIP_EXAMPLES = 500


class _TestSet(NamedTuple):
    """Test examples, with the model that was trained without them."""

    fold: int
    model: StoredModel | ScoredSplit
    examples: list[Example]


def assess_model(
    workspace: Workspace,
    validator: NestedCrossValidator,
    strength: float | None,
) -> dict[str, Any] | None:
    """Write the predictions, results, report and card; return the results.

    All processes train the fold models, and only rank 0 evaluates them.
    """
    fold_models = (
        validator.train_fold_models() if validator.tests_all_folds else {}
    )
    if processes.get_rank() > 0:
        return None
    model_bundle = bundle.load_bundle(workspace.directory)
    for fold, trained_model in fold_models.items():
        metadata = {
            key: value
            for key, value in model_bundle.metadata.items()
            if key in ("int8", "synthetic")
        }
        directory = workspace.directory / layout.FOLDS_DIRECTORY / str(fold)
        bundle.save_bundle(directory, trained_model, **metadata)
    if validator.tests_all_folds:
        test_sets = _load_fold_test_sets(validator, fold_models)
    elif isinstance(validator.trainer, BrainTrainer):
        test_sets = _score_test_split(validator.trainer)
    else:
        test_sets = [_load_test_split(validator, model_bundle)]
    test_sets = [test_set for test_set in test_sets if test_set.examples]
    if not test_sets:
        logger.warning("There are no test speakers with labels, and no results")
        workspace.write_card(model_bundle)
        return None
    results, page = _evaluate_test_sets(
        workspace, validator, model_bundle, test_sets, strength
    )
    if "verdict" in results and "privacy" not in model_bundle.metadata:
        model_directory = Path(bundle.locate_bundle(workspace.directory))
        metadata = {"verdict": results["verdict"]}
        auc = _measure_membership(validator.job.store, test_sets)
        if auc is not None:
            metadata["membership_auc"] = auc
        for directory in (model_directory, *workspace.list_fold_models()):
            bundle.update_metadata(directory, **metadata)
    # Copy it into the record, because unlearning deletes the results.
    workspace.update_record(strength=strength)
    workspace.write_json(layout.RESULTS_FILE, results)
    workspace.write_card(model_bundle)
    # The report is written last, because it marks the evaluation as complete.
    write_text(workspace.directory / layout.REPORT_FILE, page)
    return results


def _load_fold_test_sets(
    validator: NestedCrossValidator, fold_models: Mapping[int, TrainedModel]
) -> list[_TestSet]:
    store = validator.job.store
    untested_count = sum(
        validator.folds[s] not in fold_models for s in store.speaker_index
    )
    if untested_count:
        logger.warning(
            "%d speakers are excluded from the results: their fold has all "
            "of one class, so no model could be trained without them",
            untested_count,
        )
    test_sets = []
    for fold, trained_model in fold_models.items():
        examples = store.read_originals(validator.list_fold_speakers(fold))
        model = validator.build_model(trained_model)
        test_sets.append(_TestSet(fold, model, examples))
    return test_sets


def _load_test_split(
    validator: NestedCrossValidator, model_bundle: bundle.Bundle
) -> _TestSet:
    store = validator.job.store
    model = validator.trainer.MODEL.from_bundle(model_bundle)
    index = store.speaker_index
    speakers = [speaker for speaker in index if "test" in index[speaker]]
    examples = [
        example
        for example in store.read_originals(speakers)
        if example.split == "test" and model.task.has_target(example.target)
    ]
    return _TestSet(0, model.to(validator.job.run_opts["device"]), examples)


def _score_test_split(trainer: BrainTrainer) -> list[_TestSet]:
    if not (scored_split := trainer.score_split("test")):
        return []
    examples = trainer.job.store.read_speech_examples("test")
    scored_ids = scored_split.scores[AVERAGE]
    return [
        _TestSet(0, scored_split, [e for e in examples if e.id in scored_ids])
    ]


def _evaluate_test_sets(
    workspace: Workspace,
    validator: NestedCrossValidator,
    model_bundle: bundle.Bundle,
    test_sets: Sequence[_TestSet],
    strength: float | None,
) -> tuple[dict[str, Any], str]:
    """Write the predictions, and return the results and the HTML report."""
    settings = validator.job.settings
    store = validator.job.store
    task = test_sets[0].model.task
    labels = {(e.speaker, e.target) for t in test_sets for e in t.examples}
    is_speaker_split = settings["split_by"] == "speaker"
    unit_name = "clip" if settings.get("clips") else "recording"
    has_speaker_labels = len(labels) == len(dict(labels))
    is_pooled = is_speaker_split and has_speaker_labels and unit_name != "clip"
    manifest = workspace.read_manifests(*SPLITS)
    training_units = _list_training_units(store, manifest)
    # One prediction for all folds. Each fold's own majority or mean would be
    # negatively correlated with its test labels, and score below chance.
    constant_prediction = metrics.predict_constant(
        task,
        store.list_targets("train")
        if is_pooled
        else [unit.target for unit in training_units],
    )
    units: list[EvaluationUnit] = []
    prediction_rows = []
    for fold, model, examples in test_sets:
        fold_units = []
        test_speakers = {example.speaker for example in examples}
        probes = {}
        if is_speaker_split and settings["front_end"].get("words"):
            speakers = sorted(set(store.list_speakers("train")) - test_speakers)
            train = store.read_speech_examples("train", speakers)
            probes = input_probes.predict_probes(
                model.task, [e for e in train if not e.copy_of], examples
            )
        for example in examples:
            if isinstance(model, ScoredSplit):
                predictions = model.get_results(example.id)
                selected = predictions[model_bundle.config["aggregation"]]
                predictions = {"clear": selected} | predictions
            else:
                predictions = classify_example(model, example, strength)
            row = get_manifest_row(example, manifest)
            fold_units.append(EvaluationUnit([row], predictions, fold))
            prediction_rows.append(
                {k: getattr(example, k) for k in ("id", "speaker", "target")}
                | ({"fold": fold} if validator.tests_all_folds else {})
                | {name: asdict(p) for name, p in predictions.items()}
            )
            if any(probes.values()):
                no_speech = predictions["clear"]
                predictions |= probes.get(example.id) or dict.fromkeys(
                    input_probes.PROBE_NAMES, no_speech
                )
        fit_units = [
            u for u in training_units if u.speaker not in test_speakers
        ]
        if is_pooled:
            fold_units = pool_by_speaker(fold_units, model.task.threshold)
            fit_units = pool_by_speaker(fit_units, model.task.threshold)
        baselines.add_baselines(
            model.task,
            constant_prediction,
            fit_units if is_speaker_split else [],
            fold_units,
        )
        units += fold_units
    baselines.align_predictions(units)

    corpus = workspace.record.corpus
    description = {
        "corpus": corpus["name"],
        "data": corpus["credit"],
        "synthetic": corpus["synthetic"],
        "model": model_bundle.fingerprint,
        "split_by": settings["split_by"],
        "fold": settings["fold"],
        "strength": strength,
        "unit": "participant" if is_pooled else unit_name,
        "calibrated": validator.uses_calibration,
    }
    if "aggregation" in model_bundle.config:
        description |= {
            k: model_bundle.config[k] for k in ("aggregation", "shards")
        }
    if len(task.labels) == 2:
        description["threshold"] = model_bundle.config["task"]["threshold"]
    provenance = describe_provenance(model_bundle) | {"seed": settings["seed"]}
    adjusted_for = model_bundle.metadata.get("adjusted_for", [])
    summary = aggregation.summarize_units(
        task, units, is_speaker_split, settings["adjust_for"], adjusted_for
    )
    results = description | provenance | summary
    results["adjusted_for"] = adjusted_for
    if "corpora" in results:
        results["corpora"] = [description | c for c in results["corpora"]]
    workspace.write_json(layout.PREDICTIONS_FILE, prediction_rows)
    return results, report.render_report(results, task, units)


def describe_provenance(model_bundle: bundle.Bundle) -> dict[str, Any]:
    """Return the date, package version and front end of a test."""
    return {
        "date": datetime.now(UTC).date().isoformat(),
        "version": __version__,
        "front_end": {
            name: _strip_directories(value)
            for name, value in model_bundle.config["front_end"].items()
        },
    }


def _measure_membership(
    store: SpeakerFeatureStore, test_sets: Sequence[_TestSet]
) -> float | None:
    """Return the membership audit's AUC, as a mean over ``test_sets``."""

    def score_speakers(
        model: StoredModel, examples: list[Example]
    ) -> list[np.ndarray]:
        return membership.score_speakers(
            (e.speaker, e.target, model.classify_features(e.features))
            for e in examples[:_MAX_MEMBERSHIP_EXAMPLES]
        )

    aucs = []
    for fold, model, examples in test_sets:
        if isinstance(model, ScoredSplit):
            return None
        test_speakers = {example.speaker for example in examples}
        members = sorted(
            set(store.list_speakers("train")) - test_speakers,
            key=lambda speaker: compute_digest(fold, speaker),
        )
        member_examples = store.read_originals(members[:_MAX_MEMBER_COUNT])
        if test_scores := score_speakers(model, examples):
            aucs += [
                membership.compute_speaker_auc(scores, test_scores)
                for scores in score_speakers(model, member_examples)
            ]
    return round(float(np.mean(aucs)), 2) if aucs else None


def _list_training_units(
    store: SpeakerFeatureStore, manifest: Mapping[str, Row]
) -> list[EvaluationUnit]:
    """Return one unit per training recording with speech, not per clip."""
    rows = {
        e.get_recording_id(manifest): get_manifest_row(e, manifest)
        for speaker in store.list_speakers("train")
        for e in store.read_speech_examples("train", [speaker])
        if not e.copy_of
    }
    return [EvaluationUnit([row], {}) for row in rows.values()]


def _strip_directories(value: Any) -> Any:
    """Reduce an absolute path to its base name, as reports may be shared."""
    is_path = isinstance(value, str) and Path(value).is_absolute()
    return Path(value).name if is_path else value


def get_manifest_row(example: Example, manifest: Mapping[str, Row]) -> Row:
    """Return the row of ``manifest`` for the recording of ``example``."""
    row = dict(manifest.get(example.get_recording_id(manifest), {}))
    if not len(example.features):
        row.pop("background", None)  # The model did not use this recording.
    return row | {"speaker": example.speaker, "label": example.target}


def classify_example(
    model: StoredModel, example: Example, strength: float | None
) -> dict[str, Result]:
    """Return the predictions for the "clear" and the "protected" audio."""
    audio_type = "protected" if model.front_end.reads_payloads else "clear"
    predictions = {audio_type: model.classify_features(example.features)}
    if isinstance(model, TAAC) and strength:
        # Render the waveform and decode it again, as a processor would.
        feature_groups = model.split_features(example.features)
        rows = model.compute_payload_rows(*feature_groups)
        waveform = render_payload(model.create_payload([rows], strength))
        blocks = (block / np.float32(FULL_SCALE) for block in waveform)
        source = AudioSource(example.id, blocks, protected=True)
        predictions["protected"] = model.classify_audio(source)
    return predictions
