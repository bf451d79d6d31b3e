"""Running the checkers that .ci/install-deploy-tools installs, and reading the deployment files."""

import os
import re
import shlex
import subprocess

import typer.main

from tests.support.needs import ROOT, program
from wholecut.cli.app import app


def check(name, *arguments, **env):
    """The program's output. A warning fails the test as an error does."""
    env = {key: value for key, value in os.environ.items() if not key.startswith(("GATEWAY_", "COMPOSE_"))} | env
    done = subprocess.run([program(name), *map(str, arguments)], cwd=ROOT, env=env, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout + done.stderr
    return done.stdout


def dockerfile(instruction):
    """The words of each such instruction."""
    text = (ROOT / "Dockerfile").read_text().replace("\\\n", " ")
    return [shlex.split(line) for line in re.findall(rf"^{instruction} (.*)", text, re.MULTILINE)]


def parse_command(words):
    """What `wholecut` would take from this command line, without running it."""
    assert words[0] == "wholecut"
    return typer.main.get_command(app).commands[words[1]].make_context(words[1], list(words[2:])).params
