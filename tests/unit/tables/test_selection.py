"""Tests for the segments and channel that a study table's row selects."""

import json

import pytest

from speechbrain_privacy.corpora.custom import load_table
from speechbrain_privacy.pipelines.segment_options import SegmentOptions
from speechbrain_privacy.utils.errors import CorpusError, PrivacyError


def resolve_row(table, audio="a.wav"):
    """Return the segments and channel that ``--table`` gives ``audio``."""
    return SegmentOptions(table=table).resolve_selection(audio)[:2]


@pytest.mark.parametrize(
    "header, cells",
    [
        ("offset,duration", "6,6"),
        ("start,duration", "6,6"),
        ("Start (s),End (s)", "0:06,0:12"),
        ("begin_ms,end_ms", "6000,12000"),
        ("start,end", "0 days 00:00:06,0 days 00:00:12"),
        ("start,end", "0 days 00:00:06,NaT"),
        ("transcript_path", "a.srt"),
        ("segments,start,channel,onset_age", "a.srt,NA,NA,30"),
    ],
)
def test_selection_parses_time_columns(write_table, header, cells):
    table = write_table(f"path,speaker,{header}\na.wav,1,{cells}")
    assert resolve_row(table) == (((6, 12),), None)


@pytest.mark.parametrize(
    "sample_range, expected",
    [
        ({"start": 48000}, ((6, 12),)),
        ({"start": 48000, "stop": 48000}, ((6, 12),)),
        ({"stop": 48000}, ((0, 6),)),
        ({"start": 0, "stop": 0}, None),
    ],
)
def test_selection_parses_speechbrain_wav_entry(
    write_table, sample_range, expected
):
    entries = {"u": {"wav": {"file": "a.wav", **sample_range}, "spk_id": 1}}
    table = write_table(json.dumps(entries), "t.json")
    assert resolve_row(table) == (expected, None)


@pytest.mark.parametrize(
    "text, message",
    [
        ("path,speaker,from,to\na.wav,1,6,12", "'from' contains a time"),
        ("path,speaker,speech_start\na.wav,1,0:06", "'speech_start' contains"),
        ("path,speaker,onset,duration\na.wav,1,6,6", "'onset' contains"),
        ("path,speaker,subtitles\na.wav,1,a.srt", "contains a transcript"),
        ("path,speaker,start,end\na.wav,1,6,", "line 2: start requires end"),
        (
            "path,speaker,start,end\na.wav,1,0,6\n,1,6,9",
            "line 3: path is missing",
        ),
        ("path,speaker\na.wav,1\n#REF!,2", "line 3: path is missing"),
        ("file,audio,speaker\na.wav,b.wav,1", "refer to different files"),
        ("record_id,audio\n1,a.wav", r"with the column speaker \(or [^)]*\)$"),
    ],
)
def test_selection_rejects_ambiguous_columns(write_table, text, message):
    with pytest.raises(CorpusError, match=message):
        resolve_row(write_table(text))


@pytest.mark.parametrize(
    "header, selection, blank, explicit_all",
    [
        ("segments", "a.srt", "", "all"),
        ("transcript", "a.srt", "NA", "all"),
        ("start,end", "6,12", ",", "0,"),
        ("channel", "2", "", "all"),
        ("segments,channel", "a.srt,2", ",all", "all,all"),
    ],
)
def test_selection_rejects_blank_cell_if_other_rows_have_segments(
    write_table, header, selection, blank, explicit_all
):
    text = f"path,speaker,label,split,{header}\na.wav,1,x,train,{selection}\n"
    table = write_table(f"{text}b.wav,2,y,train,{blank}")
    message = f"line 3: '{header.split(',')[0]}' selects no speech.*line 2"
    assert resolve_row(table) != (None, None)
    with pytest.raises(CorpusError, match=message):
        resolve_row(table, "b.wav")
    with pytest.raises(CorpusError, match=message):
        load_table(table)
    table = write_table(f"{text}b.wav,2,y,train,{explicit_all}")
    assert resolve_row(table, "b.wav") == (None, None)


def test_segment_options_reject_table_with_channel(write_table):
    table = write_table("path,speaker\na.wav,1")
    with pytest.raises(PrivacyError, match="omit those options"):
        SegmentOptions(channel=1, table=table).resolve_selection("a.wav")


def test_selection_ignores_untimed_transcript_column(write_table):
    write_table("0\t1\t1\n1\t2\t2\n", "a.txt")
    text = "path,speaker,label,split,transcript\na.wav,1,x,train,a.txt"
    assert load_table(write_table(text)).recordings[0].segments is None


def test_selection_does_not_match_speaker_id_to_diarizer_index(write_table):
    write_table("0\t1\t1\n1\t2\t2\n", "a.txt")
    text = "path,speaker,label,split,segments\na.wav,1,x,train,a.txt"
    with pytest.raises(CorpusError, match="no speaker is named"):
        load_table(write_table(text))


def test_find_files_reports_all_invalid_rows(write_table):
    write_table("", "empty.wav")
    write_table("not audio", "text.wav")
    names = ["missing1.wav", "empty.wav", "text.wav", "missing2.wav"]
    lines = ["path,speaker,label,split", "a.wav,1,x,train", "b.wav,2,y,test"]
    lines += [f"{name},1,x,train" for name in names]
    with pytest.raises(CorpusError, match="4 rows are invalid") as error_info:
        load_table(write_table("\n".join(lines)))
    for line_number, name in enumerate(names, start=4):
        error_info.match(f"line {line_number}: .*{name}")
