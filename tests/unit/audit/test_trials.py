"""The assembly of trial samples, and the speaker counts that describe them."""

from operator import attrgetter
from pathlib import Path

import pytest
from support.datasets import PITCHES, SENTENCES

from speechbrain_privacy.audit import trials
from speechbrain_privacy.bundles.audit_scope import describe_audit_scope
from speechbrain_privacy.corpora.recordings import Recording


@pytest.mark.parametrize("sort_field", ["sentence", "target"])
@pytest.mark.parametrize(
    "sampler",
    [trials.sample_clips, trials.sample_short_files, trials.sample_long_files],
)
def test_trials_compare_different_sentences_within_one_sex(sampler, sort_field):
    recordings = [
        Recording(
            id=f"{speaker}_{sentence}_{emotion}",
            path=Path("unused.wav"),
            speaker=str(speaker),
            target=emotion,
            split="train" if speaker % 5 else "test",
            sex="fm"[speaker % 2],
            sentence=sentence,
        )
        for speaker in range(1001, 1016)
        for sentence in SENTENCES
        for emotion in PITCHES
    ]
    recordings.sort(key=attrgetter(sort_field))
    durations = dict.fromkeys(recordings, 40.0)
    samples = trials.assemble_samples(recordings, durations, sampler)
    side_sentences = (set(), set())
    for sample in samples:
        side_sentences[sample.side].update(r.sentence for r in sample.files[0])
    assert all(side_sentences) and not set.intersection(*side_sentences)
    assert trials.group_test_speakers(samples) == [{"1005", "1015"}]


def test_scope_reports_partly_unknown_sex_and_single_recordings():
    recordings = [
        Recording(str(index), Path("unused.wav"), str(index), "", "test", sex)
        for index, sex in enumerate(["f", "f", "f", "m", "", ""])
    ]
    durations = dict.fromkeys(recordings, 8.0)
    chunks = trials.chunk_single_recordings(recordings, durations)
    durations = dict.fromkeys(chunks, 4.0)
    samples = trials.assemble_samples(chunks, durations, trials.sample_clips)
    counts = trials.count_attacked_speakers([samples], chunks)
    warning, text = describe_audit_scope(
        {
            "training_speakers_checked": False,
            "trials": {"study": {"speakers": 6, **counts}},
        }
    )
    assert "could not check" in warning
    assert "5 of 6 speakers" in text and "Sex is unknown for 2 of them" in text
    assert "For all of them, trials compare pieces" in text
