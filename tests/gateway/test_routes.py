"""What is open, what is out of reach, and the limits."""

import socket
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.gateway.route_table import routes
from tests.gateway.tyk import Tyk, refusal
from tests.support.waiting import eventually


@pytest.mark.parametrize("path", ["/healthz", "/readyz", "/openapi.json", "/asyncapi.json", "/docs"])
def test_an_exempt_path_needs_no_token(stranger, path):
    assert stranger.get(path, follow_redirects=True).status_code == 200


def test_every_route_reaches_the_api_and_only_with_a_token_if_it_wants_one(gateway, stranger, tmp_path):
    for (method, path), wants_token in routes(tmp_path).items():
        response = stranger.request(method, path)
        if wants_token:
            assert (response.status_code, response.headers.get("X-Generator")) == (401, "tyk.io"), (method, path)
            response = stranger.request(method, path, headers={"Authorization": f"Bearer {gateway.token()}"})
        assert "X-Generator" not in response.headers, (method, path, response.text)


def test_a_preflight_is_left_to_the_api(stranger):
    headers = {"Origin": "https://app.example", "Access-Control-Request-Method": "POST"}

    response = stranger.options("/v1/orders", headers=headers)

    assert response.is_success
    assert "X-Generator" not in response.headers


@pytest.mark.parametrize("path", ["/", "/metrics", "/tyk/apis", "/hello", "/healthz/more", "/other/media/x"])
def test_no_other_path_is_routed_even_with_a_token(caller, path):
    assert refusal(caller.get(path)) == (404, "not_found")


@pytest.mark.parametrize(
    "path", ["/v1/orders/healthz", "/v1/orders/media/x", "/v1/uploads/x", "/media/%2e%2e/v1/orders"]
)
def test_a_path_that_resembles_an_exempt_one_is_closed(stranger, path):
    assert refusal(stranger.get(path, follow_redirects=True)) == (401, "missing_token")


def test_a_body_over_the_cap_is_refused_before_it_is_sent(gateway):
    url = httpx.URL(gateway.url)
    request = f"POST /v1/orders HTTP/1.1\r\nHost: {url.host}\r\nContent-Length: {(64 << 20) + 1}\r\n\r\n"

    with socket.create_connection((url.host, url.port), 60) as connection:
        connection.sendall(request.encode())
        assert connection.makefile().readline().split()[1] == "413"


def exhaust(client):
    """Tyk's answer, once this caller has run out of requests."""

    def burst():
        with ThreadPoolExecutor(8) as pool:
            answers = list(pool.map(client.get, ["/v1/nothing"] * 32))
        return next((answer for answer in answers if answer.status_code == 429), None)

    return eventually(burst, every_s=0)


def test_one_callers_limit_leaves_another_alone(gateway):
    subject = gateway.claims()["sub"]
    greedy, same_with_a_new_token = (gateway.client(gateway.token(sub=subject, jti=jti)) for jti in "ab")

    def other_caller_while_limited():
        limited = exhaust(greedy)
        assert (refusal(limited), limited.headers["Retry-After"]) == ((429, "rate_limited"), "10")
        other = gateway.client(gateway.token()).get("/v1/orders")
        # If the window ended meanwhile, that showed nothing.
        return same_with_a_new_token.get("/v1/orders").status_code == 429 and other

    assert eventually(other_caller_while_limited).status_code == 200
    assert gateway.client().get("/healthz").status_code == 200


def test_replicas_share_a_callers_limit(own_gateway, tmp_path):
    gateway, first, _ = own_gateway()
    client = gateway.client(gateway.token())

    with Tyk(tmp_path / "second", first.conf, first.redis_port) as second:
        eventually(lambda: exhaust(client) and client.get(f"{second.url}/v1/nothing").status_code == 429)


def test_while_the_api_is_down_callers_are_told_to_retry_and_no_link_is_logged(own_gateway):
    gateway, tyk, _ = own_gateway()

    response = gateway.client().get("/media/a-signed-token/video.mp4")

    assert (refusal(response), response.headers["Retry-After"]) == ((503, "unavailable"), "5")
    assert "proxy error" in tyk.log
    assert "a-signed-token" not in tyk.log


def test_while_redis_is_down_callers_are_told_to_retry_and_links_still_work(own_gateway, redis):
    gateway, _, system = own_gateway()
    system.start("ingest-api")
    caller = gateway.client(gateway.token())
    assert caller.get("/v1/orders").status_code == 200

    redis.stop()

    assert refusal(caller.get("/v1/orders")) == (503, "unavailable")
    assert refusal(gateway.client(gateway.token(aud="another")).get("/v1/orders")) == (401, "invalid_token")
    assert gateway.client().get("/media/unsigned/video.mp4").json()["code"] == "invalid_link"
    redis.start()
    eventually(lambda: caller.get("/v1/orders").status_code == 200, every_s=0.5)
