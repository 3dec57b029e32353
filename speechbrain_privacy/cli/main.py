"""The entry point: parse the arguments, and call the command's handler."""

import atexit
import gc
import os
import signal
import sys
import traceback
from pkgutil import resolve_name

from speechbrain_privacy.cli.arguments import build_parser
from speechbrain_privacy.cli.printing import log_to_stderr
from speechbrain_privacy.utils.errors import (
    PrivacyError,
    UserCodeError,
    format_error,
)


def main(argv: list[str] | None = None) -> int:
    """Run the command in ``argv``, and return its exit status."""
    args = build_parser().parse_args(argv)
    if argv is None:
        # No caller shares this process. By default, the garbage collector
        # scans torch's objects repeatedly during the import, and again at exit.
        gc.set_threshold(100_000)
        atexit.register(_skip_final_collection)
    # Unwind the stack on SIGTERM too, so that partial files are deleted.
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        handle_command = resolve_name(f"speechbrain_privacy.cli.{args.handler}")
        with log_to_stderr():
            return handle_command(args)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (PrivacyError, OSError) as error:
        if isinstance(error, UserCodeError):
            traceback.print_exception(error.__cause__)
        print(f"error: {format_error(error)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    finally:
        signal.signal(signal.SIGTERM, previous_handler)


def _skip_final_collection() -> None:
    # Triton, which torch's optimisers import, would list its objects as leaks.
    if "triton" not in sys.modules:
        gc.freeze()
