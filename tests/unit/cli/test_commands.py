"""The commands that need no model."""

from support.runners import run_cli


def test_keygen_prints_public_key_and_never_overwrites(tmp_path, capsys):
    path = tmp_path / "owner.key"
    assert run_cli("keygen", "-o", path) == 0
    stdout, stderr = capsys.readouterr()
    key_text = path.read_text()
    assert stdout.startswith("age1") and stdout.strip() in key_text
    assert "AGE-SECRET" not in stdout + stderr
    assert run_cli("keygen", "-o", path) == 1
    assert path.read_text() == key_text
