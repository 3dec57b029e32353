"""The handlers of ``keygen`` and of the commands that process directories.

Each imports its pipeline when it is called, so that light commands start fast.
"""

import json
import sys
from argparse import Namespace
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from speechbrain_privacy.cli import printing
from speechbrain_privacy.crypto import keys
from speechbrain_privacy.formats.noise_strength import DEFAULT_STRENGTH
from speechbrain_privacy.pipelines.options import (
    AnonymizationOptions,
    ModelOptions,
    OutputOptions,
)
from speechbrain_privacy.utils.errors import PrivacyError
from speechbrain_privacy.utils.files import Pathlike

if TYPE_CHECKING:
    from speechbrain_privacy.formats.results import Result
    from speechbrain_privacy.pipelines.segment_options import SegmentOptions
    from speechbrain_privacy.taac.model import TAAC


def handle_keygen(args: Namespace) -> int:
    """Write a key file to ``args.output``, and print its public key."""
    print(keys.keygen(args.output))
    print(
        f"Wrote {args.output}. Keep it secret, and keep a copy: nothing else "
        "can restore your recordings.\nThe public key above can only encrypt.",
        file=sys.stderr,
    )
    return 0


def handle_encrypt(args: Namespace) -> int:
    """Protect ``args.inputs`` in the output mode ``args.mode``."""
    from speechbrain_privacy.pipelines import encryption, output_modes

    mode = output_modes.OUTPUT_MODES[args.mode]
    if args.one_release and not mode.supports_one_release:
        raise PrivacyError(
            f"--one-release does not apply to {mode.name} files, which cannot "
            "share a payload"
        )
    batch = encryption.encrypt_files(
        partial(mode.load_encoder, _parse_model_options(args)),
        args.inputs,
        _parse_destination(args),
        DEFAULT_STRENGTH if args.strength is None else args.strength,
        args.detach,
        parse_segment_options(args),
        args.one_release,
    )
    return printing.report_batch_result(batch, args)


def handle_anonymize(args: Namespace) -> int:
    """Anonymize ``args.inputs``, and say where the lists of redactions are."""
    from speechbrain_privacy.formats.redactions import get_default_directory
    from speechbrain_privacy.pipelines import anonymization

    destination = _parse_destination(args)
    directory = Path(args.redactions or get_default_directory(args.output))
    default_strength = anonymization.DEFAULT_STRENGTH
    options = AnonymizationOptions(
        default_strength if args.strength is None else args.strength,
        not args.no_redact,
        args.redact_list,
        directory,
        args.synthesizer,
        args.device,
    )
    batch = anonymization.anonymize_files(
        args.inputs,
        destination,
        options,
        args.detach,
        parse_segment_options(args),
    )
    if batch.done and options.redact:
        name = printing.escape_control_characters(str(directory))
        print(
            f"The removed words are listed in {name}; keep it private.",
            file=sys.stderr,
        )
    if batch.done and not args.key:
        print(
            "Without --key, decrypt and reveal cannot use these files.",
            file=sys.stderr,
        )
    return printing.report_batch_result(batch, args)


def handle_reprotect(args: Namespace) -> int:
    """Protect the originals of ``args.inputs`` again, with ``args.model``."""
    from speechbrain_privacy.pipelines import output_modes, reprotection

    mode = output_modes.OUTPUT_MODES[args.mode]
    batch = reprotection.reprotect_files(
        partial(mode.load_encoder, _parse_model_options(args)),
        args.inputs,
        _parse_destination(args),
        args.strength,
        args.drop_other_keys,
        mode,
    )
    return printing.report_batch_result(batch, args)


def handle_classify(args: Namespace) -> int:
    """Write the answers to ``args.output``, or print a line for each input."""
    from speechbrain_privacy.pipelines import classification

    def print_result(path: Path, result: Result) -> None:
        if args.json:
            print(json.dumps({"path": str(path), **asdict(result)}), flush=True)
        else:
            print(printing.format_result(path, result), flush=True)
            print(printing.format_provenance(result), file=sys.stderr)

    _, batch = classification.classify_files(
        _parse_model_options(args).load_model,
        args.inputs,
        args.output,
        args.overwrite,
        parse_segment_options(args),
        args.timeline,
        print_result if args.json or args.output is None else None,
    )
    return printing.report_batch_result(batch, args)


def handle_diarize(args: Namespace) -> int:
    """Write the turns and the timeline of each of ``args.inputs``."""
    from speechbrain_privacy.pipelines import diarization

    results, batch = diarization.diarize_files(
        args.inputs,
        args.output,
        args.num_speakers,
        args.overwrite,
        parse_segment_options(args),
    )
    for name, turns in results.items():
        print(printing.format_speakers(name, turns))
    return printing.report_batch_result(batch, args)


def handle_reveal(args: Namespace) -> int:
    """Write the results table, or list the files of ``args.speaker``."""
    from speechbrain_privacy.pipelines import revealing, seal_records

    if args.speaker is None:
        if not (args.answers and args.output):
            raise PrivacyError("pass ANSWERS and -o, or --table and --speaker")
        if args.purge_cache:
            raise PrivacyError("--purge-cache needs --table and --speaker")
    elif not args.table:
        raise PrivacyError("--speaker needs --table, to map files to speakers")
    else:
        for path in seal_records.protected_files(
            args.protected, args.key, args.table, args.speaker, args.purge_cache
        ):
            print(printing.escape_control_characters(str(path)))
    if not args.output:
        return 0
    if not args.answers:
        raise PrivacyError("-o needs ANSWERS, the output of classify")
    rows, batch = revealing.reveal_answers(
        args.answers,
        args.protected,
        args.key,
        args.output,
        args.table,
        args.overwrite,
        args.model,
        args.force,
    )
    print(f"Wrote {len(rows)} rows to {args.output}", file=sys.stderr)
    return 1 if batch.failures else 0


def handle_decrypt(args: Namespace) -> int:
    """Restore the originals of ``args.inputs`` to ``args.output``."""
    from speechbrain_privacy.pipelines.decryption import decrypt_files

    batch = decrypt_files(args.inputs, args.output, args.key, args.overwrite)
    return printing.report_batch_result(batch, args)


def load_model(args: Namespace, source: Pathlike | None = None) -> Any:
    """Load ``source``, or by default ``args.model``, on ``args.device``."""
    return _parse_model_options(args, source).load_model()


def load_taac(args: Namespace) -> TAAC:
    """Load ``args.model``, which must be a TAAC model."""
    return _parse_model_options(args).load_taac()


def _parse_model_options(
    args: Namespace, source: Pathlike | None = None
) -> ModelOptions:
    source = source or args.model
    return ModelOptions(
        source, args.device, args.revision, args.trust_code, args.force
    )


def _parse_destination(args: Namespace) -> OutputOptions:
    if key := args.key or []:
        keys.load_recipients(key)  # Report an invalid key first.
    return OutputOptions(args.output, key, args.keep_names, args.overwrite)


def parse_segment_options(args: Namespace) -> SegmentOptions:
    """Return the options in ``args`` that select the participant's speech."""
    from speechbrain_privacy.pipelines.segment_options import SegmentOptions
    from speechbrain_privacy.tables.transcripts.loading import parse_channel

    channel = None if args.channel is None else parse_channel(args.channel)
    return SegmentOptions(
        args.segments,
        args.speaker,
        channel,
        args.table,
        args.interviewer,
        args.all_speakers,
        args.embedder,
    )
