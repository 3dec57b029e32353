"""Test any model on a labelled table, and write the recipe's report."""

import json
import logging
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from tqdm import tqdm

from speechbrain_privacy.bundles import bundle
from speechbrain_privacy.bundles.status import RECEIPTS_FILE, RESULTS_FILE
from speechbrain_privacy.bundles.stored_model import StoredModel
from speechbrain_privacy.corpora.custom import load_table
from speechbrain_privacy.corpora.recordings import Corpus, assign_fold
from speechbrain_privacy.evaluation import aggregation, baselines, metrics
from speechbrain_privacy.evaluation.report import render_report
from speechbrain_privacy.evaluation.units import EvaluationUnit, pool_by_speaker
from speechbrain_privacy.evaluation.verdict import Results
from speechbrain_privacy.features.cache import FeatureCache
from speechbrain_privacy.formats.noise_strength import (
    DEFAULT_STRENGTH,
    validate_strength,
)
from speechbrain_privacy.learning.task import Task
from speechbrain_privacy.sites import training_overlap
from speechbrain_privacy.sites.output import validate_output_directory
from speechbrain_privacy.sites.parts import describe_sources, load_model
from speechbrain_privacy.sites.site_result import (
    SITE_RESULT_FILE,
    create_site_result,
)
from speechbrain_privacy.tables.confounder_columns import CONDITION_COLUMNS
from speechbrain_privacy.tables.split_tables import read_study_rows
from speechbrain_privacy.tables.study_table import resolve_path
from speechbrain_privacy.training.extraction import (
    create_manifest_row,
    extract_examples,
)
from speechbrain_privacy.training.participants import select_participants
from speechbrain_privacy.utils.devices import choose_device
from speechbrain_privacy.utils.errors import CorpusError, PrivacyError
from speechbrain_privacy.utils.files import Pathlike, delete_paths, write_text
from speechbrain_privacy.utils.scratch import (
    SCRATCH_LOCK_FILE,
    create_scratch_directory,
)
from speechbrain_privacy.workspace import assessment
from speechbrain_privacy.workspace.directory import REPORT_FILE, Workspace

logger = logging.getLogger(__name__)
_OUTPUT_FILES = (SITE_RESULT_FILE, RESULTS_FILE, REPORT_FILE)
_EXTRACTION_SETTINGS = {"split_by": "speaker", "clips": False}


def evaluate(
    table: Pathlike,
    model: Pathlike,
    output_directory: Pathlike,
    name: str | None = None,
    workspaces: Sequence[Pathlike] = (),
    label_column: str | None = None,
    interviewer: Pathlike | Sequence[Pathlike] | None = None,
    all_speakers: bool = False,
    strength: float = DEFAULT_STRENGTH,
    cache: Pathlike | None = None,
    overwrite: bool = False,
    revision: str | None = None,
    trust_code: bool = False,
    device: str | None = None,
) -> Results:
    """Write ``report.html``, ``results.json`` and ``site.json`` for a model.

    Arguments
    ---------
    table : str or Path
        A study table with labels. Every row is tested, whatever its split.
    model : str or Path
        A bundle, a workspace, a Hub ID or the name of a shipped model.
    output_directory : str or Path
        A new or empty directory.
    name : str, optional
        The name of the site in the results; by default, that of ``table``.
    workspaces : sequence of str or Path
        Workspaces that are not beside ``table`` or in the current directory.
        Their withdrawn speakers are left out, and their training speakers are
        refused if they trained a part of ``model``.
    label_column, interviewer, all_speakers : optional
        As in a recipe.
    strength : float
        The protection strength of a TAAC model's protected results.
    cache : str or Path, optional
        A directory that keeps the features, such as a workspace's cache.
    overwrite : bool
        Whether to replace an earlier evaluation in ``output_directory``.
    revision, trust_code, device : optional
        As in ``inference.load``.

    Returns
    -------
    dict
        The contents of ``results.json``.
    """
    directory = Path(output_directory)
    validate_output_directory(directory, _OUTPUT_FILES, overwrite)
    if all_speakers and interviewer:
        raise PrivacyError("all_speakers excludes interviewer")
    strength = validate_strength(strength)
    stored, classifier = load_model(model, trust_code, revision)
    classifier.to(choose_device(device))
    task = classifier.task
    sources = describe_sources(stored, classifier)
    corpus, own_workspaces = _load_test_corpus(
        Path(table), classifier, sources, workspaces, label_column
    )
    directory.mkdir(parents=True, exist_ok=True)
    if cache:
        for workspace in own_workspaces:  # So that unlearn purges the cache.
            with workspace.create_lock():
                workspace.register_cache(Path(cache).expanduser())
    with (
        nullcontext(Path(cache).expanduser())
        if cache
        else create_scratch_directory(directory)
    ) as cache_directory:
        if classifier.front_end.reads_audio and not all_speakers:
            corpus = select_participants(corpus, interviewer, cache_directory)
        feature_cache = FeatureCache(cache_directory, classifier.front_end)
        units = _classify_corpus(corpus, classifier, feature_cache, strength)
    (directory / SCRATCH_LOCK_FILE).unlink(missing_ok=True)
    labels = {(unit.speaker, unit.target) for unit in units}
    if is_pooled := len(labels) == len(dict(labels)):
        units = pool_by_speaker(units, task.threshold)
    _add_baselines(task, units)
    results = _describe_test(stored, task, name or corpus.name) | {
        "strength": strength if classifier.protects_audio else None,
        "unit": "participant" if is_pooled else "recording",
    }
    # The model never saw these speakers, so it did not learn their sites.
    results |= aggregation.summarize_units(
        task, units, True, (), CONDITION_COLUMNS
    )
    site_result = create_site_result(
        results,
        task,
        units,
        name=results["corpus"],
        parts=[source["fingerprint"] for source in sources],
        unlearned={
            workspace.record.lineage: len(
                workspace.read_json(RECEIPTS_FILE, [])
            )
            for workspace in own_workspaces
        },
    )
    texts = (
        site_result.model_dump_json(indent=1) + "\n",
        json.dumps(results, indent=1) + "\n",
        render_report(results, task, units),
    )
    delete_paths(directory / file_name for file_name in _OUTPUT_FILES)
    for file_name, text in zip(_OUTPUT_FILES, texts, strict=True):
        write_text(directory / file_name, text)
    return results


