"""A study table's row never matches another speaker's recording."""

import shutil
from pathlib import Path

import pytest
from support.pipeline_files import write_speech

from speechbrain_privacy import PrivacyError, protected_files, reveal


@pytest.fixture
def two_sites(working_directory, taac_classifier, key_path):
    """Protect site B. The table lists both files of A, and one of B."""
    for seed, name in enumerate(["A/rec/1", "A/rec/2", "B/rec/1", "B/rec/2"]):
        write_speech(f"study/site{name}.wav", 1, seed=seed)
    Path("study/study.csv").write_text(
        "path,speaker\nsiteA/rec/1.wav,a1\nsiteA/rec/2.wav,a2\n"
        "siteB/rec/1.wav,b1\n"
    )
    taac_classifier.encrypt_folder("study/siteB/rec", "out", key_path)
    taac_classifier.classify_folder("out", "answers.csv")


def get_speakers(key, table):
    rows = reveal("answers.csv", "out", key, table=table)
    return {row["path"]: row["speaker"] for row in rows if row["label"]}


@pytest.mark.parametrize("is_moved", [False, True])
@pytest.mark.parametrize("is_deleted", [False, True])
def test_reveal_leaves_unlisted_recording_unassigned(
    two_sites, key_path, is_moved, is_deleted
):
    study = Path("study").rename("archive") if is_moved else Path("study")
    for site in study.glob("site*") if is_deleted else ():
        shutil.rmtree(site)
    table = study / "study.csv"
    assert get_speakers(key_path, table) == {"1.wav": "b1", "2.wav": ""}
    assert protected_files("out", key_path, table, "a2") == []
    assert len(protected_files("out", key_path, table, "b1")) == 1


@pytest.mark.parametrize("prefix", ["rec/", ""])
@pytest.mark.parametrize(
    "deleted_names", [[], ["A/rec/2"], ["A/rec/2", "B/rec/2"]]
)
def test_reveal_rejects_table_in_directory_of_other_recordings(
    two_sites, key_path, prefix, deleted_names
):
    for name in deleted_names:
        Path(f"study/site{name}.wav").unlink()
    table = Path("study/siteA", "" if prefix else "rec", "a.csv")
    table.write_text(f"path,speaker\n{prefix}1.wav,a1\n{prefix}2.wav,a2\n")
    with pytest.raises(PrivacyError, match="none of its paths"):
        get_speakers(key_path, table)


def test_reveal_matches_renamed_directory_by_contents(two_sites, key_path):
    Path("study/siteB/rec").rename("study/audio")
    Path("study/b.csv").write_text("path,speaker\naudio/1.wav,x\naudio/2.wav,y")
    assert get_speakers(key_path, "study/b.csv") == {"1.wav": "x", "2.wav": "y"}


def test_reveal_matches_swapped_names_by_contents(two_sites, key_path):
    directory = Path("study/siteB/rec")
    (directory / "1.wav").rename(directory / "first.wav")
    (directory / "2.wav").rename(directory / "1.wav")
    (directory / "b.csv").write_text("path,speaker\nfirst.wav,x\n1.wav,y")
    speakers = get_speakers(key_path, directory / "b.csv")
    assert speakers == {"1.wav": "x", "2.wav": "y"}


def test_reveal_does_not_assign_duplicate_in_other_site(two_sites, key_path):
    shutil.copy("study/siteB/rec/2.wav", "study/siteA/rec/2.wav")
    assert get_speakers(key_path, "study/study.csv") == {
        "1.wav": "b1",
        "2.wav": "",
    }
