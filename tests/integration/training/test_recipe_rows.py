"""Run the rows of tests/recipes/*.csv, which are in SpeechBrain's format."""

import csv
import re
import runpy
import shlex
import sys
from pathlib import Path

import pytest
import soundfile
from support.datasets import (
    add_validation_split,
    write_androids,
    write_speech_corpora,
    write_table,
)
from support.files import ROOT
from support.shell import run_script

from speechbrain_privacy.audio.synthesis import synthesize_speech

ROWS = [
    row
    for table in sorted(ROOT.glob("tests/recipes/*.csv"))
    for row in csv.DictReader(table.read_text().splitlines())
]


@pytest.fixture(scope="module")
def data_directory(
    corpus, crema_d_directory, whisper_directory, tmp_path_factory
):
    directory = tmp_path_factory.mktemp("data")
    write_speech_corpora(directory, crema_d_directory)
    write_androids(directory / "androids", 5)
    (directory / "whisper").symlink_to(whisper_directory)
    write_table(directory / "study.csv", add_validation_split(corpus))
    (directory / "voices/first").mkdir(parents=True)
    soundfile.write(
        directory / "voices/first/a.wav", synthesize_speech(2), 16000
    )
    (directory / "public").mkdir()
    soundfile.write(directory / "public/a.wav", synthesize_speech(20), 16000)
    return directory


@pytest.mark.usefixtures("disable_plots")
@pytest.mark.parametrize(
    "row", ROWS, ids=lambda row: f"{row['Dataset']} {row['Hparam_file']}"
)
def test_recipe_writes_expected_files(
    row, data_directory, shared_cache, tmp_path, monkeypatch
):
    (tmp_path / "tests").mkdir()
    (tmp_path / "tests/tmp").symlink_to(data_directory)
    assert (ROOT / row["Data_prep_file"]).is_file()
    readme = (ROOT / row["Readme_file"]).read_text()
    assert Path(row["Hparam_file"]).name in readme

    script = ROOT / row["Script_file"]
    argv = [str(script), str(ROOT / row["Hparam_file"]), "--output_folder=out"]
    argv += row["test_debug_flags"].split()
    if row["Dataset"] not in ("embedder", "student", "synthesizer", "template"):
        argv.append(f"--cache_folder={shared_cache}")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(script.parent)
    monkeypatch.setattr(sys, "argv", argv)
    if row["Dataset"] == "template":  # It configures the process's logging.
        run_script(shlex.join(["python", *argv]))
    else:
        runpy.run_path(str(script), run_name="__main__")
    (names,) = re.findall(r"file_exists=\[(.*)\]", row["test_debug_checks"])
    for name in names.split(","):
        assert (tmp_path / "out" / name).exists()
