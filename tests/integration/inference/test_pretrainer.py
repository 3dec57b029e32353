"""Load bundles with SpeechBrain's own EncoderClassifier."""

import shutil
from dataclasses import replace

import pytest
import torch
from speechbrain.inference import EncoderClassifier
from support.files import read_code_blocks
from support.runners import train_workspace

from speechbrain_privacy import PrivacyError, inference
from speechbrain_privacy.bundles import bundle


@pytest.mark.parametrize("name", ["taac_workspace", "sisa_workspace"])
def test_encoder_classifier_matches_classify(name, corpus, request):
    workspace = request.getfixturevalue(name)
    model = inference.load(workspace)
    stock = EncoderClassifier.from_hparams(workspace / "bundle")
    paths = [recording.path for recording in corpus.recordings[:3]]
    wavs = torch.stack([*map(model.load_audio, paths), torch.zeros(24000)])
    scores, _, _, labels = stock.classify_batch(wavs)
    expected_scores, _, _, expected_labels = model.classify_batch(wavs)
    assert labels == expected_labels and labels[-1] == "no_speech"
    assert len(set(labels)) > 2
    torch.testing.assert_close(scores[:3, :-1], expected_scores[:3])


def test_encoder_classifier_reads_protected_file(
    taac_workspace, taac_classifier, protected_path
):
    stock = EncoderClassifier.from_hparams(taac_workspace / "bundle")
    expected = taac_classifier.classify(protected_path).label
    assert stock.classify_file(str(protected_path))[3] == [expected]


def test_encoder_classifier_applies_threshold(corpus, tmp_path, disable_plots):
    recordings = [r for r in corpus.recordings if r.target != "anger"]
    binary_corpus = replace(corpus, recordings=recordings)
    workspace = train_workspace(
        binary_corpus,
        tmp_path / "run",
        head="svm",
        epochs=1,
        threshold=0.999999,
    )
    model = inference.load(workspace)
    stock = EncoderClassifier.from_hparams(workspace / "bundle")
    results = [model.classify(r.path) for r in recordings[:8]]
    assert any(r.scores[r.label] < 0.5 for r in results)
    labels = [stock.classify_file(str(r.path))[3][0] for r in recordings[:8]]
    assert labels == [result.label for result in results]


def test_encoder_classifier_requires_force_for_failed_verdict(
    sisa_workspace, tmp_path
):
    directory = shutil.copytree(sisa_workspace / "bundle", tmp_path / "model")
    bundle.update_metadata(directory, verdict="confounded")
    with pytest.raises(PrivacyError, match="confounded"):
        EncoderClassifier.from_hparams(directory)
    overrides = {"pretrainer": {"force": True}}
    assert EncoderClassifier.from_hparams(directory, overrides=overrides)


def test_load_bundle_runs_no_code_from_speechbrain_keys(
    sisa_workspace, tmp_path
):
    directory = shutil.copytree(sisa_workspace / "bundle", tmp_path / "model")
    path, marker = directory / bundle.SETTINGS_FILE, tmp_path / "marker"
    command = f"!apply:os.mkdir ['{marker}']"
    path.write_text(
        path.read_text().replace("!new:torch.nn.ModuleDict", command)
    )
    assert inference.load(directory).model.task.labels
    assert not marker.exists()


@pytest.mark.parametrize("name", bundle.SHIPPED_MODELS)
def test_shipped_card_example_matches_encoder_classifier(
    name, clip_path, monkeypatch, capsys
):
    directory = bundle.SHIPPED_MODELS[name]
    monkeypatch.chdir(clip_path.parent)
    clip_path.rename("recording.wav")
    (example,) = read_code_blocks(directory / bundle.CARD_FILE, "python")
    exec(example)
    stock = EncoderClassifier.from_hparams(directory)
    (label,) = stock.classify_file("recording.wav")[3]
    assert capsys.readouterr().out == f"{label}\n"
