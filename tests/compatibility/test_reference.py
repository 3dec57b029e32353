"""Compare trained weights with those in tests/samples/reference."""

import pytest
import safetensors.torch
import torch
from support.datasets import add_validation_split
from support.runners import WIDE_CODE_FNE, read_weights, train_workspace

# Dropout's random stream differs between CPUs, so it is off.
TAAC_OVERRIDES = {
    "method": "taac",
    "epochs": [3, 2, 2],
    "batch_size": 16,
    "dfsd": {"hidden": 8, "rest": 4, "dropout": 0},
    "vpm": {"hidden": 8, "dropout": 0},
    "strength": None,
    "fne": WIDE_CODE_FNE,
}
MODEL_OVERRIDES = {
    "taac": TAAC_OVERRIDES,
    "taac-ridge": {**TAAC_OVERRIDES, "code": "ridge"},
    "ridge": {"ridge_penalty": 0.1},
    "fcn": {"head": "fcn", "dropout": 0, "epochs": 4, "patience": 1},
}
# The code is centred in training, so only rounding errors determine these.
UNCONSTRAINED_KEYS = {"dfsd.to_code.bias", "dfsd.code_scale.mean"}


def remove_rotation(state):
    """Return ``state`` without the code's CPU-dependent rotation."""
    code = state["dfsd.to_code.weight"]
    scale = {k: v for k, v in state.items() if "feature_scale" in k}
    return scale | {"code": 100 * code.T @ code}


@pytest.mark.skipif(torch.cuda.is_available(), reason="CPU reference")
@pytest.mark.parametrize("name", MODEL_OVERRIDES)
def test_training_reproduces_reference_weights(
    corpus, samples_directory, tmp_path, name
):
    workspace = train_workspace(
        add_validation_split(corpus),
        tmp_path / "run",
        speech_detector="energy",
        **MODEL_OVERRIDES[name],
    )
    actual = safetensors.torch.load(read_weights(workspace))
    path = samples_directory / "reference" / f"{name}.safetensors"
    expected = safetensors.torch.load_file(path)
    assert actual.keys() == expected.keys()
    if name == "taac-ridge":
        actual, expected = map(remove_rotation, (actual, expected))
    for key in actual.keys() - UNCONSTRAINED_KEYS:
        torch.testing.assert_close(
            actual[key], expected[key], atol=2e-4, rtol=2e-3
        )
