"""Merge the sites' models into one bundle, with its card and report."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from speechbrain_privacy.bundles import bundle, model_card, status
from speechbrain_privacy.evaluation.plots import encode_data_uri, render_figure
from speechbrain_privacy.formats.results import CONFOUNDED, NOT_TESTED
from speechbrain_privacy.learning.task import Task
from speechbrain_privacy.sites import meta_analysis
from speechbrain_privacy.sites.averaging import compute_weight_fractions
from speechbrain_privacy.sites.linear_models import (
    is_linear,
    merge_linear_models,
)
from speechbrain_privacy.sites.networks import merge_networks
from speechbrain_privacy.sites.output import validate_output_directory
from speechbrain_privacy.sites.parts import Part, describe_sources, load_parts
from speechbrain_privacy.sites.reporting import MergeSummary, plot_forest
from speechbrain_privacy.utils.errors import ModelError, PrivacyError
from speechbrain_privacy.utils.files import (
    Pathlike,
    atomic_write,
    delete_paths,
    write_text,
)
from speechbrain_privacy.utils.hashing import compute_digest
from speechbrain_privacy.utils.templates import render_template
from speechbrain_privacy.utils.text_formatting import Block, format_text
from speechbrain_privacy.workspace.directory import REPORT_FILE

_REPORT_FILES = (bundle.CARD_FILE, bundle.FOREST_PLOT_FILE, REPORT_FILE)


class MergeResult(NamedTuple):
    """The merged model's directory, fingerprint and verdict, and a summary."""

    directory: Path
    fingerprint: str
    verdict: str
    summary: str


def merge(
    models: Sequence[Pathlike],
    output_directory: Pathlike,
    results: Sequence[Pathlike] = (),
    weights: Sequence[float] | None = None,
    sensitivity: float | None = None,
    threshold: float | None = None,
    overwrite: bool = False,
    trust_code: bool = False,
    force: bool = False,
) -> MergeResult:
    """Write the weighted average of ``models`` as a bundle.

    Arguments
    ---------
    models : sequence of str or Path
        Bundles, workspaces or Hub IDs. Their order does not affect the result.
    output_directory : str or Path
        A new or empty directory.
    results : sequence of str or Path
        The ``site.json`` files of ``evaluate``, or their directories. They give
        the model its verdict, calibration and threshold.
    weights : sequence of float, optional
        One weight per model. By default, each records its own size.
    sensitivity, threshold : float, optional
        For two classes, as in a recipe. ``sensitivity`` requires ``results``.
    overwrite : bool
        Whether to replace an earlier merge in ``output_directory``.
    trust_code : bool
        Whether to import the classes that the models name.
    force : bool
        Whether to accept a model whose verdict is "confounded".

    Returns
    -------
    MergeResult
    """
    directory = Path(output_directory)
    models, results = _convert_to_list(models), _convert_to_list(results)
    previous_metadata = _validate_output(directory, overwrite, models)
    parts = load_parts(models, weights, trust_code, force)
    _validate_threshold(
        parts[0].model.task, sensitivity, threshold, bool(results)
    )
    is_affine = all(map(is_linear, parts))
    model = merge_linear_models(parts) if is_affine else merge_networks(parts)
    if not all(tensor.isfinite().all() for tensor in model.weights.values()):
        raise ModelError(
            f"{', '.join(map(str, models))}: a weight is not finite"
        )
    metadata = _merge_metadata(parts)
    site_results = meta_analysis.load_results(results, metadata["parts"])
    task = Task(**model.config["task"])
    if site_results:
        part_count = len(metadata["parts"])
        metadata["verdict"] = meta_analysis.combine_verdicts(
            site_results, part_count
        )
        task = meta_analysis.calibrate_from_results(
            task, site_results, sensitivity or "auto"
        )
    task = replace(task, threshold=threshold or task.threshold)
    model = model._replace(config=model.config | {"task": task.config})
    if all(part.model.protects_audio for part in parts):
        metadata |= parts[0].model.get_metadata()  # The leakage bound.
    if replaced := _list_replaced_models(
        directory, previous_metadata, metadata
    ):
        metadata["replaced"] = replaced
    # An interruption must not leave the old model's results beside the new one.
    delete_paths(directory / name for name in _REPORT_FILES)
    fingerprint = bundle.save_bundle(directory, model, **metadata)
    summary = MergeSummary(task, metadata, site_results)
    _write_reports(directory, summary)
    blocks: list[Block] = [
        summary.format_verdict(),
        *summary.format_results(),
        *summary.format_parts(),
    ]
    return MergeResult(
        directory, fingerprint, metadata["verdict"], format_text(blocks)
    )


