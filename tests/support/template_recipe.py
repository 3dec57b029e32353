"""Run ``recipes/template``, or an edited copy, in the test process."""

import importlib
import shutil

from speechbrain_privacy import fit_sharded
from speechbrain_privacy.utils.plugins import allow_imports_from
from support.files import ROOT

TEMPLATE_DIRECTORY = ROOT / "recipes" / "template"
SMALL_MODEL = {"channels": 8, "n_mels": 12, "number_of_epochs": 2}


def copy_template(directory, *replacements):
    """Copy the recipe, replacing each (old, new) text in ``train.py``."""
    shutil.copytree(TEMPLATE_DIRECTORY, directory, dirs_exist_ok=True)
    text = (directory / "train.py").read_text()
    for old, new in replacements:
        assert text.count(old) == 1
        text = text.replace(old, new)
    (directory / "train.py").write_text(text)
    return directory


def fit_template(table, workspace, recipe=TEMPLATE_DIRECTORY, **overrides):
    """Do what the script's main block does, without configuring logging."""
    overrides = {
        "data_folder": str(table),
        "output_folder": str(workspace),
        "sisa": {"shards": 2, "slices": 2} | overrides.pop("sisa", {}),
        **SMALL_MODEL | overrides,
    }
    with allow_imports_from(recipe, prepend=True):
        script = importlib.import_module("train")
        paths = {s: workspace / "save" / f"{s}.json" for s in script.SPLITS}
        script.prepare_study(table, paths)
        return fit_sharded(
            script.ClassifierBrain,
            script.dataio_prep,
            recipe / "hparams.yaml",
            overrides,
            {"device": "cpu", "noprogressbar": True},
        )
