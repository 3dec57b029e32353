"""Blind screening, from the recordings to the owner's results table."""

import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
from support.datasets import PITCHES
from support.files import (
    flip_bit,
    list_files,
    read_chunks,
    read_directory,
    write_chunks,
)
from support.pipeline_files import write_speech
from support.runners import run_cli, train_workspace

from speechbrain_privacy import (
    PrivacyError,
    decrypt_folder,
    encrypt_blind,
    inference,
    keygen,
    reveal,
)
from speechbrain_privacy.audio.synthesis import synthesize_speech
from speechbrain_privacy.bundles import bundle
from speechbrain_privacy.crypto.keys import load_identities
from speechbrain_privacy.formats.blind_answer import EncryptedPrediction
from speechbrain_privacy.formats.seal_reader import SealReader

INPUT_NAMES = ["ANG.wav", "NEU.wav", "day 2/SAD.wav"]
REGRESSION_TARGETS = {"anger": 20.0, "neutral": 9.0, "sadness": 2.0}


@pytest.fixture(scope="module")
def study_template(tmp_path_factory, ridge_workspace, key_path):
    """A directory with the subdirectories in, out and answers."""
    directory = tmp_path_factory.mktemp("study")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.chdir(directory)
        for name, pitch in zip(INPUT_NAMES, PITCHES.values(), strict=True):
            write_speech(f"in/{name}", 3, pitch)
        encrypt_blind("in", "out", key_path, ridge_workspace, keep_names=True)
        inference.load(ridge_workspace).classify_blind("out", "answers")
    return directory


@pytest.fixture
def recordings(study_template, tmp_path):
    shutil.copytree(study_template / "in", tmp_path / "in")


@pytest.fixture
def classified_study(study_template, tmp_path):
    shutil.copytree(study_template, tmp_path, dirs_exist_ok=True)


def assert_rows_match_clear_results(rows, workspace, **segment_options):
    classifier = inference.load(workspace)
    for row in rows:
        expected = classifier.classify(f"in/{row['path']}", **segment_options)
        scores = {name: row[name] for name in expected.scores}
        assert row["label"] == pytest.approx(expected.label, abs=0.005)
        assert scores == pytest.approx(expected.scores, abs=0.005)


def load_scaled_model(workspace, directory, factor, parameter="weight"):
    """Save and load a copy of a model, with a head ``parameter`` scaled."""
    stored = bundle.load_bundle(workspace)
    stored.weights[f"members.0.head.{parameter}"] *= factor
    Path(directory).mkdir(exist_ok=True)
    bundle.save_bundle(Path(directory), stored)
    return inference.load(directory)


def update_answer(path, **fields):
    answer = EncryptedPrediction.read(Path(path))
    answer.model_copy(update=fields).write(Path(path), True)


def test_commands_reproduce_clear_results(recordings, ridge_workspace, capsys):
    public_key = keygen("owner.key")
    # The owner needs only the settings, and no weights.
    shutil.copy(ridge_workspace / "bundle/hyperparams.yaml", "front.yaml")
    flags = ["--blind", "--model", "front.yaml", "--key", public_key]
    assert run_cli("encrypt", "in", "-o", "out", *flags) == 0
    assert not any("ANG" in name for name in list_files(Path("out")))
    flags = ["-o", "answers", "--model", ridge_workspace]
    assert run_cli("classify", "out", *flags) == 0
    assert not capsys.readouterr().out
    flags = ["--protected", "out", "--key", "owner.key", "-o", "results.csv"]
    assert run_cli("reveal", "answers", *flags) == 0
    assert "\nANG.wav,anger," in Path("results.csv").read_text()
    rows = reveal("answers", "out", "owner.key")
    assert [row["path"] for row in rows] == INPUT_NAMES
    assert_rows_match_clear_results(rows, ridge_workspace)
    decrypt_folder("out", "restored", "owner.key")
    assert read_directory(Path("restored")) == read_directory(Path("in"))


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        ("sisa", {"head": "svm", "epochs": 2}),
        ("sisa", {"label_map": {"neutral": None}, "threshold": 0.3}),
        ("sisa", {"task": "regression"}),
        ("sisa", {"task": "regression", "head": "svm", "aggregation": "vote"}),
        ("taac", {"code": "ridge", "epochs": [1, 1, 1], "temperature": 2}),
        ("taac", {"code": "ridge", "epochs": [1, 1, 1], "task": "regression"}),
    ],
)
def test_classify_blind_accepts_any_linear_model(
    classified_study, small_corpus, key_path, method, settings
):
    corpus = small_corpus
    if "task" in settings:
        recordings = [
            replace(recording, target=REGRESSION_TARGETS[recording.target])
            for recording in corpus.recordings
        ]
        corpus = replace(corpus, recordings=recordings)
    workspace = Path("model").absolute()
    train_workspace(corpus, workspace, method, **settings)
    inference.load(workspace).classify_blind("out", "new")
    assert_rows_match_clear_results(reveal("new", "out", key_path), workspace)