def _convert_to_list(paths: Any) -> list[Pathlike]:
    return [paths] if isinstance(paths, (str, Path)) else list(paths)


def _validate_output(
    directory: Path, overwrite: bool, models: Sequence[Pathlike]
) -> dict[str, Any]:
    """Return the metadata of the merge in ``directory``, if it has one."""
    settings_path = directory / bundle.SETTINGS_FILE
    metadata = {}
    if settings_path.exists():
        metadata = bundle.read_settings(settings_path, directory)["facts"]
        is_input = any(Path(m).resolve() == directory.resolve() for m in models)
        if is_input or "parts" not in metadata:
            raise PrivacyError(
                f"{directory}: is an input or a trained model, and is never "
                "overwritten; choose another output directory"
            )
    names = (*_REPORT_FILES, bundle.SETTINGS_FILE, bundle.WEIGHTS_FILE)
    validate_output_directory(directory, names if metadata else (), overwrite)
    return metadata


def _validate_threshold(
    task: Task,
    sensitivity: float | None,
    threshold: float | None,
    has_results: bool,
) -> None:
    for name, value in (("sensitivity", sensitivity), ("threshold", threshold)):
        if value is not None and not (0 < value < 1 and len(task.labels) == 2):
            raise PrivacyError(
                f"{name} must be between 0 and 1, for a model with two "
                f"classes; got {value}, for {task.score_names}"
            )
    if sensitivity and (threshold or not has_results):
        raise PrivacyError("sensitivity requires results, and no threshold")


def _merge_metadata(parts: Sequence[Part]) -> dict[str, Any]:
    """Return the metadata of the merge, before any test."""
    sources = [
        source | {"weight": round(fraction * source.get("weight", 1), 4)}
        for part, fraction in zip(
            parts, compute_weight_fractions(parts), strict=True
        )
        for source in describe_sources(part.stored, part.model)
    ]
    lineages = sorted(s.get("lineage", s["fingerprint"]) for s in sources)
    is_confounded = any(source["verdict"] == CONFOUNDED for source in sources)
    part_metadata = [part.stored.metadata for part in parts]
    metadata = {
        "verdict": CONFOUNDED if is_confounded else NOT_TESTED,
        # With these two, publish erases the history after a withdrawal.
        "lineage": compute_digest(lineages)[:16],
        "unlearned": sum(source.get("unlearned", 0) for source in sources),
        "synthetic": any(m.get("synthetic") for m in part_metadata),
        "int8": all(m.get("int8") for m in part_metadata),
        "parts": sources,
    }
    if all("effective_speakers" in m for m in part_metadata):
        counts = [m["effective_speakers"] for m in part_metadata]
        metadata["effective_speakers"] = {
            name: round(sum(count.get(name, 0) for count in counts), 1)
            for name in parts[0].sizes
        }
    return metadata


def _list_replaced_models(
    directory: Path, previous: dict[str, Any], metadata: dict[str, Any]
) -> dict[str, str]:
    """Return the verdicts of the merges in ``directory`` before withdrawals."""
    if previous.get("lineage") != metadata["lineage"]:
        return {}
    counts = {
        part.get("lineage"): part.get("unlearned", 0)
        for part in previous["parts"]
    }
    for part in metadata["parts"]:
        if part.get("unlearned", 0) < counts.get(part.get("lineage"), 0):
            raise ModelError(
                f"{directory}: speakers were unlearned after the part "
                f"{part['fingerprint']} was trained; merging it would "
                "restore them"
            )
    if previous["unlearned"] == metadata["unlearned"]:
        return previous.get("replaced", {})
    return {
        key: s.verdict for key, s in status.read_statuses(directory).items()
    }


def _write_reports(directory: Path, summary: MergeSummary) -> None:
    """Write the card, and with results also the forest plot and the report."""
    stored = bundle.load_bundle(directory)
    verdict = summary.format_verdict()
    results, parts = (
        list(summary.format_results()),
        list(summary.format_parts()),
    )
    if results:
        image = render_figure(plot_forest, summary)
        with atomic_write(directory / bundle.FOREST_PLOT_FILE) as stream:
            stream.write(image)
        page = render_template(
            "merge_report.html",
            fingerprint=stored.fingerprint,
            verdict=verdict,
            plot_uri=encode_data_uri(image),
            result_blocks=results,
            part_blocks=parts,
        )
        write_text(directory / REPORT_FILE, page)
    corpus = {
        "name": f"{len(summary.metadata['parts'])} sites' data",
        "credit": "Each site's own recordings, which did not leave it.",
        "license": "other",
    }
    sections = model_card.MergeSections([verdict], results, parts)
    card = model_card.format_card(stored, corpus, None, None, sections)
    write_text(directory / bundle.CARD_FILE, card)