def _load_test_corpus(
    table: Path,
    model: StoredModel,
    sources: Sequence[dict[str, Any]],
    workspace_paths: Sequence[Pathlike],
    label_column: str | None,
) -> tuple[Corpus, list[Workspace]]:
    """Return the held-out recordings, and the workspaces of the same table."""
    source = table.expanduser().resolve()
    root = source if source.is_dir() else source.parent
    paths = {
        resolve_path(row["path"], root).resolve()
        for row in read_study_rows(source, label_column)
    }
    workspaces = training_overlap.find_workspaces(workspace_paths, model, root)
    lineages = {source.get("lineage") for source in sources}
    training_workspaces = [
        workspace
        for workspace in workspaces
        if workspace.record.lineage in lineages
        or Path(model.source).is_relative_to(workspace.directory)
    ]
    named = {
        Workspace.require_from_model_path(p).directory for p in workspace_paths
    }
    own_workspaces = [
        workspace
        for workspace in workspaces
        if (
            workspace.directory in named
            and workspace not in training_workspaces
        )
        or training_overlap.has_any_recording(workspace, paths)
    ]
    removed_speakers = set().union(
        *(w.list_removed_speakers() for w in own_workspaces)
    )
    labels = model.task.labels
    corpus = load_table(
        source,
        regression=not labels,
        skip_speakers=removed_speakers,
        label_column=label_column,
        ignore_splits=True,
    ).match_label_spelling(labels)
    recordings = corpus.recordings
    if unknown := {
        str(r.target) for r in recordings if not model.task.has_target(r.target)
    }:
        raise CorpusError(
            f"{table}: has the label {min(unknown)!r}, but the model predicts "
            f"{list(labels)}; rename it, or remove its rows"
        )
    training_overlap.validate_held_out(
        table, recordings, model, training_workspaces
    )
    is_shipped = Path(model.source) in bundle.SHIPPED_MODELS.values()
    if not (is_shipped or own_workspaces or training_workspaces):
        logger.warning(
            "No workspace of this table or model was found, so the speakers "
            "were not compared with the model's training speakers; if you have "
            "one, pass --workspace"
        )
    return corpus, own_workspaces


def _classify_corpus(
    corpus: Corpus, model: StoredModel, cache: FeatureCache, strength: float
) -> list[EvaluationUnit]:
    """Return one unit for each recording, with the model's predictions."""
    units = []
    for recording in tqdm(
        corpus.recordings, "Testing", unit="file", disable=None
    ):
        (example,) = extract_examples(
            recording, cache, _EXTRACTION_SETTINGS, None
        )
        manifest = {recording.id: create_manifest_row(recording, cache, ())}
        row = assessment.get_manifest_row(example, manifest)
        predictions = assessment.classify_example(model, example, strength)
        units.append(EvaluationUnit([row], predictions))
    return units


def _add_baselines(task: Task, units: Sequence[EvaluationUnit]) -> None:
    """Cross-validate the baselines, as the training data is not available."""
    constant = metrics.predict_constant(task, [unit.target for unit in units])
    folds = [assign_fold(unit.speaker) for unit in units]
    pairs = list(zip(folds, units, strict=True))
    for test_fold in set(folds):
        baselines.add_baselines(
            task,
            constant,
            [u for fold, u in pairs if fold != test_fold and u.has_speech],
            [u for fold, u in pairs if fold == test_fold],
        )
    baselines.align_predictions(units)


def _describe_test(stored: bundle.Bundle, task: Task, name: str) -> Results:
    return {
        "corpus": name,
        "data": "",
        "synthetic": False,
        "model": stored.fingerprint,
        "split_by": "speaker",
        **({"threshold": task.threshold} if len(task.labels) == 2 else {}),
        **assessment.describe_provenance(stored),
    }
