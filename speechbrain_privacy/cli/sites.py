"""The handlers of ``merge`` and ``evaluate``."""

from argparse import Namespace
from pathlib import Path

from speechbrain_privacy.evaluation.summary import format_summary
from speechbrain_privacy.sites.merging import merge
from speechbrain_privacy.sites.site_result import SITE_RESULT_FILE
from speechbrain_privacy.sites.table_evaluation import evaluate
from speechbrain_privacy.utils.text_formatting import format_text
from speechbrain_privacy.workspace.directory import REPORT_FILE


def handle_merge(args: Namespace) -> int:
    """Merge ``args.models``, and print the verdict and the parts."""
    result = merge(
        args.models,
        args.output,
        args.results,
        args.weights,
        args.sensitivity,
        args.threshold,
        args.overwrite,
        args.trust_code,
        args.force,
    )
    print(f"{result.summary}\n")
    if args.results:
        print(f"Report: {result.directory / REPORT_FILE}")
    print(f"Model {result.fingerprint}: {result.directory}")
    return 0


def handle_evaluate(args: Namespace) -> int:
    """Test ``args.model`` on ``args.table``, and print the results."""
    results = evaluate(
        args.table,
        args.model or "emotion",
        args.output,
        name=args.name,
        workspaces=args.workspace,
        label_column=args.label_column,
        interviewer=args.interviewer,
        all_speakers=args.all_speakers,
        strength=args.strength,
        cache=args.cache,
        overwrite=args.overwrite,
        revision=args.revision,
        trust_code=args.trust_code,
        device=args.device,
    )
    print(f"{format_text(format_summary(results))}\n")
    print(f"Report: {Path(args.output, REPORT_FILE)}")
    print(f"For merge --results: {Path(args.output, SITE_RESULT_FILE)}")
    return 0
