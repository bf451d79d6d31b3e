"""Turns a request into an order, or into an error that leaves nothing behind."""

import hashlib
import io
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import sqlalchemy as sa
from flask import Request

from services.ingest_api import idempotency, orders, uploads
from services.ingest_api.bodies import at_most, read_body, too_large
from services.ingest_api.idempotency import Placed
from services.ingest_api.multipart import read_parts
from services.ingest_api.options import MAX_OPTIONS_BYTES, OrderOptions, parse_options
from services.ingest_api.orders import Order
from services.ingest_api.problems import Problem
from services.ingest_api.uploads import Upload
from wholecut.errors import Refused, Unavailable
from wholecut.recipe import Watermark
from wholecut.saga.parts import Parts
from wholecut.storage.port import Missing

PARTS = ("video", "watermark", "options")
BESIDE_VIDEO_BYTES = 21_000_000
"""Room in a form for the other parts."""


def accept(parts: Parts, owner: str, request: Request) -> Placed:
    intake, placed = Intake(parts, owner, idempotency.key_of(request)), None
    try:
        if request.mimetype == "multipart/form-data":
            intake.read_form(request)
        elif request.is_json:
            intake.read_options(read_body(request, MAX_OPTIONS_BYTES, "options"))
        else:
            raise Problem(415, "unsupported_media_type", "Send multipart/form-data with a `video` part, or JSON.")
        placed = intake.place()
        return placed
    finally:
        if not placed or placed.replayed:
            intake.discard_files()


@dataclass
class Intake:
    """What one request has brought so far."""

    parts: Parts
    owner: str
    key: str | None
    _options: OrderOptions | None = None
    _files: dict[str, Upload] = field(default_factory=dict)
    _digests: dict[str, str] = field(default_factory=dict)

    def read_form(self, request: Request) -> None:
        limit, seen = self.parts.settings.max_upload_bytes, set()
        if (request.content_length or 0) > limit + BESIDE_VIDEO_BYTES:
            raise too_large(limit, "video")
        body = read_body(request, limit + BESIDE_VIDEO_BYTES, "form")
        for name, content in read_parts(body, request.mimetype_params.get("boundary", "")):
            if name not in PARTS or name in seen:
                raise Problem(422, "unexpected_part", f"Send {', '.join(PARTS)} at most once each, not {name!r:.66}.")
            seen.add(name)
            if name == "options":
                self.read_options(at_most(MAX_OPTIONS_BYTES, "options", content))
            else:
                self._receive(name, at_most(limit, name, content) if name == "video" else [_checked_image(content)])

    def read_options(self, content: Iterable[bytes]) -> None:
        self._options = parse_options(b"".join(content))
        for name in ("source_url", "webhook_url"):
            if (url := getattr(self._options, name)) is not None:
                self._check_url(name, url)

    def place(self) -> Placed:
        asked = self._options or OrderOptions()
        if ["video" in self._files, asked.upload_id is not None, asked.source_url is not None].count(True) != 1:
            raise Problem(422, "one_source_needed", "Give the video once: a `video` part, `upload_id` or `source_url`.")
        options = asked.model_copy(update={"watermark": self._watermark(asked.watermark)})
        if asked.source_url:
            self._receive("video", [asked.source_url.encode()], is_link=True)

        def create(transaction: sa.Connection) -> Order:
            for file in self._files.values():
                uploads.mark_stored(transaction, file.id, file.size)
            upload_id = self._files["video"].id if asked.upload_id is None else asked.upload_id
            return orders.create(transaction, self.owner, options, upload_id)

        def meaning() -> object:
            return [asked.model_dump(mode="json"), self._digests]

        return idempotency.once(self.parts.database, self.owner, self.key, meaning, create)

    def discard_files(self) -> None:
        for file in self._files.values():
            with suppress(Unavailable):  # it will expire instead
                uploads.discard(self.parts, file.id)

    def _receive(self, name: str, content: Iterable[bytes], *, is_link: bool = False) -> None:
        content = self._digesting(name, content) if self.key else content
        self._files[name] = uploads.receive(self.parts, Upload(self.owner, is_link=is_link), content)

    def _digesting(self, name: str, content: Iterable[bytes]) -> Iterator[bytes]:
        digest = hashlib.sha256()
        for chunk in content:
            digest.update(chunk)
            yield chunk
        self._digests[name] = digest.hexdigest()

    def _watermark(self, asked: Watermark | None) -> Watermark | None:
        if image := self._files.get("watermark"):
            if asked and asked.upload_id:
                raise Problem(422, "invalid_options", "Send a `watermark` part or `watermark.upload_id`, not both.")
            return (asked or Watermark()).model_copy(update={"upload_id": image.id})
        if asked and asked.upload_id:
            with self.parts.database.reading() as connection:
                uploads.usable(connection, self.owner, asked.upload_id)
            with suppress(Missing):  # it is being erased, which placing the order will find
                _checked_image(self.parts.storage.read(uploads.key(asked.upload_id)))
        elif asked and not asked.text:
            raise Problem(422, "invalid_options", "watermark: give it `text`, an image or both.")
        return asked

    def _check_url(self, option: str, url: str) -> None:
        from wholecut import address_guard  # kept out of start-up, with its HTTP client

        try:
            address_guard.check_url(url, self.parts.settings.allowed_networks)
        except Refused as refusal:
            raise Problem(422, refusal.code, f"{option}: {refusal}") from None


def _checked_image(content: Iterable[bytes]) -> bytes:
    from wholecut.media import images  # kept out of start-up, with Pillow

    image = b"".join(at_most(images.MAX_BYTES, "watermark", content))
    images.open_image(io.BytesIO(image))
    return image
