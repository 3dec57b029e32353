"""Test the shipped model and the real Whisper on held-out speakers."""

import os
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import soundfile
from support.files import write_encoded_audio

from speechbrain_privacy.audio import read_audio
from speechbrain_privacy.audit import likelihood, robustness, trials
from speechbrain_privacy.audit.attack_features import AttackFeatureExtractor
from speechbrain_privacy.audit.linking import run_linking_attacks
from speechbrain_privacy.audit.methods import ProtectionMethod, TAACMethod
from speechbrain_privacy.audit.recognizers import Transcriber
from speechbrain_privacy.corpora.crema_d import load_crema_d
from speechbrain_privacy.corpora.emodb import load_emodb
from speechbrain_privacy.corpora.librispeech import load_librispeech
from speechbrain_privacy.features.cache import FeatureCache
from speechbrain_privacy.features.windowing import extract_speech_windows
from speechbrain_privacy.inference import TAACClassifier


@pytest.fixture(scope="module")
def classifier():
    """The default model, with its front end memoized per window."""
    classifier = TAACClassifier.from_hparams()
    forward = classifier.model.front_end.forward
    features_by_window = {}

    def run_memoized_forward(window):
        key = hash(window.cpu().numpy().tobytes())
        if key not in features_by_window:
            features_by_window[key] = forward(window)
        return features_by_window[key].clone()

    classifier.model.front_end.forward = run_memoized_forward
    return classifier


