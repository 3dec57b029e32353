"""Convert a processor's answers table to the owner's results table."""

import csv
import shutil
from pathlib import Path

import openpyxl
import pytest
import soundfile
from support.files import write_workbook
from support.pipeline_files import write_speech
from support.runners import run_cli

from speechbrain_privacy import PrivacyError, protected_files, reveal
from speechbrain_privacy.audio.synthesis import synthesize_speech
from speechbrain_privacy.formats.answers_table import (
    AnswersTable,
    read_answers,
    write_answers,
)
from speechbrain_privacy.formats.results import Result, choose_label

PITCHES = {"007/a.wav": 330, "007/b.wav": 80, "Zoë/a.wav": 80, "=1+1.wav": 170}
STUDY_ROWS = [
    ["File", "Participant ID", "label", "site"],
    ["rec\\007\\a.wav", "007", "low", "@home"],
    ["rec/007/b.wav", "007", "NA", "-3"],
    ["rec/Zoe\u0308/a.wav", "Zoe\u0308", "", "B"],
    ["rec/missing/a.wav", "12", "low", "B"],
]


@pytest.fixture(scope="module")
def study_template(tmp_path_factory, taac_classifier, key_path):
    """A directory with out, answers.csv and study.csv, but no originals."""
    directory = tmp_path_factory.mktemp("study")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.chdir(directory)
        for name, pitch in PITCHES.items():
            write_speech(Path("rec", name), 2, pitch)
        taac_classifier.encrypt_folder("rec", "out", key_path, detach=True)
        shutil.rmtree("rec")
        taac_classifier.classify_folder("out", "answers.csv")
        write_csv("study.csv", STUDY_ROWS)
    return directory


@pytest.fixture(autouse=True)
def classified_study(study_template, tmp_path):
    shutil.copytree(study_template, tmp_path, dirs_exist_ok=True)


