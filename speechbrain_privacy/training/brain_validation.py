"""Reject a user's recipe where ``fit_sharded`` would silently diverge."""

import sys
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from hyperpyyaml import load_hyperpyyaml
from torch import nn

from speechbrain_privacy.brains.recipe import IS_IMPORTING_RECIPE
from speechbrain_privacy.bundles.bundle import BUNDLE_DIRECTORY
from speechbrain_privacy.dp.brain import PrivateBrainMixin
from speechbrain_privacy.utils.errors import SettingsError, WorkspaceError
from speechbrain_privacy.workspace import directory as layout

_RESERVED_NAMES = (
    BUNDLE_DIRECTORY,
    layout.CHECKPOINTS_DIRECTORY,
    layout.CODE_DIRECTORY,
    layout.MANIFESTS_DIRECTORY,
    layout.SPEAKERS_DIRECTORY,
    layout.PREDICTIONS_FILE,
    layout.REPORT_FILE,
    layout.RESULTS_FILE,
)


def validate_call(brain_class: type) -> None:
    """Reject a private ``brain_class``, and a script with no main guard."""
    if issubclass(brain_class, PrivateBrainMixin):
        raise SettingsError(
            f"{brain_class.__name__} is differentially private, so its weights "
            "cannot be reproduced; call its fit, and not fit_sharded"
        )
    if IS_IMPORTING_RECIPE.get():
        raise SettingsError(
            "importing the script starts training; call fit_sharded under "
            'if __name__ == "__main__":'
        )


def validate_new_directory(
    directory: Path, tree: Mapping[str, Any], manifest_keys: Collection[str]
) -> None:
    """Reject earlier outputs, and input files of the YAML ``tree``."""
    paths = [directory / name for name in _RESERVED_NAMES]
    for path in [*filter(Path.exists, paths), *directory.rglob("CKPT+*")]:
        raise WorkspaceError(
            f"{directory}: is not a workspace, but contains {path}, which "
            "unlearning would miss or replace; choose another output_folder"
        )
    for key, value in tree.items():
        if key in manifest_keys or not isinstance(value, str):
            continue
        path = Path(value).absolute()
        is_log = path.name in (layout.LOG_FILE, layout.TRAIN_LOG_FILE)
        if path.is_relative_to(directory) and path.is_file() and not is_log:
            raise SettingsError(
                f"{key}: {path} is inside output_folder, which is a new "
                "directory for each slice. Create the file in dataio_prep; or, "
                "if it does not depend on the speakers, move it outside"
            )


def validate_main_block(path: str, overrides: Mapping[str, Any]) -> None:
    """Reject changes to the script's ``hparams``, which no slice would see."""
    script_hparams = vars(sys.modules["__main__"]).get("hparams")
    if not isinstance(script_hparams, dict):
        return
    with open(path, encoding="utf-8-sig") as stream:
        is_seeded = "set_seed" in stream.read()
        stream.seek(0)
        hparams = load_hyperpyyaml(stream, dict(overrides))
    compares_weights = is_seeded and "pretrainer" not in hparams
    for name in _list_differences(script_hparams, hparams, compares_weights):
        raise SettingsError(
            f"the script changes hparams {name}, but each slice loads {path} "
            "again; make the change there, or in dataio_prep"
        )


def _list_differences(
    actual: Mapping[str, Any],
    expected: Mapping[str, Any],
    compares_weights: bool,
) -> Iterator[str]:
    for key, value in expected.items():
        actual_value: Any = actual.get(key)
        if isinstance(value, (str, int, float)) and actual_value != value:
            yield key
        if not isinstance(value, nn.Module):
            continue
        if type(actual_value) is not type(value):
            yield key
            continue
        actual_parameters = dict(actual_value.named_parameters())
        for name, parameter in value.named_parameters():
            other = actual_parameters.get(name)
            if (
                other is None
                or other.requires_grad != parameter.requires_grad
                or (
                    compares_weights
                    and not other.to(parameter).equal(parameter)
                )
            ):
                yield f"{key}.{name}"
