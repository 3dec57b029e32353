"""Fixtures that write tables and transcripts next to silent recordings."""

from pathlib import Path

import numpy as np
import pytest
import soundfile

from speechbrain_privacy.tables.transcripts.loading import read_selection


@pytest.fixture
def audio_path(tmp_path):
    """A 12 s recording, site/a.wav."""
    path = tmp_path / "site" / "a.wav"
    path.parent.mkdir()
    soundfile.write(path, np.zeros(12 * 1000), 1000)
    return path


@pytest.fixture
def parse_transcript(audio_path):
    """A function that writes a transcript, and returns its segments."""

    def parse_transcript(
        name, text, speaker=None, encoding="utf-8", newline=""
    ):
        path = audio_path.with_name(name)
        path.write_text(text, encoding, newline=newline)
        return read_selection(path, audio_path, speaker).segments

    return parse_transcript


@pytest.fixture
def write_table(tmp_path, monkeypatch):
    """A function that writes a table in the working directory.

    That directory has the 12 s stereo recordings a.wav, b.wav and c.wav, and
    the transcript a.srt, in which the participant speaks from 6 s to 12 s.
    """
    monkeypatch.chdir(tmp_path)
    for stem in "abc":
        soundfile.write(f"{stem}.wav", np.zeros((96000, 2), np.int16), 8000)
    Path("a.srt").write_text(
        "1\n00:00:06,000 --> 00:00:12,000\nParticipant: No.\n"
    )

    def write_table(text, name="t.csv"):
        Path(name).write_text(text, "utf-8")
        return Path(name)

    return write_table
