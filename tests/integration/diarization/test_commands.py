"""``diarize``, ``classify`` and ``encrypt`` on interviews of real speech."""

import shutil
from unittest import mock

import pytest
from support.interviews import assert_selects_answers
from support.runners import run_cli

import speechbrain_privacy as privacy
from speechbrain_privacy.crypto.keys import load_identities
from speechbrain_privacy.formats.ledger import purge_recordings
from speechbrain_privacy.formats.seal_reader import SealReader
from speechbrain_privacy.tables.transcripts.loading import read_selection
from speechbrain_privacy.utils.files import get_cache_root


@pytest.fixture
def interview_path(interviews):
    return interviews.directory / "p0.wav"


def read_sealed_metadata(directory, key_path):
    (path,) = directory.glob("*.wav")
    return SealReader(path, load_identities(key_path)).read_original()


def test_diarize_writes_a_transcript_and_an_escaped_page(
    interviews, interview_path, tmp_path
):
    path = shutil.copy(interview_path, tmp_path / "<b> #1.wav")
    arguments = (
        "diarize",
        path,
        "-o",
        tmp_path,
        "--interviewer",
        interviews.sample,
    )
    assert run_cli(*arguments) == 0
    rttm_path = path.with_suffix(".rttm")
    assert_selects_answers(read_selection(rttm_path, path).segments)
    page = path.with_suffix(".html").read_text()
    assert "<b>" not in page and 'src="%3Cb%3E%20%231.wav"' in page

    rttm_path.write_text("corrected")
    assert run_cli(*arguments) == 0 and rttm_path.read_text() == "corrected"
    path.with_suffix(".html").write_text("my notes")
    assert run_cli(*arguments, "--overwrite") == 1
    assert path.with_suffix(".html").read_text() == "my notes"


def test_classify_rejects_two_voices_without_speaker_option(
    taac_classifier, interviews, interview_path
):
    classify = taac_classifier.classify
    with pytest.raises(privacy.PrivacyError, match="p0.wav: has 2 voices"):
        classify(interview_path)
    turns = privacy.diarize(interview_path, interviewer=interviews.sample)
    expected = classify(interview_path, turns["p0.wav"]["Participant"])
    assert classify(interview_path, interviewer=interviews.sample) == expected
    assert classify(interview_path, table=interviews.table) == expected
    mixed = classify(interview_path, all_speakers=True)
    assert mixed == classify(interview_path, channel=1) != expected


def test_one_voice_is_scored_as_without_the_check(taac_classifier, interviews):
    classify, path = taac_classifier.classify, interviews.monologue
    expected = classify(path, all_speakers=True)
    assert classify(path) == expected
    assert classify(path, interviewer=interviews.sample) == expected


def test_sample_with_two_voices_is_rejected(interviews, interview_path):
    with pytest.raises(privacy.PrivacyError, match="must have one voice"):
        privacy.diarize(interviews.monologue, interviewer=interview_path)


def test_undecodable_sample_is_not_taken_for_the_recording(
    taac_classifier, interview_path, key_path, tmp_path
):
    (sample := tmp_path / "sample.wav").write_bytes(b"not audio" * 500)
    with pytest.raises(privacy.PrivacyError, match="sample.wav"):
        taac_classifier.encrypt(
            interview_path, tmp_path / "out/a.wav", key_path, interviewer=sample
        )
    assert not (tmp_path / "out/a.wav").exists()


def test_encrypt_seals_unknown_participant_and_scores_with_sample(
    taac_classifier, interviews, interview_path, key_path, tmp_path, caplog
):
    def encrypt(**options):
        return taac_classifier.encrypt_folder(
            interview_path, tmp_path / "out", key_path, **options
        )

    encrypt()
    assert "has no score" in caplog.text and "--interviewer" in caplog.text
    (result,) = taac_classifier.classify_folder(tmp_path / "out").values()
    assert result.label == "no_speech"
    privacy.decrypt_folder(tmp_path / "out", tmp_path / "back", key_path)
    assert (
        tmp_path / "back/p0.wav"
    ).read_bytes() == interview_path.read_bytes()
    with pytest.raises(privacy.PrivacyError, match="--overwrite"):
        encrypt(interviewer=interviews.sample)

    caplog.clear()
    encrypt(interviewer=interviews.sample, overwrite=True)
    assert not caplog.text
    original = read_sealed_metadata(tmp_path / "out", key_path)
    assert_selects_answers(original.segments)
    assert not original.note


def test_encrypt_resumes_with_or_without_its_cached_segments(
    taac_classifier, interviews, interview_path, key_path, tmp_path
):
    def encrypt():
        return taac_classifier.encrypt_folder(
            interview_path, tmp_path, key_path, table=interviews.table
        )

    assert encrypt().done
    with mock.patch(
        "speechbrain_privacy.pipelines.participants.open_audio", None
    ):
        assert encrypt().earlier
    purge_recordings([interview_path])
    assert not any((get_cache_root() / "selections").iterdir())
    assert encrypt().earlier


def test_shared_release_is_not_written_with_an_unknown_participant(
    taac_classifier, interviews, interview_path, key_path, tmp_path
):
    paths = [interviews.monologue, interview_path]
    with pytest.raises(privacy.PrivacyError, match="has 2 voices"):
        taac_classifier.encrypt_folder(
            paths, tmp_path, key_path, one_release=True
        )
    assert not list(tmp_path.glob("*.wav"))
    assert not list(get_cache_root().glob("payloads/*/*"))


def test_speechbrain_speaker_model_is_an_embedder(interview_path, tmp_path):
    (tmp_path / "hyperparams.yaml").write_text(
        "modules:\n"
        "  compute_features: !new:speechbrain.lobes.features.Fbank\n"
        "  mean_var_norm:\n"
        "    !new:speechbrain.processing.features.InputNormalization\n"
        "    {norm_type: sentence, std_norm: False}\n"
        "  embedding_model:\n"
        "    !new:speechbrain.lobes.models.ECAPA_TDNN.ECAPA_TDNN\n"
        "    {input_size: 40, channels: [8, 8, 8, 8, 24], lin_neurons: 8}\n"
        "  classifier: !new:torch.nn.Identity\n"
        "pretrainer: !new:speechbrain.utils.parameter_transfer.Pretrainer\n"
    )
    turns, expected = (
        privacy.diarize(interview_path, num_speakers=1, embedder=embedder)
        for embedder in (tmp_path, None)
    )
    assert turns == expected
    with pytest.raises(privacy.PrivacyError, match="--embedder .*missing"):
        privacy.diarize(interview_path, embedder=tmp_path / "missing")
