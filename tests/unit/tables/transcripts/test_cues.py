"""The text that ``read_selection`` keeps. Only the participant's may remain."""

import pytest

from speechbrain_privacy.tables.transcripts.loading import read_selection

SRT = (
    "1\n00:00:00,000 --> 00:00:06,000\n{}\n\n"
    "2\n00:00:06,000 --> 00:00:12,000\n{}\n"
)
DAIC = "start_time\tstop_time\tspeaker\tvalue\n0\t6\tEllie\twhy\n"
CHAT = (
    "@UTF8\n@Begin\n@Participants:\tPAR Participant, INV Investigator\n"
    "*INV:\twhy ? \x150_6000\x15\n"
    "*PAR:\t&-um I (.) sleep \x156000_12000\x15\n@End\n"
)


@pytest.fixture
def read_transcript(audio_path):
    def read_transcript(name, text):
        (path := audio_path.with_name(name)).write_text(text)
        return read_selection(path, audio_path)

    return read_transcript


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.srt", SRT.format("Doctor: why", "Participant: I sleep")),
        ("a.csv", DAIC + "6\t12\tParticipant\tI <laughter> xxx sleep"),
        ("a.txt", "0\t6\tDoctor: why\n6\t12\tParticipant: I sleep\n"),
        ("a.cha", CHAT),
    ],
)
def test_cues_have_only_the_participant_words(read_transcript, name, text):
    selection = read_transcript(name, text)
    assert [(c.start, c.end, c.text) for c in selection.cues] == [
        (6, 12, "I sleep")
    ]
    assert selection.is_attributed and "sleep" not in repr(selection)


def test_unnamed_text_is_dropped_with_a_channel(audio_path):
    (path := audio_path.with_name("a.srt")).write_text(SRT.format("why", "no"))
    assert read_selection(path, audio_path, channel=1).cues == ()


def test_speaker_label_is_not_text(read_transcript):
    assert not read_transcript(
        "a.txt", "0\t6\tDoctor\n6\t12\tParticipant\n"
    ).cues


def test_cues_follow_the_offset_of_a_daic_interview(read_transcript):
    text = DAIC + "6\t7\tParticipant\tyes"
    (cue,) = read_transcript("321_TRANSCRIPT.csv", text).cues
    assert cue.start == pytest.approx(9.8379, abs=1e-3)


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.srt", SRT.format("why", "I sleep"), False),
        ("a.csv", "Start_Time,End_Time,Text,Confidence\n0,6,why,0.9", False),
        ("a.tsv", "start\tend\ttext\n6\t12\tI sleep", False),
        ("a.csv", "start,end\n6,12", True),
    ],
)
def test_unnamed_recognizer_output_is_not_attributed(
    read_transcript, name, text, expected
):
    assert read_transcript(name, text).is_attributed == expected
