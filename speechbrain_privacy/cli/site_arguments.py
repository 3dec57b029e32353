"""Define the options of ``merge`` and ``evaluate``."""

from argparse import ArgumentParser


def configure_merge(parser: ArgumentParser) -> None:
    """Add the options of ``merge``."""
    add = parser.add_argument
    add(
        "models",
        nargs="+",
        metavar="MODEL",
        help="bundles, workspaces or Hub IDs",
    )
    add("-o", "--output", required=True, metavar="OUT", help="new directory")
    add(
        "--results",
        nargs="+",
        action="extend",
        default=[],
        metavar="SITE_JSON",
        help="outputs of evaluate, which give the model its verdict, "
        "calibration and threshold",
    )
    add(
        "--weights",
        nargs="+",
        type=float,
        metavar="N",
        help="one weight for each model (default: its effective sample size)",
    )
    add(
        "--sensitivity",
        type=float,
        help="minimum sensitivity of the threshold (default: 0.8)",
    )
    add(
        "--threshold",
        type=float,
        help="probability threshold of the positive class",
    )
    add("--overwrite", action="store_true", help="replace an earlier merge")
    add(
        "--trust-code",
        action="store_true",
        help="import and run any class that a model names",
    )
    add("--force", action="store_true", help="accept a confounded model")


def configure_evaluate(parser: ArgumentParser) -> None:
    """Add the options of ``evaluate``, except those that select the model."""
    add = parser.add_argument
    add("table", metavar="TABLE", help="table of path, speaker and label")
    add("-o", "--output", required=True, metavar="OUT", help="new directory")
    add("--name", help="the site's name in the results (default: the table's)")
    add(
        "--workspace",
        action="append",
        default=[],
        help="this site's workspace, if it is not beside the table or in the "
        "current directory; repeatable",
    )
    add("--label-column", metavar="HEADER", help="header of the labels")
    add(
        "--interviewer",
        action="append",
        metavar="SAMPLE",
        help="about 10 s of the interviewer alone; repeatable",
    )
    add(
        "--all-speakers", action="store_true", help="score every voice together"
    )
    add("--strength", type=float, default=10, help="5 to 25 (default: 10)")
    add(
        "--cache",
        help="private directory for the features, such as WORKSPACE/features",
    )
    add("--overwrite", action="store_true", help="replace an earlier report")
