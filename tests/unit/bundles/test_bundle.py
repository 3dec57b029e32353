import os
import pickle
import shutil

import pytest
from support.files import list_files, read_directory
from support.mock_hub import compute_sha256
from support.runners import read_weights

from speechbrain_privacy.bundles import bundle
from speechbrain_privacy.inference import SISAClassifier
from speechbrain_privacy.utils.errors import ModelError


@pytest.fixture
def workspace(samples_directory, tmp_path):
    source = samples_directory / "release-0.2.0/sisa"
    return shutil.copytree(source, tmp_path / "workspace")


def test_loading_writes_no_files(workspace):
    expected_contents = read_directory(workspace)
    expected_names = list_files(workspace)
    for path in (workspace, workspace / "bundle"):
        path.chmod(0o555)
    assert SISAClassifier.from_hparams(workspace).model.fingerprint
    assert read_directory(workspace) == expected_contents
    assert list_files(workspace) == expected_names


def test_loading_rejects_corrupted_weights(workspace):
    path = workspace / "bundle" / bundle.WEIGHTS_FILE
    path.write_bytes(path.read_bytes()[:-1] + b"\x7f")
    with pytest.raises(ModelError, match="damaged"):
        SISAClassifier.from_hparams(workspace / "bundle")


def test_loading_rejects_embedded_code_without_running_it(workspace, tmp_path):
    marker = tmp_path / "executed"

    class MaliciousObject:
        def __reduce__(self):
            return os.mkdir, (str(marker),)

    settings_path = workspace / "bundle" / bundle.SETTINGS_FILE
    settings = settings_path.read_text()
    for tag in ("!apply:os.mkdir", "!!python/object/apply:os.mkdir"):
        settings_path.write_text(f"{settings}x: {tag} ['{marker}']\n")
        with pytest.raises(ModelError, match="plain settings"):
            SISAClassifier.from_hparams(workspace)
    pickled = pickle.dumps(MaliciousObject())
    checksum = compute_sha256(read_weights(workspace))[:16]
    settings_path.write_text(
        settings.replace(checksum, compute_sha256(pickled)[:16])
    )
    (workspace / "bundle" / bundle.WEIGHTS_FILE).write_bytes(pickled)
    with pytest.raises(ModelError, match="damaged"):
        SISAClassifier.from_hparams(workspace)
    assert not marker.exists()
