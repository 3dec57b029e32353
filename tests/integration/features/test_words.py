"""Transcription, and training with ``words``."""

import re
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from support.runners import WIDE_CODE_FNE, read_results, train_workspace

import speechbrain_privacy as privacy
from speechbrain_privacy import inference
from speechbrain_privacy.audio import read_audio
from speechbrain_privacy.audio.segments import Cue
from speechbrain_privacy.corpora.librispeech import load_librispeech
from speechbrain_privacy.features import words
from speechbrain_privacy.formats.audio_source import open_audio

TINY = "openai/whisper-tiny"
TEXTS = {
    "sleep": ["i lie awake all night", "Ich kann nachts nicht schlafen"],
    "money": ["my bank account is empty", "Non ho più soldi in banca"],
}


@pytest.fixture(scope="module")
def two_sentences(corpora_directory, tmp_path_factory):
    """A file with one reader at 1 s, and another across the 30 s boundary."""
    corpus = load_librispeech(corpora_directory / "librispeech")
    first, *_, last = (
        r for r in corpus.get_split("test") if 10 < len(r.sentence.split()) < 15
    )
    samples = np.zeros(40 * 16000, np.float32)
    for second, recording in (1, first), (28, last):
        audio = read_audio(recording.path)
        samples[second * 16000 :][: len(audio)] = audio
    path = tmp_path_factory.mktemp("speech") / "two.wav"
    soundfile.write(path, samples, 16000)
    return path, split_words(first.sentence), split_words(last.sentence)


def split_words(text):
    return {word for word in re.findall(r"\w+", text.lower()) if len(word) > 3}


def test_transcribe_gives_words_in_recording_time(two_sentences):
    path, first, last = two_sentences
    cues = privacy.transcribe(path, TINY)
    assert all(0.5 < cue.start <= cue.end < 40 for cue in cues)
    for expected, is_late in (first, False), (last, True):
        text = "".join(c.text for c in cues if (c.end > 20) == is_late)
        assert len(split_words(text) & expected) > 0.4 * len(expected)
    with pytest.raises(privacy.PrivacyError, match="language must be"):
        privacy.transcribe(path, TINY, "english")


def test_only_uncovered_participant_speech_is_transcribed(two_sentences):
    path, first, last = two_sentences
    source = replace(open_audio(path, ((27, 40),)), cues=())
    cues = words.complete_transcript(source, {"transcriber": TINY})
    actual = split_words(" ".join(cue.text for cue in cues))
    assert actual & last and not actual & (first - last)

    source = replace(open_audio(path, ((27, 40),)), cues=cues)
    assert words.complete_transcript(source, {"transcriber": "absent"}) == cues


@pytest.mark.usefixtures("disable_plots")
def test_words_predict_label_and_are_removed_by_unlearn(
    corpus, tmp_path, key_path
):
    recordings = []
    for index, r in enumerate(corpus.recordings[::5]):
        label = list(TEXTS)[index % 2]
        text = TEXTS[label][r.split == "test"]  # Test in other languages.
        cues = (Cue(0.0, 1.5, f"{text}. marker{r.speaker}"),)
        recordings.append(
            replace(r, target=label, segments=((0.0, 1.5),), cues=cues)
        )
    workspace = tmp_path / "run"
    train_workspace(
        replace(corpus, recordings=recordings), workspace, words=True
    )
    results = read_results(workspace)
    assert results["words"]["accuracy"] == results["clear"]["accuracy"] == 1
    assert results["voice"]["accuracy"] < 0.9
    assert "<td>Both" in (workspace / "report.html").read_text()

    def find_text(text):
        files = filter(lambda path: path.is_file(), workspace.rglob("*"))
        return {p.name[-11:] for p in files if text.encode() in p.read_bytes()}

    speaker = next(r.speaker for r in recordings if r.split == "train")
    assert (
        find_text("marker") == find_text(f"marker{speaker}") == {"-words.json"}
    )
    assert privacy.unlearn(workspace, speaker, verify=True).verified
    assert not find_text(f"marker{speaker}")

    model, path = inference.load(workspace, force=True), recordings[0].path
    for label, (text, _) in TEXTS.items():
        transcript = tmp_path / f"{label}.csv"
        transcript.write_text(
            f"start,end,speaker,text\n0,1.5,Participant,{text}"
        )
        assert model.classify(path, transcript).label == label
        blind, answers = (
            tmp_path / f"{label}-blind",
            tmp_path / f"{label}-answers",
        )
        privacy.encrypt_blind(
            path, blind, key_path, workspace, segments=transcript
        )
        model.classify_blind(blind, answers)
        (row,) = privacy.reveal(answers, blind, key_path, force=True)
        assert row["label"] == label


def test_words_are_rejected_with_the_unbounded_code(corpus, tmp_path):
    with pytest.raises(SystemExit, match="words needs the tally"):
        train_workspace(corpus, tmp_path, "taac", words=True, fne=WIDE_CODE_FNE)
