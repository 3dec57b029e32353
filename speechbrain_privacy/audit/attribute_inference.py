"""Infer a recording's sentence or its speaker's sex from a method's output."""

import warnings
from collections import Counter

import numpy as np
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import recall_score
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler

_MIN_CLASS_SIZE = 10
_MAX_QDA_FEATURES = 64


def infer_attribute(
    features: np.ndarray, labels: np.ndarray, is_test: np.ndarray
) -> dict[str, float] | None:
    """Return the best balanced ``accuracy`` of three attackers, and ``chance``.

    They predict ``labels`` from [samples, size] ``features``, and are trained
    where ``is_test`` is false. An empty label is unknown. Return None if fewer
    than two classes have enough training samples.
    """
    counts = Counter(labels[~is_test])
    classes = [
        label
        for label in np.unique(labels[is_test])
        if label and counts[label] >= _MIN_CLASS_SIZE
    ]
    if len(classes) < 2:
        return None
    is_usable = np.isin(labels, classes)
    train_mask, test_mask = is_usable & ~is_test, is_usable & is_test
    features = StandardScaler().fit(features[train_mask]).transform(features)
    priors = np.array([counts[label] for label in classes])
    mlp = MLPClassifier(
        (64,), alpha=0.01, max_iter=40, learning_rate_init=0.003, random_state=0
    )
    models = [LogisticRegression(max_iter=100), mlp]
    if features.shape[1] <= min(_MAX_QDA_FEATURES, priors.min() - 1):
        models.append(QuadraticDiscriminantAnalysis(reg_param=0.01))
    accuracies = []
    for model in models:
        with warnings.catch_warnings(
            action="ignore", category=ConvergenceWarning
        ):
            model.fit(features[train_mask], labels[train_mask])
        # Dividing by the priors maximizes the expected balanced accuracy.
        likelihoods = model.predict_proba(features[test_mask]) / priors
        predictions = model.classes_[likelihoods.argmax(1)]
        accuracy = recall_score(labels[test_mask], predictions, average="macro")
        accuracies.append(float(accuracy))
    return {"accuracy": max(accuracies), "chance": 1 / len(classes)}
