"""Probes for an orchestrator."""

from flask import Response
from flask_openapi import APIBlueprint
from pydantic import BaseModel

from services.ingest_api.context import api, reply

routes = APIBlueprint("health", __name__)
OPEN = True


class Health(BaseModel):
    status: str = "ok"


@routes.get("/healthz", responses={200: Health})
def alive() -> Response:
    """Whether the process answers"""
    return reply(Health())


@routes.get("/readyz", responses={200: Health})
def ready() -> Response:
    """Whether orders can be accepted"""
    api().parts.database.check()
    api().parts.storage.check()
    return reply(Health())
