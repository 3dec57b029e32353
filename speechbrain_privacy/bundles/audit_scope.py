"""Describe the model and trials of an audit, for its report and the card."""

from collections.abc import Iterator, Mapping
from typing import Any


def describe_audit_scope(audit: Mapping[str, Any]) -> Iterator[str]:
    """Yield paragraphs from ``audit.json`` or a workspace's audit summary.

    An ``audit`` from release 0.2.0 has no ``trials`` to describe.
    """
    if (fold := audit.get("fold")) is not None:
        yield (
            f"The attacked model is the one that leaves out fold {fold}. It "
            "stood in for the final model, which is trained on every speaker "
            "and was not attacked."
        )
    if audit.get("training_speakers_checked") is False:
        yield (
            "The bundle does not list its training speakers, so the audit "
            "could not check that the attacked speakers are not among them."
        )
    for corpus, counts in audit.get("trials", {}).items():
        yield f"{corpus}: {' '.join(_describe_trials(counts))}"


def _describe_trials(counts: Mapping[str, int]) -> Iterator[str]:
    attacked_count = counts["attacked_speakers"]

    def format_count(name: str) -> str:
        count = counts[name]
        return "all of them" if count == attacked_count else f"{count} of them"

    yield f"{attacked_count} of {counts['speakers']:,} speakers were attacked."
    if counts["unknown_sex"]:
        yield (
            f"Sex is unknown for {format_count('unknown_sex')}, so their "
            "trials may mix the sexes, which helps the attacker."
        )
    else:
        yield "Trials are same-sex."
    if counts["unknown_sentence"]:
        yield (
            f"The sentences are unknown for {format_count('unknown_sentence')}"
            ", so their trials may compare the same words."
        )
    else:
        yield "Trials compare different sentences."
    if counts["single_recording"]:
        yield (
            f"For {format_count('single_recording')}, trials compare pieces "
            "of a single recording, which helps the attacker."
        )
