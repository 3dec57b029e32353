"""Start a recipe from its command line, as one process or under torchrun."""

import json
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import speechbrain as sb
import torch.distributed
from filelock import Timeout

from speechbrain_privacy.training import yaml_tree
from speechbrain_privacy.training.hparams import (
    Hparams,
    list_search_directories,
    load_hparams,
)
from speechbrain_privacy.training.settings import Settings
from speechbrain_privacy.utils import plugins, processes
from speechbrain_privacy.utils.devices import resolve_run_device
from speechbrain_privacy.utils.errors import (
    PrivacyError,
    SettingsError,
    format_error,
)

_STRING_OPTION = re.compile(
    r"--(\w+_folder|positive_label|label_column|embedder|segments_from"
    r"|interviewer)(?:=(.*))?",
    re.S,
)
_EXPLICIT_YAML = re.compile(r"null|!ref .*|\".*\"|'.*'")
_USAGE = """\
usage: {} HPARAMS [--NAME VALUE ...]

HPARAMS is a file such as hparams/taac.yaml; --help after it lists its options.
SpeechBrain's --device, --precision and --noprogressbar are also accepted.
"""


@contextmanager
def launch(
    corpus: str, argv: list[str] | None = None, without_data: str | None = None
) -> Iterator[tuple[Hparams, Any]]:
    """Yield the hyperparameters and the run options of a command line.

    A ``PrivacyError`` or ``OSError`` exits with a one-line message.

    ``corpus`` is the name in the default ``output_folder``; ``without_data``
    replaces it if ``data_folder`` is null. ``argv`` defaults to the process's.
    """
    argv = sys.argv[1:] if argv is None else argv
    try:
        if not argv or "-h" in argv or "--help" in argv:
            paths = (word for word in argv if word.endswith((".yaml", ".yml")))
            print(_format_help(next(paths, ""), corpus))
            sys.exit(0 if argv else 2)
        path, run_opts, overrides = _parse_arguments(argv)
        with (
            plugins.allow_imports_from(*list_search_directories(path)),
            _open_process_group(run_opts),
        ):
            hparams = load_hparams(path, overrides, corpus)
            if without_data and hparams["data_folder"] is None:
                hparams = load_hparams(path, overrides, without_data)
            yield hparams, run_opts
    except Timeout as error:
        directory = Path(error.lock_file).parent
        sys.exit(f"error: {directory}: another command is using this directory")
    except (PrivacyError, OSError) as error:
        sys.exit(f"error: {format_error(error)}")


def _parse_arguments(argv: list[str]) -> tuple[str, Any, str]:
    """Return the YAML path, the run options and the overrides in ``argv``.

    Paths, labels and column names are quoted, so that YAML does not parse
    ``run #2`` as a comment or ``010`` as a number.
    """
    other_arguments = []
    string_overrides = []
    arguments = iter(argv)
    for argument in arguments:
        match = _STRING_OPTION.fullmatch(argument)
        if not match:
            other_arguments.append(argument)
            continue
        name, value = match.groups()
        if value is None:
            value = next(arguments, "")
        if not value or value.startswith("--"):
            raise SettingsError(f"--{name} requires a value")
        is_literal_null = name == "output_folder" and value == "null"
        is_list = name == "interviewer" and value[0] + value[-1] == "[]"
        if is_literal_null or not (is_list or _EXPLICIT_YAML.fullmatch(value)):
            value = json.dumps(value, ensure_ascii=False)
        string_overrides.append(f"{name}: {value}")
    path, run_opts, overrides = sb.parse_arguments(other_arguments)
    overrides = "\n".join([*string_overrides, overrides])
    return path, resolve_run_device(run_opts), overrides


def _format_help(path: str, corpus: str) -> str:
    """List the options of the YAML at ``path``, or else the common options."""
    fields = Settings.model_fields
    nodes = dict.fromkeys(fields)
    if path:
        with plugins.allow_imports_from(*list_search_directories(path)):
            hparams = load_hparams(path, "", corpus)
        fields = fields | type(hparams["settings"]).model_fields
        nodes = hparams.tree
    lines = [_USAGE.format(Path(sys.argv[0]).name)]
    for name, node in nodes.items():
        if name in ("corpus", "settings"):
            continue
        description = getattr(fields.get(name), "description", None) or ""
        default = yaml_tree.get_tag(node).rpartition(".")[2] or node
        if path and not isinstance(default, dict) and name != "phases":
            description += f" [{'null' if default is None else default}]"
        lines.append(f"  --{name:22} {description.strip()}".rstrip())
    return "\n".join(lines)


@contextmanager
def _open_process_group(run_opts: Any) -> Iterator[None]:
    if processes.get_world_size() == 1:
        yield
        return
    backend = "gloo"
    if run_opts.device.startswith("cuda"):
        backend = run_opts.distributed_backend
        torch.cuda.set_device(run_opts.device)
    torch.distributed.init_process_group(
        backend, timeout=processes.PROCESS_GROUP_TIMEOUT
    )
    yield
    torch.distributed.destroy_process_group()
