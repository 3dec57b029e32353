import pytest

from speechbrain_privacy.brains.manifests import format_rows, read_rows
from speechbrain_privacy.utils.errors import CorpusError

ROWS = {"a": {"wav": "$root/é, 1.wav", "speaker": "007"}}


@pytest.mark.parametrize("suffix", [".csv", ".json"])
def test_rows_round_trip(tmp_path, suffix):
    path = tmp_path / f"train{suffix}"
    path.write_bytes(format_rows(ROWS, suffix))
    assert read_rows(path) == ROWS


@pytest.mark.parametrize(
    "name, text",
    [
        ("a.json", "[1]"),
        ("a.json", '{"a": 1}'),
        ("a.csv", "wav\nx"),
        ("a.csv", "ID,wav\n1,x\n1,y"),
    ],
)
def test_read_rows_rejects_malformed_manifest(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    with pytest.raises(CorpusError, match=name):
        read_rows(tmp_path / name)
