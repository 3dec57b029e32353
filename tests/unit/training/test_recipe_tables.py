"""Check that tests/recipes/*.csv is consistent with recipes/ and hparams/."""

import csv

from support.files import ROOT

ROWS = [
    row
    for table in sorted(ROOT.glob("tests/recipes/*.csv"))
    for row in csv.DictReader(table.read_text().splitlines())
]


def test_recipe_csv_lists_every_script():
    scripts = set(ROOT.glob("recipes/*/train.py"))
    scripts.update(ROOT.glob("recipes/*/cook*.py"))
    assert {ROOT / row["Script_file"] for row in ROWS} == scripts


def test_recipe_csv_lists_every_corpus_and_yaml():
    yaml_files = {f"hparams/{p.name}" for p in ROOT.glob("hparams/*.yaml")}
    yaml_files -= {
        "hparams/taac_paper.yaml",
        "hparams/student.yaml",
        "hparams/embedder.yaml",
        "hparams/synthesizer.yaml",
    }
    for name in {row["Dataset"] for row in ROWS} - {
        "embedder",
        "student",
        "synthesizer",
        "template",
    }:
        covered = {row["Hparam_file"] for row in ROWS if row["Dataset"] == name}
        has_cookbook = (ROOT / "recipes" / name / "cookbook.py").exists()
        expected_missing = set() if has_cookbook else {"hparams/cookbook.yaml"}
        assert yaml_files - covered == expected_missing


def test_recipes_directory_contains_only_csv_files():
    """SpeechBrain's consistency tests parse each of its entries as CSV."""
    assert {path.suffix for path in ROOT.glob("tests/recipes/*")} == {".csv"}
