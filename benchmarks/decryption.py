"""Time decrypt and reveal on small files, beside their unavoidable work."""

import os
from collections.abc import Callable
from typing import cast

import pyrage
from context import BenchmarkContext
from registry import Rows, register_benchmark
from timers import CLI, time_call, time_process

from speechbrain_privacy import decrypt_folder, reveal
from speechbrain_privacy.crypto.keys import load_identities
from speechbrain_privacy.formats import riff

FILE_COUNT = 500


@register_benchmark(
    "decryption",
    {"Step": "{}", "ms per file": "{:.1f}", "Files per second": "{:,.0f}"},
    is_timed=True,
)
def time_small_files(context: BenchmarkContext) -> Rows:
    """Time each step on ``FILE_COUNT`` clips."""
    scratch_directory, key_path = context.scratch_directory, context.key_path
    clip_directory = context.create_clip_directory(FILE_COUNT)
    protected = scratch_directory / "protected"
    answers = scratch_directory / "answers.csv"
    options = ["-o", protected, f"--key={key_path}", "--model=fast"]
    time_process(CLI, "encrypt", clip_directory, *options)
    time_process(CLI, "classify", protected, "-o", answers, "--model=fast")
    identities = load_identities(key_path)

    def decrypt_seals() -> None:
        for path in protected.glob("*.wav"):
            with open(path, "rb") as stream:
                index = cast(riff.RiffIndex, riff.read_riff_index(stream))
                start, size = index.chunks[riff.SEAL]
                stream.seek(start)
                pyrage.decrypt(stream.read(size), identities)

    def write_originals() -> None:
        directory = scratch_directory / "copies"
        directory.mkdir()
        for path in clip_directory.iterdir():
            with open(directory / path.name, "wb") as stream:
                stream.write(path.read_bytes())
                stream.flush()
                os.fsync(stream.fileno())

    steps: dict[str, Callable[[], object]] = {
        "`reveal`": lambda: reveal(answers, protected, key_path),
        "`decrypt`": lambda: decrypt_folder(
            protected, scratch_directory / "restored", key_path
        ),
        "age decryption alone": decrypt_seals,
        "Write and `fsync` alone": write_originals,
    }
    for title, run_step in steps.items():
        os.sync()
        seconds_per_file = time_call(run_step) / FILE_COUNT
        yield title, 1000 * seconds_per_file, 1 / seconds_per_file
