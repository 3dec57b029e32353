"""Check the imports and the exit of the command's process."""

import subprocess
import sys


def test_keygen_and_decrypt_import_no_numeric_libraries(
    protected_path, key_path, tmp_path
):
    script = """
import sys
from speechbrain_privacy.cli.main import main
assert main(["keygen", "-o", "k"]) == 0
assert main(["decrypt", sys.argv[1], "-o", "out", "--key", sys.argv[2]]) == 0
assert not {"torch", "numpy", "av"} & set(sys.modules)
"""
    command = [sys.executable, "-c", script, protected_path, key_path]
    subprocess.run(command, cwd=tmp_path, check=True)


def test_classify_does_not_import_speechbrain(samples_directory):
    script = """
import sys
from speechbrain_privacy.cli.main import main
assert main(["classify", sys.argv[1]]) == 0
assert not {"speechbrain", "scipy.signal", "scipy.stats"} & set(sys.modules)
"""
    protected = samples_directory / "shipped/emotion-0.1.0.flac"
    subprocess.run([sys.executable, "-c", script, protected], check=True)


def test_main_prints_nothing_at_exit_after_optimizer_import(tmp_path):
    script = (
        "import torch, runpy; torch.optim.Adam([torch.zeros(1)]);"
        "runpy.run_module('speechbrain_privacy', run_name='__main__')"
    )
    command = [sys.executable, "-c", script, "keygen", "-o", tmp_path / "key"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert result.stderr.endswith("can only encrypt.\n")
