"""Following an order from outside, slowly enough for the rate limit."""

from tests.support.waiting import eventually


def settled(caller, placed, status):
    assert placed.status_code == 202, placed.text

    def reached():
        order = caller.get(f"/v1/orders/{placed.json()['id']}").raise_for_status().json()
        assert order["status"] in (status, "queued", "processing", "rolling_back", "deleting"), order
        return order["status"] == status and order

    return eventually(reached, timeout_s=240, every_s=0.5)
