"""Tests for ``read_selection``. The participant speaks from 6 s to 12 s."""

import json
from datetime import time

import pytest
from support.files import write_workbook

from speechbrain_privacy.pipelines.segment_options import SegmentOptions
from speechbrain_privacy.tables.transcripts.loading import read_selection
from speechbrain_privacy.utils.errors import CorpusError

EXPECTED = ((6, 12),)
CHAT = (
    "@UTF8\n@Begin\n@Participants:\t{}\n*INV:\thow are you ? \x150_6000\x15\n"
    "*PAR:\t0 [=! nods] . \x151000_2000\x15\n"
    "*PAR:\tnot \x156000_7000\x15\n\tgood . \x157000_12000\x15\n"
    "%com:\tquietly\n@End\n"
)


def format_csv(header, first_cell="Doctor", second_cell="Participant"):
    return f"{header}\n0,6,{first_cell}\n6,12,{second_cell}\n"


def format_rttm(*turns):
    """Return 6 s turns, each given as (recording, start, speaker)."""
    line = "SPEAKER {} 1 {} 6.000 <NA> <NA> {} <NA> <NA>\n"
    return "".join(line.format(*turn) for turn in turns)


def format_srt(*texts, decimal_mark=","):
    """Return one cue per text, of equal lengths that total 12 s."""
    seconds = 12 // len(texts)
    return "".join(
        f"{index + 1}\n00:00:{index * seconds:02}{decimal_mark}000 --> "
        f"00:00:{(index + 1) * seconds:02}{decimal_mark}000\n{text}\n\n"
        for index, text in enumerate(texts)
    )


def format_vtt(*texts):
    return "WEBVTT\n\n" + format_srt(*texts, decimal_mark=".")


def format_whisperx(words=()):
    segments = [
        {"start": 0, "end": 6, "text": "So?", "speaker": "SPEAKER_00"},
        {"start": 6, "end": 12, "speaker": "SPEAKER_01", "words": words},
    ]
    return json.dumps({"segments": segments, "language": "en"})


@pytest.mark.parametrize(
    "name, text, speaker",
    [
        ("t.csv", format_csv("start,end,speaker_id"), None),
        ("t.csv", format_csv("Start (s),End (s),Speaker Name"), None),
        ("t.csv", format_csv("start,end,Sprecher"), None),
        ("t.csv", format_csv("start,end,value"), None),
        ("t.csv", format_csv("start,end,cluster", 0, 1), "1"),
        ("t.csv", format_csv("start,end,text", "Dr: Hi", "Zoë: Hm"),
         "ZOE\u0308"),
        ("t.csv", format_csv("start,stop_time,speaker", "Participant", "B"),
         "b"),
        ("t.csv", "start,end,speaker_id,role\n0,6,1,Dr\n6,12,2,Ann", "Ann"),
        ("t.csv", ",start,end,text\n0,6,9,Yes\n1,9,12,No", None),
        ("t.csv", "onset,duration,who\n0,6,A\n6,6,B", "B"),
        ("t.tsv", "start_ms\tend_ms\n6000\t12000", None),
        ("t.csv", "index,start,end,score\n1,6,12,0.93", None),
        ("t.rttm", format_rttm(("x", 0, "SPEAKER_00"), ("x", 6, "SPEAKER_01")),
         "SPEAKER_01"),
        ("t.RTTM", format_rttm(("b", 0, "SPEAKER_01"), ("a", 6, "SPEAKER_01")),
         "speaker_01"),
        ("t.vtt", format_vtt("Doctor: Well?", "Patient: At 9:30."), "Patient"),
        ("t.vtt", format_vtt("<v Dr Lee>Well?</v>", "<v Ann B>No.</v>"),
         "Ann B"),
        ("t.srt", format_srt("[S_0]: So?", "[S_1]: Well\nit is: no"), "S_1"),
        ("t.txt", "0.0\t6.0\tDoctor\n6.0\t12.0\tPatient\n\\\t10\t99\n",
         "Patient"),
        ("t.txt", "6,000000\t12,000000\t\n", None),
    ],
)  # fmt: skip
def test_read_selection_parses_windows_file_without_warning(
    parse_transcript, caplog, name, text, speaker
):
    segments = parse_transcript(name, text, speaker, "utf-8-sig", "\r\n")
    assert segments == EXPECTED
    assert "excluded" not in caplog.text


