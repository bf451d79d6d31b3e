"""What a route can reach while it handles a request."""

from dataclasses import dataclass
from typing import cast

from flask import Response, current_app, g, request
from pydantic import BaseModel

from services.ingest_api.auth import Caller, Verifier
from services.ingest_api.links import Links
from wholecut.saga.parts import Parts


@dataclass(frozen=True)
class Api:
    parts: Parts
    verifier: Verifier
    links: Links


def api() -> Api:
    return cast(Api, current_app.extensions["wholecut"])


def caller() -> Caller:
    return cast(Caller, g.caller)


def absolute_url(path: str) -> str:
    """Behind a gateway, the request's own host is the upstream's, which no client can reach."""
    return (api().parts.settings.public_url or request.root_url).rstrip("/") + path


def reply(document: BaseModel, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(document.model_dump_json(), status, headers, "application/json")
