"""Run the manual's examples as they are written."""

import csv
import re
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from support.datasets import add_validation_split, write_table
from support.files import ROOT, read_code_blocks
from support.runners import run_cli
from support.shell import run_script

from speechbrain_privacy.audio.synthesis import synthesize_speech
from speechbrain_privacy.bundles import bundle
from speechbrain_privacy.workspace.directory import Workspace


@pytest.fixture
def original_bytes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("recordings").mkdir()
    soundfile.write(
        "recordings/a.wav", np.outer(synthesize_speech(10.5), [1, 1]), 48000
    )
    Path("study.csv").write_text("path,speaker\nrecordings/a.wav,007")
    return Path("recordings/a.wav").read_bytes()


def test_usage_examples_round_trip_a_recording(original_bytes, taac_workspace):
    script = "".join(read_code_blocks("docs/usage.md", "sh"))
    run_script(
        re.sub(
            r"(privacy (encrypt|classify))",
            rf"\1 --model '{taac_workspace}'",
            script,
        )
    )
    assert Path("restored/a.wav").read_bytes() == original_bytes
    assert "\na.wav," in Path("results.csv").read_text()


def test_blind_examples_return_an_answer(original_bytes, key_path):
    shutil.copy(key_path, "owner.key")
    run_script("".join(read_code_blocks("docs/blind.md", "sh")))
    assert "\na.wav," in Path("blind.csv").read_text()
    example = read_code_blocks("docs/blind.md", "python")[0]
    exec(example, namespace := {})
    assert namespace["row"]["path"] == "a.wav"


def test_api_and_age_recovery_examples_restore_the_original(
    original_bytes, taac_workspace, monkeypatch
):
    monkeypatch.setitem(
        bundle.SHIPPED_MODELS, "emotion", taac_workspace / "bundle"
    )
    for example in read_code_blocks("docs/api.md", "python"):
        exec(example, namespace := {})
    assert namespace["dataset"][0]["sig"].shape == (32000,)
    assert Path("back.wav").read_bytes() == original_bytes
    if shutil.which("age"):
        (script,) = read_code_blocks("docs/formats.md", "sh")
        for tar in filter(shutil.which, ["tar", "bsdtar"]):
            run_script(script.replace("\ntar ", f"\n{tar} "))
            assert Path("recording.wav").read_bytes() == original_bytes
            Path("recording.wav").unlink()


def test_training_unlearning_audit_and_publishing_examples_run(
    corpus, tmp_path, monkeypatch, key_path
):
    monkeypatch.chdir(tmp_path)
    for name in ("recipes", "hparams"):
        Path(name).symlink_to(ROOT / name)
    write_table(Path("study.csv"), corpus)
    shutil.copy(key_path, "owner.key")
    Path("recordings").mkdir()
    shutil.copy(corpus.recordings[0].path, "recordings/a.wav")
    (recipe,) = read_code_blocks("recipes/custom/README.md", "sh")
    run_script(recipe.strip() + " --front_end '{name: mfcc}' --epochs [2,1,1]")
    assert (
        run_cli(
            "encrypt",
            "recordings",
            "-o",
            "protected",
            "--key",
            key_path,
            "--model",
            "my-workspace",
        )
        == 0
    )
    for page in ("unlearning", "audit", "publishing"):
        script = "".join(read_code_blocks(f"docs/{page}.md", "sh"))
        # Three test speakers are too few for a verdict.
        run_script(script.replace("publish ", "publish --force "))
    assert Path("report/audit.html").exists()
    assert run_cli("classify", "renewed", "--model", "my-workspace") == 0
    assert run_cli("classify", "protected", "--model", "my-workspace") == 0


def test_walk_through_model_separates_classes(
    corpora_directory, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    Path("CREMA-D").symlink_to(corpora_directory / "crema-d")
    Path("recipes").symlink_to(ROOT / "recipes")
    Path("hparams").mkdir()
    text = (ROOT / "hparams/taac.yaml").read_text()
    text = text.replace("name: whisper", "name: student")
    Path("hparams/taac.yaml").write_text(text.replace("30, 8, 10", "1, 2, 2"))
    run_script("".join(read_code_blocks("docs/walk-through.md", "sh")))

    assert "Verdict: better" in Path("workspace/report.html").read_text()
    rows = list(csv.DictReader(Path("results.csv").open(encoding="utf-8-sig")))
    sad_scores, neutral_scores = (
        [float(row["sad"]) for row in rows if row["study_label"] == label]
        for label in ("SAD", "NEU")
    )
    assert (
        len(rows) == 10 and np.mean(sad_scores) > np.mean(neutral_scores) + 0.3
    )
    (statement,) = Path("workspace/withdrawals").iterdir()
    assert "Request 1" in statement.read_text()


def test_custom_model_examples_use_their_components(
    corpus, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    Path("recipes").symlink_to(ROOT / "recipes")
    Path("hparams").mkdir()
    for name in ("hparams/sisa.yaml", "hparams/taac.yaml"):
        text = (ROOT / name).read_text().replace("name: whisper", "name: mfcc")
        Path(name).write_text(text.replace("[30, 8, 10]", "[6, 1, 1]"))
    write_table(Path("study.csv"), add_validation_split(corpus))
    Path("recordings").mkdir()
    shutil.copy(corpus.recordings[0].path, "recordings/a.wav")
    (code,) = read_code_blocks("docs/change-the-model.md", "python")
    Path("my_model.py").write_text(code)
    run_script("".join(read_code_blocks("docs/change-the-model.md", "sh")))

    assert (
        bundle.load_bundle("gated").config["head"]["name"] == "my_model:Gated"
    )
    assert bundle.load_bundle("gated").metadata["unlearned"] == 1
    assert "vpm.clear.2.weight" in bundle.load_bundle("gated-taac").weights
    assert "valid loss" in Path("annealed/train_log.txt").read_text()
    one_copy_count, two_copy_count = (
        len(
            Workspace(Path(name))
            .get_feature_store()
            .read_speech_examples("train")
        )
        for name in ("annealed", "augmented")
    )
    assert two_copy_count == pytest.approx(1.5 * one_copy_count, rel=0.1)


def test_relative_links_and_anchors_resolve():
    pages = [
        *ROOT.glob("*.md"),
        *ROOT.glob("docs/*.md"),
        *ROOT.glob("recipes/*/*.md"),
    ]
    for page in pages:
        for link in re.findall(r"\]\((?!http)(.*?)\)", page.read_text("utf-8")):
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            assert target.exists(), (page, link)
            if anchor:
                headings = re.findall(
                    r"^#+ (.*)", target.read_text("utf-8"), re.M
                )
                assert anchor in [
                    t.lower().replace(" ", "-").replace("'", "")
                    for t in headings
                ]


def test_benchmark_tables_match_their_json_results():
    pages = runpy.run_path(ROOT / "benchmarks/tables.py")["render_pages"]()
    assert "| McAdams |" in pages[ROOT / "docs/benchmarks.md"]
    for path, expected in pages.items():
        assert path.read_text("utf-8") == expected, "run benchmarks/tables.py"
