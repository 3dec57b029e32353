"""Training on interviews, and unlearning from them."""

from dataclasses import replace

import pytest
from support.interviews import (
    ANSWERS,
    PARTICIPANTS,
    QUESTIONS,
    assert_selects_answers,
)
from support.runners import read_weights, train_workspace

from speechbrain_privacy import unlearn
from speechbrain_privacy.audio.segments import merge_segments
from speechbrain_privacy.corpora.custom import load_table
from speechbrain_privacy.tables.transcripts.loading import read_selection
from speechbrain_privacy.training.participants import select_participants
from speechbrain_privacy.workspace.directory import Workspace

pytestmark = pytest.mark.usefixtures("disable_plots")


@pytest.fixture(scope="module")
def study(interviews):
    return load_table(interviews.table)


def test_recurring_voice_is_removed_and_unlearning_stays_exact(study, tmp_path):
    workspace = train_workspace(study, tmp_path / "run")
    decisions = Workspace(workspace).record.participant_segments
    for name in PARTICIPANTS:
        (spans,) = decisions[name].values()
        assert_selects_answers(merge_segments(spans))

    assert unlearn(workspace, "p0", verify=True).verified
    assert "p0" not in Workspace(workspace).record.participant_segments
    assert len(list(workspace.glob("features/*/*-turns.json"))) == 3
    reference = train_workspace(
        study.exclude_speakers(["p0"]), tmp_path / "new"
    )
    assert read_weights(workspace) == read_weights(reference)
    train_workspace(study, workspace)  # Resuming rejects changed segments.


def test_recording_with_unknown_participant_has_no_features_and_can_withdraw(
    study, interviews, tmp_path, caplog
):
    first, *others = study.recordings
    others = [replace(r, segments=ANSWERS, is_attributed=True) for r in others]
    corpus = replace(study, recordings=[first, *others])
    workspace = train_workspace(corpus, tmp_path / "run")
    assert "p0.wav: has 2 voices" in caplog.text
    (example,) = Workspace(workspace).get_feature_store().read_examples("p0")
    assert not len(example.features)
    assert unlearn(workspace, "p0", verify=True).verified
    assert not list(workspace.glob("features/*/*-turns.json"))

    with pytest.raises(SystemExit, match="trained with other interviewer"):
        train_workspace(corpus, workspace, interviewer=str(interviews.sample))
    solved = train_workspace(
        corpus, tmp_path / "a", interviewer=str(interviews.sample)
    )
    copied = train_workspace(corpus, tmp_path / "b", segments_from=str(solved))
    assert (
        read_weights(solved) == read_weights(copied) != read_weights(workspace)
    )


def test_private_training_does_not_compare_speakers(study, tmp_path):
    with pytest.raises(SystemExit, match="unknown in 4 of 4.*--interviewer"):
        train_workspace(study, tmp_path / "run", "taac_dp", labels=["a", "b"])
    assert not list(tmp_path.rglob("*-turns.json"))


def test_e_daic_transcript_keeps_only_the_participant_rows(study, tmp_path):
    rows = sorted(
        [(*span, "question") for span in QUESTIONS]
        + [(*span, "answer") for span in ANSWERS]
    )
    transcript = tmp_path / "300_Transcript.csv"
    lines = [
        f"{start},{end},{text} at {start},0.9\n" for start, end, text in rows
    ]
    transcript.write_text(
        "Start_Time,End_Time,Text,Confidence\n" + "".join(lines)
    )
    recordings = [
        replace(r, **read_selection(transcript, r.path)._asdict())
        for r in study.recordings
    ]
    corpus = select_participants(replace(study, recordings=recordings))
    for recording in corpus.recordings:
        assert_selects_answers(recording.segments)
        assert {cue.text.split()[0] for cue in recording.cues} == {"answer"}