@pytest.fixture(scope="module")
def held_out_clips(corpora_directory):
    clips = load_crema_d(corpora_directory / "crema-d").get_split("test")
    clips = robustness.sample_items(clips, len(clips) // 2)
    return sorted(clips, key=lambda clip: clip.id)


@pytest.fixture(scope="module")
def librispeech(corpora_directory):
    return load_librispeech(corpora_directory / "librispeech")


@pytest.fixture
def clear_method(classifier, tmp_path):
    """The audit's baseline, which applies no protection."""
    cache = FeatureCache(tmp_path, classifier.model.front_end)
    return ProtectionMethod(classifier.model, cache)


def test_public_corpora_have_expected_sizes(corpora_directory, librispeech):
    crema_d = load_crema_d(corpora_directory / "crema-d").recordings
    assert len(crema_d) == 7441
    assert {recording.sex for recording in crema_d} == {"f", "m"}
    assert len(load_emodb(corpora_directory / "emodb").recordings) == 535
    assert len(librispeech.get_split("train")) == 251
    assert all(r.sentence and r.sex for r in librispeech.get_split("test"))


def test_default_model_is_accurate_on_clear_and_protected_files(
    classifier, held_out_clips, key_path, tmp_path
):
    path = tmp_path / "protected.wav"
    clear_correct = []
    protected_correct = []
    for clip in robustness.sample_items(held_out_clips):
        clear_correct.append(
            classifier.classify(clip.path).label == clip.target
        )
        classifier.encrypt(clip.path, path, key=key_path, overwrite=True)
        protected_correct.append(classifier.classify(path).label == clip.target)
    assert np.mean(clear_correct) > 0.7
    assert np.mean(protected_correct) > 0.65


def test_fast_model_is_accurate_without_download(held_out_clips, monkeypatch):
    monkeypatch.setattr(
        "speechbrain_privacy.utils.fetch._download_from_hub", None
    )
    classifier = TAACClassifier.from_hparams("fast")
    is_correct = [
        classifier.classify(clip.path).label == clip.target
        for clip in held_out_clips
    ]
    assert np.mean(is_correct) > 0.65


def test_label_is_invariant_to_codec_and_gain(
    classifier, corpora_directory, tmp_path
):
    (path,) = corpora_directory.glob("crema-d/AudioWAV/1005_DFA_ANG_XX.*")
    audio = read_audio(path)
    quiet_stereo = np.outer(audio, [0.05, -0.05])
    soundfile.write(tmp_path / "quiet.wav", quiet_stereo, 16000)
    soundfile.write(tmp_path / "a.ogg", audio, 16000)
    copies = [
        path,
        tmp_path / "quiet.wav",
        write_encoded_audio(tmp_path / "a.mp3", audio, "libmp3lame", 44100),
        write_encoded_audio(tmp_path / "a.m4a", audio, "aac"),
        write_encoded_audio(tmp_path / "a.webm", audio, "libopus"),
        tmp_path / "a.ogg",
        write_encoded_audio(tmp_path / "a.flac", audio, "flac", 22050),
        write_encoded_audio(tmp_path / "phone.wav", audio, "pcm_mulaw", 8000),
        write_encoded_audio(tmp_path / "a.wav", audio, "pcm_s24le"),
    ]
    assert {classifier.classify(copy).label for copy in copies} == {"anger"}


def test_protection_prevents_linking_long_files(clear_method, held_out_clips):
    clips = [
        clip for clip in held_out_clips if len(clear_method.get_windows(clip))
    ]
    durations = dict.fromkeys(clips, 2.5)
    examples = trials.assemble_samples(
        clips, durations, trials.sample_short_files
    )

    def compute_eer(method, attack=None):
        extractor = AttackFeatureExtractor(method, clips, durations)
        enrolled, views = extractor.add_enrolments(
            examples, extractor.extract_views(examples)
        )
        return run_linking_attacks(views, enrolled, informed_attacker=attack)[
            "eer"
        ]

    taac_method = TAACMethod(clear_method, 10)
    attack = partial(likelihood.score_tallies, taac_method)
    assert compute_eer(clear_method) < 0.15
    assert compute_eer(taac_method, attack) > 0.4


def test_read_speech_is_classified_as_neutral(classifier, librispeech):
    recordings = robustness.sample_items(librispeech.get_split("test"), 30)
    labels = [classifier.classify(r.path).label for r in recordings]
    assert labels.count("neutral") / len(labels) > 0.75


def test_silero_rejects_non_speech_and_accepts_speech(corpora_directory):
    def compute_detection_rate(paths):
        detections = []
        for path in paths:
            windows = extract_speech_windows([read_audio(path)], 2, "silero")
            detections.append(next(windows, None) is not None)
        return np.mean(detections)

    non_speech = sorted(corpora_directory.glob("esc10/*/*"))
    clinical = sorted(corpora_directory.glob("svd/audio/*"))
    crema_d_paths = sorted(corpora_directory.glob("crema-d/AudioWAV/*"))
    high_intensity_paths = [
        path for path in crema_d_paths if "_HI." in path.name
    ]
    assert compute_detection_rate(non_speech) < 0.06
    assert compute_detection_rate(clinical[::2]) > 0.99
    assert compute_detection_rate(crema_d_paths[::13]) > 0.99
    assert compute_detection_rate(high_intensity_paths[::2]) > 0.95


def test_whisper_loads_from_cache_offline(classifier, held_out_clips):
    path = held_out_clips[0].path
    expected_label = classifier.classify(path).label
    process = subprocess.run(
        [sys.executable, "-m", "speechbrain_privacy", "classify", path],
        env=os.environ | {"HF_HUB_OFFLINE": "1"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert process.stdout.split("\t")[1] == expected_label


def test_transcript_and_channel_select_the_same_speaker(
    classifier, corpora_directory, tmp_path
):
    def read_clip(pattern):
        paths = sorted((corpora_directory / "crema-d/AudioWAV").glob(pattern))
        return np.concatenate([read_audio(path) for path in paths])[: 6 * 16000]

    interviewer_audio = read_clip("1005_*_ANG_*")
    patient = read_clip("1010_*_SAD_*")
    mono_path = tmp_path / "mono.flac"
    stereo_path = tmp_path / "stereo.flac"
    transcript = tmp_path / "mono.txt"
    soundfile.write(
        mono_path, np.concatenate([interviewer_audio, patient]), 16000
    )
    soundfile.write(
        stereo_path, np.column_stack([interviewer_audio, patient]), 16000
    )
    transcript.write_text("0\t6\tDoctor\n6\t12\tPatient\n")
    for channel, speaker in enumerate(["Doctor", "Patient"], start=1):
        result = classifier.classify(mono_path, transcript, speaker)
        assert result == classifier.classify(stereo_path, channel=channel)
        assert (result.label == "anger") == (speaker == "Doctor")


def test_protection_prevents_transcription(clear_method, librispeech):
    short_recordings = [
        recording
        for recording in librispeech.get_split("test")
        if 8 <= len(recording.sentence.split()) <= 14
    ]
    recordings = short_recordings[::40][:3]
    transcriber = Transcriber("openai/whisper-base")
    taac_method = TAACMethod(clear_method, 10)
    assert (
        transcriber.compute_wer(clear_method.protect_audio, recordings) < 0.25
    )
    assert transcriber.compute_wer(taac_method.protect_audio, recordings) > 0.9
