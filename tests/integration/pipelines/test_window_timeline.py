"""Per-window predictions, with their times in the recording."""

import csv

import numpy as np
import pytest
import soundfile
from support.datasets import PITCHES
from support.runners import run_cli

from speechbrain_privacy import PrivacyError, inference
from speechbrain_privacy.audio.synthesis import synthesize_speech


@pytest.fixture
def two_emotion_path(tmp_path):
    """A recording of 8 s of anger, 20 s of silence and 8 s of sadness."""
    blocks = [
        synthesize_speech(8, PITCHES["ANG"]),
        np.zeros(320_000),
        synthesize_speech(8, PITCHES["SAD"]),
    ]
    path = tmp_path / "emotions.wav"
    soundfile.write(path, np.concatenate(blocks), 16000)
    return path


@pytest.mark.parametrize("segments", [None, [(2, 8), (29, 36)]])
def test_timeline_reports_times_in_original_recording(
    sisa_workspace, two_emotion_path, segments
):
    model = inference.load(sisa_workspace)
    options = {"segments": segments, "all_speakers": True}  # Two octaves apart.
    predictions = model.timeline(two_emotion_path, **options)
    first, *_, last = predictions
    assert (first.result.label, last.result.label) == ("anger", "sadness")
    assert first.start == pytest.approx(2 if segments else 0, abs=0.3)
    assert last.start > 28 and last.end == pytest.approx(36, abs=0.3)
    assert (
        len(predictions) == model.classify(two_emotion_path, **options).windows
    )


def test_classify_timeline_writes_table_and_plot(
    sisa_workspace, two_emotion_path
):
    command = [
        "classify",
        two_emotion_path,
        "--model",
        sisa_workspace,
        "--all-speakers",
        "--timeline",
    ]
    table_path = two_emotion_path.with_suffix(".csv")
    plot_path = two_emotion_path.with_suffix(".png")
    assert run_cli(*command, table_path) == 0
    rows = list(csv.DictReader(table_path.read_text().splitlines()))
    assert (rows[0]["label"], rows[-1]["label"]) == ("anger", "sadness")
    assert plot_path.read_bytes()[1:4] == b"PNG"
    assert run_cli(*command, table_path) == 1
    assert run_cli(*command, table_path, "--overwrite") == 0
    plot_path.write_bytes(b"unrelated file")
    assert run_cli(*command, table_path, "--overwrite") == 1
    assert plot_path.read_bytes() == b"unrelated file"
    output_directory = two_emotion_path.parent / "timelines"
    assert run_cli(*command, output_directory) == 0
    assert (output_directory / "emotions.wav.png").exists()


def test_timeline_rejects_protected_file(taac_classifier, protected_path):
    with pytest.raises(PrivacyError, match="hides its timeline"):
        taac_classifier.timeline(protected_path)
