"""A stand-in for Azure Service Bus that the real SDK talks AMQP to. Its semantics are our reading of the docs."""

import importlib.util
import json
import secrets
import subprocess
import sys
import threading

from tests.support.needs import ROOT, lacking
from tests.support.servers import free_port

CONFIG = ROOT / "infra/servicebus/Config.json"


def config_without(name, folder):
    """The path of a config that lacks this subscription."""
    config = json.loads(CONFIG.read_text())
    [topic] = config["UserConfig"]["Namespaces"][0]["Topics"]
    topic["Subscriptions"] = [subscription for subscription in topic["Subscriptions"] if subscription["Name"] != name]
    (path := folder / "Config.json").write_text(json.dumps(config))
    return path


class Broker:
    """Runs the stand-in as a process on loopback, which ends when this one does.

    `lock_s` replaces the config's lock durations. `tls` is the path of a PEM file with a key and its certificate.
    """

    def __init__(self, folder, lock_s=None, max_connections=10, *, config=CONFIG, address=None, key=None, tls=None):
        if not importlib.util.find_spec("proton"):
            lacking("python-qpid-proton, the `broker` dependency group")
        folder.mkdir(parents=True, exist_ok=True)
        self.log = folder / "log"
        self.host, self.port = address or ("127.0.0.1", free_port())
        self.key = key or secrets.token_urlsafe()
        self._setup = {"config": str(config), "lock_s": lock_s, "max_connections": max_connections, "key": self.key}
        self._setup |= {"host": self.host, "port": self.port, "tls": tls and str(tls)}
        self._one_call = threading.Lock()

    @property
    def url(self):
        return (
            f"Endpoint=sb://{self.host}:{self.port};SharedAccessKeyName=tests;SharedAccessKey={self.key};"
            "UseDevelopmentEmulator=true"
        )

    @property
    def listen_only_url(self):
        return self.url.replace("KeyName=tests", "KeyName=listen")

    def __enter__(self):
        command = [sys.executable, "-m", "tests.support.broker", json.dumps(self._setup)]
        with self.log.open("w") as log:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
            self.process = subprocess.Popen(command, cwd=ROOT, text=True, **pipes)
        self.start()
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()
        assert not self.log.read_text(), f"the stand-in itself failed:\n{self.log.read_text()}"

    # Faults

    def stop(self):
        """Begin an outage. Connections break and new ones are refused, but messages are kept."""
        self._call("stop")

    def start(self):
        self._call("start")

    def drop_connections(self):
        self._call("drop_connections")

    def detach_links(self):
        """What Azure does to a link that has been idle for ten minutes."""
        self._call("detach_links")

    def delay_renewals(self, seconds):
        """Renew at once, and answer this much later."""
        self._call("set_faults", renewal_delay_s=seconds)

    def delay_sends(self, seconds):
        """Store a message at once, and answer this much later."""
        self._call("set_faults", send_delay_s=seconds)

    def delay_new_links(self, seconds):
        """Deliver nothing on a link until it is this old."""
        self._call("set_faults", warm_up_s=seconds)

    def delay_everything(self, seconds):
        """Be this far away."""
        self._call("set_faults", latency_s=seconds)

    def throttle(self, on=True):
        """Answer sends, renewals and new links with "server busy"."""
        self._call("set_faults", throttling=on)

    # What it has seen

    @property
    def connections(self):
        return self.count("connections")

    @property
    def peak_connections(self):
        return self.count("peak_connections")

    def count(self, what):
        """Also `refused_connections`, `duplicates`, `renewals`, `throttled`, `expired_locks`, and for a subscription
        `NAME.delivered`, and what it has now: `NAME.receivers`, `NAME.messages` and `NAME.dead_letters`.
        """
        return self._call("counts").get(what, 0)

    def _call(self, name, **arguments):
        with self._one_call:
            print(json.dumps([name, arguments]), file=self.process.stdin, flush=True)
            answer = self.process.stdout.readline()
        assert answer, self.log.read_text()
        return json.loads(answer)
