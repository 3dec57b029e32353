"""The crypto package's dependencies."""

import subprocess
import sys

SCRIPT = """
import importlib, pkgutil, sys
from speechbrain_privacy import crypto
for module in pkgutil.iter_modules(crypto.__path__, f"{crypto.__name__}."):
    importlib.import_module(module.name)
assert "tenseal" in sys.modules and "torch" not in sys.modules
"""


def test_crypto_does_not_import_torch():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)
