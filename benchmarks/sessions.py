"""What a Service Bus session costs, against the stand-in broker: `python -m benchmarks.sessions [--latency-ms N]`.

Only the first figure is on an order's critical path when a worker is idle. Under a backlog, a worker pays the other
two between one order and the next.
"""

import argparse
import tempfile
import time
import uuid
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from statistics import median

from tests.support.broker import Broker
from tests.support.waiting import eventually
from wholecut.bus import open_bus
from wholecut.bus.port import Message
from wholecut.saga.topology import TOPIC, TRANSCODER
from wholecut.settings import Settings

WAIT_S = 30


def order():
    return Message(uuid.uuid4().hex, "OrderCreated", uuid.uuid4().hex, b"{}")


def measure(broker, bus, work, rounds):
    seconds = defaultdict(list)

    @contextmanager
    def timed(name):
        started = time.perf_counter()
        yield
        seconds[name].append(time.perf_counter() - started)

    bus.send([order()])  # opens the sender's connection, which the relay keeps
    work.complete(*work.receive(1, WAIT_S))
    with ThreadPoolExecutor(1) as worker:
        for _ in range(rounds):
            waiting = worker.submit(work.receive, 1, WAIT_S)
            eventually(lambda: broker.count("transcoder.receivers"))
            with timed("from the send to a waiting worker"):
                bus.send([order()])
                [delivery] = waiting.result()
            work.complete(delivery)

            bus.send([order()])
            with timed("connect, accept and receive"):
                [delivery] = work.receive(1, WAIT_S)
            with timed("complete and close"):
                work.complete(delivery)
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=30)
    parser.add_argument("--latency-ms", type=float, default=0, help="a round trip to the broker")
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        Broker(Path(folder)) as broker,
        closing(open_bus(Settings(bus_url=broker.url), TOPIC)) as bus,
        closing(bus.receiver(TRANSCODER.work)) as work,
    ):
        broker.delay_everything(arguments.latency_ms / 1000)
        seconds = measure(broker, bus, work, arguments.rounds)
    print(f"{'ms':36}{'median':>8}{'worst':>8}")
    for name, each in seconds.items():
        print(f"{name:36}{median(each) * 1000:8.1f}{max(each) * 1000:8.1f}")


if __name__ == "__main__":
    main()
