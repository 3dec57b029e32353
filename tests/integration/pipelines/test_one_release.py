"""With ``one_release``, a speaker's recordings share one payload."""

from collections import defaultdict
from pathlib import Path

import pytest
from support.files import list_files, read_chunks, read_directory
from support.pipeline_files import read_originals, write_speech
from support.runners import run_cli

from speechbrain_privacy import PrivacyError, reveal

PITCHES = {"a1": 330, "a2": 330, "a3": 80, "b1": 170, "b2": 170}
SPEAKER_GROUPS = [["a1", "a2", "a3"], ["b1", "b2"]]


@pytest.fixture(autouse=True)
def study_table(working_directory):
    for seed, (name, pitch) in enumerate(PITCHES.items()):
        write_speech(f"in/{name}.wav", 1.5, pitch, seed)
    rows = [f"in/{name}.wav,{name[0]}" for name in PITCHES]
    Path("study.csv").write_text("\n".join(["path,speaker", *rows]))


@pytest.fixture
def encrypt_study(taac_classifier, key_path):
    options = {"table": "study.csv", "one_release": True, "keep_names": True}
    return lambda source="in", output="out": taac_classifier.encrypt_folder(
        source, output, key_path, **options
    )


def group_by_payload(directory):
    """Return a list of file stems for each waveform in ``directory``."""
    stems_by_payload = defaultdict(list)
    for path in sorted(Path(directory).glob("*.wav")):
        stems_by_payload[read_chunks(path)[b"data"]].append(path.stem)
    return sorted(stems_by_payload.values())


def test_payload_is_per_speaker_and_answer_is_per_recording(
    taac_classifier, key_path
):
    command = ["encrypt", "in", "--one-release", "--key", key_path]
    command += ["--model", taac_classifier.source]
    assert run_cli(*command, "-o", "out", "--table", "study.csv") == 0
    assert sorted(map(len, group_by_payload("out"))) == [2, 3]
    taac_classifier.classify_folder("out", "answers.csv")
    rows = reveal("answers.csv", "out", key_path, table="study.csv")
    assert [row["label"] for row in rows] == [
        taac_classifier.classify(f"in/{name}.wav").label for name in PITCHES
    ]
    assert len({row["label"] for row in rows[:3]}) > 1
    assert len({row["processor_anger"] for row in rows[:3]}) == 1
    assert read_originals("out", key_path) == read_directory(Path("in"))
    # Without the table, all inputs form a new group and a second release.
    assert run_cli(*command, "-o", "all") == 1
    assert run_cli(*command, "-o", "all", "--overwrite") == 0
    assert len(group_by_payload("all")) == 1


@pytest.mark.parametrize("is_moved", [False, True])
def test_resume_reuses_group_payload(encrypt_study, is_moved):
    encrypt_study()
    directory = Path("out").rename("moved") if is_moved else Path("out")
    (directory / "a2.wav").unlink()
    assert len(encrypt_study(output=directory).done) == 1
    assert group_by_payload(directory) == SPEAKER_GROUPS


def test_reprotect_preserves_groups(encrypt_study, taac_classifier, key_path):
    encrypt_study()
    taac_classifier.reprotect_folder("out", "new", key_path, keep_names=True)
    assert group_by_payload("new") == SPEAKER_GROUPS


def test_reprotect_rejects_partial_group(
    encrypt_study, taac_classifier, key_path
):
    encrypt_study()
    with pytest.raises(PrivacyError, match="shares its release"):
        taac_classifier.reprotect("out/a1.wav", "single.wav", key_path)
    sources = ["out/a1.wav", "out/b1.wav", "out/b2.wav"]
    with pytest.raises(PrivacyError, match="(?s)1 failed.*shares its release"):
        taac_classifier.reprotect_folder(
            sources, "new", key_path, keep_names=True
        )
    assert group_by_payload("new") == [["b1", "b2"]]
    assert not Path("single.wav").exists()


def test_new_group_member_requires_overwrite(encrypt_study):
    new_recording = Path("in/a3.wav").rename("new.wav")
    table_text = Path("study.csv").read_text()
    Path("study.csv").write_text(table_text.replace("\nin/a3.wav,a", ""))
    encrypt_study()
    contents_before = read_directory(Path("out"))
    new_recording.rename("in/a3.wav")
    Path("study.csv").write_text(table_text)
    with pytest.raises(PrivacyError, match="(?s)3 failed.*--overwrite"):
        encrypt_study()
    assert read_directory(Path("out")) == contents_before


def test_invalid_recording_fails_only_its_group(encrypt_study):
    Path("in/a2.wav").write_bytes(b"")
    with pytest.raises(PrivacyError, match="a2.wav"):
        encrypt_study()
    assert list_files(Path("out")) == ["b1.wav", "b2.wav"]


def test_encrypt_requires_all_recordings_of_speaker(encrypt_study):
    with pytest.raises(PrivacyError, match=r"a3\.wav: belongs to speaker 'a'"):
        encrypt_study(["in/a1.wav", "in/a2.wav"])
    encrypt_study(["in/b1.wav", "in/b2.wav"])
    assert group_by_payload("out") == [["b1", "b2"]]
