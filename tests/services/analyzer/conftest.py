import pytest

from tests.support.local_job import LocalSteps


@pytest.fixture
def steps(tmp_path):
    return LocalSteps(tmp_path)
