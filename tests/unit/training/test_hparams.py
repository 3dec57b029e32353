import re
import shutil
from pathlib import Path

import pytest
from support.files import ROOT

from speechbrain_privacy.training import yaml_tree
from speechbrain_privacy.training.hparams import load_hparams
from speechbrain_privacy.utils import plugins


@pytest.mark.parametrize(
    "name", ["taac", "sisa", "taac_dp", "cookbook", "student"]
)
def test_every_yaml_key_is_a_field_or_referenced(name):
    path = ROOT / f"hparams/{name}.yaml"
    hparams = load_hparams(str(path), "", "x")
    used_keys = hparams["settings"].model_fields_set | {"settings"}
    used_keys.update(re.findall(r"<(\w+)[>[]", path.read_text()))
    assert set(hparams) <= used_keys


def test_argument_precedence_is_override_then_explicit_then_key(tmp_path):
    path = tmp_path / "edited.yaml"
    arguments = "    seed: 5\n    shards: 6\n"
    path.write_text((ROOT / "hparams/sisa.yaml").read_text() + arguments)
    settings = load_hparams(str(path), "shards: 7", "x")["settings"]
    assert (settings.seed, settings.shards, settings.slices) == (5, 7, 4)


def test_cookbook_passes_overrides_to_included_yaml():
    path = str(ROOT / "hparams/cookbook.yaml")
    hparams = load_hparams(path, "fold: 2\ntraining: {epochs: 3}", "x")
    training = hparams["settings"].training
    assert (training.fold, training.epochs, training.augment) == (2, 3, None)


def test_training_yaml_makes_only_file_arguments_absolute(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    for name in ("mean", "weights", "start.txt"):
        Path(name).touch()
    Path("options.py").write_text("def build(**options): ...")
    shutil.copy(ROOT / "hparams/sisa.yaml", "edited.yaml")
    overrides = (
        "phase: !name:options.build {reduction: mean, modes: [mean], "
        "weights_file: weights, table: start.txt, prior: ./weights}"
    )
    with plugins.allow_imports_from(tmp_path):
        text = load_hparams("edited.yaml", overrides, "x").dump_training_yaml()
    assert dict(yaml_tree.parse_yaml(text)["phase"]) == {
        "reduction": "mean",
        "modes": ["mean"],
        "weights_file": str(tmp_path / "weights"),
        "table": str(tmp_path / "start.txt"),
        "prior": str(tmp_path / "weights"),
    }
