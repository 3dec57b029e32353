"""Tests that inference scores only the selected segments and channel."""

import json

import numpy as np
import soundfile
from support.runners import run_cli

from speechbrain_privacy.audio.synthesis import synthesize_speech
from speechbrain_privacy.crypto.keys import load_identities
from speechbrain_privacy.formats.seal_reader import SealReader


def test_selection_options_score_only_participant(
    taac_classifier, taac_workspace, tmp_path, capsys
):
    doctor, participant = synthesize_speech(6, 330), synthesize_speech(6, 80)
    interview, stereo = tmp_path / "a.wav", tmp_path / "b.wav"
    soundfile.write(interview, np.r_[doctor, participant], 16000)
    soundfile.write(stereo, np.c_[doctor, participant], 16000)
    transcript, table = tmp_path / "a.vtt", tmp_path / "study.csv"
    transcript.write_text(
        "WEBVTT\n\n1\n00:00:00.000 --> 00:00:06.000\nDr: So?\n\n"
        "2\n00:00:06.000 --> 00:00:12.000\nAnn: No.\n"
    )
    table.write_text(
        "path,speaker,segments,segments_speaker,channel\n"
        "a.wav,1,a.vtt,Ann,\nb.wav,2,,,right"
    )
    expected = taac_classifier.classify(interview, [(6, 12)])
    assert taac_classifier.classify(interview, all_speakers=True) != expected
    assert taac_classifier.classify(stereo) != expected
    assert taac_classifier.classify(interview, transcript, "Ann") == expected
    assert taac_classifier.classify(stereo, channel=2) == expected
    predictions = taac_classifier.classify_folder(tmp_path, table=table)
    assert predictions == {"a.wav": expected, "b.wav": expected}
    timeline = taac_classifier.timeline(interview, table=table)
    assert timeline == taac_classifier.timeline(interview, segments=[(6, 12)])
    assert timeline[0].start >= 6
    command = ["classify", "--json", "--model", taac_workspace]
    for options in (
        [interview, "--segments", transcript, "--speaker", "Ann"],
        [stereo, "--channel", 2],
        [stereo, "--table", table],
    ):
        assert run_cli(*command, *options) == 0
        assert json.loads(capsys.readouterr().out)["scores"] == expected.scores
    assert run_cli("classify", interview, "--speaker", "Ann") == 1
    assert "needs --segments" in capsys.readouterr().err


def test_encrypt_scores_participant_and_seals_entire_interview(
    taac_classifier, taac_workspace, key_path, tmp_path, capsys
):
    input_directory, output_directory = tmp_path / "in", tmp_path / "out"
    input_directory.mkdir()
    ellie, participant = synthesize_speech(12, 330), synthesize_speech(4, 80)
    interview = input_directory / "300_AUDIO.wav"
    soundfile.write(interview, np.r_[ellie, participant], 16000)
    soundfile.write(tmp_path / "participant.wav", participant, 16000)
    transcript = input_directory / "300_TRANSCRIPT.csv"
    transcript.write_text(
        "start_time\tstop_time\tspeaker\n0\t12\tEllie\n12\t16\tParticipant"
    )
    expected = taac_classifier.classify(tmp_path / "participant.wav")
    assert taac_classifier.classify(interview, transcript) == expected

    options = ["--model", taac_workspace, "--segments", input_directory]
    assert run_cli("classify", input_directory, *options) == 0
    assert capsys.readouterr().out.split("\t")[1] == expected.label

    options += ["-o", output_directory, "--key", key_path]
    assert run_cli("encrypt", input_directory, *options) == 0
    (protected_path,) = output_directory.iterdir()
    seal = SealReader(protected_path, load_identities(key_path))
    assert seal.manifest.answer["windows"] == 2
    restored = taac_classifier.decrypt(
        protected_path, tmp_path / "wav", key_path
    )
    assert restored.read_bytes() == interview.read_bytes()
