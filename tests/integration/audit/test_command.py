"""The ``audit`` command, and the report that it writes."""

import json
import re
import shutil
from dataclasses import replace

import pytest
from support.datasets import write_table
from support.files import ROOT, list_files
from support.runners import run_cli

from speechbrain_privacy import PrivacyError
from speechbrain_privacy.audit.report import render_page
from speechbrain_privacy.audit.runner import AuditConfig, AuditRunner
from speechbrain_privacy.audit.summary import format_summary
from speechbrain_privacy.corpora.crema_d import load_crema_d
from speechbrain_privacy.features.cache import FeatureCache

pytestmark = pytest.mark.usefixtures("reduce_audit_iterations")


@pytest.fixture(scope="module")
def output_directory(taac_workspace, corpus, tmp_path_factory):
    """The output of a full audit, beside a copy of the audited workspace."""
    directory = tmp_path_factory.mktemp("audit")
    workspace = shutil.copytree(taac_workspace, directory / "workspace")
    table = write_table(directory / "study.csv", corpus)
    recordings = [r for r in corpus.recordings if int(r.speaker) <= 1005]
    transfer_corpus = replace(corpus, recordings=recordings)
    transfer_table = write_table(directory / "transfer.csv", transfer_corpus)
    paper_yaml = (ROOT / "hparams/taac_paper.yaml").read_text()
    paper_path = directory / "paper.yaml"
    paper_path.write_text(paper_yaml.replace("epochs: 10", "epochs: 1"))
    options = ["-o", directory / "out", "--model", workspace, "--full"]
    options += ["--peers", "mcadams", "chaos", "blind"]
    options += ["--transfer", transfer_table]
    assert run_cli("audit", table, *options, "--paper", paper_path) == 0
    return directory / "out"


@pytest.fixture
def report(output_directory):
    return json.loads((output_directory / "audit.json").read_text())


def test_full_audit_reports_every_method(output_directory, report):
    assert list_files(output_directory) == ["audit.html", "audit.json"]
    methods = report["methods"]
    assert len(methods) == 9 and '"1005"' not in json.dumps(report)
    assert methods["Clear"]["task"]["accuracy"] > 0.85
    assert methods["Blind"]["task"]["accuracy"] > 0.85
    assert methods["Chaos map"]["task"]["accuracy"] < 0.7
    assert methods["Strength 10"]["distortion"]["restored"]["mse"] == 0
    page = (output_directory / "audit.html").read_text()
    assert set(re.findall(r'(?:src|href)="(\w+):', page)) == {"data"}


def test_audit_adds_eer_and_plot_to_card(output_directory, report):
    bundle_directory = output_directory.parent / "workspace/bundle"
    eer = report["methods"]["Strength 10"]["linking"]["study"]["Clips"]["eer"]
    assert f"{eer:.1%}" in (bundle_directory / "README.md").read_text()
    assert (bundle_directory / "audit.png").read_bytes().startswith(b"\x89PNG")


def test_page_escapes_labels_and_corpus_names(report):
    text = json.dumps(report).replace("sadness", "<script>$a_$")
    page = render_page(json.loads(text.replace("study", "<i>$b_$")))
    assert "<script>" not in page and "&lt;script&gt;" in page
    assert "<i>" not in page and "&lt;i&gt;" in page


def test_audit_with_sex_and_sentences_reports_matched_trials(
    output_directory, report
):
    # One of the three test speakers is the only woman, so she has no trials.
    assert report["trials"]["study"]["attacked_speakers"] == 2
    assert report["fold"] is None and report["training_speakers_checked"]
    page = (output_directory / "audit.html").read_text()
    assert "2 of 15 speakers were attacked. Trials are same-sex." in page
    assert "different sentences" in page and "stood in" not in page


def test_report_omits_trial_scope_without_trial_counts(report):
    """Files of release 0.2.0 lack these three fields."""
    for name in ("trials", "fold", "training_speakers_checked"):
        del report[name]
    for text in (render_page(report), format_summary(report)):
        assert "equal error rate" in text and "same-sex" not in text


def test_default_audit_attacks_and_summarizes_one_strength(
    taac_workspace, corpus, crema_d_directory, tmp_path, capsys
):
    workspace = shutil.copytree(taac_workspace, tmp_path / "workspace")
    recordings = [
        replace(r, speaker=r.id, split="train" if index else "test")
        for index, r in enumerate(corpus.get_split("train")[:20])
    ]
    extra_corpus = replace(corpus, recordings=recordings)
    table = write_table(tmp_path / "voices.csv", extra_corpus)
    options = ["--model", workspace, "--strength", 7, "--voices", table]
    assert run_cli("audit", crema_d_directory, "-o", tmp_path, *options) == 0
    methods = json.loads((tmp_path / "audit.json").read_text())["methods"]
    assert list(methods) == ["Clear", "Strength 7"]
    results = methods["Strength 7"]
    eers = results["linking"]["CREMA-D"]["Clips"]["attackers"]
    assert {"likelihood", "Gaussian with voice, more voices"} <= eers.keys()
    captured = capsys.readouterr()
    assert "Auditing" in captured.err
    page_summary = (tmp_path / "audit.html").read_text().partition("<h2>")[0]
    for text in (page_summary, " ".join(captured.out.split())):
        assert f"at most {results['leakage']['bits']:.2f} bits" in text
        assert "identified the correct speaker among 2 candidates" in text


@pytest.mark.parametrize("use_shipped_model", [False, True])
def test_command_rejects_training_speakers_in_test_split(
    taac_workspace, crema_d_directory, tmp_path, capsys, use_shipped_model
):
    options = [] if use_shipped_model else ["--model", taac_workspace]
    options += ["--fold", 1, "-o", tmp_path]
    assert run_cli("audit", crema_d_directory, *options) == 1
    assert "trained on the test speakers 1001" in capsys.readouterr().err


def test_runner_rejects_training_speakers_in_test_split(
    taac_classifier, crema_d_directory, tmp_path
):
    model = taac_classifier.model
    config = AuditConfig(load_crema_d(crema_d_directory, fold=1))
    with pytest.raises(PrivacyError, match="trained on the test speakers 1001"):
        AuditRunner(model, config, FeatureCache(tmp_path, model.front_end))
