import pytest

from tests.support.desk import Desk


@pytest.fixture
def desk(parts, client_for):
    return Desk(parts, client_for)
