"""Validate a recipe's command line and YAML before any output is written."""

import runpy
import sys
from pathlib import Path

import pytest
from support.files import ROOT, list_files
from support.runners import (
    WIDE_CODE_FNE,
    build_arguments,
    read_weights,
    run_recipe,
    train_workspace,
)

pytestmark = pytest.mark.usefixtures("disable_plots")

RELEASE_0_2_0_SCRIPT = """
from crema_d_prepare import prepare_crema_d

from speechbrain_privacy.audit.recipe import audit_if_asked
from speechbrain_privacy.training.data import Prepare, prepare
from speechbrain_privacy.training.evaluation import evaluate
from speechbrain_privacy.training.experiment import Experiment
from speechbrain_privacy.training.extraction import extract_features
from speechbrain_privacy.training.launch import launch

with launch("CREMA-D", None, without_data="synthetic") as (hparams, run_opts):
    corpus = prepare(prepare_crema_d, hparams["settings"])
    with Experiment(hparams, corpus, run_opts) as experiment:
        extract_features(experiment)
        for phase in experiment.phases():
            phase.fit(phase.epoch_counter, phase.train_set, phase.valid_set)
        evaluate(experiment)
        audit_if_asked(experiment)
"""
RELEASE_0_1_0_UPGRADE = """
speech_detector: energy
pooling: all
settings: !new:speechbrain_privacy.training.settings.TAACSettings
"""


@pytest.mark.parametrize(
    "overrides, message",
    [
        ({"task": "ranking"}, "task: .*'classification' or 'regression'"),
        ({"epochs": 3}, "epochs: .*list, got 3"),
        ({"seed": "x"}, "seed: .*integer, got 'x'"),
        ({"threshold": "0,4"}, "threshold: .*number"),
        ({"strength": 99}, "strength must be a number from 5 to 25"),
        ({"audit": True, "split_by": "clip"}, "requires split_by: speaker"),
        ({"split_by": "actor"}, "split_by: .*'speaker', 'clip' or 'window'"),
        ({"front_end": {"name": "mfc"}}, "unknown front end"),
        ({"epohcs": 3}, "unknown setting epohcs; did you mean epochs"),
        (
            {"dfsd": {"dropuot": 0.1}},
            "dfsd takes no dropuot; it takes .*dropout",
        ),
        ({"fne": {"spare_bits": 9}}, "from 0 to 8"),
        ({"fne": WIDE_CODE_FNE.replace("0.15", "0")}, "must be positive"),
        ({"opt_class": {"rate": 1}}, "AdamW takes no rate"),
        ({"lr": 0.1}, "unknown setting lr"),
        ({"losses": {"adversry": None}}, "adversry is not one of"),
        ({"opt_class": {"lr": -1}}, "Invalid learning rate"),
        ({"dfsd": {"dropout": 2}}, "dropout probability"),
        ({"vpm": "!new:torch.nn.Linear"}, "must be a subclass of VPM"),
        ({"fne": "!new:speechbrain_privacy.taac.noise.Noise"}, "abstract"),
        (
            {"augment": "!new:speechbrain.augment.time_domain.SpeedPerturb"},
            "orig_freq",
        ),
        (
            {"lr_scheduler": "!new:speechbrain.nnet.schedulers.StepScheduler"},
            "initial_value",
        ),
    ],
)
def test_invalid_override_exits_before_writing_files(
    corpus, tmp_path, overrides, message
):
    with pytest.raises(SystemExit, match=message):
        train_workspace(corpus, tmp_path / "run", "taac", **overrides)
    assert not list_files(tmp_path)


