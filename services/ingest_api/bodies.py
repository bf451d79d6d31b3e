"""Request bodies as streams of chunks, within a limit."""

from collections.abc import Iterable, Iterator
from functools import partial

from flask import Request

from services.ingest_api.problems import Problem

READ_BYTES = 1 << 16
"""Small, since a connection that is reset takes the read in progress with it."""


def read_body(request: Request, limit: int, what: str) -> Iterator[bytes]:
    """A body that declares itself too large is refused before any of it is read."""
    if (request.content_length or 0) > limit:
        raise too_large(limit, what)
    request.max_content_length = limit + 1  # in place of the app's own limit, which is for JSON
    return at_most(limit, what, iter(partial(request.stream.read, READ_BYTES), b""))


def at_most(limit: int, what: str, chunks: Iterable[bytes]) -> Iterator[bytes]:
    size = 0
    for chunk in chunks:
        if (size := size + len(chunk)) > limit:
            raise too_large(limit, what)
        yield chunk


def too_large(limit: int, what: str) -> Problem:
    return Problem(413, "too_large", f"The {what} may be at most {limit:,} bytes.")
