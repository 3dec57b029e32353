"""Property test: turns written in each transcript format are read back."""

import csv
import json

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from praatio import textgrid
from pympi import Eaf

from speechbrain_privacy.tables.sheets import write_sheet
from speechbrain_privacy.tables.transcripts.loading import read_selection

NAME = st.sampled_from(["Zoë", "Dr. Lee", "SPEAKER_01", "Speaker 2", "李"])


@pytest.fixture(scope="module")
def long_audio_path(tmp_path_factory):
    """A 70 s recording, so that clock times can have a minutes field."""
    path = tmp_path_factory.mktemp("round_trip") / "a.wav"
    soundfile.write(path, np.zeros(70 * 100), 100)
    return path


@st.composite
def draw_turns(draw):
    """Draw disjoint (start_ms, end_ms, speaker) turns."""
    names = draw(st.lists(NAME, min_size=1, max_size=5))
    size = 2 * len(names)
    times = sorted(
        draw(st.sets(st.integers(0, 70000), min_size=size, max_size=size))
    )
    return list(zip(times[::2], times[1::2], names, strict=True))


def format_clock(milliseconds):
    minutes, remainder = divmod(milliseconds, 60000)
    return f"00:{minutes:02}:{remainder / 1000:06.3f}"


def write_transcript(path, turns):
    seconds = [(start / 1000, end / 1000, name) for start, end, name in turns]
    timestamps = [
        (format_clock(start), format_clock(end), name)
        for start, end, name in turns
    ]
    names = dict.fromkeys(name for *_, name in turns)
    match path.suffix:
        case ".csv" | ".xlsx":
            write_sheet(path, [["start", "end", "speaker"], *timestamps], True)
        case ".tsv":
            with path.open("w", encoding="utf-8", newline="") as stream:
                header = ["start_ms", "end_ms", "speaker"]
                csv.writer(stream, "excel-tab").writerows([header, *turns])
        case ".TextGrid":
            grid = textgrid.Textgrid()
            for name in [*names, "notes"]:
                intervals = [
                    (start, end, "word")
                    for start, end, speaker in seconds
                    if speaker == name
                ]
                grid.addTier(textgrid.IntervalTier(name, intervals, 0, 70))
            grid.save(str(path), "long_textgrid", includeBlankSpaces=True)
        case ".eaf":
            document = Eaf()
            for name in names:
                document.add_tier(f"utt@{name}", part=name)
            for start, end, name in turns:
                document.add_annotation(f"utt@{name}", start, end, "word")
            document.to_file(path)
        case _:
            lines = format_lines(path.suffix, turns, seconds, timestamps)
            path.write_text("\n".join(lines), "utf-8")


def format_lines(suffix, turns, seconds, timestamps):
    match suffix:
        case ".txt":
            return [
                f"{start:f}\t{end:f}\t{name}" for start, end, name in seconds
            ]
        case ".rttm":
            return [
                f"SPEAKER a 1 {start} {end - start:.3f} <NA> <NA> {name} "
                "<NA> <NA>"
                for start, end, name in seconds
            ]
        case ".vtt":
            cues = (
                f"{start} --> {end}\n<v {name}>word\n"
                for start, end, name in timestamps
            )
            return ["WEBVTT\n", *cues]
        case ".srt":
            return [
                f"{number}\n{start} --> {end}\n".replace(".", ",")
                + f"{name}: word\n"
                for number, (start, end, name) in enumerate(timestamps, start=1)
            ]
        case ".cha":
            return [
                f"*{name}:\tword . \x15{start}_{end}\x15"
                for start, end, name in turns
            ]
        case ".json":
            keys = "start", "end", "speaker"
            segments = [dict(zip(keys, s, strict=True)) for s in seconds]
            return [json.dumps({"segments": segments})]


@pytest.mark.parametrize(
    "suffix", "csv tsv xlsx txt rttm vtt srt TextGrid eaf cha json".split()
)
@settings(max_examples=15)
@given(draw_turns())
def test_read_selection_round_trips_turns(long_audio_path, suffix, turns):
    path = long_audio_path.with_suffix(f".{suffix}")
    write_transcript(path, turns)
    speaker = turns[-1][2]
    segments = read_selection(path, long_audio_path, speaker).segments
    actual = [
        (round(start * 1000), round(end * 1000)) for start, end in segments
    ]
    assert actual == [
        (start, end) for start, end, name in turns if name == speaker
    ]