@pytest.mark.parametrize(
    "name, text, speaker",
    [
        ("t.txt", "Begin Time - msec\tEnd Time - msec\tLee\tAnn\n"
         "0\t6000\tSo?\t\n6000\t12000\t\tNo.", "Ann"),
        ("t.csv", "start,end,Doctor,Participant\n0,6,So?,\n6,12,,No.", None),
        ("t.csv", "start,end,text\n0,6,Dr: So?\n6,7,Ann: No\n7,12,no", "Ann"),
        ("t.csv", "start,end\n00:00:06:00,00:00:12:00", None),
        ("t.csv", "start,end\n0 days 00:00:06,0 days 00:00:12.000", None),
        ("t.rttm",
         format_rttm(("visit 1", 0, "Speaker 1"), ("visit 1", 6, "Speaker 2")),
         "Speaker 2"),
        ("t.srt", format_srt("Dr: How", "so?", "Ann: Not", "well."), "Ann"),
        ("t.srt", format_srt("Dr: A", "b", "Ann: C", "(laughs) d"), "Ann"),
        ("t.srt", format_srt("Dr: So?", "Ann: I told my doctor: no"), "Ann"),
        ("t.srt", format_srt("(speaker 0) A", "(speaker 1) B"), "speaker 1"),
        ("t.srt", format_srt("Doctor - So?", "Participant - No."), None),
        ("t.srt", format_srt("Doctor\nSo?", "Participant\nNo."), None),
        ("t.cha", CHAT.format("PAR Participant, INV Investigator"), None),
        ("t.cha", CHAT.format("PAR Ann Adult, INV Adult"), "ann"),
        ("t.cha", CHAT.format("PAR Participant, INV Participant"), "PAR"),
        ("t.json", format_whisperx([{"word": "3"}]), "SPEAKER_01"),
    ],
)  # fmt: skip
def test_read_selection_selects_participant(
    parse_transcript, name, text, speaker
):
    assert parse_transcript(name, text, speaker) == EXPECTED


@pytest.mark.parametrize(
    "header, matching_id, other_id",
    [
        ("file", "a.wav", "b.wav"),
        ("Recording ID", "A", "b"),
        ("path", "C:\\site\\a.wav", "C:\\other\\a.wav"),
        ("source", "a.wav", "b.wav"),
        ("participant_id", "a", "b"),
    ],
)
def test_read_selection_filters_rows_by_recording(
    parse_transcript, header, matching_id, other_id
):
    text = (
        f"{header},start,end,speaker\n{matching_id},0,6,Doctor\n"
        f"{matching_id},6,12,Participant\n{other_id},0,5,Participant"
    )
    assert parse_transcript("t.csv", text) == EXPECTED


def test_read_selection_parses_workbook_clock_times(audio_path):
    rows = [["Start", "End"], [time(0, 0, 6), time(0, 0, 12)]]
    path = write_workbook(audio_path.with_suffix(".xlsx"), rows)
    assert read_selection(path, audio_path).segments == EXPECTED