def test_blind_files_remain_valid_after_unlearning(
    recordings, ridge_workspace, key_path
):
    workspace = shutil.copytree(ridge_workspace, "model")
    classifier = inference.load(workspace)
    encrypt_blind("in", "out", key_path, ridge_workspace, keep_names=True)
    classifier.classify_blind("out", "answers")
    classifier.unlearn("1001")
    with pytest.raises(PrivacyError, match="another model's answer"):
        classifier.classify_blind("out", "answers")
    assert len(classifier.classify_blind("out", "answers", True).done) == 3
    rows = reveal("answers", "out", key_path)
    assert_rows_match_clear_results(rows, workspace)
    batch = encrypt_blind("in", "out", key_path, workspace, keep_names=True)
    assert len(batch.earlier) == 3


def test_detached_files_have_equal_size_mtime_and_prefix(
    recordings, ridge_workspace, key_path
):
    soundfile.write("in/long.flac", np.tile(synthesize_speech(5), 24), 16000)
    soundfile.write("in/silent.wav", np.zeros(32000), 16000)
    Path("in/broken.wav").write_bytes(b"RIFF")
    encrypt_blind("in", "out", key_path, ridge_workspace, detach=True)
    shutil.copytree("out", "sent", ignore=shutil.ignore_patterns("*.age"))
    paths = list(Path("sent").iterdir())
    ((size, _),) = {(p.stat().st_size, p.stat().st_mtime) for p in paths}
    assert len(paths) == 6 and size < 250_000
    # Only the version and the front end ID precede the ciphertext's hash.
    assert len({read_chunks(path)[b"data"][:9000] for path in paths}) == 1
    inference.load(ridge_workspace).classify_blind("sent", "answers")
    for path in Path("out").glob("*.wav"):
        path.unlink()
    rows = reveal("answers", "out", key_path)
    silent_paths = {row["path"] for row in rows if row["label"] == "no_speech"}
    assert silent_paths == {"broken.wav", "silent.wav"}


def test_reveal_joins_segment_result_with_study_table(
    recordings, ridge_workspace, key_path
):
    clips = [synthesize_speech(3, PITCHES[name]) for name in ("ANG", "SAD")]
    soundfile.write("in/two.wav", np.concatenate(clips), 16000)
    encrypt_blind(
        "in/two.wav", "one.wav", key_path, ridge_workspace, segments=[(3, 6)]
    )
    inference.load(ridge_workspace).classify_blind("one.wav", "answers")
    Path("study.csv").write_text("path,speaker\nin/two.wav,007")
    (row,) = reveal("answers", "one.wav", key_path, table="study.csv")
    assert (row["speaker"], row["participant_label"]) == ("007", "sadness")
    assert_rows_match_clear_results([row], ridge_workspace, segments=[(3, 6)])


def test_second_run_writes_only_missing_outputs(
    classified_study, ridge_workspace, key_path, taac_classifier
):
    # The directory is a copy, so it has no journal.
    contents_before = read_directory(Path("out"))
    batch = encrypt_blind(
        "in", "out", key_path, ridge_workspace, keep_names=True
    )
    assert len(batch.earlier) == 3
    with pytest.raises(PrivacyError, match="other options"):
        taac_classifier.encrypt_folder("in", "out", key_path, keep_names=True)
    assert read_directory(Path("out")) == contents_before
    Path("answers/NEU.wav.answer").unlink()
    batch = inference.load(ridge_workspace).classify_blind("out", "answers")
    assert (len(batch.done), len(batch.earlier)) == (1, 2)


