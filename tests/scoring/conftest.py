"""One small baseline that the scoring tests share."""

import pytest

from tests.traffic import fitted


@pytest.fixture(scope="session")
def baseline():
    return fitted()


@pytest.fixture(scope="session")
def assess(baseline, embedder):
    """The assessment of one trace."""
    return lambda trace: baseline.assess([trace], embedder)[0].assessment
