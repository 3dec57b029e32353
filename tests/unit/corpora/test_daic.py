"""Tests for loading DAIC-WOZ and E-DAIC from archives and directories."""

import io
import shutil
import tarfile
import zipfile

import numpy as np
import pytest
import soundfile
from support.files import list_files

from speechbrain_privacy.corpora.daic import load_daic
from speechbrain_privacy.utils.errors import CorpusError

DAIC_WOZ_TRANSCRIPT = """start_time\tstop_time\tspeaker\tvalue\r
1.0\t2.0\tParticipant\tis it on\r
2.5\t3.0\tEllie\t<sync>\r
4.0\t5.0\tEllie\thi_im_ellie (hi)\r
\r
4.5\t8.0\tParticipant\tfine <laughter>\r
7.0\t9.0\tParticipant\tscrubbed_entry\r
10.0\t11.0\tParticipant\t[synching]\r
12.0\t13.5\tParticipant\t\r
"""
E_DAIC_TRANSCRIPT = """Start_Time,End_Time,Text,Confidence
1.0,2.0,"well, yes",0.9
5.0,4.0,backwards,0.9
6.0,8.0,fine,0.9
495.0,510.0,past the end,0.9
600.0,601.0,out of range,0.9
1.0,499.0,the entire interview,0.9
"""


def encode_silence():
    """Return a WAV file of 500 s of silence."""
    buffer = io.BytesIO()
    soundfile.write(buffer, np.zeros(500 * 100, np.int16), 100, format="WAV")
    return buffer.getvalue()


def write_zip(directory, speaker):
    """Write a DAIC-WOZ interview, with the metadata files that macOS adds."""
    with zipfile.ZipFile(directory / f"{speaker}_P.zip", "w") as archive:
        archive.writestr(f"._{speaker}_TRANSCRIPT.csv", b"\0\5\x16\7\xff")
        archive.writestr(f"__MACOSX/{speaker}_TRANSCRIPT.csv", b"\xff")
        archive.writestr(f"{speaker}_AUDIO.wav", encode_silence())
        archive.writestr(f"{speaker}_TRANSCRIPT.csv", DAIC_WOZ_TRANSCRIPT)


def write_tar(path, members):
    with tarfile.open(path, "w:gz") as archive:
        for name, data in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))


@pytest.fixture
def woz_directory(tmp_path):
    """DAIC-WOZ as published, in which 440_P.zip is truncated."""
    directory = tmp_path / "woz"
    directory.mkdir()
    header = "Participant_ID,PHQ8_Binary,PHQ8_Score,Gender,PHQ8_Sleep\n"
    for stem, text in {
        "train_split_Depression_AVEC2017": header + "319,0,9,1,\n409,0,10,0,1",
        "dev_split_Depression_AVEC2017": header + "302,0,4,1,0\n440,1,19,0,3\n",
        "test_split_Depression_AVEC2017": "participant_ID,Gender\n300,1",
        "full_test_split": "Participant_ID,PHQ_Binary,PHQ_Score,Gender\n"
        "300,0,2,1\n301,,,1\n",
    }.items():
        (directory / f"{stem}.csv").write_text(text)
    for speaker in (300, 301, 302, 319, 409, 440):
        write_zip(directory, speaker)
    truncated_path = directory / "440_P.zip"
    truncated_path.write_bytes(truncated_path.read_bytes()[:5000])
    return directory


@pytest.fixture
def e_daic_directory(tmp_path):
    """E-DAIC as published, with the labels in an archive."""
    directory = tmp_path / "e_daic"
    (directory / "data").mkdir(parents=True)
    header = b"Participant_ID,Gender,PHQ_Binary,PHQ_Score,PCL-C (PTSD)\n"
    tables = {
        "labels/train_split.csv": header
        + b"318,female ,0,12,0\n300,male,0,2,0",
        "labels/dev_split.csv": header + b"302,male,0,4,0",
        "labels/test_split.csv": header + b"600,male,0,5,0",
    }
    write_tar(directory / "labels2019.tar.gz", tables)
    for speaker in (300, 302, 318, 600):
        members = {
            f"{speaker}_P/{speaker}_AUDIO.wav": encode_silence(),
            f"{speaker}_P/{speaker}_Transcript.csv": E_DAIC_TRANSCRIPT.encode(),
        }
        write_tar(directory / f"data/{speaker}_P.tar.gz", members)
    return directory


