"""On Blob Storage a video is served by a redirect, and a browser goes on using the address that it was sent to."""

from datetime import datetime, timedelta

import httpx
import pytest

from tests.support.api import place, publish, show


@pytest.mark.production
def test_a_redirect_lasts_as_long_as_its_link_and_ends_with_the_delete(alice, stranger, parts):
    publish(parts, order_id := place(alice))
    outputs = show(alice, order_id)["outputs"]
    direct = httpx.URL(stranger.get(outputs["mp4"]).location)
    apart = datetime.fromisoformat(direct.params["se"]) - datetime.fromisoformat(outputs["expires_at"])
    assert abs(apart) < timedelta(minutes=1)

    with httpx.Client(trust_env=False) as browser:
        assert browser.get(direct, headers={"Range": "bytes=4-6"}).content == b"mp4"
        alice.delete(f"/v1/orders/{order_id}")  # with no step running to undo its work
        assert browser.get(direct, headers={"Range": "bytes=4-6"}).status_code == 404
