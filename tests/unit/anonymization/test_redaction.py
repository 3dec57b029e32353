"""The redactor's passes, with a scripted transcriber."""

import numpy as np
import pytest
from support.anonymization import create_cues, install_transcriber

from speechbrain_privacy.anonymization import redaction, word_spans
from speechbrain_privacy.anonymization.redaction import Redactor, SourceFindings
from speechbrain_privacy.anonymization.sample_spool import SampleSpool
from speechbrain_privacy.anonymization.word_spans import Transcript
from speechbrain_privacy.audio.segments import Cue
from speechbrain_privacy.features import transcription
from speechbrain_privacy.formats.redactions import Redaction
from speechbrain_privacy.utils.errors import RedactionError

BLOCKS = [np.ones(10 * 16000, np.float32)]


def summarize_redactions(redactions):
    return [(r.text, r.category, r.pass_number) for r in sorted(redactions)]


def test_inspect_source_repeats_name_and_applies_list(monkeypatch):
    install_transcriber(monkeypatch, "my name is Sky so ask Sky's vet in sky")
    redactions, _ = Redactor(["vet"]).inspect_source(BLOCKS, "a.wav")
    assert summarize_redactions(redactions) == [
        ("Sky", "name", 1),
        ("Sky's", "name", 1),
        ("vet", "listed", 1),
    ]
    assert "Sky" not in repr(redactions)


def test_inspect_source_transcribes_omitted_speech_alone(monkeypatch):
    transcriber = install_transcriber(
        monkeypatch, "my name is", "_ _ _ _ sky", omissions=((1.0, 2.0),)
    )
    (found,) = Redactor().inspect_source(BLOCKS, "a.wav").redactions
    assert found.text == "sky" and transcriber.inputs[1].sum() == 16000


def test_inspect_source_keeps_speech_between_omissions(monkeypatch):
    transcripts = [
        Transcript([], ((1.0, 2.0), (5.0, 6.0))),
        Transcript([Cue(1.5, 5.5, " 1234")], ()),
    ]
    install_transcriber(monkeypatch)
    monkeypatch.setattr(
        redaction, "transcribe_english", lambda *_: transcripts.pop(0)
    )
    redactions, _ = Redactor().inspect_source(BLOCKS, "a.wav")
    assert redaction.get_spans(redactions) == ((1.3, 2.0), (5.0, 6.4))


def test_inspect_output_adds_missed_name_and_keeps_word_after_cue(monkeypatch):
    script = "my name is Sky good day " + "_ " * 20 + "ask Dr. Who"
    transcriber = install_transcriber(monkeypatch, script)
    earlier = SourceFindings([Redaction(0.9, 1.25, "name", "Sky")])
    redactions = Redactor().inspect_output(BLOCKS, earlier, "a.wav")
    expected = [("Sky", "name", 1), ("Who", "name", 2)]
    assert summarize_redactions(redactions) == expected
    entire_output, context = transcriber.inputs
    assert entire_output[0] and not context[: 5 * 16000].any()


def test_inspect_output_ignores_name_where_source_has_function_word(
    monkeypatch,
):
    install_transcriber(
        monkeypatch, "and how _ _ _ _ _ mark", "Dr. Hao _ _ _ _ Dr. Marc"
    )
    redactor = Redactor()
    findings = redactor.inspect_source(BLOCKS, "a.wav")
    redactions = redactor.inspect_output(BLOCKS, findings, "a.wav")
    assert summarize_redactions(redactions) == [("Marc", "name", 2)]


def test_inspect_output_raises_if_every_pass_finds_words(monkeypatch):
    scripts = ["_ " * 6 * index + "Dr. Who" for index in range(5)]
    install_transcriber(monkeypatch, *scripts)
    with pytest.raises(RedactionError, match="a.wav: identifying") as error:
        Redactor().inspect_output(BLOCKS, SourceFindings([]), "a.wav")
    assert "Who" not in str(error.value)


def test_silence_blocks_zeroes_spans_and_fades_outside():
    redactions = [Redaction(0, 0.5, "name", ""), Redaction(1, 2, "date", "")]
    blocks = np.split(np.ones(48000, np.float32), [20000])
    samples = np.concatenate(list(redaction.silence_blocks(blocks, redactions)))
    assert samples[:8000].max() == samples[16001:32000].max() == 0
    assert samples[8161:15840].min() == samples[32161:].min() == 1
    assert np.abs(np.diff(samples)).max() < 0.01


def test_padded_span_extends_further_into_pause():
    words = create_cues("a b c _ _ _ _ _ _ d")
    assert word_spans.get_padded_span(words, 1, 1) == (0.3, 0.85)
    assert word_spans.get_padded_span(words, 2, 2) == (0.6, 1.8)
    assert word_spans.get_padded_span(words, 3, 3) == (2.5, 3.9)


def test_find_omissions_ignores_long_number():
    words = [Cue(0, 5, " 715-139"), Cue(5, 9, " from")]
    ((start, end),) = word_spans.find_omissions(words, [(0, 9)])
    assert 5 < start < 5.5 and 8 < end < 9


@pytest.mark.parametrize(
    ("windows", "is_refused"),
    [
        ([("de", 1)], True),
        ([("en", 30), ("en", 30), ("de", 5)], True),
        ([("en", 30), ("de", 1)], False),
    ],
)
def test_transcribe_english_refuses_other_language(
    windows, is_refused, monkeypatch
):
    def detect_languages(stream):
        for code, seconds in windows:
            assert stream.choose_language({code: 1.0}, seconds * 16000) == "en"
        return []

    stream_class = transcription.TranscriptionStream
    monkeypatch.setattr(stream_class, "finish_stream", detect_languages)
    if is_refused:
        with pytest.raises(RedactionError, match="a.wav: .*'de'.*--no-redact"):
            word_spans.transcribe_english([], "a.wav", True)
    else:
        assert word_spans.transcribe_english([], "a.wav", True).words == []


def test_sample_spool_repeats_samples_beyond_memory_limit():
    samples = np.arange(3_000_001, dtype=np.float32)
    spool = SampleSpool(np.array_split(samples, 7))
    assert spool.sample_count == len(samples)
    for _ in range(2):
        assert np.array_equal(np.concatenate(list(spool)), samples)
