"""Tests for finding a recording's transcript by file name."""

from pathlib import Path

import pytest

from speechbrain_privacy.tables.transcripts.index import TranscriptIndex
from speechbrain_privacy.utils.errors import CorpusError


def test_transcript_index_lists_directory_once(tmp_path, monkeypatch):
    for name in ("a.RTTM", "b.wav.srt", "300_TRANSCRIPT.csv"):
        (tmp_path / name).touch()
    index = TranscriptIndex()

    def find_name(audio_name):
        return index.find_transcript(tmp_path, Path(audio_name)).name

    assert find_name("A.wav") == "a.RTTM"
    monkeypatch.setattr(Path, "glob", pytest.fail)
    assert find_name("b.wav") == "b.wav.srt"
    assert find_name("300_AUDIO.wav") == "300_TRANSCRIPT.csv"
    with pytest.raises(CorpusError, match="no transcript"):
        find_name("d.wav")
