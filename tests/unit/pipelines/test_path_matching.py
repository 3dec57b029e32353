"""Match paths that are relative to different directories."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from speechbrain_privacy import PrivacyError
from speechbrain_privacy.pipelines.path_matching import (
    OriginalFile,
    match_files,
    match_table,
)

NAME = st.sampled_from(["a", "b", "rec", "site 1"])
DIRECTORY = st.lists(NAME, max_size=3).map("/".join)
RELATIVE_PATHS = st.sets(
    st.builds(lambda d, n: str(Path(d, f"{n}.wav")), DIRECTORY, NAME),
    min_size=1,
    max_size=6,
)


def match_missing_originals(
    names, table_paths, root="/absent/old/B", directory="/absent/new"
):
    originals = {
        name: OriginalFile(root and f"{root}/{name}", 0, str, lambda: False)
        for name in names
    }
    return match_table(originals, table_paths, Path(directory))


@pytest.mark.parametrize(
    "names, table_paths, directory, expected",
    [
        (["1", "2"], ["A/1", "A/2", "B/1", "B/x/2"], "new", ["B/1"]),
        (["1", "x/1"], ["x/1"], "new", ["x/1"]),
        (["x/1"], ["1"], "new", []),
        (["x/1"], ["1"], "new/B/x", ["1"]),
        (["1"], ["new/B/1", "old/B/1"], "new", ["old/B/1"]),
        (["1"], ["other/B/1"], "new", []),
        (["1"], ["../B/1"], "new/tables", ["../B/1"]),
        (["1"], ["/absent/new/B/1"], "new", ["/absent/new/B/1"]),
        (["1"], ["/absent/other/B/1"], "old", []),
        (["1"], ["C:/data/b/1"], "old", ["C:/data/b/1"]),
        (["1"], ["C:/data/b/1"], "new", []),
    ],
)
def test_match_table_requires_consistent_paths(
    names, table_paths, directory, expected
):
    matches = match_missing_originals(
        names, table_paths, directory=f"/absent/{directory}"
    )
    assert list(matches.values()) == expected


def test_match_table_rejects_tie_for_seal_without_origin():
    with pytest.raises(PrivacyError, match="could be 'A/1' or 'B/1'"):
        match_missing_originals(["1"], ["A/1", "B/1"], root="")


def test_match_files_prefers_same_case_and_directory():
    names = ["a.wav", "A.wav"]
    assert match_files(names, names[::-1]) == {name: name for name in names}
    assert not match_files(["2/a.wav"], ["1/a.wav"])


@given(RELATIVE_PATHS, st.data(), st.sampled_from(["/absent/old", "/absent/x"]))
def test_match_table_ignores_rows_of_other_site(names, data, directory):
    listed_names = data.draw(st.sets(st.sampled_from(sorted(names))))
    table_paths = [f"siteA/in/{name}" for name in names]
    table_paths += [f"siteB/in/{name}" for name in listed_names]
    matches = match_missing_originals(
        names, table_paths, "/absent/old/siteB/in", directory
    )
    assert matches == {name: f"siteB/in/{name}" for name in listed_names}
