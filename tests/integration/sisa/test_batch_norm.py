"""Train and unlearn a head that has batch norm."""

import pytest
from support.datasets import STUDY_LABELS, write_study
from support.runners import read_weights, train_study

from speechbrain_privacy import unlearn

HEAD_SOURCE = """
from torch import nn

class Head(nn.Sequential):
    def __init__(self, features, outputs):
        super().__init__(nn.BatchNorm1d(features), nn.Linear(features, outputs))
"""


@pytest.mark.usefixtures("disable_plots")
def test_head_with_batch_norm_unlearns_exactly(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "batch_norm_head.py").write_text(HEAD_SOURCE)
    table = write_study(tmp_path, STUDY_LABELS[8:24], 1.0)
    # With 16 speakers, most slices have a single recording.
    flags = ["--head=!new:batch_norm_head.Head", "--epochs=1", "--fold=0"]
    train_study(table, tmp_path / "run", *flags, "--calibrate=False")
    weights = read_weights(tmp_path / "run")
    assert b"num_batches_tracked" in weights
    speakers = ["person1", "person7", "person9"]
    receipt = unlearn(tmp_path / "run", speakers, verify=True)
    assert receipt.verified["same_weights"]
    assert read_weights(tmp_path / "run") != weights
