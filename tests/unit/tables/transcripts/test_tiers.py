"""Tests for Praat and ELAN files. The participant speaks from 6 s to 12 s."""

import pytest
from praatio import textgrid
from pympi import Eaf

from speechbrain_privacy.tables.transcripts.loading import read_selection
from speechbrain_privacy.utils.errors import CorpusError

EXPECTED = ((6, 12),)
TEXTGRID_FORMATS = ["long_textgrid", "short_textgrid"]


def write_textgrid(path, tiers, file_format):
    """Write ``tiers``, a mapping from name to intervals; return the text."""
    grid = textgrid.Textgrid()
    for name, intervals in tiers.items():
        grid.addTier(textgrid.IntervalTier(name, intervals, 0, 12))
    grid.save(str(path), file_format, includeBlankSpaces=True)
    return path.read_text("utf-8")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("file_format", TEXTGRID_FORMATS)
@pytest.mark.parametrize(
    "tiers",
    [
        {"Doctor": [(0, 6, "Well?")], "Zoë": [(6, 12, "No.")]},
        {
            "Doctor": [(0, 6, "So")],
            "Zoë": [(0, 6, "silent"), (6, 12, "sounding")],
        },
        {"turns": [(0, 6, "Doctor: So?"), (6, 12, "Zoë: No.")]},
        {"who": [(0, 6, "Doctor"), (6, 12, "Zoë")], "words": [(0, 1, "Well")]},
    ],
)
def test_read_textgrid_finds_speaker_in_tier_or_label(
    audio_path, tiers, file_format, encoding
):
    path = audio_path.with_suffix(".TextGrid")
    path.write_text(write_textgrid(path, tiers, file_format), encoding)
    assert read_selection(path, audio_path, "Zoë").segments == EXPECTED
    with pytest.raises(CorpusError, match="no speaker is named"):
        read_selection(path, audio_path)


@pytest.mark.parametrize("encoding", ["latin-1", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("file_format", TEXTGRID_FORMATS)
def test_read_textgrid_accepts_exponents_and_duplicate_tiers(
    audio_path, file_format, encoding
):
    path = audio_path.with_suffix(".TextGrid")
    notes = [(5e-05, 6, "x")]
    tiers = {"notes1": notes, "notes2": notes, "Zoë": [(6, 12, "Sí")]}
    text = write_textgrid(path, tiers, file_format)
    text = text.replace("notes2", "notes1").rstrip()
    assert "5e-05" in text
    path.write_text(text, encoding, newline="\r")
    assert read_selection(path, audio_path, "Zoë").segments == EXPECTED


def test_read_elan_applies_participant_and_media_offset(audio_path):
    path = audio_path.with_suffix(".eaf")
    document = Eaf()
    document.add_linked_file("file:///x/a.wav", time_origin=1000)
    document.add_linked_file("file:///x/camera.mpg", time_origin=3000)
    for tier, participant, parent, start, end in [
        ("utt@Lee", "Lee", None, 0, 5000),
        ("utt@Ann", "Ann", None, 5000, 11000),
        ("words@Ann", "Ann", "utt@Ann", 5000, 6000),
    ]:
        document.add_tier(tier, parent=parent, part=participant)
        document.add_annotation(tier, start, end)
    document.to_file(path)
    assert read_selection(path, audio_path, "Ann").segments == EXPECTED
    document.add_tier("gesture@Ann", part="Ann")
    document.add_annotation("gesture@Ann", 0, 1000, "nod")
    document.to_file(path)
    assert read_selection(path, audio_path, "utt@Ann").segments == EXPECTED
    with pytest.raises(CorpusError, match="'utt@Ann', 'gesture@Ann'"):
        read_selection(path, audio_path, "Ann")
