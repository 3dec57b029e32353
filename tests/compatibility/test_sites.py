"""Run docs/sites.md, and open the stored samples of merges and adjustment."""

import json
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import pytest
import safetensors.torch
import torch
from support.files import ROOT, read_code_blocks
from support.runners import read_weights, run_cli
from support.sites import write_audio_site

from speechbrain_privacy import (
    PrivacyError,
    encrypt_blind,
    inference,
    merge,
    reveal,
    unlearn,
)
from speechbrain_privacy.bundles import bundle
from speechbrain_privacy.formats.results import BETTER_THAN_CHANCE

pytestmark = pytest.mark.usefixtures("disable_plots")
NAMES = ("north", "south", "east")
FAST_OPTIONS = shlex.split(
    "--front_end '{name: mfcc}' --speech_detector energy --augment null "
    "--code ridge --fold 0 --calibrate False --epochs [1,1,1] --batch_size 500 "
    "--noprogressbar"
)


def run_commands(script, monkeypatch):
    """Run the lines of ``script`` in this process, with a small model."""
    for line in script.replace("\\\n", "").splitlines():
        program, *arguments = shlex.split(line)
        if program == "python":
            monkeypatch.setattr(sys, "argv", arguments + FAST_OPTIONS)
            runpy.run_path(arguments[0], run_name="__main__")
        else:
            assert run_cli(*arguments) == 0, line


def test_three_sites_page_runs_and_withdrawal_is_exact(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT / "recipes/custom")
    for name in ("recipes", "hparams"):
        Path(name).symlink_to(ROOT / name)
    for name in NAMES:
        write_audio_site(Path(), name)
    Path("recordings").mkdir()
    shutil.copy("east-audio/1.wav", "recordings/a.wav")
    train, test, combine, withdraw = read_code_blocks("docs/sites.md", "sh")
    run_commands(train + test + combine, monkeypatch)

    classifier = inference.load("merged")
    assert classifier.model.verdict == BETTER_THAN_CHANCE
    expected = classifier.classify("recordings/a.wav").scores["ill"]
    (protected_path,) = Path("protected").glob("*.wav")
    low, high = classifier.classify(protected_path).intervals["ill"]
    assert expected > 0.7 and low - 1e-3 <= expected <= high + 1e-3
    encrypt_blind("recordings", "blind", "owner.key", "merged")
    classifier.classify_blind("blind", "blind-answers")
    (row,) = reveal("blind-answers", "blind", "owner.key")
    assert row["ill"] == pytest.approx(expected, abs=0.005)

    shutil.copy("north-test/site.json", "stale.json")
    run_commands(withdraw, monkeypatch)
    with pytest.raises(PrivacyError, match="later unlearned"):
        merge(NAMES, "stale", ["stale.json"])
    unlearned = bundle.load_bundle("merged")
    assert list(unlearned.metadata["replaced"]) == [
        classifier.model.fingerprint
    ]

    lines = Path("north.csv").read_text().splitlines()
    Path("north.csv").write_text("\n".join(x for x in lines if "n07" not in x))
    shutil.rmtree("north")
    shutil.rmtree("merged")
    for name in NAMES[1:]:
        shutil.rmtree(f"without-{name}")
    first_command = train.splitlines(keepends=True)[0]
    run_commands(first_command + withdraw.partition("\n")[2], monkeypatch)
    reference = bundle.load_bundle("merged")
    assert reference.fingerprint == unlearned.fingerprint
    assert reference.config == unlearned.config


@pytest.fixture
def sample_directory(samples_directory, tmp_path):
    return shutil.copytree(samples_directory / "sites", tmp_path / "sites")


def test_stored_merge_and_results_open(sample_directory):
    expected = json.loads((sample_directory / "expected.json").read_text())
    parts = [sample_directory / name for name in ("north", "south")]
    results = sorted(sample_directory.glob("*-site.json"))
    merged = merge(parts, sample_directory / "new", results).directory
    for source in (sample_directory / "merged", merged):
        result = inference.load(source).classify(sample_directory / "0.npy")
        assert result.scores == pytest.approx(expected["scores"], abs=1e-3)
        assert result.verdict == BETTER_THAN_CHANCE


def test_stored_adjusted_workspace_unlearns(sample_directory):
    workspace = sample_directory / "adjusted"
    assert unlearn(workspace, "p01", verify=True).verified["same_weights"]
    torch.testing.assert_close(
        safetensors.torch.load(read_weights(workspace)),
        safetensors.torch.load_file(sample_directory / "unlearned.safetensors"),
        atol=1e-3,
        rtol=0,
    )
