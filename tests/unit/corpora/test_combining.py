"""Tests for the detection of a corpus's type."""

import numpy as np
import pytest
import soundfile

from speechbrain_privacy.corpora.combining import load_corpus


@pytest.mark.parametrize("name", ["001_audio.wav", "speakers.txt"])
def test_load_corpus_prefers_table_to_known_file_names(tmp_path, name):
    for stem in "ab":
        soundfile.write(tmp_path / f"{stem}.wav", np.zeros(8000), 8000)
    text = "path,speaker,label,split\na.wav,1,x,train\nb.wav,2,x,test"
    (tmp_path / "study.csv").write_text(text)
    (tmp_path / name).touch()
    assert len(load_corpus(tmp_path, tmp_path / "cache").recordings) == 2
