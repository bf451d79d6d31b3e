"""Real servers on loopback."""

import socket
import subprocess
from contextlib import suppress

from tests.support.needs import program
from tests.support.waiting import eventually


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Server:
    """Keeps its port and its folder across a stop and a start."""

    def __init__(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.port, self.process = folder, free_port(), None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        with (self.folder / "log").open("a") as log:
            self.process = self.spawn(stdout=log, stderr=log, stdin=subprocess.DEVNULL, cwd=self.folder)
        eventually(self._started)

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def answers(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port), 1):
            return True

    def _started(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        return self.answers()


class Redis(Server):
    @property
    def url(self):
        return f"redis://127.0.0.1:{self.port}"

    def spawn(self, **options):
        command = [program("redis-server"), "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        return subprocess.Popen(command, **options)
