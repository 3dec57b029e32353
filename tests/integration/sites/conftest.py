from unittest import mock

import pytest
from support.sites import train_site, write_embedding_site

from speechbrain_privacy import evaluate, merge

SITE_LABELS = {
    "north": ["a", "b"] * 15,
    "south": ["a", "a", "b"] * 20,
    "east": ["a", "b", "b"] * 10,
}


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    """A directory of NAME.csv, NAME-run, without-NAME and NAME-test."""
    root = tmp_path_factory.mktemp("sites")
    with mock.patch(
        "speechbrain_privacy.evaluation.report.embed_figure", return_value=""
    ):
        for index, (name, labels) in enumerate(SITE_LABELS.items()):
            table = write_embedding_site(root, name, labels, offset=index)
            train_site(table, root / f"{name}-run", evaluate=name == "north")
        for name in SITE_LABELS:
            others = [root / f"{n}-run" for n in SITE_LABELS if n != name]
            model = merge(others, root / f"without-{name}").directory
            evaluate(root / f"{name}.csv", model, root / f"{name}-test")
    return root
