"""Tests for the repair of DAIC-WOZ and E-DAIC transcripts."""

import numpy as np
import pytest
import soundfile

from speechbrain_privacy.utils.errors import CorpusError

TRANSCRIPT = """start_time\tstop_time\tspeaker\tvalue\r
1.0\t2.0\tParticipant\tis it on\r
2.5\t3.0\tEllie\t<sync>\r
4.0\t5.0\tEllie\thi_im_ellie (hi)\r
\r
4.5\t8.0\tParticipant\tfine <laughter>\r
7.0\t9.0\tParticipant\tscrubbed_entry\r
10.0\t11.0\tParticipant\t[synching]\r
12.0\t13.5\tParticipant\t\r
"""


@pytest.fixture
def audio_path(tmp_path):
    """A 500 s recording, which covers the times of the known errors."""
    soundfile.write(tmp_path / "a.wav", np.zeros(500 * 100), 100)
    return tmp_path / "a.wav"


@pytest.mark.parametrize(
    "interview_id, expected",
    [
        (318, [(314.319917, 474.319917)]),
        (321, [(283.8379167, 443.8379167)]),
        (341, [(286.1892, 446.1892)]),
        (362, [(296.8582, 456.8582)]),
        (373, [(280, 352), (431, 440)]),
        (444, [(280, 286), (387, 440)]),
        (451, [(280, 440)]),
    ],
)
def test_repair_corrects_known_errors(parse_transcript, interview_id, expected):
    text = 'start_time\tstop_time\tspeaker\tvalue\n1\t2\tEllie\t"so\n'
    text += "280\t440\tParticipant\tso"
    segments = parse_transcript(f"{interview_id}_TRANSCRIPT.csv", text)
    assert np.allclose(segments, expected)


@pytest.mark.parametrize(
    "text",
    [
        TRANSCRIPT.replace("\t", ";").replace(".", ","),
        TRANSCRIPT.replace("\t", ",").upper(),
        TRANSCRIPT.replace("Participant", "Participant:"),
        "Interview 300\n\n" + TRANSCRIPT + "\t\t\t\n",
        TRANSCRIPT.replace("\r\n", "\r").replace("_time", " Time"),
    ],
)
def test_repair_accepts_spreadsheet_export(parse_transcript, text):
    segments = parse_transcript(
        "300_TRANSCRIPT.csv", text, encoding="utf-8-sig"
    )
    assert segments == ((4.5, 7.0), (12.0, 13.5))


def test_repair_does_not_apply_to_other_tables(parse_transcript):
    text = "Start;End\n1:02,5;1:04\n1;2"
    assert parse_transcript("a.csv", text) == ((1, 2), (62.5, 64))
    text = "start,end,speaker,confidence\n0,9,Doctor,1\n12,20,Participant,1"
    assert parse_transcript("318_transcript.csv", text) == ((12, 20),)
    text = "start,end,confidence\n80,5000,1\n6000,9000,1"
    with pytest.raises(CorpusError, match="are in seconds"):
        parse_transcript("a.csv", text)
