"""A real Tyk process on loopback, reading our files."""

import os
import shutil
import subprocess
from contextlib import suppress

import httpx
import pytest

from tests.support.servers import Server, free_port

RATE = 10
"""Requests a second. The compose workflow sets the same."""


def tyk_program():
    """A skip even in CI: no package registry has Tyk. The compose workflow runs these tests against its image."""
    return shutil.which("tyk") or pytest.skip("needs Tyk 5.13 as `tyk` on PATH")


class Tyk(Server):
    def __init__(self, folder, conf, redis_port):
        super().__init__(folder)
        self.conf, self.redis_port, self.control_port = conf, redis_port, free_port()

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def spawn(self, **options):
        addresses = {
            "TYK_GW_LISTENADDRESS": "127.0.0.1",
            "TYK_GW_LISTENPORT": str(self.port),
            "TYK_GW_CONTROLAPIPORT": str(self.control_port),
            "TYK_GW_STORAGE_HOST": "127.0.0.1",
            "TYK_GW_STORAGE_PORT": str(self.redis_port),
        }
        env = {"PATH": os.environ["PATH"]} | addresses
        return subprocess.Popen([tyk_program(), f"--conf={self.conf}"], env=env, **options)

    def answers(self):
        with suppress(httpx.TransportError):
            ready = httpx.get(f"http://127.0.0.1:{self.control_port}/ready", trust_env=False).is_success
            return ready and httpx.get(f"{self.url}/v1/orders", trust_env=False).status_code == 401

    def stop(self):
        self.process.kill()
        self.process.wait()

    @property
    def log(self):
        return (self.folder / "log").read_text()


def refusal(response):
    """The status and code of an answer that Tyk wrote itself. It marks those, and not the ones that it passes on."""
    assert response.headers.get("X-Generator") == "tyk.io", f"the API answered: {response.text}"
    assert response.headers["Content-Type"] == "application/problem+json"
    assert response.json()["status"] == response.status_code
    return response.status_code, response.json()["code"]
