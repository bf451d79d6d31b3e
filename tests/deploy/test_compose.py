"""docker-compose.yml, read by Compose itself."""

import re
from pathlib import Path

import httpx

from tests.deploy.tools import parse_command
from tests.support.needs import ROOT
from tests.support.system import SERVICES


def test_tyk_is_the_only_published_port_and_is_on_loopback(compose):
    published = {name: service["ports"] for name, service in compose.items() if "ports" in service}

    [port] = published.pop("gateway")
    assert published == {}
    assert (port["host_ip"], port["target"]) == ("127.0.0.1", 8080)
    assert compose["api"]["environment"]["WHOLECUT_PUBLIC_URL"] == f"http://127.0.0.1:{port['published']}"


def test_every_service_runs_once_from_the_one_image(compose):
    ours = [service for service in compose.values() if "build" in service]
    commands = [parse_command(service["command"]) for service in ours]

    assert sorted(command["service"] for command in commands if "service" in command) == sorted(SERVICES)
    assert {Path(service["build"]["context"]) for service in ours} == {ROOT}


def test_every_other_image_is_pinned(compose):
    for service in compose.values():
        assert "build" in service or re.search(r":(v?\d+\.\d+|\d{4}-CU\d+)", service["image"]), service["image"]


def test_every_mounted_path_exists(compose):
    mounts = [mount for service in compose.values() for mount in service.get("volumes", []) if mount["type"] == "bind"]

    assert [Path(mount["source"]).is_file() for mount in mounts] == [True]


def test_whatever_is_waited_for_can_get_there(compose):
    for service in compose.values():
        for name, wait in service.get("depends_on", {}).items():
            assert wait["condition"] != "service_healthy" or "healthcheck" in compose[name]
            assert wait["condition"] != "service_completed_successfully" or "restart" not in compose[name]


def test_the_credentials_are_those_that_the_servers_are_given(compose):
    """The local servers of test_compose_stack.py would take any password."""
    url, server = httpx.URL(compose["api"]["environment"]["WHOLECUT_DATABASE_URL"]), compose["postgres"]["environment"]

    assert (url.username, url.password) == (server["POSTGRES_USER"], server["POSTGRES_PASSWORD"])
    assert compose["servicebus"]["environment"]["SQL_SERVER"] in compose
