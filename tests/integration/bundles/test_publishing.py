"""Publish and load with the real Hub client and a loopback mock server."""

import os
import re
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from huggingface_hub import ModelCard, constants, hf_api
from huggingface_hub.errors import HfHubHTTPError
from support.mock_hub import MockHub, compute_sha256
from support.runners import read_weights, run_cli, train_workspace

from speechbrain_privacy import inference, keygen
from speechbrain_privacy.inference import SISAClassifier
from speechbrain_privacy.utils.errors import HubError

pytestmark = pytest.mark.usefixtures("disable_plots")

REPO_ID = "owner/name"


@pytest.fixture
def hub(tmp_path, monkeypatch):
    server = MockHub()
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    url_template = server.url + "/{repo_id}/resolve/{revision}/{filename}"
    for name, value in {
        "ENDPOINT": server.url,
        "HUGGINGFACE_CO_URL_TEMPLATE": url_template,
        "HF_HUB_CACHE": str(tmp_path / "hub-cache"),
        "HF_HUB_DISABLE_XET": True,
        "HF_HUB_OFFLINE": False,
        "HF_HUB_ETAG_TIMEOUT": constants.DEFAULT_ETAG_TIMEOUT,
    }.items():
        monkeypatch.setattr(constants, name, value)
    monkeypatch.setattr(hf_api.api, "endpoint", server.url)
    monkeypatch.setenv("HF_TOKEN", "mock-token")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "cwd").mkdir()
    monkeypatch.chdir(tmp_path / "cwd")
    yield server
    server.shutdown()
    server.server_close()
    assert not os.listdir(tmp_path / "cwd")
    assert not any(REPO_ID in path for _, path in server.unhandled_requests)


@pytest.fixture(scope="module")
def publishable_workspace(corpus, tmp_path_factory):
    """A model that was tested on enough speakers for a passing verdict."""
    directory = tmp_path_factory.mktemp("run") / "sisa"
    return train_workspace(corpus, directory, fold="all")


@pytest.fixture
def workspace(publishable_workspace, tmp_path):
    return shutil.copytree(publishable_workspace, tmp_path / "workspace")


def run_publish(source, *flags):
    return run_cli("publish", REPO_ID, "--model", source, *flags)


def load_fingerprint(source, revision=None):
    return inference.load(source, revision=revision).model.fingerprint


def test_publish_uploads_only_allowlisted_files(hub, workspace):
    keygen(workspace / "bundle/owner.key")
    (workspace / "bundle/.env").write_text("1001")
    for name in ("manifests", "speakers"):
        shutil.copytree(workspace / name, workspace / "bundle" / name)
    assert run_publish(workspace, "--dry-run") == 0
    assert not hub.requests
    assert run_publish(workspace) == 0
    assert hub.private
    files = hub.get_files(hub.head)
    assert set(files) == {"README.md", "hyperparams.yaml", "model.safetensors"}
    for data in files.values():
        assert not re.search(rb"AGE-SECRET|\b1001\b", data)
    manifest = workspace / "manifests/train.json"
    (workspace / "bundle/audit.png").symlink_to(manifest)
    with pytest.raises(HubError, match="is a symbolic link"):
        SISAClassifier.from_hparams(workspace).push_to_hub(REPO_ID)


def test_public_repository_requires_explicit_option(hub, workspace):
    classifier = SISAClassifier.from_hparams(workspace)
    classifier.push_to_hub(REPO_ID)
    classifier.push_to_hub(REPO_ID, private=False)
    assert not hub.private
    with pytest.raises(HubError, match="is public"):
        classifier.push_to_hub(REPO_ID)


def test_model_card_has_metadata_and_runnable_example(
    hub, workspace, clip_path, capsys
):
    SISAClassifier.from_hparams(workspace).push_to_hub(REPO_ID)
    card = ModelCard(hub.commits[hub.head]["README.md"].decode())
    assert card.data.license == "odbl"
    assert card.data.eval_results[0].metric_type == "accuracy"
    assert "not a diagnosis" in card.text
    for example in re.findall(r"```python\n(.*?)```", card.text, re.S):
        assert REPO_ID in example
        exec(example.replace('"recording.wav"', repr(str(clip_path))), {})
    expected_label = inference.load(workspace).classify(clip_path).label
    assert capsys.readouterr().out.split() == [expected_label] * 2


