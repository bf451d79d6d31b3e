"""Probes for an orchestrator."""

import threading
from collections.abc import Callable
from time import monotonic
from typing import Literal

from flask import Response, current_app
from flask_openapi import APIBlueprint
from pydantic import BaseModel, Field

from services.ingest_api.context import api, reply
from services.ingest_api.problems import RETRY_AFTER_S, Problem

routes = APIBlueprint("health", __name__)
OPEN = True

NEEDED = ("database", "storage")
ANSWER_WITHIN_S = 2


class Health(BaseModel):
    status: Literal["ok", "degraded"] = "ok"
    down: list[str] = Field([], description="Parts without which orders are still accepted: bus, redis.")


class Probe:
    """Asks a part on a thread, one question at a time, so that neither a dead part nor a crowd holds up the route."""

    def __init__(self, check: Callable[[], None], fresh_for_s: float = 0) -> None:
        self._check, self._fresh_for_s = check, fresh_for_s
        self._thread = threading.Thread()
        self._starting = threading.Lock()
        self._up, self._stale_at = False, 0.0

    def ask(self) -> None:
        with self._starting:
            if not self._thread.is_alive() and monotonic() >= self._stale_at:
                self._thread = threading.Thread(target=self._run, daemon=True)
                self._thread.start()

    def is_up(self, deadline: float) -> bool:
        self._thread.join(max(deadline - monotonic(), 0))
        return self._up and not self._thread.is_alive()

    def _run(self) -> None:
        try:
            self._check()
            self._up = True
        except Exception:
            self._up = False
        self._stale_at = monotonic() + self._fresh_for_s


@routes.get("/healthz", responses={200: Health})
def alive() -> Response:
    """Whether the process answers"""
    return reply(Health())


@routes.get("/readyz", responses={200: Health})
def ready() -> Response:
    """Whether orders can be accepted, and which parts are down"""
    parts = api().parts
    probes: dict[str, Probe] = current_app.extensions.setdefault(
        "probes",
        {
            "database": Probe(parts.database.check),
            "storage": Probe(parts.storage.check),
            "bus": Probe(parts.bus.check, fresh_for_s=5),  # each check costs a connection
            "redis": Probe(parts.seen.check),
        },
    )
    for probe in probes.values():
        probe.ask()
    deadline = monotonic() + ANSWER_WITHIN_S
    down = [name for name, probe in probes.items() if not probe.is_up(deadline)]
    if any(name in NEEDED for name in down):
        raise Problem(503, "unavailable", f"Down: {', '.join(down)}.", {"Retry-After": str(RETRY_AFTER_S)})
    return reply(Health(status="degraded" if down else "ok", down=down))
