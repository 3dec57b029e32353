import shutil
from dataclasses import replace

import pytest
from support.datasets import add_validation_split, write_table
from support.template_recipe import fit_template


@pytest.fixture(scope="session")
def small_corpus(corpus):
    """Each speaker has one recording of each label."""
    recordings = [r for r in corpus.recordings if r.sentence == "DFA"]
    return add_validation_split(replace(corpus, recordings=recordings))


@pytest.fixture(scope="session")
def study_table(small_corpus, tmp_path_factory):
    path = tmp_path_factory.mktemp("study") / "study.csv"
    return write_table(path, small_corpus)


@pytest.fixture(scope="session")
def trained_workspace(study_table, tmp_path_factory):
    directory = tmp_path_factory.mktemp("run") / "brain"
    fit_template(study_table, directory)
    return directory


@pytest.fixture
def workspace(trained_workspace, tmp_path):
    return shutil.copytree(trained_workspace, tmp_path / "workspace")
