"""Generate a bundle's model card, which contains no speaker ID or path."""

import json
import re
from typing import Any, NamedTuple

from speechbrain_privacy.bundles.audit_scope import describe_audit_scope
from speechbrain_privacy.bundles.bundle import (
    AUDIT_PLOT_FILE,
    FOREST_PLOT_FILE,
    Bundle,
)
from speechbrain_privacy.corpora.recordings import OPUS_COPY_SUFFIX
from speechbrain_privacy.evaluation import summary
from speechbrain_privacy.utils.templates import render_template
from speechbrain_privacy.utils.text_formatting import (
    Block,
    escape_markdown,
    format_text,
    wrap_text,
)

SOURCE_PLACEHOLDER = "path/to/this/folder"
"""The ``source`` in the card's example; publishing inserts the repo ID."""
_USER_CLASS = re.compile(r'"!?name": "([^"]*:[^"]*)"')


class MergeSections(NamedTuple):
    """The text on a merged model's card, in place of one test's results."""

    verdict: list[Block]
    results: list[Block]
    parts: list[Block]


def format_card(
    model: Bundle,
    corpus: dict[str, Any],
    results: dict[str, Any] | None,
    audit: dict[str, Any] | None,
    merge: MergeSections | None = None,
) -> str:
    """Return the model card of ``model`` as Markdown.

    ``corpus`` has the ``name``, ``credit`` and ``license`` of the training
    data. ``results`` and ``audit`` must have been measured on ``model``.
    """
    import huggingface_hub as hub

    corpus_name = corpus["name"]
    privacy = model.metadata.get("privacy")
    if privacy:
        # The DP budget covers neither test metrics nor the audio format.
        results = audit = None
        corpus_name = corpus_name.replace(OPUS_COPY_SUFFIX, "")
    card_data = hub.ModelCardData(
        library_name="speechbrain",
        pipeline_tag="audio-classification",
        license=corpus["license"],
        tags=["speechbrain-privacy", model.kind],
    )
    if results and results["split_by"] == "speaker":
        card_data.model_name = model.kind
        card_data.eval_results = [
            hub.EvalResult(
                task_type="audio-classification",
                dataset_type="other",
                dataset_name=corpus_name,
                metric_type=metric,
                metric_name=f"{title}, {condition}",
                metric_value=round(value, 4),
            )
            for condition in ("clear", "protected")
            for metric, title in summary.METRICS.items()
            if (value := results.get(condition, {}).get(metric)) is not None
        ]
    verdict, details, parts = merge or (
        summary.format_verdict(results or {}),
        summary.format_details(results) if results else [],
        [],
    )
    content = render_template(
        "model_card.md.jinja",
        card_data=card_data,
        kind=model.kind,
        fingerprint=model.fingerprint,
        config=model.config,
        metadata=model.metadata,
        corpus_name=corpus_name,
        credit=corpus["credit"],
        verdict=format_text(verdict, escape_markdown),
        parts=format_text(parts, escape_markdown),
        forest_plot=FOREST_PLOT_FILE,
        details=format_text(details, escape_markdown),
        budget=privacy and format_budget(privacy),
        audit=audit,
        audit_details=audit and _format_audit_details(audit),
        user_classes=sorted(set(_USER_CLASS.findall(json.dumps(model.config)))),
        source=SOURCE_PLACEHOLDER,
        plot=AUDIT_PLOT_FILE,
        escape=escape_markdown,
        wrap=wrap_text,
    )
    return str(hub.ModelCard(content))


def format_budget(privacy: dict[str, Any]) -> str:
    """Describe the budget that a differentially private model has spent."""
    text = (
        f"Trained with epsilon {privacy['epsilon']:.3g} at delta "
        f"{privacy['delta']:g}, for each {privacy['unit']}. That covers every "
        "number in the bundle; the list of labels is taken as public."
    )
    if privacy["releases"] > 1:
        text += (
            f" Unlearning has made {privacy['releases']} releases, which "
            f"together have spent epsilon {privacy['total_epsilon']:.3g}."
        )
    if privacy["unit"] == "clip":
        text += " The guarantee weakens for a speaker with many clips."
    return wrap_text(text)


def _format_audit_details(audit: dict[str, Any]) -> str:
    """Return the scope of ``audit`` and its table of equal error rates."""
    strength = audit.get("strength", 10)
    table = [["Corpus", "Files", "Clear", f"Protected, strength {strength:g}"]]
    for corpus, files, clear, protected in audit["linking"]:
        table.append([corpus, files, f"{clear:.1%}", f"{protected:.1%}"])
    return format_text([*describe_audit_scope(audit), table], escape_markdown)
