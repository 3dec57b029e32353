"""Measure the time of a call, and the time and memory of a process."""

import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

CLI = Path(sys.executable).with_name("speechbrain-privacy")
# A child's peak memory starts at its parent's, so a small process launches it.
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, usage.ru_maxrss)
"""


def time_call(function: Callable[..., object], *arguments: object) -> float:
    """Return the seconds that ``function(*arguments)`` takes."""
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def time_process(*command: object) -> tuple[float, float]:
    """Run ``command``, and return its seconds and its peak memory in GB."""
    process = subprocess.run(
        [sys.executable, "-c", _LAUNCHER, *map(str, command)],
        capture_output=True,
        text=True,
    )
    if process.returncode:
        raise RuntimeError(f"{command} failed:\n{process.stderr}")
    seconds, peak_memory = process.stdout.split()
    units_per_gigabyte = 1e9 if sys.platform == "darwin" else 1e6
    return float(seconds), int(peak_memory) / units_per_gigabyte
