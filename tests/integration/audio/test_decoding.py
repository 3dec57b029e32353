"""Invalid and long recordings, through a trained classifier."""

import tracemalloc

import numpy as np
import pytest
import soundfile

from speechbrain_privacy.audio import samples
from speechbrain_privacy.audio.synthesis import synthesize_speech
from speechbrain_privacy.utils.errors import AudioError


@pytest.mark.parametrize("length", [b"\0" * 4, b"\xff" * 4])
def test_classify_accepts_wav_with_placeholder_length(
    taac_classifier, clip_path, length
):
    expected = taac_classifier.classify(clip_path)
    data = clip_path.read_bytes()
    clip_path.write_bytes(data[:4] + length + data[8:40] + length + data[44:])
    assert taac_classifier.classify(clip_path) == expected


@pytest.mark.parametrize(
    "contents, cause",
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"some notes\n" * 50, "cannot be decoded"),
        (b"ffconcat version 1.0\nfile clip.wav\n", "cannot be decoded"),
    ],
)
def test_classify_error_names_file_and_cause(
    taac_classifier, clip_path, contents, cause
):
    clip_path.with_name("bad.wav").write_bytes(contents)
    with pytest.raises(AudioError, match=f"bad.wav.*{cause}"):
        taac_classifier.classify(clip_path.with_name("bad.wav"))


def test_classify_rejects_nan_samples(taac_classifier, tmp_path):
    soundfile.write(tmp_path / "a.wav", [0.1, np.nan] * 900, 16000, "FLOAT")
    with pytest.raises(AudioError, match="a.wav.*NaN"):
        taac_classifier.classify(tmp_path / "a.wav")


def test_classify_returns_no_speech_for_empty_recording(
    taac_classifier, tmp_path
):
    soundfile.write(tmp_path / "b.wav", [], 16000)
    assert taac_classifier.classify(tmp_path / "b.wav").label == "no_speech"


@pytest.mark.parametrize("name", ["a.wav", "a.flac"])
def test_classify_rejects_recording_over_duration_limit(
    taac_classifier, tmp_path, monkeypatch, name
):
    monkeypatch.setattr(samples, "MAX_HOURS", 1 / 3600)
    soundfile.write(tmp_path / name, synthesize_speech(2), 16000)
    with pytest.raises(AudioError, match="longer than the limit"):
        taac_classifier.classify(tmp_path / name)


def test_peak_memory_is_independent_of_recording_length(
    taac_classifier, key_path, tmp_path
):
    peaks = []
    minute = np.tile(synthesize_speech(10), 6)
    for minutes in (2, 8):
        source = tmp_path / f"{minutes}.flac"
        soundfile.write(source, np.tile(minute, minutes), 16000)
        tracemalloc.start()
        protected_path = taac_classifier.encrypt(
            source, source.with_suffix(".wav"), key=key_path, all_speakers=True
        )
        assert taac_classifier.classify(protected_path).windows == 1
        taac_classifier.decrypt(
            protected_path, source.with_suffix(".back"), key=key_path
        )
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.15 * peaks[0]
