"""Train and unlearn on other devices, which are simulated where possible."""

import pytest
import torch
from speechbrain.utils.run_opts import RunOptions
from support.runners import read_weights, train_workspace

from speechbrain_privacy import inference

pytestmark = pytest.mark.usefixtures("disable_plots")


@pytest.mark.skipif(torch.cuda.is_available(), reason="CUDA is the default")
def test_mps_is_not_the_default_device(
    small_corpus, clip_path, tmp_path, monkeypatch
):
    for module in ("utils.distributed", "inference.interfaces"):
        monkeypatch.setattr(f"speechbrain.{module}.infer_device", lambda: "mps")
    workspace = train_workspace(
        small_corpus, tmp_path / "run", head="svm", epochs=1
    )
    for run_opts in (None, {}, RunOptions()):
        classifier = inference.load(workspace, run_opts)
        assert classifier.device == "cpu"
        assert classifier.classify(clip_path).windows
    assert classifier.unlearn("1001").retrained


@pytest.mark.skipif(not torch.cuda.is_available(), reason="requires CUDA")
@pytest.mark.parametrize("head", ["svm", "fcn", "cnn", "transformer", None])
def test_unlearning_is_exact_on_cuda(corpus, tmp_path, head):
    overrides = {"head": head} if head else {"method": "taac"}
    workspace = train_workspace(corpus, tmp_path / "run", **overrides)
    inference.load(workspace).unlearn("1001")
    reference = train_workspace(
        corpus.exclude_speakers(["1001"]), tmp_path / "reference", **overrides
    )
    assert read_weights(workspace) == read_weights(reference)
