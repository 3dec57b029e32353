"""Atomic writes and directory traversal."""

import pytest
from support.files import list_files

from speechbrain_privacy.utils.files import atomic_write, walk_directories


def test_atomic_write_preserves_concurrently_created_file(tmp_path):
    path = tmp_path / "a"
    with pytest.raises(FileExistsError), atomic_write(path) as stream:
        stream.write(b"atomic")
        path.write_bytes(b"concurrent")
    assert path.read_bytes() == b"concurrent"
    assert list_files(tmp_path) == ["a"]


def test_walk_directories_follows_symlinks_once_in_sorted_order(tmp_path):
    for name in ("root/b/2", "root/b/1", "root/excluded/3", "external/4"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    root = tmp_path / "root"
    (root / "a").symlink_to(tmp_path / "external")
    (root / "b/cycle").symlink_to(root)
    visited = {(root / "excluded").resolve()}
    assert list(walk_directories(root, visited=visited)) == [
        (root, ["a", "b", "excluded"], []),
        (root / "a", [], ["4"]),
        (root / "b", ["cycle"], ["1", "2"]),
    ]


def test_walk_directories_reports_missing_root(tmp_path):
    errors = []
    assert not list(walk_directories(tmp_path / "missing", errors.append))
    assert [type(error) for error in errors] == [FileNotFoundError]