@pytest.mark.parametrize(
    "name, text, speaker, message",
    [
        ("t.csv", "start,end,speaker\n0,6,Doctor", None, "no speaker is named"),
        ("t.csv", format_csv("start,end,Sprecher", "A", "B"), None,
         "'Sprecher' may"),
        ("t.csv", format_csv("start,end,cluster", 0, 1), None, "'cluster' may"),
        ("t.csv", format_csv("start,end,text", "A: So", "B: No"), None,
         "'A' has 6"),
        ("t.csv", "start,end,speaker,to\n0,6,Dr,Participant", None, "'Dr' has"),
        ("t.csv", "start,end,of,by\n0,6,P1,Dr\n6,9,P1,Ann", "P1", "'of' may"),
        ("t.csv", ",start,end\nDr,0,6\nAnn,6,12", None, "'column 1' may"),
        ("t.csv", format_csv("start,end,notes", "Doctor", "Patient"), None,
         "may contain speaker names"),
        ("t.csv", format_csv("start,end,text", "Dr: So", "No"), None,
         "'Dr' has"),
        ("t.csv", "start,stop_time,speaker\n6,12000,Participant", None,
         "in sec"),
        ("t.csv", "start,end\n0,6", "Ann", "no speaker is named 'Ann'"),
        ("t.csv", "start,end\n6,12000", None, "line 2.*12000; times are in"),
        ("t.csv", "start_ms,end\n6000,12", None, "different units"),
        ("t.rttm", format_rttm(("x", 0, "SPEAKER_00")), None,
         "'SPEAKER_00' has 6 s"),
        ("t.rttm", format_rttm(("x", 0, "SPEAKER_00"), ("y", 6, "SPEAKER_01")),
         "s", "none is"),
        ("t.vtt", "Plain text", None, "t.vtt: not VTT"),
        ("t.vtt", format_vtt("A: x", "B: y").replace("06.000\nA", "6\nA"), "B",
         "t.vtt"),
        ("t.TextGrid", "Plain text", None, "not a Praat TextGrid"),
    ],
)  # fmt: skip
def test_read_selection_rejects_ambiguous_windows_file(
    parse_transcript, name, text, speaker, message
):
    with pytest.raises(CorpusError, match=message):
        parse_transcript(name, text, speaker, "utf-8-sig", "\r\n")


@pytest.mark.parametrize(
    "name, text, message",
    [
        ("t.csv", "file,start,end\nb.wav,0,6\nc.wav,6,9", "none is named a"),
        ("t.csv", "session,start,end\n1,0,6\n2,6,9", "lists 2 recordings"),
        ("t.csv", "file,start,end\nx/a.wav,0,6\ny/a.wav,6,9", "both match"),
        ("t.csv", "file,start,end\na.wav,0,6\n,6,9", "line 3: .* is empty"),
        ("t.csv", "code,start,end,who\na,0,6,A\na,6,9,B\nb,0,6,B", "'code'"),
        ("t.csv", "start,end,Lee,Ann\n0,6,So?,\n6,12,,No.", "'Lee' has 6 s"),
        ("t.csv", "start,end\n00:00:00:06,00:00:00:12", "with frames"),
        ("t.csv", "start,end\n00:00:06;12,00:00:09;00", "with frames"),
        ("t.csv", "start,end\n-0:01,6", "number, got '-0:01'"),
        ("t.csv", "start,end\n6,1_2", "number, got '1_2'"),
        ("t.csv", "start,end\n6,0:75", "number, got '0:75'"),
        ("t.csv", "start,end\n3,2", "line 2: invalid segment"),
        ("t.csv", "start,end\n1000,2000", "times are in seconds"),
        ("t.csv", "start,end\n1,soon", "line 2: end must be a number"),
        ("t.csv", 'start,end\n"1,500","2,500"', "decimals or thousands"),
        ("t.csv", "start;end\n1,500;2.5", "decimals or thousands"),
        ("t.csv", "start,end,speaker\n1,2,A\n3,4,B", "select the participant"),
        ("t.csv", 'start,end,text\n1,2,"so\n3,4,yes\n', "never closed"),
        ("t.csv", "start,end,speaker\n1,2,Ellie", "no speaker is named"),
        ("t.csv", "start,end\n2,2", "contains no speech"),
        ("t.rttm", "SPEAKER a 1 0.0", "line 1: not an RTTM line"),
        ("t.cha", CHAT.format("PAR Participant, INV Participant"), "'PAR' has"),
        ("t.cha", "*PAR:\thello .", "time bullet"),
        ("t.json", format_whisperx(), "'SPEAKER_01' has 6 s"),
        ("t.json", '{"segments": [{"start": 0}]}', "segments.0.end"),
        ("t.eaf", "Plain text", "t.eaf: not an ELAN document"),
        ("t.docx", "Plain text", r"unsupported .* \.rttm"),
    ],
)
def test_read_selection_rejects_invalid_transcript(
    parse_transcript, name, text, message
):
    with pytest.raises(CorpusError, match=message):
        parse_transcript(name, text)


