"""``encrypt`` rejects an output directory that contains private files."""

import shutil
from pathlib import Path

import pytest
from support.files import list_files, read_directory

from speechbrain_privacy import PrivacyError, keygen

pytestmark = pytest.mark.usefixtures("flat_inputs")


@pytest.mark.parametrize("name_options", [[], ["--keep-names"]])
@pytest.mark.parametrize("options", [[], ["--overwrite"]])
def test_encrypt_rejects_clear_recordings_in_output(
    nested_inputs, run_encrypt, name_options, options
):
    shutil.copytree("rec/v_0", "rec/out/v_1")
    contents_before = read_directory(nested_inputs)
    stderr = run_encrypt(*name_options, *options, output="rec/out", status=1)
    assert "clear recordings" in stderr and "out/v_1/negative.wav" in stderr
    assert read_directory(nested_inputs) == contents_before


def test_encrypt_accepts_only_public_keys_in_output(taac_classifier):
    key_path = Path("out/keys/owner.key")
    public_key = keygen(key_path)
    for key in key_path, public_key:
        with pytest.raises(PrivacyError, match=r"owner\.key: is a private key"):
            taac_classifier.encrypt_folder("in", "out", key)
    assert not list(Path("out").glob("*.wav"))
    key_path.write_text(public_key)
    assert taac_classifier.encrypt_folder("in", "out", key_path).done


@pytest.mark.parametrize("source", ["in", "in/a.wav"])
@pytest.mark.parametrize(
    "name, message",
    [
        ("keys/owner.key", "is a private key"),
        (".owner.key", "is a private key"),
        ("visit.wav", "clear recordings"),
        (".backup/visit.wav", "clear recordings"),
        ("study.csv", "may name participants"),
        ("visit.TextGrid", "may name participants"),
    ],
)
def test_encrypt_rejects_private_files_in_output(
    taac_classifier, key_path, source, name, message
):
    contents = {
        ".key": key_path.read_bytes(),
        ".wav": Path("in/b.wav").read_bytes(),
    }
    path = Path("out", name)
    path.parent.mkdir(parents=True)
    path.write_bytes(contents.get(path.suffix, b"path,speaker\nin/a.wav,007"))
    with pytest.raises(PrivacyError, match=message):
        taac_classifier.encrypt_folder(source, "out", key_path)
    assert list_files(Path("out")) == [name]


def test_encrypt_file_validates_directory_with_journal(
    taac_classifier, key_path
):
    taac_classifier.encrypt_folder("in/a.wav", "out", key_path)
    shutil.copy(key_path, "out/owner.key")
    with pytest.raises(PrivacyError, match="is a private key"):
        taac_classifier.encrypt("in/b.wav", "out/b.wav", key_path)


@pytest.mark.parametrize("name", ["owner.key", "visit.wav", "study.csv"])
def test_encrypt_file_rejects_private_sibling(taac_classifier, key_path, name):
    Path("out").mkdir()
    shutil.copy(key_path if name == "owner.key" else "in/b.wav", f"out/{name}")
    with pytest.raises(PrivacyError, match="would be sent to the processor"):
        taac_classifier.encrypt("in/a.wav", "out/a.wav", key_path)
    output = taac_classifier.encrypt("in/a.wav", "in/protected.wav", key_path)
    assert output.exists()


def test_encrypt_accepts_public_files_in_output(taac_classifier, key_path):
    taac_classifier.encrypt_folder("in/a.wav", "out", key_path)
    taac_classifier.classify_folder("out", "out/answers.csv")
    shutil.copytree(taac_classifier.source, "out/model")
    for name in ("README.txt", ".DS_Store", "SHA256SUMS"):
        Path("out", name).write_text("text")
    assert len(taac_classifier.encrypt_folder("in", "out", key_path).done) == 2
    taac_classifier.classify_folder("in", "out/clear.csv")
    with pytest.raises(PrivacyError, match=r"participants.*clear\.csv"):
        taac_classifier.encrypt_folder("in", "out", key_path)
