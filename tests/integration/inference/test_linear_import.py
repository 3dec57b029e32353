"""Import scikit-learn and torch models as bundles."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier
from support.files import read_code_blocks

from speechbrain_privacy import (
    PrivacyError,
    encrypt_blind,
    import_linear_model,
    inference,
    reveal,
)
from speechbrain_privacy.bundles import bundle


@pytest.fixture(scope="module")
def examples(corpus, sisa_workspace, key_path, tmp_path_factory):
    """Features and labels, and the blind files of the first nine."""
    model = inference.load(sisa_workspace)
    recordings = corpus.recordings[::4]
    rows = [model.encode_batch(model.load_audio(r.path)) for r in recordings]
    directory = tmp_path_factory.mktemp("blind")
    paths = [recording.path for recording in recordings[:9]]
    encrypt_blind(paths, directory, key_path, sisa_workspace)
    labels = np.array([recording.target for recording in recordings])
    return torch.cat(rows)[:, 0].numpy(), labels, directory


def classify_blind(source, directory, key_path):
    inference.load(source).classify_blind(
        directory, source.with_name("answers")
    )
    rows = reveal(source.with_name("answers"), directory, key_path)
    assert {row["verdict"] for row in rows} == {"not tested"}
    return [row["label"] for row in rows]


@pytest.mark.parametrize(
    "estimator, is_binary",
    [
        (LogisticRegression(), False),
        (LogisticRegression(), True),
        (make_pipeline(StandardScaler(), PCA(5), LinearSVC()), False),
        (RidgeClassifier(), True),
        (LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.9), False),
    ],
)
def test_blind_labels_match_scikit_learn(
    estimator, is_binary, examples, sisa_workspace, key_path, tmp_path
):
    features, labels, blind_directory = examples
    estimator.fit(features, labels == "anger" if is_binary else labels)
    source = import_linear_model(estimator, tmp_path / "model", sisa_workspace)
    expected = list(map(str, estimator.predict(features[:9])))
    assert len(set(expected)) > 1
    assert classify_blind(source, blind_directory, key_path) == expected


def test_blind_values_match_regressor(
    examples, sisa_workspace, key_path, tmp_path
):
    features, labels, blind_directory = examples
    estimator = Ridge().fit(features, 10.0 * (labels == "anger"))
    source = import_linear_model(estimator, tmp_path / "model", sisa_workspace)
    values = classify_blind(source, blind_directory, key_path)
    assert values == pytest.approx(estimator.predict(features[:9]), abs=0.02)


def test_imported_torch_layer_gives_its_probabilities(
    examples, corpus, sisa_workspace, tmp_path
):
    features = torch.from_numpy(examples[0])
    layer = torch.nn.Linear(features.shape[1], 3)
    with pytest.raises(PrivacyError, match="pass labels"):
        import_linear_model(layer, tmp_path, sisa_workspace)
    import_linear_model(layer, tmp_path, sisa_workspace, ["x", "y", "z"])
    scores = inference.load(tmp_path).classify(corpus.recordings[0].path).scores
    expected = layer(features[0]).softmax(0).tolist()
    assert list(scores.values()) == pytest.approx(expected, abs=1e-4)
    with pytest.raises(PrivacyError, match="is not empty"):
        import_linear_model(layer, tmp_path, sisa_workspace, ["x", "y", "z"])


@pytest.mark.parametrize(
    "estimator, message",
    [
        (SVC(), "not a linear function"),
        (make_pipeline(Normalizer(), LinearSVC()), "not a linear function"),
        (DecisionTreeClassifier(), "expected a fitted linear model"),
        (make_pipeline(PCA(5)), "expected a fitted linear model"),
        (
            FixedThresholdClassifier(LogisticRegression(), threshold=0.99),
            "tuned",
        ),
    ],
)
def test_import_rejects_model_that_is_not_linear(
    estimator, message, examples, sisa_workspace, tmp_path
):
    estimator.fit(examples[0], examples[1] == "anger")
    with pytest.raises(PrivacyError, match=message):
        import_linear_model(estimator, tmp_path / "model", sisa_workspace)
    assert not (tmp_path / "model").exists()


def test_import_rejects_other_front_end(examples, tmp_path):
    estimator = LogisticRegression().fit(*examples[:2])
    with pytest.raises(PrivacyError, match="front end's 2304 features"):
        import_linear_model(estimator, tmp_path)
    with pytest.raises(PrivacyError, match="must be a SISA model"):
        import_linear_model(estimator, tmp_path, "fast")


def test_manual_and_card_examples_run(
    corpus, sisa_workspace, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    source = sisa_workspace / "bundle"
    monkeypatch.setitem(bundle.SHIPPED_MODELS, "fast-linear", source)
    recordings = corpus.recordings[:12]
    rows = [f"{r.path},{r.target}" for r in recordings]
    Path("labelled.csv").write_text("\n".join(["path,label", *rows]))
    exec(read_code_blocks("docs/blind.md", "python")[1])
    shutil.copy(recordings[0].path, "recording.wav")
    for example in read_code_blocks(tmp_path / "my-model/README.md", "python"):
        exec(example.replace("path/to/this/folder", "my-model"))
    assert capsys.readouterr().out.split() == [recordings[0].target] * 2
