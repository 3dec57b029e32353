"""The student recipe, from corpora to a usable front end."""

import json
import runpy

import pytest
import torch
from support.datasets import write_crema_d, write_speech_corpora
from support.files import ROOT
from support.runners import train_workspace

from speechbrain_privacy import inference
from speechbrain_privacy.corpora import recordings as recordings_module
from speechbrain_privacy.corpora.emotion import load_speech
from speechbrain_privacy.distillation.phase import DistillationPhase
from speechbrain_privacy.features.student import StudentFrontEnd
from speechbrain_privacy.features.whisper import WhisperFrontEnd

YAML_PATH = ROOT / "hparams/student.yaml"


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    crema_d = write_crema_d(
        tmp_path_factory.mktemp("crema_d"), range(1001, 1006)
    )
    return write_speech_corpora(tmp_path_factory.mktemp("speech"), crema_d)


@pytest.fixture
def train_student(data_directory, whisper_directory, tmp_path, monkeypatch):
    """A function that runs the recipe, and returns the loss of each epoch."""
    monkeypatch.syspath_prepend(ROOT / "recipes/student")
    main = runpy.run_path(str(ROOT / "recipes/student/train.py"))["main"]

    def run_recipe(yaml_path=YAML_PATH, **overrides):
        settings = {
            "data_folder": data_directory,
            "output_folder": tmp_path,
            "teacher": whisper_directory,
            "start": whisper_directory,
            "teacher_layers": [2, 3],
            "layers": [1, 2],
            "merge": 2,
            "speech_detector": "energy",
            "workers": 0,
            "augment_copies": 2,
            "new_copies": 2,
            "epochs": 2,
            "steps": 2,
            "pool_size": 8,
            "batch_size": 8,
        }
        flags = [
            f"--{name}={json.dumps(value, default=str)}"
            for name, value in (settings | overrides).items()
        ]
        main([str(yaml_path), *flags, "--noprogressbar"])
        lines = (tmp_path / "train_log.txt").read_text().splitlines()
        return [float(line.split()[-1]) for line in lines]

    return run_recipe


def extract_features(front_end, recordings):
    front_end.speech_detector, front_end.pooling = "energy", "all"
    rows = [row for r in recordings for row in front_end.extract_file(r.path)]
    return torch.stack(rows)


def test_student_approximates_teacher_on_held_out_speakers(
    train_student, data_directory, whisper_directory, tmp_path
):
    losses = train_student(
        epochs=6,
        steps=20,
        augment=None,
        augment_copies=4,
        label_weight=0,
        opt_class={"lr": 0.003},
    )
    assert losses[-1] < 0.8 * losses[0]
    recordings = load_speech(data_directory)["CREMA-D"].get_split("test")
    actual = extract_features(StudentFrontEnd(tmp_path / "encoder"), recordings)
    expected = extract_features(
        WhisperFrontEnd(whisper_directory, [2, 3]), recordings
    )
    baseline_error = (expected - expected.mean(0)).norm()
    assert (actual - expected).norm() < 0.95 * baseline_error


@pytest.mark.usefixtures("disable_plots")
def test_classifier_trains_on_saved_student(
    train_student, corpus, clip_path, tmp_path
):
    train_student()
    corpus = corpus.exclude_speakers(map(str, range(1006, 1016)))
    front_end = {"name": "student", "source": str(tmp_path / "encoder")}
    workspace = train_workspace(
        corpus, tmp_path / "run", front_end=front_end, int8=True
    )
    classifier = inference.load(workspace)
    assert isinstance(classifier.model.front_end, StudentFrontEnd)
    assert sum(classifier.classify(clip_path).scores.values()) == pytest.approx(
        1
    )


def test_recipe_reads_no_test_speaker_or_excluded_corpus(
    train_student, data_directory, monkeypatch
):
    def record_path(path, *args, open_audio=recordings_module.open_audio):
        opened_paths.add(path)
        return open_audio(path, *args)

    opened_paths = set()
    monkeypatch.setattr(recordings_module, "open_audio", record_path)
    train_student(leave_out=["EmoDB"], fold=1, augment=None)
    corpora = load_speech(data_directory, 1)
    del corpora["EmoDB"]
    assert corpora["CREMA-D"].get_split("test")
    assert opened_paths == {
        recording.path
        for corpus in corpora.values()
        for recording in corpus.get_split("train")
    }


def test_recipe_resumes_after_interruption(
    train_student, data_directory, tmp_path, monkeypatch
):
    on_stage_end = DistillationPhase.on_stage_end

    def exit_after_second_epoch(phase, stage, loss, epoch):
        on_stage_end(phase, stage, loss, epoch)
        if epoch == 2:
            raise SystemExit

    monkeypatch.setattr(
        DistillationPhase, "on_stage_end", exit_after_second_epoch
    )
    with pytest.raises(SystemExit):
        train_student(epochs=3)
    assert not (tmp_path / "encoder").exists()
    assert len(train_student(epochs=3, data_folder=f"{data_directory}/")) == 3
    assert (tmp_path / "encoder/model.safetensors").exists()


def test_recipe_resumes_after_yaml_comments_change(train_student, tmp_path):
    expected = train_student(epochs=1)
    edited_path = tmp_path / "edited.yaml"
    edited_path.write_text(YAML_PATH.read_text().replace("  # ", "  # New. "))
    assert train_student(edited_path, epochs=1) == expected


def test_recipe_rejects_unknown_leave_out_value(train_student):
    with pytest.raises(SystemExit, match="leave_out: unknown corpus Emo;"):
        train_student(leave_out=["Emo"])


def test_recipe_rejects_output_directory_of_other_student(train_student):
    train_student(augment=None)
    with pytest.raises(SystemExit, match="a model with other settings"):
        train_student(augment=None, seed=1)
