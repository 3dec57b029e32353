"""The choice of the participant among voices that are basis vectors."""

import numpy as np
import pytest

from speechbrain_privacy.audio.segments import (
    Cue,
    Selection,
    restrict_selection,
)
from speechbrain_privacy.diarization.diarizer import Diarization
from speechbrain_privacy.diarization.participant import ParticipantFinder
from speechbrain_privacy.utils.errors import ParticipantError


def create_diarization(*voices):
    turns = [((5.0 * i, 5.0 * i + 4),) for i in range(len(voices))]
    return Diarization(turns, np.eye(9)[list(voices)])


def create_finder(*sample_voices):
    finder = ParticipantFinder(["sample.wav"] * len(sample_voices))
    finder.interviewer_embeddings = np.eye(9)[list(sample_voices)]
    return finder


@pytest.mark.parametrize(
    ("samples", "voices", "expected"),
    [
        ([0], [0, 1], 1),
        ([0], [1, 0], 0),
        ([0], [1], None),
        ([0, 2], [0, 1, 2], 1),
    ],
)
def test_participant_is_the_voice_without_a_sample(samples, voices, expected):
    finder, diarization = create_finder(*samples), create_diarization(*voices)
    assert finder.identify_participant("a.wav", diarization) == expected


@pytest.mark.parametrize(
    ("samples", "voices"),
    [
        ([], [0, 1]),
        ([2], [0, 1]),
        ([0, 1], [0, 1]),
        ([0], [0]),
        ([0, 2], [0, 2]),
        ([0], [0, 1, 2]),
    ],
)
def test_ambiguous_participant_raises_with_hint(samples, voices):
    finder, diarization = create_finder(*samples), create_diarization(*voices)
    with pytest.raises(ParticipantError, match="a.wav: has .*--interviewer"):
        finder.identify_participant("a.wav", diarization)


def test_participant_is_the_voice_that_does_not_recur():
    others = [[create_diarization(2, 0)], [create_diarization(1)]]
    diarization = create_diarization(0, 1)
    assert create_finder().identify_participant("", diarization, others) == 1


@pytest.mark.parametrize("other_voices", [(2, 3), (1, 0), (0,)])
def test_recurrence_of_no_voice_or_both_is_ambiguous(other_voices):
    others = [[create_diarization(*other_voices)]]
    with pytest.raises(ParticipantError):
        create_finder().identify_participant(
            "", create_diarization(0, 1), others
        )


def test_cue_that_overlaps_the_interviewer_loses_its_text():
    cues = Cue(0, 3, "question"), Cue(3, 6, "mixed"), Cue(6.5, 9.5, "answer")
    selection = Selection(((0, 6), (6.5, 9.5)), cues=cues)
    segments = create_finder(0).select_participant(
        "", selection, create_diarization(0, 1)
    )
    assert segments == ((5, 6), (6.5, 9.5))
    assert restrict_selection(selection, segments).cues == cues[2:]
