"""A saga of three empty steps: how many finish in a second, and how long one takes alone."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

import typer

from benchmarks import workflow_engines
from benchmarks.bench import prepared, report, temporary_folder, timed
from tests.support.system import STEPS

CLIENTS = 8
ALONE = 40


def main(orders: int = 400, backlog: bool = True, rivals: bool = True, production: bool = False):
    with prepared(production=production) as system:
        system.up(without=STEPS)
        for step in STEPS:
            system.spawn(step, [sys.executable, "-m", "benchmarks.empty_steps", step])
        saga = Saga(system)
        _measure("wholecut", saga.run, orders)
        for count in (orders // 2, orders * 5) if backlog else ():
            saga.drain(count)
    for name, engine in workflow_engines.ENGINES.items() if rivals else ():
        with temporary_folder() as folder, engine(folder) as run:
            _measure(name, run, orders)


def _measure(name, run, orders):
    run(CLIENTS)
    latency_s = median(timed(run, 1)[0] for _ in range(ALONE))
    report(engine=name, per_second=orders / timed(run, orders)[0], latency_ms=1000 * latency_s)


class Saga:
    def __init__(self, system):
        self._system, self._pool = system, ThreadPoolExecutor(CLIENTS)
        self._upload_id = system.wait_for(system.submit(), "published")["upload_id"]

    def run(self, count):
        self._wait(self._place(count), every_s=0.005 if count == 1 else 0.05)

    def drain(self, count):
        """The cost of each order in a backlog that built up while the first step was away."""
        (first := self._system.processes[STEPS[0]]).terminate()
        first.wait()
        placed = self._place(count)
        self._system.spawn(STEPS[0], first.args)
        self._wait(placed[:1], every_s=0.02)
        report(backlog=count, ms_each=1000 * timed(self._wait, placed, every_s=0.05)[0] / count)

    def _place(self, count):
        def place(_):
            return self._system.http.post("/v1/orders", json={"upload_id": self._upload_id}).json()["id"]

        return list(self._pool.map(place, range(count)))

    def _wait(self, placed, every_s):
        for order_id in placed[: -CLIENTS - 1 : -1]:  # each step takes orders oldest first
            while self._system.order(order_id)["status"] != "published":
                time.sleep(every_s)


if __name__ == "__main__":
    typer.run(main)
