"""Addresses beyond loopback are only ever classified here. Every request is aimed at a server of the test's own."""

import socket
import ssl
import subprocess
from contextlib import contextmanager
from ipaddress import ip_address, ip_network

import httpx
import pytest

from tests.support.needs import program
from tests.support.web import Site
from wholecut import address_guard
from wholecut.address_guard import check_url, permits
from wholecut.errors import Refused

OUTSIDE = [ip_network("127.0.0.2/32")]
"""Stands for the internet, while 127.0.0.1 stands for the network that Wholecut runs in."""
SPELLINGS = ["127.0.0.1", "2130706433", "0x7f000001", "0x7f.1", "127.1", "017700000001", "[::ffff:7f00:1]"]


@pytest.fixture
def inside():
    with Site(lambda call: call.send(200, b"inside")) as site:
        yield site
    assert site.calls == []


@pytest.fixture
def outside():
    with Site(lambda call: call.send(200, b"outside"), host="127.0.0.2") as site:
        yield site


def get(url, resolver=None):
    with address_guard.client(OUTSIDE, lambda: 60, resolver) as http:
        return http.get(url, follow_redirects=True)


@contextmanager
def refused(code="address_not_allowed"):
    with pytest.raises(Refused) as refusal:
        yield
    assert refusal.value.code == code


@pytest.mark.parametrize(
    "addresses",
    [
        "0.0.0.0 127.9.9.9 10.0.0.1 172.31.0.1 192.168.1.1 100.64.0.1 198.18.0.1 224.0.0.1 255.255.255.255",
        "169.254.169.254 168.63.129.16 192.0.0.192 100.100.100.200 fd00:ec2::254",
        ":: ::1 fe80::1 fec0::1 fc00::1 ff0e::1 2001:db8::1",
        "::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1 2002:a00:1:: 2001::1",
    ],
    ids=["IPv4", "cloud platforms", "IPv6", "IPv4 inside IPv6"],
)
def test_private_and_reserved_addresses_are_not_permitted(addresses):
    assert [address for address in addresses.split() if permits(ip_address(address), [])] == []


@pytest.mark.parametrize("address", ["20.1.2.3", "2603:1030::1", "::ffff:20.1.2.3", "64:ff9b::20.1.2.3", "10.1.2.3"])
def test_public_addresses_and_listed_networks_are_permitted(address):
    assert permits(ip_address(address), [ip_network("10.1.0.0/16")])


@pytest.mark.parametrize("host", SPELLINGS)
def test_no_spelling_of_an_address_gets_through(inside, outside, host):
    url = f"http://{host}:{inside.port}/"
    with refused():
        check_url(url, OUTSIDE)
    with refused():
        get(url)
    outside.answer = lambda call: call.send(302, headers={"Location": url})
    with refused():
        get(outside.url)
    assert len(outside.calls) == 1


@pytest.mark.parametrize("url", ["file:///video.mp4", "ftp://a.test/", "http://", "a.test/x", "http://a.test:99999/"])
def test_only_http_is_taken(url):
    with refused("invalid_url"):
        check_url(url, [])


@pytest.mark.parametrize("answer", ["127.0.0.1", "::ffff:127.0.0.1"])
def test_a_name_is_checked_anew_for_each_request_and_resolved_only_once_in_it(inside, outside, answer):
    answers = [["127.0.0.2"], [answer]]
    assert get(f"http://videos.test:{outside.port}/", lambda _: answers.pop(0)).text == "outside"
    assert outside.calls[0].headers["Host"] == f"videos.test:{outside.port}"
    with refused():
        get(f"http://videos.test:{inside.port}/", lambda _: answers.pop(0))


def test_a_name_with_a_private_address_among_others_reaches_only_the_others(inside):
    with Site(lambda call: call.send(200, b"outside"), host="127.0.0.2", port=inside.port):
        assert get(f"http://videos.test:{inside.port}/", lambda _: ["127.0.0.1", "127.0.0.2"]).text == "outside"


def test_a_proxy_in_the_environment_is_not_used(inside, outside, monkeypatch):
    monkeypatch.setenv("http_proxy", inside.url)
    monkeypatch.setenv("no_proxy", "")
    assert get(outside.url).text == "outside"


def test_a_name_that_does_not_resolve_is_described_without_its_url():
    def resolver(_):
        raise socket.gaierror

    with pytest.raises(httpx.ConnectError) as failure:
        get("http://videos.test/?sig=secret", resolver)
    assert address_guard.describe(failure.value) == "its name could not be resolved"


def test_a_certificate_must_vouch_for_the_name_though_the_connection_goes_to_an_address(tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=videos.test"
    options = ["-addext", "subjectAltName=DNS:videos.test", "-keyout", key, "-out", certificate]
    subprocess.run([program("openssl"), *request.split(), *options], check=True, capture_output=True)
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(certificate, key)
    monkeypatch.setattr(address_guard, "_tls", lambda: ssl.create_default_context(cafile=certificate))

    with Site(lambda call: call.send(200, b"outside"), tls, host="127.0.0.2") as site:
        assert get(f"https://videos.test:{site.port}/", lambda _: ["127.0.0.2"]).text == "outside"
        with pytest.raises(httpx.ConnectError) as failure:
            get(f"https://other.test:{site.port}/", lambda _: ["127.0.0.2"])
    assert address_guard.describe(failure.value) == "its TLS certificate is not valid for it"
