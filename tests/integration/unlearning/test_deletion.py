"""Unlearning deletes the speakers' data, and none of the user's files."""

import shutil

import pytest
from support.files import find_traces, list_files, read_directory
from support.runners import read_weights, train_workspace

from speechbrain_privacy import inference
from speechbrain_privacy.utils.files import get_cache_root, hash_file
from speechbrain_privacy.utils.hashing import compute_digest
from speechbrain_privacy.utils.scratch import create_scratch_directory

MODEL_SETTINGS = {
    "ridge": {},
    "fcn": {"head": "fcn", "epochs": 2, "slices": 2},
    "taac": {"method": "taac", "epochs": [2, 1, 1], "dfsd": {"hidden": 16}},
}


@pytest.mark.parametrize("name", MODEL_SETTINGS)
def test_unlearn_leaves_no_trace_even_after_recipe_reruns(
    corpus, crema_d_directory, tmp_path, name
):
    corpus = corpus.exclude_speakers(map(str, range(1007, 1016)))
    audio_files = list_files(crema_d_directory)
    cache = tmp_path / "cache"
    settings = MODEL_SETTINGS[name] | {"cache_folder": cache}
    workspace = train_workspace(corpus, tmp_path / "run", **settings)
    (workspace / "speakers/.0123456789abcdef.partial").write_text("1001")
    assert len(find_traces("1001", workspace, cache)) > 10
    assert find_traces("1005", workspace)
    old_checkpoints = set(read_directory(workspace / "checkpoints").values())
    inference.load(workspace / "bundle").unlearn([1001, 1005])
    expected_weights = read_weights(workspace)
    for _ in range(2):
        for speaker in ("1001", "1005"):
            assert find_traces(speaker, workspace, cache) == ["unlearned.json"]
        train_workspace(corpus, workspace, **settings)
    assert read_weights(workspace) == expected_weights
    assert list_files(crema_d_directory) == audio_files
    if name != "fcn":  # The FCN keeps the other shards' checkpoints.
        assert not old_checkpoints & set(read_directory(workspace).values())


def test_unlearn_keeps_user_files(small_corpus, ridge_workspace):
    user_files = [
        "launch.py",
        "checkpoints/notes.txt",
        "audit/letter.pdf",
        "manifests/custom.json",
        "speakers/a.txt",
        ".thesis.partial",
    ]
    for name in [*user_files, "audit/audit.html"]:
        (ridge_workspace / name).parent.mkdir(exist_ok=True)
        (ridge_workspace / name).write_text("user data")
    inference.load(ridge_workspace).unlearn("1001")
    train_workspace(small_corpus, ridge_workspace, epochs=2)
    for name in user_files:
        assert (ridge_workspace / name).read_text() == "user data"
    assert not (ridge_workspace / "audit/audit.html").exists()


@pytest.mark.parametrize("command", ["audit", "unlearn"])
def test_command_deletes_only_stale_scratch_directory(ridge_workspace, command):
    with create_scratch_directory(ridge_workspace) as active:
        (active / "a.npy").touch()
        stale = shutil.copytree(active, ridge_workspace / f"scratch-{'0' * 16}")
        if command == "unlearn":
            inference.load(ridge_workspace).unlearn("1001")
        else:
            with create_scratch_directory(ridge_workspace):
                pass
        assert not stale.exists() and (active / "a.npy").exists()
    assert not active.exists()


def test_unlearn_purges_hashes_from_encrypt_cache(
    small_corpus, taac_classifier, ridge_workspace, key_path, tmp_path
):
    recordings = small_corpus.group_by_speaker()
    paths = [recordings[speaker][0].path for speaker in ("1001", "1002")]
    taac_classifier.encrypt_folder(paths, tmp_path / "protected", key_path)
    receipt = inference.load(ridge_workspace).unlearn("1001", results=False)
    cache_contents = repr(read_directory(get_cache_root()))
    for path, is_retained in zip(paths, (False, True), strict=True):
        hashes = (
            hash_file(path),
            compute_digest(hash_file(path)),
            compute_digest(str(path)),
        )
        assert [value in cache_contents for value in hashes] == [
            is_retained
        ] * 3
    page = (ridge_workspace / receipt.statement).read_text()
    assert "Hashes of protected" in page
