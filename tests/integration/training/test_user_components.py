"""Train and unlearn with user classes from a module that is not installed."""

import runpy
import shutil
import sys
from pathlib import Path

import pytest
import torch
from support.files import ROOT
from support.runners import build_arguments, read_weights, run_cli, run_recipe

from speechbrain_privacy import inference
from speechbrain_privacy.bundles import bundle
from speechbrain_privacy.learning.phase import Phase
from speechbrain_privacy.taac import trainer
from speechbrain_privacy.training.experiment import Experiment
from speechbrain_privacy.utils.errors import ModelError, PrivacyError

pytestmark = pytest.mark.usefixtures("disable_plots")

PHASES_TAG = "!name:speechbrain_privacy.taac.phases"
BASE_OVERRIDES = {
    "taac": {"epochs": [3, 2, 2], "batch_size": 32},
    "sisa": {"head": "fcn", "epochs": 3, "shards": 2, "slices": 2},
}
COMPONENTS = {
    "taac": {
        "front_end": "!new:own_parts.Bands {size: 128}",
        "dfsd": "!new:own_parts.Squashed {hidden: 8, rest: 4}",
        "fne": "!new:own_parts.Uniform {reach: 0.3}",
        "vpm": "!new:own_parts.OwnVPM {hidden: 4, dropout: 0}",
        "losses": "{sparse: !new:own_parts.Sparse , sentence: null}",
        "phases": "[!name:own_parts.Jittered , "
        f"{PHASES_TAG}.ClearPhase , {PHASES_TAG}.ProtectedPhase ]",
        "opt_class": "!name:own_parts.SignSGD {lr: 0.01, momentum: 0.5}",
    },
    "sisa": {
        "front_end": "!new:own_parts.Bands",
        "head": "!new:own_parts.Head {activation: !name:torch.nn.Tanh }",
        "phase": "!name:own_parts.Rooted",
        "opt_class": "!name:own_parts.SignSGD {lr: 0.01}",
    },
}
EXTRA_YAML_BY_COMPONENT = {
    "phases": "jitter: 0.5\ntwice: !ref <jitter> * 2\n",
    "losses": "sparse_weight: 2\n",
    "phase": "norm: !new:own_parts.RunningMean {file: ./start.txt}\n",
}
LINEAR_HEAD_SOURCE = """
import torch

class LinearHead(torch.nn.Linear):
    def __init__(self, features, outputs):
        super().__init__(features, outputs, bias=False)

"""


@pytest.fixture
def project(tmp_path, monkeypatch, samples_directory):
    """The working directory, which contains the user's module."""
    directory = tmp_path / "project"
    directory.mkdir()
    shutil.copy(samples_directory / "own_parts.py", directory)
    (directory / "start.txt").write_text("0.5")
    monkeypatch.chdir(directory)
    return directory


def train_with_components(corpus, workspace, method, components):
    source, *flags = build_arguments(
        method,
        workspace,
        cache_folder=workspace.with_name("cache"),
        **BASE_OVERRIDES[method],
    )
    flags = [f for f in flags if f[2:].partition("=")[0] not in components]
    text = Path(source).read_text()
    for name, value in components.items():
        text += EXTRA_YAML_BY_COMPONENT.get(name, "")
        flags.append(f"--{name}={value}")
    Path("edited.yaml").write_text(text)
    run_recipe(corpus, ["edited.yaml", *flags])
    return workspace


@pytest.mark.parametrize("method", COMPONENTS)
def test_each_user_component_changes_weights(small_corpus, project, method):
    variants = [{}, *({k: v} for k, v in COMPONENTS[method].items())]
    distinct_weights = set()
    for index, components in enumerate(variants):
        workspace = project / f"run{index}"
        train_with_components(small_corpus, workspace, method, components)
        distinct_weights.add(read_weights(workspace))
    assert len(distinct_weights) == len(variants)


@pytest.mark.parametrize("method", COMPONENTS)
def test_interrupted_unlearning_is_exact_without_original_module(
    small_corpus, project, tmp_path, monkeypatch, method
):
    workspace = train_with_components(
        small_corpus, project / "run", method, COMPONENTS[method]
    )
    reference = train_with_components(
        small_corpus.exclude_speakers(["1001"]),
        project / "reference",
        method,
        COMPONENTS[method],
    )
    expected_weights = read_weights(reference)
    moved = workspace.rename(tmp_path / "moved")
    assert read_weights(moved) != expected_weights
    (project / "own_parts.py").write_text("raise SystemExit('edited module')")
    monkeypatch.chdir(tmp_path)
    on_stage_end = Phase.on_stage_end

    def interrupt_after_epoch_2(self, stage, loss, epoch):
        on_stage_end(self, stage, loss, epoch)
        if epoch == 2:
            raise KeyboardInterrupt

    command = ["unlearn", "--model", moved, "--speaker", "1001", "--yes"]
    with monkeypatch.context() as patch:
        patch.setattr(Phase, "on_stage_end", interrupt_after_epoch_2)
        assert run_cli(*command) == 130
    assert run_cli(*command) == 0
    assert read_weights(moved) == expected_weights
    assert not workspace.exists()
    assert not (moved / "train_log.txt").exists()


