"""Define the commands and their options."""

from argparse import ArgumentParser

from speechbrain_privacy import __version__
from speechbrain_privacy.cli import site_arguments

_FORCE_HELP = "accept the verdicts 'confounded' and 'no better than chance'"
_DETACH_HELP = "write each seal to a separate .age file"
_DEVICE_HELP = "cpu, cuda or cuda:N (default: cuda if available)"
_ALL_SPEAKERS_HELP = (
    "score every voice together, and skip the check for a second voice"
)


def build_parser() -> ArgumentParser:
    """Return the parser. It sets ``handler`` to a "module:function" name."""
    parser = ArgumentParser(
        prog="speechbrain-privacy",
        description="Let a third party classify recordings without learning "
        "the speaker's identity or words.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(
        dest="command", required=True, metavar="COMMAND"
    )
    for name, (module, configure_parser, summary) in _COMMANDS.items():
        command = subparsers.add_parser(name, help=summary, description=summary)
        command.set_defaults(handler=f"{module}:handle_{name}")
        configure_parser(command)
    return parser


def _configure_keygen(parser: ArgumentParser) -> None:
    parser.add_argument("-o", "--output", required=True, help="new key file")


def _configure_decrypt(parser: ArgumentParser) -> None:
    _add_io_options(parser, "key file")


def _configure_encrypt(parser: ArgumentParser) -> None:
    _add_io_options(parser, "key file or age1... public key")
    _add_protection_options(parser, default_strength="10")
    _add_flag(parser, "--detach", _DETACH_HELP)
    _add_flag(
        parser,
        "--one-release",
        "use one payload for all of a speaker's recordings, so that they leak "
        "no more than one file; speakers come from --table, or else all inputs "
        "count as one speaker",
    )
    _add_segment_options(parser)
    _add_model_options(parser)
    _add_flag(parser, "--force", _FORCE_HELP)


def _configure_anonymize(parser: ArgumentParser) -> None:
    _add_io_options(
        parser,
        "key file or age1... public key to seal the originals to, for decrypt "
        "and reveal",
        is_key_required=False,
    )
    add = parser.add_argument
    add(
        "--strength",
        type=float,
        help="from 0 to 4; higher keeps less of the prosody (default: 1)",
    )
    _add_keep_names_flag(parser)
    _add_flag(parser, "--detach", _DETACH_HELP)
    add(
        "--redact-list",
        metavar="FILE",
        help="also remove these words and phrases, one on each line",
    )
    _add_flag(
        parser,
        "--no-redact",
        "keep spoken names, places, dates and long numbers; required for "
        "speech that is not English",
    )
    add(
        "--redactions",
        metavar="DIRECTORY",
        help="private directory for the lists of removed words (default: in "
        "the user's cache)",
    )
    _add_segment_options(
        parser,
        "keep the other speakers too, each in a new voice, although --segments "
        "or --table identifies the participant",
    )
    add(
        "--synthesizer",
        metavar="MODEL",
        help="an output of recipes/synthesizer (default: built in)",
    )
    add("--device", help=_DEVICE_HELP)