@pytest.mark.parametrize(
    "old_text, new_text, message",
    [
        ("code_noise: 0.2\n", "", "code_noise: Field required"),
        (
            "TAACSettings\n",
            "TAACSettings\n    code_noise: !ref <noise>\n",
            'reference "noise" is not valid',
        ),
        (
            "batch_size: 128\n",
            "batch_size: 128\nlr: 0.1  # <lr>\n",
            "unknown setting lr",
        ),
        ("torch.optim.AdamW", "torch.optim.Adamw", "Adamw"),
        ("    dropout: 0.5", "    dropuot: 0.5", "takes no dropuot"),
        ("\nsettings: ", "\n# settings: ", "has no 'settings"),
        ("TAACSettings", "TaacSettings", "cannot import .*TaacSettings"),
    ],
)
def test_invalid_yaml_exits_before_writing_files(
    corpus, tmp_path, old_text, new_text, message
):
    source, *flags = build_arguments("taac", tmp_path / "run")
    path = tmp_path / "edited.yaml"
    path.write_text(Path(source).read_text().replace(old_text, new_text))
    with pytest.raises(SystemExit, match=message):
        run_recipe(corpus, [str(path), *flags])
    assert list_files(tmp_path) == ["edited.yaml"]


@pytest.mark.parametrize(
    "method, present_option, absent_option",
    [("taac", "encoder_lr", "shards"), ("sisa", "shards", "encoder_lr")],
)
def test_help_lists_options_of_yaml(
    corpus, capsys, method, present_option, absent_option
):
    with pytest.raises(SystemExit, match="0"):
        run_recipe(corpus, [str(ROOT / f"hparams/{method}.yaml"), "--help"])
    output = capsys.readouterr().out
    assert f"--{present_option} " in output
    assert f"--{absent_option} " not in output
    assert "Tag" not in output
    assert "The test fold of speakers" in output


@pytest.mark.parametrize(
    "name", ["run #2", "010", "1.10", "no", "1:30", "a=b: [c]", "Zo\u00eb's"]
)
def test_directory_option_is_not_parsed_as_yaml(
    small_corpus, tmp_path, monkeypatch, name
):
    def load_corpus(settings):
        assert settings["data_folder"] == name
        return small_corpus

    monkeypatch.chdir(tmp_path)
    flags = ["--output_folder", name, f"--data_folder={name}"]
    flags += ["--front_end", "{name: mfcc}", "--speech_detector=energy"]
    flags += ["--augment=null", "--calibrate=False"]
    run_recipe(load_corpus, [str(ROOT / "hparams/sisa.yaml"), *flags])
    assert [path.name for path in tmp_path.iterdir()] == [name]
    assert (tmp_path / name / "features").is_dir()


def test_release_0_2_0_script_and_yaml_train_identical_weights(
    corpus,
    crema_d_directory,
    samples_directory,
    shared_cache,
    tmp_path,
    monkeypatch,
):
    overrides = {"epochs": [2, 1, 1], "cache_folder": shared_cache}
    _, *flags = build_arguments(
        "taac", tmp_path / "old", data_folder=crema_d_directory, **overrides
    )
    yaml_path = samples_directory / "release-0.2.0/taac.yaml"
    script = tmp_path / "old_train.py"
    script.write_text(RELEASE_0_2_0_SCRIPT)
    monkeypatch.syspath_prepend(ROOT / "recipes/CREMA-D")
    monkeypatch.setattr(sys, "argv", [str(script), str(yaml_path), *flags])
    runpy.run_path(str(script))
    expected = train_workspace(corpus, tmp_path / "new", "taac", **overrides)
    assert read_weights(tmp_path / "old") == read_weights(expected)


def test_upgraded_release_0_1_0_yaml_trains_identical_weights(
    corpus, samples_directory, shared_cache, tmp_path
):
    overrides = {"epochs": [2, 1, 1], "cache_folder": shared_cache}
    text = (samples_directory / "version-1/taac.yaml").read_text()
    path = tmp_path / "upgraded.yaml"
    path.write_text(text.replace("method: taac", "") + RELEASE_0_1_0_UPGRADE)
    _, *flags = build_arguments("taac", tmp_path / "old", **overrides)
    run_recipe(corpus, [str(path), *flags])
    expected = train_workspace(
        corpus, tmp_path / "new", "taac", fne=WIDE_CODE_FNE, **overrides
    )
    assert read_weights(tmp_path / "old") == read_weights(expected)