def test_publish_after_unlearning_erases_history(
    hub, workspace, taac_workspace, tmp_path
):
    def download_fingerprint():
        return SISAClassifier.from_hparams(
            REPO_ID, savedir=tmp_path / "saved"
        ).model.fingerprint

    stale_bundle = shutil.copytree(workspace / "bundle", tmp_path / "stale")
    old_weights = read_weights(workspace)
    classifier = SISAClassifier.from_hparams(workspace)
    classifier.push_to_hub(REPO_ID)
    first_commit = hub.head
    hub.tags["v1"] = hub.branches["trial"] = first_commit
    old_fingerprint = download_fingerprint()
    receipt = classifier.unlearn("1001")
    with pytest.raises(HubError, match="nothing was uploaded"):
        classifier.push_to_hub(REPO_ID)
    assert hub.head == first_commit

    hub.failing_path = "super-squash"
    with pytest.raises(HubError, match="can be run again"):
        classifier.push_to_hub(REPO_ID, erase_history=True)
    hub.failing_path = None
    assert run_publish(workspace, "--yes") == 0
    assert not hub.has_content(old_weights)
    assert [*hub.branches, *hub.tags] == ["main"]
    assert list(hub.lfs_objects) == [compute_sha256(read_weights(workspace))]
    assert len(hub.commits[hub.head]) == 3
    assert old_fingerprint == receipt.model_before
    assert download_fingerprint() == receipt.model_after
    assert not classifier.push_to_hub(REPO_ID).erased_history

    stale_classifier = SISAClassifier.from_hparams(stale_bundle)
    with pytest.raises(HubError, match="would restore them"):
        stale_classifier.push_to_hub(REPO_ID, erase_history=True)
    other_run = inference.load(taac_workspace)
    with pytest.raises(HubError, match="another run"):
        other_run.push_to_hub(REPO_ID, force=True)
    assert other_run.push_to_hub(REPO_ID, erase_history=True, force=True).url


def test_publish_from_other_run_erases_history_only_on_request(
    hub, workspace, taac_workspace, capsys
):
    for flags in ([], ["--yes"], ["--erase-history"]):
        assert run_publish(workspace) == 0
        hub.branches["trial"] = hub.head
        capsys.readouterr()
        assert run_publish(taac_workspace, "--force", *flags) == 0
        output = capsys.readouterr()
        is_erased = "--erase-history" in flags
        assert hub.has_content(read_weights(workspace)) is not is_erased
        assert ("were erased" in output.out) is is_erased
        assert ("keeps the" in output.err) is not is_erased
    classifier = inference.load(workspace)
    assert classifier.push_to_hub(REPO_ID, erase_history=True).erased_history
    assert not hub.has_content(read_weights(taac_workspace))
    checksum = compute_sha256(read_weights(workspace))[:16]
    assert load_fingerprint(REPO_ID) == checksum


def test_erasure_fails_while_old_weights_are_reachable(hub, workspace):
    classifier = SISAClassifier.from_hparams(workspace)
    old_weights = read_weights(workspace)
    classifier.push_to_hub(REPO_ID)
    hub.pull_requests["refs/pr/1"] = hub.head
    classifier.unlearn("1001")
    hub.ignores_lfs_deletion = True
    with pytest.raises(HubError, match="still lists the old weights"):
        classifier.push_to_hub(REPO_ID, erase_history=True)
    hub.ignores_lfs_deletion = False
    with pytest.raises(HubError, match="not erased.*refs/pr/1"):
        classifier.push_to_hub(REPO_ID, erase_history=True)
    hub.pull_requests.clear()
    with pytest.raises(HubError, match="nothing was uploaded"):
        classifier.push_to_hub(REPO_ID)
    assert classifier.push_to_hub(REPO_ID, erase_history=True).erased_history
    assert not hub.has_content(old_weights)


def test_mock_hub_rejects_unknown_endpoint(hub):
    with pytest.raises(HfHubHTTPError):
        hf_api.HfApi().create_tag(REPO_ID, tag="v1")
    method, _ = hub.unhandled_requests.pop()
    assert method == "POST"


def test_load_supports_revision_offline_mode_and_concurrency(
    hub, workspace, taac_workspace, monkeypatch
):
    inference.load(workspace).push_to_hub(REPO_ID)
    first_commit = hub.head
    inference.load(taac_workspace).push_to_hub(REPO_ID, force=True)
    first_fingerprint = load_fingerprint(workspace)
    latest_fingerprint = load_fingerprint(taac_workspace)
    with ThreadPoolExecutor(2) as pool:
        fingerprints = list(pool.map(load_fingerprint, [REPO_ID, REPO_ID]))
    assert fingerprints == [latest_fingerprint] * 2
    for is_offline in (False, True):
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", is_offline)
        hub.requests.clear()
        assert load_fingerprint(REPO_ID, first_commit) == first_fingerprint
        assert load_fingerprint(REPO_ID) == latest_fingerprint
    assert not hub.requests