def read_csv(path):
    with open(path, encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def write_csv(path, rows, delimiter=","):
    with open(path, "w", encoding="utf-8", newline="") as stream:
        csv.writer(stream, delimiter=delimiter).writerows(rows)


def write_scores(key, scores_by_path, threshold=0.5):
    """Write an answers table from each original's scores. Return its path."""
    rows = reveal("answers.csv", "out", key)
    names = {row["path"]: row["protected_file"] for row in rows}
    received = read_answers("answers.csv").results
    results = {
        names[path]: Result(
            choose_label(scores, threshold) if scores else "no_speech",
            scores,
            len(scores),
            True,
            answered_by="processor",
            payload=received[names[path]].payload,
        )
        for path, scores in scores_by_path.items()
    }
    score_names = list(next(iter(scores_by_path.values())))
    table = AnswersTable(results, score_names, threshold)
    write_answers("scores.csv", table, False)
    return "scores.csv"


def test_reveal_maps_answers_to_originals(
    taac_classifier, taac_workspace, key_path, capsys
):
    flags = ["-o", "a.csv", "--model", taac_workspace]
    assert run_cli("classify", "out", *flags) == 0
    assert not capsys.readouterr().out
    assert "007/" not in Path("a.csv").read_text()
    flags = ["--protected", "out", "--key", key_path, "-o", "r.csv"]
    assert run_cli("reveal", "a.csv", *flags) == 0
    rows = read_csv("r.csv")
    expected_paths = ["007/a.wav", "007/b.wav", "'=1+1.wav", "Zoë/a.wav"]
    assert [row["path"] for row in rows] == expected_paths
    for row in rows:
        path = Path("out", row["protected_file"])
        expected = taac_classifier.classify(path)
        scores = {n: float(row[f"processor_{n}"]) for n in expected.scores}
        assert row["processor_label"] == expected.label
        assert scores == pytest.approx(expected.scores, abs=1e-6)
        taac_classifier.decrypt(path, "restored", key_path, overwrite=True)
        samples = synthesize_speech(2, PITCHES[row["path"].lstrip("'")])
        assert soundfile.read("restored")[0] == pytest.approx(samples, abs=1e-4)


@pytest.mark.parametrize("threshold, label", [(0.4, "low"), (0.5, "well")])
def test_reveal_pools_participants_at_model_threshold(
    key_path, threshold, label
):
    scores = {
        "007/a.wav": {"well": 0.9, "low": 0.1},
        "007/b.wav": {"well": 0.2, "low": 0.8},
        "Zoë/a.wav": {},
    }
    answers = write_scores(key_path, scores, threshold)
    rows = reveal(answers, "out", key_path, table="study.csv")
    names = "path", "Participant ID", "study_label", "participant_label", "note"
    assert [[row[name] for name in names] for row in rows] == [
        ["007/a.wav", "007", "low", label, ""],
        ["007/b.wav", "007", "NA", label, ""],
        ["=1+1.wav", "", "", "", "no answer; not in the table"],
        ["Zoë/a.wav", "Zoe\u0308", "", "no_speech", ""],
        ["rec/missing/a.wav", "12", "low", "", "no protected file"],
    ]
    assert rows[0]["participant_low"] == 0.45
    assert rows[0]["participant_recordings"] == 2


def test_reveal_excludes_silent_recordings_from_pooling(key_path):
    scores = {"007/a.wav": {"value": -3.5}, "007/b.wav": {}}
    answers = write_scores(key_path, scores)
    rows = reveal(answers, "out", key_path, "r.csv", "study.csv")
    assert rows[0]["participant_value"] == -3.5
    assert rows[0]["participant_recordings"] == 1
    assert read_csv("r.csv")[0]["label"] == "-3.5"


def test_reveal_escapes_formulas(key_path):
    formula = '=HYPERLINK("x")'
    scores = {formula: 0.5, "path": 0.25, "'+1": 0.25}
    answers = write_scores(key_path, {"007/a.wav": scores})
    assert read_answers(answers).score_names == [formula, "path", "'+1"]
    write_workbook("study.xlsx", STUDY_ROWS)
    for output in ("r.csv", "r.xlsx"):
        reveal(answers, "out", key_path, output, "study.xlsx")
    rows = read_csv("r.csv")
    assert rows[0]["label"] == f"'{formula}"
    assert (rows[0]["site"], rows[1]["site"]) == ("'@home", "-3")
    cells = [*rows[0], *(cell for row in rows for cell in row.values())]
    assert not any(cell.startswith(("=", "+", "@")) for cell in cells)
    sheet = openpyxl.load_workbook("r.xlsx").active
    assert {cell.data_type for row in sheet for cell in row} == {"s", "n"}
    assert {formula, "007", 0.25} <= {cell.value for cell in sheet[2]}


def test_reveal_reads_answers_resaved_by_spreadsheet(key_path):
    expected = reveal("answers.csv", "out", key_path)
    rows = read_csv("answers.csv")
    body = [
        [f"C:\\in\\{path.replace('.wav', '.flac')}", label]
        + [cell.replace(".", ",") for cell in other_cells]
        + ["seen"]
        for path, label, *other_cells in map(dict.values, reversed(rows))
    ]
    write_csv("b.csv", [["Answers"], [*rows[0], "Remarks"], [], *body], ";")
    assert reveal("b.csv", "out", key_path) == expected


def test_reveal_requires_only_detached_seals(key_path):
    expected = reveal("answers.csv", "out", key_path)
    for path in Path("out").glob("*.wav"):
        path.unlink()
    assert reveal("answers.csv", "out", key_path) == expected


def test_reveal_reports_mismatches_and_writes_other_rows(key_path, capsys):
    # Two files can have the same tally, and then either seal matches both.
    waveforms = {path.read_bytes(): path for path in Path().glob("out/*.wav")}
    deleted_seal, replaced_seal, other_seal, *_ = (
        path.with_suffix(".age") for path in waveforms.values()
    )
    deleted_seal.unlink()
    deleted_seal.with_suffix(".wav").unlink()
    shutil.copy(other_seal, replaced_seal)
    flags = ["--protected", "out", "--key", key_path, "-o", "r.csv"]
    assert run_cli("reveal", "answers.csv", *flags) == 1
    assert len(read_csv("r.csv")) == 2
    stderr = capsys.readouterr().err
    assert f"{deleted_seal.stem}.wav', which is not in out" in stderr
    assert "does not belong to this waveform" in stderr
    with pytest.raises(PrivacyError, match="may be the participant's"):
        protected_files("out", key_path, "study.csv", "007")


@pytest.mark.parametrize(
    "rows, message",
    [
        (
            ["a.wav,x,0.6,0.4,1", "a.wav,y,0.1,0.9,1"],
            "line 3: duplicate answer",
        ),
        (["a.wav,x,nan,0.5,1"], "line 2: x must be a number"),
        (["a.wav,x,7,0.5,1"], "line 2: a score is missing, or is not a prob"),
        (["a.wav,x,0.7,0.5,1"], "line 2: a score is missing, or is not a prob"),
        (["a.wav,x,0.5,0.5,9"], "version 9; upgrade"),
        (["../../owner.key,x,0.5,0.5,1"], "no answer is for a file in out"),
    ],
)
def test_reveal_rejects_invalid_answers(key_path, rows, message):
    Path("b.csv").write_text("\n".join(["path,label,x,y,format", *rows]))
    with pytest.raises(PrivacyError, match=message):
        reveal("b.csv", "out", key_path, "r.csv")
    assert not Path("r.csv").exists()


def test_overwrite_replaces_only_table_of_same_type(taac_classifier, key_path):
    reveal("answers.csv", "out", key_path, "r.csv")
    reveal("answers.csv", "out", key_path, "r.csv", overwrite=True)
    taac_classifier.classify_folder("out", "answers.csv", overwrite=True)
    with pytest.raises(FileExistsError):
        reveal("answers.csv", "out", key_path, "r.csv")
    for output in ("answers.csv", "study.csv"):
        with pytest.raises(FileExistsError):
            reveal("answers.csv", "out", key_path, output, overwrite=True)
    with pytest.raises(FileExistsError):
        taac_classifier.classify_folder("out", "study.csv", overwrite=True)


def test_reveal_rejects_output_inside_protected_directory(key_path):
    with pytest.raises(PrivacyError, match="shared with the processor"):
        reveal("answers.csv", "out", key_path, "out/r.csv")


def test_reveal_lists_files_of_speaker(key_path, capsys):
    rows = reveal("answers.csv", "out", key_path)
    rows_by_speaker = {"007": rows[:2], "Zoë": rows[3:], "12": []}
    flags = ["--protected", "out", "--key", key_path, "--table", "study.csv"]
    for speaker, speaker_rows in rows_by_speaker.items():
        assert run_cli("reveal", *flags, "--speaker", speaker) == 0
        assert capsys.readouterr().out.split() == [
            str(Path("out", row["protected_file"]).with_suffix(suffix))
            for row in speaker_rows
            for suffix in (".wav", ".age")
        ]
    assert run_cli("reveal", *flags, "--speaker", "7") == 1


def test_reveal_rejects_table_of_other_site(key_path):
    write_csv("other.csv", [STUDY_ROWS[0], ["site2/007/a.wav", "99"]])
    with pytest.raises(PrivacyError, match="none of its paths"):
        reveal("answers.csv", "out", key_path, table="other.csv")


def test_protected_files_rejects_duplicate_restored_path(
    taac_classifier, key_path
):
    for site, pitch in (("north", 80), ("south", 330)):
        write_speech(f"{site}/001.wav", 2, pitch)
        taac_classifier.encrypt_folder(site, f"from {site}", key_path)
        shutil.copytree(f"from {site}", "merged", dirs_exist_ok=True)
        shutil.copytree(f"from {site}", f"separate/{site}")
    rows = [["north/001.wav", "ann"], ["south/001.wav", "bob"]]
    write_csv("sites.csv", [["path", "speaker"], *rows])
    with pytest.raises(PrivacyError, match=r"are both 001\.wav"):
        protected_files("merged", key_path, "sites.csv", "bob")
    (path,) = protected_files("separate", key_path, "sites.csv", "bob")
    assert path.parent.name == "south"
