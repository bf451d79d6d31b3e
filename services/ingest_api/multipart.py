"""Reads a multipart body part by part. Werkzeug's form parser would spool each file to disk first."""

from collections.abc import Iterable, Iterator
from typing import IO

from werkzeug.sansio import multipart

from services.ingest_api.problems import Problem

READ_BYTES = 1 << 18


def read_parts(body: IO[bytes], boundary: str) -> Iterator[tuple[str, Iterator[bytes]]]:
    """Each part's name and content. Read the content before asking for the next part."""
    events = _events(body, boundary)

    def content() -> Iterator[bytes]:
        for event in events:
            assert isinstance(event, multipart.Data)
            yield event.data
            if not event.more_data:
                return

    for event in events:
        if isinstance(event, multipart.Field | multipart.File):
            yield event.name, content()


def at_most(limit: int, what: str, chunks: Iterable[bytes]) -> Iterator[bytes]:
    size = 0
    for chunk in chunks:
        if (size := size + len(chunk)) > limit:
            raise too_large(limit, what)
        yield chunk


def too_large(limit: int, what: str) -> Problem:
    return Problem(413, "too_large", f"The {what} may be at most {limit:,} bytes.")


def _events(body: IO[bytes], boundary: str) -> Iterator[multipart.Event]:
    decoder = multipart.MultipartDecoder(boundary.encode(), max_form_memory_size=4 * READ_BYTES)
    try:
        while not isinstance(event := decoder.next_event(), multipart.Epilogue):
            if isinstance(event, multipart.NeedData):
                decoder.receive_data(body.read(READ_BYTES) or None)
            else:
                yield event
    except (ValueError, OSError):
        raise Problem(400, "malformed_body", "The multipart body is malformed or was cut short.") from None
