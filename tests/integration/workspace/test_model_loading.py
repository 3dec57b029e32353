"""Loading a model and classifying import no training or unlearning code."""

import json
import re
import subprocess
import sys

import pytest

TRAINING_MODULE_PATTERN = re.compile(
    r"speechbrain_privacy\.(training|unlearning|dp|.*\.trainer"
    r"|learning\.(phase|cross_validation)|taac\.phases|sisa\.slices)\b"
)
SCRIPT = """
import json
import sys

from speechbrain_privacy.cli.main import main

audio_path, *workspaces = sys.argv[1:]
for workspace in workspaces:
    assert main(["classify", audio_path, "--model", workspace, "--force"]) == 0
modules = {"cli": list(sys.modules)}

from speechbrain_privacy import inference

for workspace in workspaces:
    assert inference.load(workspace, force=True).classify(audio_path).windows
modules["python"] = list(sys.modules)
print(json.dumps(modules))
"""


@pytest.fixture(scope="module")
def imported_modules(samples_directory):
    """The contents of ``sys.modules`` after each interface has classified."""
    arguments = ["audio/1006_SAD.ogg", "taac", "sisa", "taac_dp"]
    directory = samples_directory / "release-0.2.0"
    command = [
        sys.executable,
        "-c",
        SCRIPT,
        *(directory / a for a in arguments),
    ]
    output = subprocess.check_output(command, text=True)
    return json.loads(output.splitlines()[-1])


def test_classify_command_imports_no_training_code(imported_modules):
    modules = imported_modules["cli"]
    assert list(filter(TRAINING_MODULE_PATTERN.match, modules)) == []


def test_python_classifier_imports_no_training_code(imported_modules):
    modules = imported_modules["python"]
    assert list(filter(TRAINING_MODULE_PATTERN.match, modules)) == []