@pytest.mark.parametrize(
    "name, expected", [("Particpant", "'Particpant'"), ("", "no name")]
)
@pytest.mark.parametrize("header", ["start,end", "start_time,stop_time"])
def test_read_selection_warns_about_confusable_speaker(
    parse_transcript, caplog, header, name, expected
):
    text = f"{header},speaker\n6,7,Participant\n7,12,{name}"
    assert parse_transcript("t.csv", text) == ((6, 7),)
    assert f"excluded speakers: {expected} has 5 s" in caplog.text


@pytest.mark.parametrize(
    "cue",
    [
        "Ann: Yes.\nLee: Go on.",
        "Ann: Yes. Lee: Go on.",
        "Ann: Yes Doctor: go on",
        "- Ann: Yes.\n- Go on.",
        "Lee: Well? Ann: Yes.",
    ],
)
def test_read_selection_excludes_multi_speaker_cue(
    parse_transcript, caplog, cue
):
    text = format_srt(cue, "Ann: No.")
    assert parse_transcript("t.srt", text, "Ann") == EXPECTED
    assert "excluded speakers" in caplog.text


def test_read_selection_excludes_cue_with_two_known_speakers(parse_transcript):
    text = format_srt("Ann: Yes.\nDr: Go on.", "Ann: No.")
    text += "3\n00:00:00,000 --> 00:00:01,000\nDr: Hello.\n"
    assert (
        parse_transcript("t.srt", text, "Ann", "utf-8-sig", "\r\n") == EXPECTED
    )


@pytest.mark.parametrize(
    "cues",
    [
        ["[Ann]: A", "[Ann]: B", "[Ann]: C", "no speaker assigned"],
        ["Ann: A", "b", "c", ">> Go on."],
    ],
)
def test_read_selection_excludes_unnamed_new_turn(
    parse_transcript, caplog, cues
):
    assert parse_transcript("t.srt", format_srt(*cues), "Ann") == ((0, 9),)
    assert "no name has 3 s" in caplog.text


def test_read_selection_warns_about_untimed_chat(parse_transcript, caplog):
    text = CHAT.format("PAR Participant").replace("%com:", "*PAR:")
    assert parse_transcript("t.cha", text) == EXPECTED
    assert "excluded 1 participant utterances with no time" in caplog.text


def test_directory_lookup_prefers_transcripts_with_speaker(audio_path):
    def select_segments(speaker="SPEAKER_01"):
        options = SegmentOptions(audio_path.parent, speaker)
        return options.resolve_selection(audio_path)[0]

    for suffix, text in {
        ".srt": format_srt("[SPEAKER_00]: So?", "[SPEAKER_01]: No."),
        ".tsv": "start\tend\ttext\n0\t6000\tSo?\n6000\t12000\tNo.",
        ".txt": "[SPEAKER_00]: So?\n[SPEAKER_01]: No.",
        ".json": '{"SamplingFrequency": 8000}',
    }.items():
        audio_path.with_suffix(suffix).write_text(text)
    assert select_segments() == EXPECTED
    with pytest.raises(CorpusError, match="'SPEAKER_01' has 6 s"):
        select_segments(None)
    interruption = {"start": 8, "end": 9, "speaker": "SPEAKER_00"}
    audio_path.with_suffix(".json").write_text(format_whisperx([interruption]))
    assert select_segments() == ((6, 8), (9, 12))
    audio_path.with_suffix(".rttm").write_text(
        format_rttm(("a", 0, "SPEAKER_01"))
    )
    with pytest.raises(CorpusError, match="a.rttm, which select different"):
        select_segments()
