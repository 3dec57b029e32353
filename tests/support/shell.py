"""Run a shell script from the docs, without importing torch for each line."""

import multiprocessing
import os
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

PYTHON_COMMAND = re.compile(r"^((?:speechbrain-privacy|python) .*)\n?", re.M)
FORK_SERVER = multiprocessing.get_context("forkserver")
FORK_SERVER.set_forkserver_preload(
    ["speechbrain", "torch._dynamo", "scipy.signal", "matplotlib.figure"]
)


def run_script(script):
    """Run ``script`` as ``sh -e`` does, with each Python command forked."""
    sections = PYTHON_COMMAND.split(script.replace("\\\n", ""))
    for index, section in enumerate(sections):
        if index % 2:
            process = FORK_SERVER.Process(
                target=_run_python_command,
                args=(shlex.split(section, comments=True), dict(os.environ)),
            )
            process.start()
            process.join()
            assert process.exitcode == 0, section
        elif section.strip():
            subprocess.run(["sh", "-ec", section], check=True)


def _run_python_command(argv, environment):
    os.environ.clear()
    os.environ.update(environment)
    if argv[0] == "python":
        sys.argv = argv[1:]
        sys.path.insert(0, str(Path(argv[1]).resolve().parent))
        runpy.run_path(argv[1], run_name="__main__")
    else:
        sys.argv = argv
        runpy.run_module("speechbrain_privacy", run_name="__main__")