def test_reprotect_changes_mode_only_with_explicit_option(
    recordings, ridge_workspace, key_path, taac_classifier, capsys
):
    taac_classifier.encrypt_folder("in", "old", key_path, one_release=True)
    flags = ["--key", key_path, "--model", ridge_workspace, "--blind"]
    assert run_cli("reprotect", "old", "-o", "out", *flags) == 0
    inference.load(ridge_workspace).classify_blind("out", "answers")
    rows = reveal("answers", "out", key_path)
    assert_rows_match_clear_results(rows, ridge_workspace)
    flags = ["-o", "new", "--key", key_path, "--model", taac_classifier.source]
    assert run_cli("reprotect", "out", *flags) == 1
    assert "is a blind file; pass --blind" in capsys.readouterr().err
    assert run_cli("reprotect", "out", *flags, "--strength", 10) == 0
    assert len(taac_classifier.classify_folder("new")) == 3


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"head": "fcn", "epochs": 1}, "the fcn head is not linear"),
        ({"head": "svm", "epochs": 1, "aggregation": "vote"}, "a vote is not"),
        ({"window_seconds": 3}, "another front end"),
        (None, "network is not linear"),
    ],
)
def test_classify_blind_rejects_incompatible_model(
    classified_study, small_corpus, taac_classifier, settings, message
):
    classifier = taac_classifier
    if settings:
        workspace = Path("model").absolute()
        train_workspace(small_corpus, workspace, **settings)
        classifier = inference.load(workspace)
    with pytest.raises(PrivacyError, match=message):
        classifier.classify_blind("out", "new")
    assert not Path("new").exists()


def test_extreme_weights_give_correct_score_or_error(
    classified_study, ridge_workspace, key_path
):
    with pytest.raises(PrivacyError, match="not finite"):
        classifier = load_scaled_model(ridge_workspace, "nan", np.nan)
        classifier.classify_blind("out", "x")
    classifier = load_scaled_model(ridge_workspace, "large", 1e9)
    classifier.classify_blind("out", "new")
    assert_rows_match_clear_results(reveal("new", "out", key_path), "large")
    # All classes tie, so rounding errors would determine the label.
    load_scaled_model(ridge_workspace, "zero", 0).classify_blind("out", "ties")
    classifier = load_scaled_model("zero", "zero", 0, "bias")
    classifier.classify_blind("out", "ties", overwrite=True)
    update_answer("ties/ANG.wav.answer", step=1.0)
    with pytest.raises(PrivacyError, match="ANG.wav.answer: .* too large"):
        reveal("ties", "out", key_path)


@pytest.mark.parametrize(
    "damage", ["ciphertext", "waveform", "truncated", "stripped", "swapped"]
)
def test_classify_rejects_damaged_file(
    classified_study, ridge_workspace, damage, capsys
):
    path = Path("out/ANG.wav")
    chunks = read_chunks(path)
    match damage:
        case "ciphertext":
            flip_bit(path, -50_000)
        case "waveform":
            flip_bit(path, 5000)
        case "truncated":
            path.write_bytes(path.read_bytes()[:-9])
        case "stripped":
            write_chunks(path, {b"data": chunks[b"data"]})
        case "swapped":
            other_ciphertext = read_chunks("out/NEU.wav")[b"blnd"]
            write_chunks(path, chunks | {b"blnd": other_ciphertext})
    flags = ["-o", "new", "--model", ridge_workspace]
    assert run_cli("classify", path, *flags) == 1
    expected = "removed" if damage == "stripped" else "damaged"
    (line,) = re.findall("error: .*", capsys.readouterr().err)
    assert "ANG.wav" in line and expected in line
    assert not Path("new").exists()


