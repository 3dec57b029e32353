"""fit_sharded samples by the confounder weights of each shard."""

import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest

from speechbrain_privacy import unlearn
from speechbrain_privacy.bundles import bundle


@pytest.mark.usefixtures("disable_plots")
def test_brain_ignores_site_and_unlearns_exactly(
    samples_directory, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    for name in ("train.py", "test.csv"):
        shutil.copy(samples_directory / "brain" / name, name)
    text = (samples_directory / "brain/hparams.yaml").read_text()
    text = text.replace("shards: 2", "shards: 1").replace("size: 4", "size: 40")
    Path("hparams.yaml").write_text(text.replace("limit: 20", "limit: 30"))
    rows = ["ID,duration,spk_id,x,score,site"]
    for index, noise in enumerate(np.random.default_rng(0).normal(0, 0.5, 40)):
        score = index % 2
        site = score ^ (index % 10 < 2)
        features = f"{score + noise} {2 * site - 1}"
        rows.append(f"r{index},1,s{index:02},{features},{score},site{site}")
    Path("train.csv").write_text("\n".join(rows))
    runpy.run_path("train.py", run_name="__main__")
    stored = bundle.load_bundle("workspace")
    assert stored.metadata["adjusted_for"] == ["site"]
    (weight,) = (t for name, t in stored.weights.items() if "weight" in name)
    assert abs(weight[0, 1]) < 0.07  # Unweighted least squares gives 0.13.
    assert unlearn("workspace", "s03", verify=True).verified["same_weights"]
