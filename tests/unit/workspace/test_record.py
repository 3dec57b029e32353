"""``workspace.json`` is validated, cached and written back unchanged."""

import json
import os
import shutil

import pytest

from speechbrain_privacy.utils.errors import WorkspaceError
from speechbrain_privacy.workspace.directory import Workspace


@pytest.fixture
def record_path(samples_directory, tmp_path):
    sample = samples_directory / "release-0.2.0/taac/workspace.json"
    return shutil.copyfile(sample, tmp_path / sample.name)


@pytest.mark.parametrize(
    "sample",
    [
        "release-0.2.0/own",
        "release-0.2.0/sisa",
        "release-0.2.0/taac",
        "release-0.2.0/taac_dp",
        "version-2/project/run",
    ],
)
def test_record_round_trips_byte_for_byte(samples_directory, tmp_path, sample):
    expected = (samples_directory / sample / "workspace.json").read_bytes()
    (tmp_path / "workspace.json").write_bytes(expected)
    Workspace(tmp_path).update_record()
    assert (tmp_path / "workspace.json").read_bytes() == expected


def test_update_record_preserves_unknown_keys_and_value_types(record_path):
    fields = json.loads(record_path.read_text())
    fields["unknown"] = fields["corpus"]["unknown"] = 1
    fields["strength"] = 20
    fields["roster"]["1001"]["train"] = [1, 2.0, "3"]
    # A file name that is not UTF-8 is decoded with surrogates.
    fields["caches"] = [{"path": "caf\udce9", "unknown": 1}]
    record_path.write_text(json.dumps(fields))
    Workspace(record_path.parent).update_record(device="cuda")
    actual = json.loads(record_path.read_text())
    assert json.dumps(actual, sort_keys=True) == json.dumps(
        fields | {"device": "cuda"}, sort_keys=True
    )


def test_record_is_parsed_once(record_path):
    workspace = Workspace(record_path.parent)
    assert workspace.record is workspace.record


def test_record_reflects_change_with_same_size_and_timestamp(record_path):
    workspace = Workspace(record_path.parent)
    assert workspace.record.device == "cpu"
    stat = record_path.stat()
    record_path.write_text(record_path.read_text().replace('"cpu"', '"mps"'))
    os.utime(record_path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert workspace.record.device == "mps"


def test_update_record_keeps_other_writers_changes(record_path):
    workspace = Workspace(record_path.parent)
    assert workspace.record.recordings
    Workspace(record_path.parent).update_record(recordings={})
    workspace.update_record(device=None)
    assert json.loads(record_path.read_text())["recordings"] == {}


def test_update_record_discards_in_memory_mutation(record_path):
    workspace = Workspace(record_path.parent)
    workspace.record.settings["front_end"]["name"] = "mutated"
    workspace.update_record(device=None)
    assert "mutated" not in record_path.read_text()


@pytest.mark.parametrize(
    "text", ["", "[]", "{}", '{"format": 1}', '{"format": 2}']
)
def test_record_rejects_damaged_file(record_path, text):
    record_path.write_text(text)
    with pytest.raises(WorkspaceError, match="json: the file is damaged"):
        Workspace(record_path.parent).find_caches()