@pytest.mark.parametrize(
    ("get_fields", "message"),
    [
        (lambda other: other.model_dump(), "for another blind file"),
        (lambda other: {"products": other.products}, "was not computed from"),
        (lambda _: {"products": [b"x", b""]}, "was not computed from"),
        (lambda _: {"labels": ["a", "b"]}, "do not match"),
        (lambda _: {"labels": ["a", "b", "c", "c"]}, "do not match"),
        (lambda _: {"labels": ["a", "b", "no_speech"]}, "reserved"),
        (lambda _: {"threshold": 2}, "threshold"),
        (lambda _: {"model": "\x1b[2J"}, "model"),
        (lambda _: {"step": float("nan")}, "step"),
        (None, "damaged"),
    ],
)
def test_reveal_omits_score_of_invalid_answer(
    classified_study, key_path, get_fields, message
):
    path = Path("answers/ANG.wav.answer")
    if get_fields:
        other = EncryptedPrediction.read(Path("answers/NEU.wav.answer"))
        update_answer(path, **get_fields(other))
    else:
        flip_bit(path, 150)
    with pytest.raises(PrivacyError, match=f"ANG.wav.answer: .*{message}"):
        reveal("answers", "out", key_path, "results.csv")
    _, invalid_row, valid_row, _ = Path("results.csv").read_text().splitlines()
    assert invalid_row == "ANG.wav,,,,,,,,,ANG.wav,no answer"
    assert "neutral" in valid_row


def test_reveal_rejects_mixed_labels_and_escapes_formulas(
    classified_study, key_path
):
    first_path, *other_paths = Path("answers").rglob("*.answer")
    labels = ["=1+1", "path", "@x"]
    update_answer(first_path, labels=labels)
    with pytest.raises(PrivacyError, match="different labels"):
        reveal("answers", "out", key_path)
    for path in other_paths:
        update_answer(path, labels=labels)
    reveal("answers", "out", key_path, "results.csv")
    text = Path("results.csv").read_text("utf-8-sig")
    assert text.startswith("path,label,'=1+1,score of path,'@x,")
    assert "ANG.wav,'=1+1," in text


def test_reveal_rejects_wrong_key(classified_study, caplog):
    keygen("other.key")
    with pytest.raises(PrivacyError, match="no seal could be read"):
        reveal("answers", "out", "other.key")
    assert "wrong key" in caplog.text


def test_bfv_key_is_absent_from_repr_and_files(classified_study, key_path):
    manifest = SealReader("out/ANG.wav", load_identities(key_path)).manifest
    key_fragment = manifest.blind.key[1000:1040]
    assert key_fragment not in repr(manifest)
    for contents in read_directory(Path()).values():
        assert key_fragment.encode() not in contents


def test_usage_errors_explain_the_cause(
    classified_study, ridge_workspace, taac_classifier, key_path, capsys
):
    taac_classifier.encrypt("in/ANG.wav", "mixed/a.wav", key_path)
    shutil.copy("out/ANG.wav", "mixed/b.wav")
    taac_flags = ["--model", taac_classifier.source]
    ridge_flags = ["--model", ridge_workspace]
    encrypt_flags = ["-o", "x", "--key", key_path, "--blind"]
    reveal_flags = ["--protected", "out", "--key", key_path, "-o", "r.csv"]
    for message, *arguments in [
        ("-o DIRECTORY", "classify", "out"),
        ("-o DIRECTORY", "classify", "out", "-o", "a.csv"),
        ("b.wav: is a blind file", "classify", "mixed", *taac_flags),
        ("a.wav: is not a blind", "classify", "mixed", "-o", "x", *ridge_flags),
        ("do not support", "classify", "out", "-o", "x", "--channel", 1),
        ("a directory is required", "classify", "out", "-o", key_path),
        ("already protected", "encrypt", "out", *encrypt_flags, *taac_flags),
        ("cannot share", "encrypt", "in", *encrypt_flags, "--one-release"),
        ("contains no .answer files", "reveal", "in", *reveal_flags),
    ]:
        assert run_cli(*arguments) == 1
        assert message in capsys.readouterr().err


def test_reveal_does_not_import_torch(classified_study, key_path):
    script = (
        "import sys; from speechbrain_privacy import reveal;"
        "assert len(reveal('answers', 'out', sys.argv[1])) == 3;"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, key_path], check=True)
