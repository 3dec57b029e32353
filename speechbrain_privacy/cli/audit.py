"""The ``audit`` command."""

import json
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from hyperpyyaml import load_hyperpyyaml

from speechbrain_privacy.audit import membership
from speechbrain_privacy.audit.speaker_splits import (
    get_speakers,
    select_fold_model,
)
from speechbrain_privacy.bundles.audit_scope import describe_audit_scope
from speechbrain_privacy.bundles.stored_model import StoredModel
from speechbrain_privacy.cli.commands import load_model, load_taac
from speechbrain_privacy.corpora.combining import load_corpus
from speechbrain_privacy.corpora.custom import load_table
from speechbrain_privacy.corpora.emodb import load_emodb
from speechbrain_privacy.corpora.recordings import Corpus
from speechbrain_privacy.features.cache import FeatureCache
from speechbrain_privacy.training.participants import (
    apply_participant_segments,
    mark_attributed,
    select_participants,
)
from speechbrain_privacy.utils.errors import PrivacyError
from speechbrain_privacy.utils.extras import require_extras
from speechbrain_privacy.utils.files import (
    create_cache_directory,
    validate_output_path,
    write_text,
)
from speechbrain_privacy.utils.scratch import create_scratch_directory
from speechbrain_privacy.utils.text_formatting import wrap_text
from speechbrain_privacy.workspace.directory import Workspace, get_model_fold


def handle_audit(args: Namespace) -> int:
    """Attack a model's protected audio, and write the JSON and HTML reports."""
    if args.members:
        return _run_membership_attack(args)
    require_extras("audit", (args.verifier or "").lower())
    from speechbrain_privacy.audit import output, runner, summary

    if args.peers is None:
        args.peers = list(runner.BASELINE_METHODS) if args.full else []
    output_directory = Path(args.output)
    for name in (output.JSON_FILE, output.HTML_FILE):
        validate_output_path(output_directory / name, args.overwrite)
    model = load_taac(args)
    workspace = Workspace.from_model_path(model.source)
    transfer = paper_hparams = None
    if args.transfer:
        load_transfer = (
            load_emodb if Path(args.transfer).is_dir() else load_table
        )
        transfer = load_transfer(args.transfer)
    if args.paper:
        paper_hparams = load_hyperpyyaml(
            Path(args.paper).read_text("utf-8-sig")
        )
    with _open_cache(args.cache, model) as cache:
        model, corpus = _resolve_model_and_corpus(args, model, cache)
        voices = [
            load_corpus(v, cache.directory, args.fold) for v in args.voices
        ]
        config = runner.AuditConfig(
            corpus,
            strength=args.strength,
            full=args.full,
            voices=voices,
            transfer=transfer,
            peers=args.peers,
            paper=paper_hparams,
            verifier=args.verifier,
            transcriber=args.transcriber,
            contrast=args.contrast,
        )
        output_directory.mkdir(parents=True, exist_ok=True)
        report = runner.AuditRunner(model, config, cache).run()
        page_path = output.write_report(report, output_directory, workspace)
    print(f"{summary.format_summary(report)}\nReport: {page_path}")
    return 0


def _run_membership_attack(args: Namespace) -> int:
    if args.cache:
        raise PrivacyError(
            "--members cannot be combined with --cache, which would keep "
            "features of speakers who may have been unlearned"
        )
    output_path = Path(args.output, "membership.json")
    validate_output_path(output_path, args.overwrite)
    model = load_model(args)
    with _open_cache(None, model) as cache:
        model, corpus = _resolve_model_and_corpus(args, model, cache)
        report = membership.run_membership_attack(
            model, corpus, args.members, cache.get_features
        )
    write_text(output_path, json.dumps(report, indent=1) + "\n")
    for paragraph in describe_audit_scope(report):
        print(wrap_text(paragraph))
    low, high = report["chance"]
    print(
        f"Membership {'DETECTED' if report['detected'] else 'not detected'}: "
        f"AUC {report['auc']:.2f}, where unseen speakers give {low:.2f} to "
        f"{high:.2f}\nReport: {output_path}"
    )
    return 0


@contextmanager
def _open_cache(
    directory: str | None, model: StoredModel
) -> Iterator[FeatureCache]:
    """Lock the workspace of ``model``, and yield a cache in ``directory``.

    Features identify speakers, so the default is a private scratch directory.
    """
    workspace = Workspace.from_model_path(model.source)
    parent = workspace.directory if workspace else create_cache_directory()
    with (
        workspace.create_lock() if workspace else nullcontext(),
        create_scratch_directory(parent) as scratch_directory,
    ):
        if workspace and directory:
            workspace.register_cache(directory)
        yield FeatureCache(directory or scratch_directory, model.front_end)


def _resolve_model_and_corpus(
    args: Namespace, model: StoredModel, cache: FeatureCache
) -> tuple[Any, Corpus]:
    """Return the model to attack, and the data without unlearned speakers."""
    removed_speakers, label_column = set(), None
    if workspace := Workspace.from_model_path(model.source):
        if (fold := get_model_fold(model.source)) is not None:
            args.fold = fold  # That model was trained on every other fold.
        removed_speakers = workspace.list_removed_speakers() - set(args.members)
        label_column = workspace.record.settings.get("label_column")
    corpus = load_corpus(
        args.data,
        cache.directory,
        args.fold,
        not model.task.labels,
        removed_speakers,
        label_column=label_column,
    )
    corpus = corpus.exclude_speakers(removed_speakers)
    corpus = corpus.match_label_spelling(model.task.labels)
    if not workspace:
        return model, select_participants(corpus, None, cache.directory)
    segments = workspace.record.participant_segments
    corpus = mark_attributed(corpus, workspace.record.recordings)
    corpus = apply_participant_segments(corpus, segments)
    corpus = select_participants(corpus, None, cache.directory)
    model_directory, corpus = select_fold_model(workspace, corpus, args.fold)
    if not model_directory:
        return model, corpus
    if test_members := get_speakers(corpus, "test").intersection(args.members):
        raise PrivacyError(
            f"--members: {min(test_members)} is in fold {args.fold}, which the "
            "attacked fold model was not trained on; choose another --fold"
        )
    return load_model(args, model_directory), corpus
