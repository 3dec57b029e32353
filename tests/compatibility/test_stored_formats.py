"""Files written by released versions must open in every later version."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest
import torch
from support.files import find_traces

from speechbrain_privacy import (
    PrivacyError,
    decrypt,
    encrypt_blind,
    inference,
    reveal,
)
from speechbrain_privacy.audio import read_audio
from speechbrain_privacy.audio.voice_activity import DETECTORS
from speechbrain_privacy.bundles import bundle
from speechbrain_privacy.crypto.keys import load_identities
from speechbrain_privacy.features import student
from speechbrain_privacy.features.whisper import WhisperFrontEnd
from speechbrain_privacy.formats import payloads, seal, waveforms
from speechbrain_privacy.formats.anonymized_file import is_anonymized
from speechbrain_privacy.formats.audio_source import open_audio
from speechbrain_privacy.formats.redactions import Redaction, write_redactions
from speechbrain_privacy.formats.seal_reader import SealReader
from speechbrain_privacy.inference import TAACClassifier
from speechbrain_privacy.utils.files import hash_file
from speechbrain_privacy.workspace.directory import RECORD_FILE, Workspace

pytestmark = pytest.mark.usefixtures("disable_plots")


@pytest.fixture
def version_1_directory(samples_directory):
    return samples_directory / "version-1"


@pytest.fixture
def sample_key_path(version_1_directory):
    return version_1_directory / "sample-identity.txt"


def read_expected(directory):
    return json.loads((directory / "expected.json").read_text())


def assert_row_has_scores(row, scores, tolerance):
    actual = {label: row[label] for label in scores}
    assert actual == pytest.approx(scores, abs=tolerance)


def test_version_1_seal_decrypts(
    version_1_directory, sample_key_path, tmp_path
):
    path = version_1_directory / "protected.wav"
    restored = decrypt(path, tmp_path / "restored", sample_key_path)
    assert hash_file(restored) == read_expected(version_1_directory)["sha256"]
    reader = SealReader(path, load_identities(sample_key_path))
    restored_path = reader.get_restored_path(Path("day 1/x.wav"))
    assert restored_path == Path("day 1/sample é.flac")
    assert reader.read_original().segments == ((0.0, 3.5),)


@pytest.mark.parametrize("source", ["workspace", "workspace/bundle"])
def test_version_1_bundle_classifies_version_1_waveform(
    version_1_directory, source
):
    expected = read_expected(version_1_directory)
    path = version_1_directory / "protected.wav"
    classifier = TAACClassifier.from_hparams(version_1_directory / source)
    assert classifier.read_codes(path).tolist() == expected["codes"]
    scores = classifier.classify(path).scores
    assert scores == pytest.approx(expected["scores"], abs=1e-4)


@pytest.mark.parametrize("name", ["workspace", "ridge", "shards", "private"])
def test_version_1_workspace_unlearns(version_1_directory, tmp_path, name):
    shutil.copytree(version_1_directory / name, tmp_path / name)
    model = inference.load(tmp_path / name)
    # Speaker 1002 is already unlearned, so this returns the stored receipt.
    assert model.unlearn("1002").finished < "2027-01-05"
    receipt = model.unlearn("1001")
    fingerprints = read_expected(version_1_directory)["models"]
    assert receipt.model_before == fingerprints[name]
    assert receipt.model_after != receipt.model_before


def test_version_2_seal_reveals_and_decrypts(
    samples_directory, version_1_directory, sample_key_path, tmp_path
):
    answers_path = samples_directory / "version-2/answers.csv"
    protected_directory = samples_directory / "version-2/protected"
    (row,) = reveal(answers_path, protected_directory, sample_key_path)
    assert row["path"] == "day 1/zo\u00eb.flac"
    assert row["note"].startswith("skipped 0.5 s")
    classifier = TAACClassifier.from_hparams(version_1_directory / "workspace")
    (result,) = classifier.classify_folder(protected_directory).values()
    assert_row_has_scores(row, result.scores, 1e-4)
    (path,) = protected_directory.iterdir()
    reader = SealReader(path, load_identities(sample_key_path))
    original = reader.read_original()
    assert (original.segments, original.channel) == (((0.5, 2.0),), 2)
    restored = decrypt(path, tmp_path / "restored", sample_key_path)
    assert hash_file(restored).startswith("384923c16970a556")


def test_moved_version_2_workspace_unlearns_and_purges_cache(
    samples_directory, tmp_path
):
    project = tmp_path / "moved"
    shutil.copytree(samples_directory / "version-2/project", project)
    assert find_traces("1001", project / "cache")
    assert not inference.load(project / "run").unlearn("1001").not_swept
    assert find_traces("1001", project) == ["run/unlearned.json"]


def test_version_2_bundle_classifies(samples_directory):
    directory = samples_directory / "version-2"
    classifier = TAACClassifier.from_hparams(directory / "bundle")
    assert classifier.model.fingerprint == "1ca0b74e9e092a89"
    assert classifier.classify(directory / "noisier.wav").windows == 1


def test_version_1_bundle_with_edited_noise_classifies_its_files(
    version_1_directory, tmp_path
):
    directory = tmp_path / "bundle"
    shutil.copytree(version_1_directory / "workspace/bundle", directory)
    settings_path = directory / bundle.SETTINGS_FILE
    settings_path.write_text(settings_path.read_text().replace("0.65", "0.9"))
    classifier = TAACClassifier.from_hparams(directory)
    fingerprints = read_expected(version_1_directory)["models"]
    assert classifier.model.fingerprint != fingerprints["workspace"]
    assert classifier.classify(version_1_directory / "protected.wav").protected


def test_symbol_table_is_unchanged():
    digest = hashlib.sha256(waveforms._get_symbols().tobytes()).hexdigest()
    assert digest.startswith("5d031e53cbf64f13")


@pytest.mark.parametrize("name", bundle.SHIPPED_MODELS)
def test_shipped_model_is_under_5_mb_and_credits_its_corpora(name):
    directory = bundle.SHIPPED_MODELS[name]
    assert sum(path.stat().st_size for path in directory.iterdir()) < 5e6
    card = (directory / bundle.CARD_FILE).read_text()
    authors = ["Cao,"]
    if "0.1.0" not in name:
        authors += ["Burkhardt", "Das,", "Panayotov"]
    assert all(author in card for author in authors)


def test_local_directory_shadows_shipped_model_only_if_it_is_a_bundle(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    Path("fast").mkdir()
    assert bundle.locate_bundle("fast") == bundle.SHIPPED_MODELS["fast"]
    shutil.copytree(bundle.SHIPPED_MODELS["base"], "fast", dirs_exist_ok=True)
    expected = bundle.load_bundle("base").fingerprint
    assert bundle.load_bundle("fast").fingerprint == expected


def test_classify_batch_rejects_blind_waveform(
    samples_directory, taac_classifier
):
    (path,) = (samples_directory / "blind/sent").iterdir()
    with pytest.raises(PrivacyError, match="blind file"):
        taac_classifier.classify_batch(taac_classifier.load_audio(path))


def test_fast_model_with_its_student_is_under_15_mb():
    directories = (
        bundle.SHIPPED_MODELS["fast"],
        student.SHIPPED_STUDENTS["student-1"],
    )
    paths = [path for directory in directories for path in directory.iterdir()]
    assert sum(path.stat().st_size for path in paths) < 15e6


@pytest.mark.parametrize("decoder_name", ["emotion", "fast", "base"])
def test_shipped_model_classifies_files_of_every_shipped_model(
    samples_directory, decoder_name
):
    directory = samples_directory / "shipped"
    classifier = TAACClassifier.from_hparams(decoder_name)
    expected = read_expected(directory)
    taac_names = {
        name for name in bundle.SHIPPED_MODELS if "linear" not in name
    }
    assert expected.keys() == taac_names
    for encoder_name, scores in expected.items():
        result = classifier.classify(directory / f"{encoder_name}.flac")
        assert result.model == bundle.load_bundle(encoder_name).fingerprint
        assert result.label == max(scores, key=scores.get)
        if encoder_name == decoder_name or "0.1.0" in encoder_name:
            assert result.scores == pytest.approx(scores, abs=1e-4)


def test_retrained_model_classifies_tally_of_its_predecessor(samples_directory):
    path = samples_directory / "shipped/retrained.flac"
    result = TAACClassifier.from_hparams("fast").classify(path)
    assert (result.model, result.label) == ("848856a1904dfd90", "anger")
    assert result.scores["anger"] == pytest.approx(0.647, abs=0.03)


def test_stored_tally_yields_noisy_and_sealed_scores(
    samples_directory, sample_key_path
):
    directory = samples_directory / "tally"
    expected = read_expected(directory)
    (path,) = (directory / "protected").iterdir()
    payload = open_audio(path).read_noisy_payload()
    assert payload.votes.tolist() == expected["votes"]
    result = TAACClassifier.from_hparams(directory / "bundle").classify(path)
    assert result.scores == pytest.approx(expected["noisy"], abs=1e-4)
    (row,) = reveal(directory / "answers.csv", path.parent, sample_key_path)
    clear_scores = {label: row[label] for label in result.scores}
    assert clear_scores == pytest.approx(expected["clear"], abs=1e-4)


def test_version_2_answers_include_model_and_verdict(
    samples_directory, sample_key_path
):
    directory = samples_directory / "answers-version-2"
    (row,) = reveal(
        directory / "answers.csv", directory / "protected", sample_key_path
    )
    assert (row["neutral"], row["processor_neutral"]) == (0.520415, 0.860948)
    assert row["model"] == "c4376a9bc71b98aa"
    assert row["verdict"] == "too few people to tell"
    assert row["note"] == ""
    blind_directory = samples_directory / "blind/sent"
    (row,) = reveal(directory / "blind", blind_directory, sample_key_path)
    assert row["verdict"] == "better than chance"


def test_stored_blind_file_reveals_stored_and_new_answers(
    samples_directory, sample_key_path, tmp_path
):
    directory = samples_directory / "blind"
    expected = read_expected(directory)
    model = inference.load("emotion")
    model.classify_blind(directory / "sent", tmp_path / "emotion")
    for answers_directory in (directory / "answers", tmp_path / "emotion"):
        (row,) = reveal(answers_directory, directory / "sent", sample_key_path)
        assert_row_has_scores(row, expected[answers_directory.name], 0.01)


@pytest.mark.parametrize("name", ["base", "fast"])
def test_shipped_model_classifies_blind_files_like_its_linear_head(
    clip_path, key_path, tmp_path, monkeypatch, name
):
    features = torch.linspace(-1, 1, 1536)
    monkeypatch.setattr(WhisperFrontEnd, "encode_mel", lambda *_: features)
    monkeypatch.setitem(DETECTORS, "silero", DETECTORS["energy"])
    path = tmp_path / "blind/a.wav"
    path.parent.mkdir()
    encrypt_blind(clip_path, path, key_path, model=name)
    if name == "base":
        assert open_audio(path).read_payload().model == "e79d80a620729293"
    inference.load(name).classify_blind(path.parent, tmp_path / "answers")
    (row,) = reveal(tmp_path / "answers", path.parent, key_path)
    expected = inference.load(f"{name}-linear").classify(clip_path).scores
    assert_row_has_scores(row, expected, 0.01)


def test_version_1_anonymized_file_plays_decrypts_and_reveals(
    samples_directory, sample_key_path, tmp_path
):
    directory = samples_directory / "anonymized"
    (path,) = (directory / "sent").iterdir()
    original = samples_directory / "release-0.2.0/audio/1001_ANG.ogg"
    assert is_anonymized(path)
    blocks = open_audio(path).read_clear_blocks()
    assert sum(map(len, blocks)) == len(read_audio(original))
    restored = decrypt(path, tmp_path / "restored", sample_key_path)
    assert restored.read_bytes() == original.read_bytes()
    (row,) = reveal(directory / "answers.csv", path.parent, sample_key_path)
    assert (row["path"], row["score"]) == (original.name, 0.25)


def test_redaction_list_matches_version_1_sample(samples_directory, tmp_path):
    redactions = [Redaction(0.5, 1.25, "name", "=Ann Lee", 2)]
    path = write_redactions(tmp_path, Path("/study/a.wav"), redactions)
    sample = samples_directory / "anonymized" / path.name
    assert path.read_text() == sample.read_text()


@pytest.mark.parametrize("version", [1, 2])
def test_card_recommends_new_audit_only_for_version_1_summary(
    version_1_directory, tmp_path, version
):
    shutil.copytree(version_1_directory / "workspace", tmp_path / "workspace")
    workspace = Workspace(tmp_path / "workspace")
    stored_bundle = bundle.load_bundle(workspace.directory)
    summary = {
        "model": stored_bundle.fingerprint,
        "linking": [["c", "Clips", 0.1, 0.425]],
    }
    if version == 2:
        summary["format"] = 2
    workspace.write_json("audit-summary.json", summary)
    workspace.write_card(stored_bundle)
    card = (workspace.directory / "bundle" / bundle.CARD_FILE).read_text()
    assert "42.5%" in card
    assert ("audit it again" in " ".join(card.split())) == (version == 1)


def test_newer_format_versions_raise_upgrade_error(
    taac_classifier,
    key_path,
    clip_path,
    version_1_directory,
    tmp_path,
    monkeypatch,
):
    protected_path = tmp_path / "p.wav"
    with monkeypatch.context() as patch:
        patch.setattr(payloads, "VERSION", 9)
        patch.setattr(seal, "VERSION", 9)
        taac_classifier.encrypt(clip_path, protected_path, key=key_path)
    directory = tmp_path / "workspace"
    shutil.copytree(version_1_directory / "workspace", directory)
    for path, key in [
        (directory / "bundle" / bundle.SETTINGS_FILE, "format"),
        (directory / RECORD_FILE, '"format"'),
    ]:
        path.write_text(path.read_text().replace(f"{key}: 1", f"{key}: 9"))
    for operation in (
        lambda: taac_classifier.classify(protected_path),
        lambda: decrypt(protected_path, tmp_path / "restored", key_path),
        lambda: TAACClassifier.from_hparams(directory),
        lambda: Workspace(directory).record,
    ):
        with pytest.raises(PrivacyError, match="version 9; upgrade"):
            operation()
