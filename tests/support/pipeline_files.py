"""Create the inputs of the directory commands, and inspect their outputs."""

import csv
import shutil
import tempfile
from pathlib import Path

import numpy as np
import soundfile

from speechbrain_privacy import decrypt_folder
from speechbrain_privacy.audio.synthesis import synthesize_speech
from speechbrain_privacy.formats.payloads import TallyPayload
from speechbrain_privacy.utils.files import get_cache_root
from support.files import read_chunks, read_directory


def write_speech(path, *args, **kwargs):
    """Write ``synthesize_speech(*args, **kwargs)``, creating directories."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, synthesize_speech(*args, **kwargs), 16000)


def read_originals(directory, key):
    """Return the contents of the originals that are sealed in ``directory``."""
    with tempfile.TemporaryDirectory() as restored:
        decrypt_folder(directory, restored, key)
        return read_directory(Path(restored))


def read_payloads(*directories):
    """Return the set of distinct waveforms in ``directories``."""
    paths = (p for d in directories for p in Path(d).rglob("*.wav"))
    return {read_chunks(path)[b"data"] for path in paths}


def delete_cache():
    """Delete the journals and the payload ledger."""
    shutil.rmtree(get_cache_root())


def read_columns(path):
    """Return the cells of the CSV file at ``path``, keyed by header."""
    with open(path, newline="") as stream:
        columns = zip(*csv.reader(stream), strict=True)
        return {header: cells for header, *cells in columns}


def write_columns(path, columns):
    """Write the output of ``read_columns`` to ``path``, and return the path."""
    with open(path, "w", newline="") as stream:
        rows = zip(*columns.values(), strict=True)
        csv.writer(stream).writerows([columns, *rows])
    return path


class CountingEncoder:
    """A ``PayloadEncoder`` that never returns the same payload twice."""

    family = fingerprint = "0123456789abcdef"
    source, adds_noise, payload_count = "", True, 0

    def encode_recording(self, source):
        return sum(map(len, source.read_clear_blocks())), None

    def create_payload(self, parts, strength):
        self.payload_count += 1
        votes = np.array([self.payload_count, 0])
        return TallyPayload(
            self.fingerprint, strength, votes, 1, "00" * 6, 0.0, 1.0
        )
