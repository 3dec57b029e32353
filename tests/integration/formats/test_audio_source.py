"""Detection of protected audio after copying, editing or compression."""

from pathlib import Path

import numpy as np
import pytest
import soundfile
from support.files import (
    flip_bit,
    read_chunks,
    write_chunks,
    write_encoded_audio,
)

from speechbrain_privacy.audio.synthesis import synthesize_speech
from speechbrain_privacy.formats.audio_source import open_audio
from speechbrain_privacy.utils.errors import ProtectedFileError

EDITS = {
    "first half cut": lambda x: x[len(x) // 2 :],
    "last half cut": lambda x: x[: len(x) // 2],
    "start trimmed": lambda x: x[123:],
    "end trimmed": lambda x: x[:-1],
    "halves swapped": lambda x: np.roll(x, len(x) // 2),
    "repeated": lambda x: np.tile(x, 2),
    "amplified": lambda x: x * 5,
    "noisy": lambda x: x + np.random.default_rng(0).normal(0, 0.003, len(x)),
    "after speech": lambda x: np.concatenate([synthesize_speech(20), x]),
    "before speech": lambda x: np.concatenate([x, synthesize_speech(2)]),
}


def assert_rejected(classifier, key_path, path):
    """Assert that ``path`` can be neither classified nor encrypted."""
    with pytest.raises(ProtectedFileError, match=path.name):
        classifier.classify(path)
    target = path.with_name("output.wav")
    with pytest.raises(ProtectedFileError, match="already protected"):
        classifier.encrypt(path, target, key=key_path)
    assert not target.exists()


def test_protected_file_is_a_quiet_standard_wav(protected_path):
    audio, sample_rate = soundfile.read(protected_path)
    assert (sample_rate, audio.shape) == (16000, (32000,))
    assert 0.01 < np.abs(audio).max() < 0.07


def test_open_audio_opens_pcm_wav_once(clip_path, monkeypatch):
    streams = []

    def record_open(path, mode, open_path=Path.open):
        streams.append(open_path(path, mode))
        return streams[-1]

    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", record_open)
        blocks = list(open_audio(clip_path).read_clear_blocks())
    assert sum(map(len, blocks)) == soundfile.info(clip_path).frames
    assert [stream.closed for stream in streams] == [True]


@pytest.mark.parametrize(
    "name, subtype",
    [("a.wav", "PCM_16"), ("a.wav", "FLOAT"), ("a.flac", "PCM_24")],
)
def test_lossless_copy_yields_same_result(
    taac_classifier, protected_path, name, subtype
):
    copy_path = protected_path.with_name(name)
    soundfile.write(copy_path, *soundfile.read(protected_path), subtype)
    expected = taac_classifier.classify(protected_path)
    assert taac_classifier.classify(copy_path) == expected


@pytest.mark.parametrize(
    "fixture_name", ["taac_classifier", "wide_code_classifier"]
)
@pytest.mark.parametrize("edit", EDITS)
def test_edited_audio_is_rejected(
    request, key_path, clip_path, fixture_name, edit
):
    classifier = request.getfixturevalue(fixture_name)
    path = classifier.encrypt(clip_path, clip_path.with_name("p.wav"), key_path)
    audio, sample_rate = soundfile.read(path)
    edited_path = path.with_name("edited.wav")
    soundfile.write(edited_path, EDITS[edit](audio), sample_rate)
    assert_rejected(classifier, key_path, edited_path)


@pytest.mark.parametrize(
    "name, codec, sample_rate",
    [
        ("a.wav", "pcm_s16le", 44100),
        ("a.wav", "pcm_mulaw", 8000),
        ("a.mp3", "libmp3lame", 44100),
        ("a.m4a", "aac", 48000),
        ("a.opus", "libopus", 48000),
    ],
)
def test_lossy_copy_is_rejected(
    taac_classifier, key_path, protected_path, name, codec, sample_rate
):
    audio, _ = soundfile.read(protected_path)
    copy_path = protected_path.with_name(name)
    write_encoded_audio(copy_path, audio, codec, sample_rate)
    assert_rejected(taac_classifier, key_path, copy_path)


@pytest.mark.parametrize("offset", [44, 541, 5000, 64043])
def test_waveform_with_bit_flip_is_rejected(
    taac_classifier, key_path, protected_path, offset
):
    flip_bit(protected_path, offset)
    assert_rejected(taac_classifier, key_path, protected_path)


def test_classify_rejects_truncated_file(taac_classifier, protected_path):
    protected_path.write_bytes(protected_path.read_bytes()[:-100])
    with pytest.raises(ProtectedFileError, match="truncated"):
        taac_classifier.classify(protected_path)


def test_frames_spliced_from_two_files_are_rejected(
    wide_code_classifier, key_path, clip_path, tmp_path
):
    first, second = tmp_path / "a.wav", tmp_path / "b.wav"
    wide_code_classifier.encrypt(clip_path, first, key_path)
    wide_code_classifier.encrypt(clip_path, second, key_path, strength=25)
    first_frame = read_chunks(first)[b"data"][:64000]
    other_frames = read_chunks(second)[b"data"][64000:]
    write_chunks(second, {b"data": first_frame + other_frames})
    assert_rejected(wide_code_classifier, key_path, second)


def test_encrypt_rejects_protected_input(
    taac_classifier, key_path, protected_path
):
    target = protected_path.with_name("output.wav")
    with pytest.raises(ProtectedFileError, match="already protected"):
        taac_classifier.encrypt(protected_path, target, key=key_path)
