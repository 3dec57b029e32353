"""Write, damage and inspect the files that tests use."""

import re
from pathlib import Path

import av
import numpy as np
import openpyxl
from scipy.signal import resample_poly

from speechbrain_privacy.formats import riff
from speechbrain_privacy.utils.hashing import compute_digest

ROOT = Path(__file__).parents[2]


def read_code_blocks(page, language):
    text = (ROOT / page).read_text("utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S)


def read_directory(directory):
    return {
        n: (directory / n).read_bytes()
        for n in list_files(directory)
        if n != ".lock"
    }


def write_encoded_audio(path, audio, codec, rate=48000):
    """Save 16 kHz mono audio with one of FFmpeg's encoders."""
    samples = resample_poly(audio, rate, 16000).astype(np.float32)
    frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
    frame.sample_rate = rate
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=rate, layout="mono")
        container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def read_chunks(path):
    """Return the contents of a protected file's chunks."""
    with open(path, "rb") as stream:
        spans = riff.read_riff_index(stream).chunks
    data = Path(path).read_bytes()
    return {
        tag: data[offset : offset + size]
        for tag, (offset, size) in spans.items()
    }


def write_chunks(path, contents):
    with open(path, "wb") as stream:
        riff_start = riff.begin_file(stream)
        for tag, data in contents.items():
            start = riff.begin_chunk(stream, tag)
            stream.write(data)
            riff.end_chunk(stream, start)
        riff.end_chunk(stream, riff_start)
    return path


def flip_bit(path, position, bit=0):
    data = bytearray(path.read_bytes())
    data[position] ^= 1 << bit
    path.write_bytes(data)


def list_files(directory):
    return sorted(
        str(p.relative_to(directory))
        for p in directory.rglob("*")
        if p.is_file()
    )


def write_workbook(path, rows):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    workbook.save(path)
    return path


def find_traces(speaker, *directories):
    pattern = re.compile(
        rf"(?<![\w.]){speaker}(?![\da-f.])|{compute_digest(speaker)}".encode()
    )
    return [
        name
        for directory in directories
        for name, data in read_directory(directory).items()
        if pattern.search(name.encode()) or pattern.search(data)
    ]