def summarize_corpus(corpus):
    return [
        (r.speaker, r.target, r.split, r.sex, r.segments)
        for r in corpus.recordings
    ]


def test_load_daic_reads_woz_zipped_or_extracted(
    woz_directory, tmp_path, caplog
):
    original_files = list_files(woz_directory)
    segments = ((4.5, 7.0), (12.0, 13.5))
    expected = [
        ("300", "not_depressed", "test", "m", segments),
        ("302", "not_depressed", "valid", "m", segments),
        ("319", "not_depressed", "train", "m", segments),
        ("409", "depressed", "train", "f", segments),
    ]
    corpus = load_daic(woz_directory, tmp_path / "cache")
    assert summarize_corpus(corpus) == expected
    assert "440_P.zip" in caplog.text and "for: 409" in caplog.text
    assert corpus.defaults["threshold"] == 0.4
    assert list_files(woz_directory) == original_files

    for archive in woz_directory.glob("[34][01]*.zip"):
        shutil.unpack_archive(archive, archive.with_suffix(""))
        archive.unlink()
    corpus = load_daic(woz_directory, tmp_path / "unused")
    assert summarize_corpus(corpus) == expected
    assert not (tmp_path / "unused").exists()

    write_zip(woz_directory, 440)
    corpus = load_daic(woz_directory, tmp_path / "cache", regression=True)
    assert [r.target for r in corpus.recordings] == [2, 4, 9, 10, 19]


@pytest.mark.usefixtures("woz_directory")
def test_load_daic_prefers_e_daic_over_woz(e_daic_directory, tmp_path, caplog):
    segments = ((1.0, 2.0), (6.0, 8.0), (495.0, 500.0))
    for directory in (e_daic_directory, tmp_path):
        corpus = load_daic(directory, tmp_path / ".cache")
        assert summarize_corpus(corpus) == [
            ("300", "not_depressed", "train", "m", segments),
            ("302", "not_depressed", "valid", "m", segments),
            ("318", "depressed", "train", "f", segments),
            ("600", "not_depressed", "test", "m", segments),
        ]
        assert corpus.defaults["window_seconds"] == 5
    assert "dropped 3 of 6 rows" in caplog.text


def test_load_daic_tests_on_dev_without_test_labels(woz_directory, tmp_path):
    (woz_directory / "full_test_split.csv").unlink()
    corpus = load_daic(woz_directory, tmp_path / "cache")
    assert [r.speaker for r in corpus.get_split("test")] == ["302"]
    assert corpus.name == "DAIC-WOZ (dev split)"


def test_load_daic_rejects_corrupt_archive_unless_skipped(
    woz_directory, tmp_path
):
    cache_directory = tmp_path / "cache"
    (woz_directory / "319_P.zip").write_bytes(b"PK")
    with pytest.raises(CorpusError, match="319_P.zip: the archive is corrupt"):
        load_daic(woz_directory, cache_directory)
    corpus = load_daic(woz_directory, cache_directory, skip_speakers=["319"])
    assert len(corpus.recordings) == 3
    with pytest.raises(CorpusError, match="neither DAIC-WOZ nor E-DAIC"):
        load_daic(cache_directory, cache_directory)


def test_load_daic_rejects_participant_in_two_splits(woz_directory, tmp_path):
    table = woz_directory / "full_test_split.csv"
    table.write_text("Participant_ID,PHQ_Score\n409,10")
    with pytest.raises(CorpusError, match="409 is also in the train split"):
        load_daic(woz_directory, tmp_path / "cache")


def test_load_daic_rejects_missing_directory(tmp_path):
    with pytest.raises(CorpusError, match="no such directory"):
        load_daic(tmp_path / "missing", tmp_path / "cache")
