import json

import pytest

from tests.deploy.tools import check


@pytest.fixture(scope="session")
def compose():
    """The services, as Compose itself reads them: with the anchors merged and the defaults filled in."""
    return json.loads(check("docker-compose", "--env-file=/dev/null", "config", "--format=json"))["services"]
