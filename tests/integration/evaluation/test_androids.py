"""Train on a synthetic Androids corpus: calibration, confounding and clips."""

import json
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from support.datasets import write_androids
from support.runners import read_results, read_weights, train_workspace

from speechbrain_privacy import encrypt_blind, inference, reveal
from speechbrain_privacy.bundles import bundle
from speechbrain_privacy.corpora.androids import load_androids
from speechbrain_privacy.formats.results import BETTER_THAN_CHANCE, CONFOUNDED

READING_TASK = "Androids-Corpus/Reading-Task"


@pytest.fixture(scope="module")
def androids_directory(tmp_path_factory):
    return write_androids(tmp_path_factory.mktemp("androids"))


def test_load_androids_reads_official_folds_and_turns(androids_directory):
    interviews = load_androids(androids_directory, fold=4)
    readings = load_androids(androids_directory / READING_TASK)
    assert len(interviews.group_by_speaker()) == 20
    assert len(readings.group_by_speaker()) == 20
    assert readings.get_folds()["01_C"] == 0
    assert interviews.get_folds()["01_C"] == 4
    control, patient = interviews.recordings[:2]
    assert (control.split, control.sex, control.age) == ("test", "m", 30)
    assert patient.target == "depressed"
    assert patient.segments == ((2, 3.4), (3.5, 5))
    assert readings.recordings[0].segments is None


def test_taac_calibrates_protected_and_blind_scores(
    androids_directory, tmp_path, key_path
):
    # The patients' turns are longer, which would confound the model.
    corpus = load_androids(androids_directory)
    recordings = [replace(r, segments=((2, 5),)) for r in corpus.recordings]
    workspace = train_workspace(
        replace(corpus, recordings=recordings),
        tmp_path / "run",
        "taac",
        fold="auto",
        calibrate="auto",
        epochs=[1, 1, 1],
        batch_size=500,
    )
    results = read_results(workspace)
    assert results["verdict"] == BETTER_THAN_CHANCE
    assert results["protected"]["auc"] > 0.8

    classifier, path = inference.load(workspace), recordings[1].path
    assert classifier.model.dfsd.linear and classifier.model.task.gain != 1
    clear_score = classifier.classify(path).scores["depressed"]
    protected_path = classifier.encrypt(path, tmp_path / "p.wav", key_path)
    low, high = classifier.classify(protected_path).intervals["depressed"]
    assert low - 1e-3 <= clear_score <= high + 1e-3

    blind_path, prediction_path = tmp_path / "blind", tmp_path / "prediction"
    encrypt_blind(path, blind_path, key_path, workspace)
    classifier.classify_blind(blind_path, prediction_path)
    (row,) = reveal(prediction_path, blind_path, key_path)
    assert row["depressed"] == pytest.approx(clear_score, abs=0.005)


def test_label_dependent_noise_makes_verdict_confounded(
    androids_directory, tmp_path, disable_plots
):
    corpus = load_androids(androids_directory)
    rng, recordings = np.random.default_rng(0), []
    for recording in corpus.recordings:
        # The first 2 s are the same interviewer in every recording.
        audio, _ = soundfile.read(recording.path, frames=32000)
        noise_level = 0.01 if recording.target == "depressed" else 0.001
        path = tmp_path / recording.path.name
        soundfile.write(path, audio + rng.normal(0, noise_level, 32000), 16000)
        recordings.append(replace(recording, path=path, segments=None))
    corpus = replace(corpus, recordings=recordings)
    workspace = train_workspace(corpus, tmp_path / "run", fold="all")
    results = read_results(workspace)
    assert results["length_and_background"]["auc"] == 1
    assert results["clear"]["auc"] == 1
    assert results["voice_adds"]["length_and_background"] != BETTER_THAN_CHANCE
    assert results["verdict"] == CONFOUNDED
    for directory in (workspace, workspace / "folds/0"):
        assert bundle.load_bundle(directory).metadata["verdict"] == CONFOUNDED
    for name in ("report.html", "bundle/README.md"):
        text = " ".join((workspace / name).read_text().split())
        assert "Verdict: confounded" in text
        assert "learned the recording conditions" in text


def test_clips_setting_scores_each_clip_on_corpus_split(
    androids_directory, tmp_path, disable_plots
):
    corpus = load_androids(androids_directory / READING_TASK)
    workspace = train_workspace(
        corpus, tmp_path / "clips", clips=True, window_seconds=1
    )
    results = read_results(workspace)
    predictions = json.loads((workspace / "predictions.json").read_text())
    assert (results["unit"], results["speakers"]) == ("clip", 4)
    assert results["recordings"] == len(predictions) >= 8
    reference = train_workspace(corpus, tmp_path / "files", window_seconds=1)
    assert read_weights(workspace) != read_weights(reference)
