"""Use the example plugin of docs/extending.md as an installed package."""

import shutil
import tomllib

import pytest
import torch
from support.datasets import write_table
from support.files import read_code_blocks
from support.runners import read_results, run_cli, train_workspace

from speechbrain_privacy import inference
from speechbrain_privacy.corpora.recordings import Recording
from speechbrain_privacy.features.cache import FeatureCache
from speechbrain_privacy.features.front_end import build_front_end
from speechbrain_privacy.utils import plugins
from speechbrain_privacy.utils.errors import ModelError

pytestmark = pytest.mark.usefixtures("disable_plots")


@pytest.fixture
def site_packages(tmp_path):
    """A directory with the module and metadata that pip would install."""
    (pyproject,) = read_code_blocks("docs/extending.md", "toml")
    (source,) = read_code_blocks("docs/extending.md", "python")
    dist_info = tmp_path / "site/my_parts-1.0.dist-info"
    dist_info.mkdir(parents=True)
    (dist_info / "METADATA").write_text("Name: my-parts\nVersion: 1.0\n")
    groups = tomllib.loads(pyproject)["project"]["entry-points"]
    (dist_info / "entry_points.txt").write_text(
        "".join(
            f"[{group}]\n{name} = {import_path}\n"
            for group, entry_points in groups.items()
            for name, import_path in entry_points.items()
        )
    )
    (dist_info.parent / "my_parts.py").write_text(source)
    return dist_info.parent


def test_plugin_front_end_and_head_train_and_unlearn(
    site_packages, corpus, tmp_path, monkeypatch
):
    with monkeypatch.context() as patch:
        patch.syspath_prepend(site_packages)
        workspace = train_workspace(
            corpus,
            tmp_path / "run",
            front_end={"name": "bands"},
            head="gated",
            epochs=60,
        )
        assert read_results(workspace)["clear"]["accuracy"] > 0.7
        assert inference.load(workspace).unlearn("1001").retrained
    with pytest.raises(ModelError, match="unknown front end 'bands'"):
        inference.load(workspace)


def test_plugin_attacker_appears_in_audit(
    site_packages, corpus, taac_workspace, tmp_path, monkeypatch
):
    monkeypatch.syspath_prepend(site_packages)
    table = write_table(tmp_path / "study.csv", corpus)
    model = shutil.copytree(taac_workspace / "bundle", tmp_path / "model")
    options = ["-o", tmp_path, "--model", model, "--peers"]
    assert run_cli("audit", table, *options) == 0
    assert "<th>dot</th>" in (tmp_path / "audit.html").read_text()


@pytest.mark.parametrize("name", ["bands", "my_parts:Bands"])
@pytest.mark.parametrize("edited_file", ["my_parts.py", "my_gain.py"])
def test_cache_misses_after_front_end_source_changes(
    site_packages, clip_path, tmp_path, name, edited_file
):
    def get_features(rows=None):
        # This imports the module again, as a new process would.
        with plugins.allow_imports_from(site_packages, prepend=True):
            front_end = build_front_end(name, speech_detector="energy")
        cache = FeatureCache(tmp_path / "cache", front_end)
        recording = Recording("a", clip_path, "7", "", "train")
        return cache.get_features(recording, rows=rows)

    (dist_info,) = site_packages.glob("*.dist-info")
    (dist_info / "RECORD").write_text("my_parts.py,,\nmy_gain.py,,\n")
    if ":" in name:  # A user module, and not a plugin.
        shutil.rmtree(dist_info)
    (site_packages / "my_gain.py").write_text("GAIN = 1\n")
    source = (site_packages / "my_parts.py").read_text()
    (site_packages / "my_parts.py").write_text(
        "from my_gain import GAIN\n" + source.replace(".log()", ".log() * GAIN")
    )
    original = get_features()
    assert torch.equal(get_features([torch.zeros(1)]), original)
    with open(site_packages / edited_file, "a") as stream:
        stream.write("GAIN = 2\n")
    assert torch.allclose(get_features(), 2 * original, atol=1e-3)


def test_workspace_rejects_edited_plugin(site_packages, small_corpus, tmp_path):
    def train_with_plugin():
        with plugins.allow_imports_from(site_packages, prepend=True):
            train_workspace(
                small_corpus, tmp_path / "run", front_end={"name": "bands"}
            )

    train_with_plugin()
    path = site_packages / "my_parts.py"
    path.write_text(path.read_text().replace(".log()", ".log2()"))
    with pytest.raises(SystemExit, match="trained with other front_end code"):
        train_with_plugin()
