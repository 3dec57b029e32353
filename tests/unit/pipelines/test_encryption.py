"""Count how often ``encrypt`` opens and decodes an input."""

import builtins
import io
from pathlib import Path
from unittest import mock

import av
import pytest
from support.pipeline_files import CountingEncoder, write_speech

from speechbrain_privacy.pipelines.encryption import encrypt_files
from speechbrain_privacy.pipelines.options import OutputOptions
from speechbrain_privacy.pipelines.segment_options import SegmentOptions

MAX_OPEN_COUNT = 8


@pytest.mark.parametrize("one_release", [False, True])
@pytest.mark.parametrize(
    "options, expected_decode_count",
    [
        ({}, 1),
        ({"segments": [(1, 2)]}, 1),
        # Planning validates a transcript against the decoded duration,
        # because the header of a damaged file can be wrong.
        ({"segments": "turns.csv"}, 2),
        ({"table": "study.csv"}, 2),
    ],
)
def test_encrypt_limits_input_open_and_decode_counts(
    options, expected_decode_count, one_release, key_path, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    write_speech("in/a.flac", 3)
    Path("turns.csv").write_text("start,end\n1,2")
    Path("study.csv").write_text("path,speaker,segments\nin/a.flac,1,turns.csv")
    open_file, open_decoder = mock.Mock(wraps=open), mock.Mock(wraps=av.open)
    with monkeypatch.context() as patch:
        patch.setattr(builtins, "open", open_file)
        patch.setattr(io, "open", open_file)
        patch.setattr(av, "open", open_decoder)
        batch = encrypt_files(
            CountingEncoder,
            "in",
            OutputOptions("out", key_path),
            10,
            False,
            SegmentOptions(**options),
            one_release,
        )
    assert batch.done == [Path("in/a.flac")]
    assert open_decoder.call_count == expected_decode_count
    paths = [str(call.args[0]) for call in open_file.call_args_list]
    assert 0 < sum(path.endswith("a.flac") for path in paths) <= MAX_OPEN_COUNT
