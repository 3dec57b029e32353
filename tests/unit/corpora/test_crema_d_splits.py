from dataclasses import replace

import pytest

from speechbrain_privacy.corpora.crema_d import load_crema_d
from speechbrain_privacy.utils.errors import CorpusError


def test_crema_d_folds_are_speaker_disjoint(tmp_path):
    actors = range(1001, 1016)
    for actor in actors:
        (tmp_path / f"{actor}_DFA_ANG_XX.wav").touch()
    for fold in range(5):
        corpus = load_crema_d(tmp_path, fold)
        test_actors = {int(r.speaker) for r in corpus.get_split("test")}
        assert test_actors == {actor for actor in actors if actor % 5 == fold}
    duplicate = replace(corpus.get_split("test")[0], split="train")
    message = f"more than one split: {duplicate.speaker}"
    with pytest.raises(CorpusError, match=message):
        replace(corpus, recordings=[*corpus.recordings, duplicate])


def test_load_crema_d_handles_known_defective_files(tmp_path):
    with pytest.raises(CorpusError, match="no CREMA-D clips"):
        load_crema_d(tmp_path)
    for name in ("1040_ITH_SAD_X", "1076_MTI_SAD_XX", "1007_DFA_ANG_XX", "._1"):
        (tmp_path / f"{name}.WAV").touch()
    ids = [recording.id for recording in load_crema_d(tmp_path).recordings]
    assert ids == ["1007_DFA_ANG_XX", "1040_ITH_SAD_X"]