def _configure_classify(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("inputs", nargs="+", metavar="INPUT", help="files or directories")
    _add_flag(parser, "--json", "print one JSON object per input")
    add(
        "-o",
        "--output",
        metavar="ANSWERS",
        help="output .csv or .xlsx file, or a directory for blind files",
    )
    _add_flag(parser, "--overwrite", "replace existing outputs")
    add(
        "--timeline",
        metavar="OUT",
        help="for clear audio, also write a table and a plot of per-window "
        "scores: a .csv or .xlsx file for one recording, or a directory",
    )
    _add_segment_options(parser)
    _add_model_options(parser)
    _add_flag(parser, "--force", _FORCE_HELP)


def _configure_diarize(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("inputs", nargs="+", metavar="INPUT", help="files or directories")
    add(
        "-o",
        "--output",
        required=True,
        metavar="OUT",
        help="directory for each recording's NAME.rttm and NAME.html",
    )
    add(
        "--num-speakers",
        type=int,
        metavar="N",
        help="speakers in each recording (default: estimated)",
    )
    _add_flag(parser, "--overwrite", "replace existing outputs")
    _add_participant_options(parser)
    parser.set_defaults(segments=None, speaker=None, all_speakers=False)


def _configure_reveal(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "answers",
        nargs="?",
        metavar="ANSWERS",
        help="output of classify -o; for anonymized files, any table with a "
        "column of their names",
    )
    add(
        "--protected",
        required=True,
        metavar="DIRECTORY",
        help="your copy of the protected files, or of their detached seals",
    )
    add("--key", required=True, action="append", help="key file")
    add("-o", "--output", metavar="RESULTS", help="output .csv or .xlsx file")
    _add_flag(parser, "--overwrite", "replace an existing results table")
    add(
        "--table",
        metavar="STUDY",
        help="add this study table's columns, and per-participant results",
    )
    add(
        "--speaker",
        metavar="ID",
        help="list this participant's protected files; requires --table",
    )
    _add_flag(
        parser,
        "--purge-cache",
        "delete the hashes, tallies and removed words of --speaker from the "
        "cache",
    )
    add(
        "--model",
        metavar="WORKSPACE",
        help="workspace to read the model's verdict and withdrawals from "
        "(default: the one that encrypt loaded)",
    )
    _add_flag(parser, "--force", _FORCE_HELP)


def _configure_unlearn(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", required=True, metavar="WORKSPACE", help="a recipe's output")
    add(
        "--speaker",
        required=True,
        nargs="+",
        action="extend",
        metavar="ID",
        help="speaker IDs, as written in the corpus",
    )
    add(
        "--cache",
        action="append",
        default=[],
        metavar="DIRECTORY",
        help="another feature cache to purge, such as one that was moved",
    )
    add("--reference", default="", help="request ID to put in the statement")
    _add_flag(
        parser,
        "--verify",
        "retrain from scratch, compare the weights, and search the workspace "
        "and its caches for the speakers",
    )
    _add_flag(parser, "--no-results", "do not evaluate the new model")
    _add_flag(parser, "--yes", "do not ask for confirmation")
    _add_flag(parser, "--dry-run", "print the plan, and change nothing")
    _add_flag(parser, "--json", "print the receipt as JSON")
    add("--device", help="cpu, cuda or cuda:N (default: as in training)")


def _configure_reprotect(parser: ArgumentParser) -> None:
    _add_io_options(parser, "key file, or an additional key for the new seals")
    _add_protection_options(parser, default_strength="that of each input")
    _add_model_options(parser)
    _add_flag(parser, "--force", _FORCE_HELP)
    _add_flag(
        parser,
        "--drop-other-keys",
        "seal to --key only (default: also to the old seal's keys)",
    )


def _configure_publish(parser: ArgumentParser) -> None:
    parser.add_argument("repo_id", metavar="OWNER/NAME", help="Hub repository")
    parser.add_argument("--model", required=True, help="bundle or workspace")
    _add_flag(
        parser,
        "--force",
        "publish even if the verdict is not 'better than chance'",
    )
    _add_flag(parser, "--public", "make the repository public")
    _add_flag(parser, "--dry-run", "list the files, and upload nothing")
    _add_flag(
        parser,
        "--yes",
        "after unlearning, erase the earlier revisions without confirmation",
    )
    _add_flag(
        parser,
        "--erase-history",
        "always erase the earlier revisions, for example after retraining "
        "without a speaker in a new workspace",
    )


def _configure_evaluate(parser: ArgumentParser) -> None:
    site_arguments.configure_evaluate(parser)
    _add_model_options(parser)


def _configure_demo(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("file", nargs="?", help="recording (default: synthesised speech)")
    add("-o", "--output", help="new directory (default: demo, demo-2, ...)")
    _add_segment_options(parser)
    _add_model_options(parser)
    _add_flag(parser, "--force", _FORCE_HELP)


def _configure_audit(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "data",
        help="table of path, speaker and label, or a CREMA-D or DAIC directory",
    )
    add("-o", "--output", required=True, help="directory for the report")
    add("--fold", type=int, default=0, help="test fold (default: 0)")
    add("--strength", type=float, default=10, help="5 to 25 (default: 10)")
    _add_flag(
        parser,
        "--full",
        "add more strengths, baseline methods, pretrained speech models and "
        "supplementary tables",
    )
    add(
        "--voices",
        action="append",
        default=[],
        metavar="DATA",
        help="corpus of additional speakers, such as LibriSpeech; repeatable",
    )
    add("--transfer", help="data of another task: a CSV or the EmoDB directory")
    add(
        "--peers",
        nargs="*",
        choices=["mcadams", "anonymized", "chaos", "blind"],
        help="baseline methods to compare with (default with --full: all)",
    )
    add("--paper", metavar="YAML", help="also train the TAAC paper's model")
    add("--verifier", help="SpeechBrain speaker model, or resemblyzer")
    add(
        "--transcriber",
        default="openai/whisper-small",
        help="Whisper model that transcribes LibriSpeech with --full "
        "(default: %(default)s)",
    )
    add(
        "--contrast",
        nargs=2,
        metavar="LABEL",
        default=["neutral", "sadness"],
        help="labels for the speaker-level target (default: neutral sadness)",
    )
    add(
        "--members",
        nargs="+",
        default=[],
        metavar="ID",
        help="run only a membership inference attack on these speakers",
    )
    add("--cache", help="private directory that caches features between runs")
    _add_flag(parser, "--overwrite", "replace an existing report")
    _add_model_options(parser)
    parser.set_defaults(force=True)  # The audit accepts any verdict.


def _add_flag(parser: ArgumentParser, option: str, description: str) -> None:
    parser.add_argument(option, action="store_true", help=description)


def _add_io_options(
    parser: ArgumentParser, key_help: str, is_key_required: bool = True
) -> None:
    add = parser.add_argument
    add("inputs", nargs="+", metavar="INPUT", help="files or directories")
    add(
        "-o",
        "--output",
        required=True,
        metavar="OUT",
        help="output directory, or output file for a single input file",
    )
    add(
        "--key",
        required=is_key_required,
        action="append",
        help=f"{key_help}; repeatable",
    )
    _add_flag(parser, "--overwrite", "replace existing outputs")


def _add_protection_options(
    parser: ArgumentParser, default_strength: str
) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    add(
        "--strength",
        type=float,
        help="noise level from 5 to 25; higher is more private and less "
        f"accurate (default: {default_strength})",
    )
    add(
        "--blind",
        dest="mode",
        action="store_const",
        const="blind",
        default="protected",
        help="encrypt the features, so that the processor cannot read the "
        "answer; --model then selects only the front end, and may be a "
        "hyperparams.yaml",
    )
    _add_keep_names_flag(parser)


def _add_keep_names_flag(parser: ArgumentParser) -> None:
    _add_flag(
        parser,
        "--keep-names",
        "keep the inputs' file and directory names, which the processor then "
        "sees (default: random names)",
    )


def _add_segment_options(
    parser: ArgumentParser, all_speakers_help: str = _ALL_SPEAKERS_HELP
) -> None:
    add = parser.add_argument
    add(
        "--segments",
        metavar="TRANSCRIPT",
        help="use only the participant's turns in this table, RTTM, WebVTT, "
        "SRT, TextGrid or Audacity label file; for several recordings, a "
        "directory of transcripts",
    )
    add(
        "--speaker",
        metavar="NAME",
        help="the participant's name in the transcript (default: Participant)",
    )
    _add_participant_options(parser)
    _add_flag(parser, "--all-speakers", all_speakers_help)


def _add_participant_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--channel", metavar="N", help="use one channel: 1 is left, 2 is right")
    add(
        "--table",
        metavar="STUDY",
        help="study table with each recording's segments, speaker and channel; "
        "a voice that recurs across its speakers is an interviewer's",
    )
    add(
        "--interviewer",
        action="append",
        metavar="SAMPLE",
        help="about 10 s of the interviewer alone, whose voice is then not the "
        "participant's; repeatable",
    )
    add(
        "--embedder",
        metavar="MODEL",
        help="speaker embedder: an output of recipes/embedder, or a "
        "SpeechBrain speaker model, whose YAML is run (default: built in)",
    )


def _add_model_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--model",
        help="bundle, workspace, Hub ID, base or fast (default: emotion)",
    )
    add("--revision", help="branch, tag or commit on the Hub")
    _add_flag(
        parser, "--trust-code", "import and run any class that the model names"
    )
    add("--device", help=_DEVICE_HELP)


_COMMANDS = {
    "keygen": ("commands", _configure_keygen, "Generate a key file."),
    "encrypt": ("commands", _configure_encrypt, "Protect recordings."),
    "anonymize": (
        "commands",
        _configure_anonymize,
        "Replace voices, and remove spoken names.",
    ),
    "classify": ("commands", _configure_classify, "Classify audio files."),
    "diarize": ("commands", _configure_diarize, "Find who speaks when."),
    "reveal": ("commands", _configure_reveal, "Map answers to recordings."),
    "decrypt": ("commands", _configure_decrypt, "Restore the original files."),
    "unlearn": ("models", _configure_unlearn, "Remove speakers from a model."),
    "reprotect": ("commands", _configure_reprotect, "Protect files again."),
    "publish": ("models", _configure_publish, "Upload a model to the Hub."),
    "merge": (
        "sites",
        site_arguments.configure_merge,
        "Average sites' models.",
    ),
    "evaluate": ("sites", _configure_evaluate, "Test a model on a table."),
    "demo": ("demo", _configure_demo, "Run one recording through each mode."),
    "audit": ("audit", _configure_audit, "Attack a model's protected audio."),
}
"""Each command's handler module, parser configuration and summary."""
