"""Fixtures for the tests that train on a loaded corpus."""

import runpy
import sys

import pytest
from support.files import ROOT


@pytest.fixture
def run_train_script(monkeypatch):
    """A function that runs a recipe's train.py as ``__main__``, in-process."""

    def run_train_script(recipe, arguments):
        script = ROOT / "recipes" / recipe / "train.py"
        monkeypatch.syspath_prepend(script.parent)
        monkeypatch.setattr(sys, "argv", [str(script), *arguments])
        runpy.run_path(str(script), run_name="__main__")

    return run_train_script
