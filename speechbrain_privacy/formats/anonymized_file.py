"""Recognize an anonymized file, and render its samples."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from speechbrain_privacy.formats import riff
from speechbrain_privacy.formats.payloads import AnonymizedPayload
from speechbrain_privacy.formats.waveforms import FULL_SCALE


def is_anonymized(path: Path) -> bool:
    """Return whether ``anonymize`` wrote the file at ``path``."""
    with open(path, "rb") as stream:
        index = riff.read_riff_index(stream)
    return index is not None and riff.ANONYMIZED in index.chunks


def render_speech(payload: AnonymizedPayload) -> Iterator[np.ndarray]:
    """Yield the speech of ``payload`` as int16 blocks at 16 kHz."""
    for block in payload.blocks:
        samples = np.rint(block * FULL_SCALE).clip(-FULL_SCALE, FULL_SCALE - 1)
        yield samples.astype("<i2")