def test_user_code_runs_only_with_trust_code(
    small_corpus, project, clip_path, key_path, capsys
):
    with open("own_parts.py", "a") as stream:
        stream.write("\nopen('imported', 'w').close()\n")
    workspace = train_with_components(
        small_corpus, project / "run", "taac", COMPONENTS["taac"]
    )
    Path("imported").unlink()
    public_bundle = shutil.copytree(workspace / "bundle", project / "public")
    assert not list(public_bundle.rglob("*.py"))
    for source in (workspace, public_bundle):
        with pytest.raises(ModelError, match="own_parts:Bands.*--trust-code"):
            inference.load(source)
        assert run_cli("classify", clip_path, "--model", source) == 1
    assert not Path("imported").exists()

    classifier = inference.load(workspace, trust_code=True)
    protected = classifier.encrypt(clip_path, project / "p.wav", key=key_path)
    assert len(classifier.read_codes(protected)) == 1  # FNE would give 2 rows.
    options = ["--model", public_bundle, "--trust-code"]
    assert run_cli("classify", protected, *options) == 0
    assert classifier.classify(protected).label in capsys.readouterr().out
    assert "own_parts" not in sys.modules


def test_class_in_component_argument_requires_trust(sisa_workspace, tmp_path):
    stored = bundle.load_bundle(sisa_workspace)
    stored.config["head"]["dropout"] = {"!name": "os:abort"}
    bundle.save_bundle(tmp_path, stored)
    with pytest.raises(ModelError, match="names the class os:abort"):
        inference.load(tmp_path)


def test_modified_user_code_is_rejected(small_corpus, project):
    components = {"phase": COMPONENTS["sisa"]["phase"]}
    workspace = project / "run"
    train_with_components(small_corpus, workspace, "sisa", components)
    expected_weights = read_weights(workspace)
    for path in (project / "own_parts.py", workspace / "code/own_parts.py"):
        path.write_text(path.read_text().replace(".sqrt()", ".square()"))
    with pytest.raises(SystemExit, match="code"):
        train_with_components(small_corpus, workspace, "sisa", components)
    with pytest.raises(PrivacyError, match="own_parts.py"):
        inference.load(workspace).unlearn("1001")
    with pytest.raises(PrivacyError, match="own_parts.py"):
        inference.load(workspace, trust_code=True)
    assert read_weights(workspace) == expected_weights


def test_class_defined_in_script_supports_unlearning(
    crema_d_directory, project, monkeypatch
):
    shutil.copy(ROOT / "recipes/CREMA-D/crema_d_prepare.py", project)
    script = (ROOT / "recipes/CREMA-D/train.py").read_text()
    Path("train.py").write_text(
        script.replace("if __name__", LINEAR_HEAD_SOURCE + "if __name__")
    )
    arguments = build_arguments(
        "sisa",
        "run",
        data_folder=crema_d_directory,
        epochs=1,
        head="!new:__main__.LinearHead",
    )
    with monkeypatch.context() as patch:
        patch.syspath_prepend(project)
        patch.delitem(sys.modules, "crema_d_prepare", raising=False)
        patch.setattr(sys, "argv", ["", *arguments])
        runpy.run_path("train.py", run_name="__main__")
    for module in ("train", "crema_d_prepare"):
        sys.modules.pop(module, None)
        Path(f"{module}.py").unlink()
    classifier = inference.load("run", trust_code=True)
    weights = bundle.load_bundle("run").weights
    classifier.unlearn("1001")
    (key,) = [key for key in weights if ".head." in key]
    assert not torch.equal(weights[key], bundle.load_bundle("run").weights[key])


def test_script_cannot_modify_phase_hparams(small_corpus, project, monkeypatch):
    iterate_phases = Experiment.phases

    def iterate_modified_phases(self):
        for phase in iterate_phases(self):
            phase.hparams.label_smoothing = 0.4
            yield phase

    monkeypatch.setattr(Experiment, "phases", iterate_modified_phases)
    with pytest.raises(SystemExit, match="the script changes label_smoothing"):
        train_with_components(small_corpus, project / "run", "sisa", {})
    assert not (project / "run/checkpoints").exists()


def test_user_loss_selects_network_for_long_recordings(
    small_corpus, project, monkeypatch
):
    monkeypatch.setattr(trainer, "_LONG_RECORDING_WINDOWS", 1)
    user_loss = {"losses": COMPONENTS["taac"]["losses"]}
    for components, hidden_size in [({}, 0), (user_loss, 256)]:
        workspace = project / f"hidden{hidden_size}"
        train_with_components(small_corpus, workspace, "taac", components)
        config = bundle.load_bundle(workspace).config
        assert config["dfsd"]["hidden"] == hidden_size
