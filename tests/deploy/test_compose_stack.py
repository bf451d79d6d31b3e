"""A video through the commands and the environment of docker-compose.yml, and through Tyk too if it is on PATH."""

import httpx
import pytest

from tests.deploy.local_compose import LocalCompose
from tests.gateway.polling import settled
from tests.support.clips import frames

pytestmark = pytest.mark.production


@pytest.fixture
def stack(compose, tmp_path):
    with LocalCompose(compose, tmp_path) as stack:
        try:
            stack.up()
            yield stack
        finally:
            print(stack.logs())  # shown if the test fails


def test_the_stack_publishes_a_video(stack, clip, logo, tmp_path):
    _, token = stack.exec("api", "wholecut", "token")
    headers = {"Authorization": f"Bearer {token.strip()}"}
    caller = httpx.Client(base_url=stack.url, headers=headers, timeout=60, trust_env=False)

    placed = caller.post("/v1/orders", files={"watermark": logo.read_bytes(), "video": clip.read_bytes()})

    link = settled(caller, placed, "published")["outputs"]["mp4"]
    assert link.startswith(f"{stack.url}/media/")
    # A redirect to Azurite would fail here too, as it would for a user.
    (mp4 := tmp_path / "out.mp4").write_bytes(httpx.get(link, trust_env=False).raise_for_status().content)
    assert len(list(frames(mp4))) == 10
    volumes = tmp_path / "volumes"
    assert [path.name for path in volumes.glob("keys/*") if path.name != "keys"] == []  # no part was embedded
    assert stack.broker.count("order-status.delivered") >= 6
    assert stack.broker.count("refused_connections") == 0
