"""Restore a directory of originals."""

from pathlib import Path

import pytest
from support.files import flip_bit, read_directory
from support.runners import run_cli

from speechbrain_privacy import PrivacyError, decrypt_folder


def test_decrypt_skips_restored_files_and_rejects_changed_files(
    nested_inputs, run_encrypt, key_path, capsys
):
    run_encrypt()
    command = ["decrypt", "out", "-o", "restored", "--key", key_path]
    assert run_cli(*command) == run_cli(*command) == 0
    assert "0 done, 0 failed, 6 done earlier" in capsys.readouterr().err
    flip_bit(Path("restored/v_0/negative.wav"), 99)
    with pytest.raises(PrivacyError, match="1 failed.*\n.*already exists"):
        decrypt_folder("out", "restored", key_path)
    assert read_directory(Path("restored")) != read_directory(nested_inputs)
    assert run_cli(*command, "--overwrite") == 0
    assert read_directory(Path("restored")) == read_directory(nested_inputs)


@pytest.mark.parametrize("target", ["out", "out/restored"])
def test_decrypt_rejects_target_inside_protected_directory(
    nested_inputs, taac_classifier, key_path, target
):
    taac_classifier.encrypt_folder(nested_inputs, "out", key_path)
    contents_before = read_directory(Path("out"))
    for source in ("out", list(Path("out").glob("*.wav"))):
        with pytest.raises(PrivacyError, match="originals inside out"):
            decrypt_folder(source, target, key_path)
    assert read_directory(Path("out")) == contents_before
