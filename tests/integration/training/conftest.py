import pytest


@pytest.fixture(scope="session")
def small_corpus(corpus):
    """Five speakers, for tests that do not measure accuracy."""
    return corpus.exclude_speakers(map(str, range(1006, 1016)))


@pytest.fixture(scope="session")
def shared_cache(tmp_path_factory):
    """A feature cache, so that each recording is extracted once."""
    return tmp_path_factory.mktemp("features")
