"""Edit the stored regression recipe to cover other shapes of recipe."""

import csv
import runpy
import shutil
import sys
from pathlib import Path

import pytest
from support.files import find_traces
from support.runners import read_results

from speechbrain_privacy import PrivacyError, load_brain, unlearn
from speechbrain_privacy.bundles.bundle import load_bundle
from speechbrain_privacy.workspace.directory import Workspace

WORKSPACE = Path("workspace")
MAIN_GUARD = 'if __name__ == "__main__":\n'
LOAD_HPARAMS = """\
    from hyperpyyaml import load_hyperpyyaml
    hparams = load_hyperpyyaml(open("hparams.yaml"))
"""


@pytest.fixture(autouse=True)
def copy_recipe(samples_directory, tmp_path, monkeypatch, disable_plots):
    directory = shutil.copytree(samples_directory / "brain", tmp_path / "study")
    monkeypatch.chdir(directory)
    shutil.rmtree(WORKSPACE)


def replace_text(name, old, new):
    assert old in Path(name).read_text()
    Path(name).write_text(Path(name).read_text().replace(old, new))


def run_recipe():
    runpy.run_path("train.py", run_name="__main__")


def test_unlearn_deletes_files_that_dataio_prep_wrote_for_the_speaker():
    code = """\
    for line in open(hparams["train_csv"]).readlines()[1:]:
        open(f"{hparams['output_folder']}/{line.split(',')[2]}.txt", "w")
"""
    replace_text("train.py", "    items = [", code + "    items = [")
    run_recipe()
    assert (WORKSPACE / "person1.txt").exists()
    unlearn(WORKSPACE, "person1")
    assert find_traces("person1", WORKSPACE) == ["unlearned.json"]
    assert (WORKSPACE / "person2.txt").exists()


def test_single_logit_scores_two_classes():
    for name in ("train.csv", "test.csv"):
        header, *rows = csv.reader(Path(name).read_text().splitlines())
        rows = [[*row[:-1], str(int(float(row[-1]) > 3))] for row in rows]
        Path(name).write_text("\n".join(map(",".join, [header, *rows])))
    replace_text("hparams.yaml", "regression", "classification")
    replace_text(
        "train.py", "- batch.target.data)", "- 2 * batch.target.data + 1)"
    )
    run_recipe()
    assert read_results(WORKSPACE)["clear"]["auc"] > 0.9


def test_layer_that_one_shard_unfreezes_is_aggregated():
    code = """\
    def on_stage_start(self, stage, epoch=None):
        if "person1" in open(self.hparams.train_csv).read():
            self.modules.model.requires_grad_(True)

    def compute_forward"""
    replace_text("train.py", "    def compute_forward", code)
    freeze = '    hparams["modules"]["model"].bias.requires_grad_(False)\n'
    replace_text("train.py", "    items = [", freeze + "    items = [")
    replace_text(
        "hparams.yaml", "    task:", "    aggregation: average\n    task:"
    )
    run_recipe()
    assert "members.0.modules.model.bias" in load_bundle(WORKSPACE).weights
    # One shard learns a bias of 3, and the other keeps its initial value.
    assert 1 < load_brain(WORKSPACE)[0].modules.model.bias.item() < 2


@pytest.mark.parametrize(
    "statement, name",
    [
        ('hparams["seed"] = 2', "seed"),
        ('hparams["layer"].requires_grad_(False)', "layer.weight"),
        ('hparams["layer"].bias.data.zero_()', "layer.bias"),
    ],
)
def test_change_in_main_block_is_rejected(statement, name):
    objects = "__set_seed: !apply:torch.manual_seed [1]\n"
    objects += "layer: !new:torch.nn.Linear [2, 1]\n"
    replace_text("hparams.yaml", "modules:", objects + "modules:")
    code = f"{MAIN_GUARD}{LOAD_HPARAMS}    {statement}\n"
    replace_text("train.py", MAIN_GUARD, code)
    with pytest.raises(PrivacyError, match=f"changes hparams {name}"):
        run_recipe()


def test_input_file_in_output_directory_is_rejected():
    WORKSPACE.mkdir()
    (WORKSPACE / "noise.csv").touch()
    entry = "noise: !ref <output_folder>/noise.csv\n"
    replace_text("hparams.yaml", "modules:", entry + "modules:")
    with pytest.raises(PrivacyError, match="noise: .* is inside output_folder"):
        run_recipe()


def test_script_without_main_guard_is_rejected():
    replace_text("train.py", MAIN_GUARD, "if True:\n")
    with pytest.raises(PrivacyError, match="importing the script"):
        run_recipe()


@pytest.mark.skipif(sys.platform != "linux", reason="needs the fork method")
def test_loader_workers_run_a_local_pipeline_in_training_and_unlearning():
    replace_text("train.py", '"func": parse_numbers', '"func": parse_locally')
    replace_text(
        "train.py",
        "    items = [",
        "    parse_locally = lambda text: parse_numbers(text)\n    items = [",
    )
    replace_text("hparams.yaml", "shuffle: True", "num_workers: 1")
    replace_text("hparams.yaml", "limit: 20", "limit: 1")
    run_recipe()
    before = load_bundle(WORKSPACE).fingerprint
    speaker = Workspace(WORKSPACE).get_feature_store().list_speakers("train")[0]
    assert unlearn(WORKSPACE, speaker, results=False).model_after != before
