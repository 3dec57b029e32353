"""Answers include the model's verdict. A failed one requires ``force``."""

import shutil
from pathlib import Path

import pytest
import torch
from support.pipeline_files import write_speech
from support.runners import run_cli, train_workspace

from speechbrain_privacy import (
    Encryptor,
    PrivacyError,
    encrypt_blind,
    inference,
    reveal,
)
from speechbrain_privacy.bundles import bundle
from speechbrain_privacy.workspace import assessment

FAILED_VERDICTS = ["no better than chance", "confounded"]


def copy_bundle(workspace, verdict):
    directory = shutil.copytree(workspace / "bundle", Path("model").absolute())
    bundle.update_metadata(directory, verdict=verdict)
    return directory


@pytest.mark.parametrize("verdict", FAILED_VERDICTS)
def test_commands_require_force_for_failed_verdict(
    taac_workspace, key_path, clip_path, verdict, capsys
):
    model_flags = ["--model", copy_bundle(taac_workspace, verdict)]
    reveal_flags = ["--protected", "out", "--key", key_path]
    for *command, output in (
        ["encrypt", clip_path, "--key", key_path, *model_flags, "-o", "out/"],
        ["reprotect", "out", "--key", key_path, *model_flags, "-o", "again"],
        ["classify", "out", *model_flags, "-o", "answers.csv"],
        ["reveal", "answers.csv", *reveal_flags, "-o", "r.csv"],
    ):
        assert run_cli(*command, output) == 1 and not Path(output).exists()
        assert f"{verdict!r}, so its answers" in capsys.readouterr().err
        assert run_cli(*command, output, "--force") == 0
    assert verdict in Path("r.csv").read_text()


def test_python_api_requires_force_for_failed_verdict(
    taac_workspace, key_path, clip_path
):
    source = copy_bundle(taac_workspace, "confounded")
    audio = torch.zeros(16000)
    classifier = inference.load(source)
    for call in (
        lambda: classifier.classify(clip_path),
        lambda: classifier.classify_batch(audio),
        lambda: classifier.classify_folder(clip_path),
        lambda: classifier.timeline(clip_path),
        lambda: classifier.encrypt(clip_path, "out.wav", key_path),
        lambda: classifier.encrypt_folder(clip_path, "out", key_path),
        lambda: classifier.encrypt_batch(audio),
        lambda: Encryptor(source),
    ):
        with pytest.raises(PrivacyError, match="'confounded'.*force=True"):
            call()
    result = inference.load(source, force=True).classify(clip_path)
    assert result.verdict == "confounded"


def test_reveal_rejects_failed_verdict_from_seal(
    taac_workspace, key_path, clip_path
):
    source = copy_bundle(taac_workspace, "confounded")
    inference.load(source, force=True).encrypt_folder(
        clip_path, "out", key_path
    )
    shutil.rmtree(source)
    inference.load(taac_workspace).classify_folder("out", "answers.csv")
    with pytest.raises(PrivacyError, match="'confounded'"):
        reveal("answers.csv", "out", key_path)


def test_reveal_rejects_failed_verdict_from_blind_answer(
    ridge_workspace, key_path, clip_path
):
    source = copy_bundle(ridge_workspace, "confounded")
    encrypt_blind(clip_path, "out", key_path, source / "hyperparams.yaml")
    with pytest.raises(PrivacyError, match="'confounded'"):
        inference.load(source).classify_blind("out", "answers")
    inference.load(source, force=True).classify_blind("out", "answers")
    with pytest.raises(PrivacyError, match="'confounded'"):
        reveal("answers", "out", key_path)
    (row,) = reveal("answers", "out", key_path, force=True)
    assert (row["answered_by"], row["verdict"]) == ("processor", "confounded")


def test_verdict_is_not_tested_after_interrupted_evaluation(
    small_corpus, clip_path, monkeypatch
):
    def raise_interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(
        assessment.NestedCrossValidator, "train_fold_models", raise_interrupt
    )
    with pytest.raises(KeyboardInterrupt):
        train_workspace(small_corpus, Path("run").absolute(), fold="all")
    classifier = inference.load("run")
    assert classifier.classify(clip_path).verdict == "not tested"
    with pytest.raises(PrivacyError, match="'not tested'"):
        classifier.push_to_hub("owner/name", dry_run=True)


@pytest.mark.parametrize("method", ["sisa", "taac_dp"])
@pytest.mark.parametrize(
    "old_verdict, expected",
    [("better than chance", "not tested"), ("confounded", "confounded")],
)
def test_unlearn_without_results_keeps_only_failed_verdict(
    small_corpus, method, old_verdict, expected
):
    settings = {}
    if method == "taac_dp":
        for seed in range(12):
            write_speech(f"public/{seed}.wav", 20, 70 + 25 * seed, seed)
        settings = {
            "steps": [2, 2, 2],
            "labels": ["anger", "neutral", "sadness"],
            "public_folder": "public",
        }
    workspace = train_workspace(
        small_corpus, Path("run").absolute(), method, **settings
    )
    results = (workspace / "results.json").read_text()
    (workspace / "results.json").write_text(
        results.replace("too few people to tell", old_verdict, 1)
    )
    classifier = inference.load(workspace)
    assert classifier.model.verdict == old_verdict
    for speaker in ("1001", "1002"):
        classifier.unlearn(speaker, results=False)
        assert classifier.model.verdict == expected
    if method == "taac_dp":  # The privacy budget does not cover the verdict.
        bundle_text = (workspace / "bundle/hyperparams.yaml").read_text()
        assert old_verdict not in bundle_text
    with pytest.raises(PrivacyError, match=expected):
        classifier.push_to_hub("owner/name", dry_run=True)


def test_reveal_reports_model_replaced_by_unlearning(
    small_corpus, key_path, clip_path
):
    workspace = train_workspace(
        small_corpus, Path("run").absolute(), "taac", epochs=[1, 1, 1]
    )
    classifier = inference.load(workspace)
    classifier.encrypt_folder(clip_path, "out", key_path)
    classifier.classify_folder("out", "answers.csv")

    def get_status(**options):
        (row,) = reveal("answers.csv", "out", key_path, **options)
        return row["model"], row["verdict"], row["replaced"]

    old_status = classifier.model.fingerprint, "too few people to tell"
    assert get_status() == (*old_status, "no")
    classifier.unlearn("1001", results=False)
    assert get_status() == (*old_status, "yes")
    workspace.rename("moved")
    assert get_status() == (*old_status, "unknown")
    assert get_status(model="moved") == (*old_status, "yes")

    processor = inference.load(shutil.copytree("moved/bundle", "sent"))
    (result,) = processor.classify_folder("out").values()
    assert (result.model, result.verdict) == old_status
    assert result.replaced == "yes"
    processor.encrypt_folder(clip_path, "second", key_path)
    (second_result,) = processor.classify_folder("second").values()
    assert second_result.payload == result.payload
