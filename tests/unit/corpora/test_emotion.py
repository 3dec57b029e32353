"""Loading and combining the emotion corpora."""

import pytest
from support.datasets import write_other_corpora

from speechbrain_privacy import PrivacyError
from speechbrain_privacy.corpora.combining import hold_out_corpus, load_corpus
from speechbrain_privacy.corpora.emotion import load_emotion


def test_load_emotion_combines_corpora_with_their_splits_and_credits(
    crema_d_directory, tmp_path
):
    with pytest.raises(
        PrivacyError, match="no file or directory named CREMA-D"
    ):
        load_emotion(write_other_corpora(tmp_path))
    (tmp_path / "crema_d").symlink_to(crema_d_directory)
    corpus = load_emotion(tmp_path)
    prefixed_rows = {
        (r.speaker, r.target, r.split)
        for r in corpus.recordings
        if "/" in r.speaker
    }
    assert prefixed_rows == {
        ("EmoDB/03", "anger", "train"),
        ("EmoDB/03", "sadness", "train"),
        ("EmoDB/10", "anger", "test"),
        ("EmoDB/10", "sadness", "test"),
        ("BanglaSER/01", "anger", "train"),
        ("BanglaSER/01", "sadness", "train"),
        ("BanglaSER/05", "anger", "test"),
        ("BanglaSER/05", "sadness", "test"),
        ("LibriSpeech/50", "neutral", "train"),
        ("LibriSpeech/61", "neutral", "test"),
    }
    assert all(
        name in corpus.credit
        for name in ("Cao", "Burkhardt", "Das", "Panayotov")
    )
    test_speakers = {
        r.speaker for r in hold_out_corpus(corpus, "emodb").get_split("test")
    }
    assert "EmoDB/03" in test_speakers and "BanglaSER/01" not in test_speakers
    with pytest.raises(PrivacyError, match="available: EmoDB, BanglaSER"):
        hold_out_corpus(corpus, "RAVDESS")


def test_load_corpus_rejects_ravdess_file_in_banglaser(tmp_path):
    directory = write_other_corpora(tmp_path) / "Bangla SER"
    assert load_corpus(directory, tmp_path).name == "BanglaSER"
    (directory / "Actor 01/03-01-07-01-01-01-01.wav").touch()
    with pytest.raises(PrivacyError, match="RAVDESS"):
        load_corpus(directory, tmp_path)
