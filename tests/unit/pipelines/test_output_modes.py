"""A new output mode requires only an entry in ``OUTPUT_MODES``."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from support.files import read_chunks, read_directory
from support.pipeline_files import CountingEncoder, read_originals, write_speech

from speechbrain_privacy.cli.arguments import build_parser
from speechbrain_privacy.cli.commands import handle_encrypt
from speechbrain_privacy.pipelines import output_modes
from speechbrain_privacy.pipelines.classification import classify_files
from speechbrain_privacy.pipelines.segment_options import SegmentOptions

MARKER = np.arange(64, dtype="<i2")


class MarkerPayload(NamedTuple):
    samples: np.ndarray


class MarkerEncoder(CountingEncoder):
    adds_noise = False

    def create_payload(self, parts, strength):
        return MarkerPayload(MARKER)


def has_marker(path, default_if_damaged=False):
    return read_chunks(path)[b"data"] == MARKER.tobytes()


def test_commands_dispatch_to_registered_mode(key_path, tmp_path, monkeypatch):
    mode = output_modes.OutputMode(
        name="marker",
        payload_type=MarkerPayload,
        has_strength=False,
        supports_one_release=False,
        load_encoder=lambda options: MarkerEncoder(),
        render_waveform=lambda payload: [payload.samples],
        is_input_file=has_marker,
        classify_files=lambda *_: {"a.wav": "marker result"},
        is_answers_path=lambda path: path.suffix == ".marker",
    )
    monkeypatch.setitem(output_modes.OUTPUT_MODES, mode.name, mode)
    monkeypatch.chdir(tmp_path)
    write_speech("in/a.wav", 1)
    argv = ["encrypt", "in", "-o", "out", "--key", str(key_path)]
    args = build_parser().parse_args(argv)
    args.mode = mode.name
    assert handle_encrypt(args) == 0
    assert read_originals("out", key_path) == read_directory(Path("in"))
    results, _ = classify_files(object, "out", None, False, SegmentOptions())
    assert results == {"a.wav": "marker result"}
    assert output_modes.detect_answers_mode("a.marker") is mode
