"""Turns a request into an order, or into an error that leaves nothing behind."""

import io
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from flask import Request

from services.ingest_api import orders, uploads
from services.ingest_api.multipart import at_most, read_parts, too_large
from services.ingest_api.options import MAX_OPTIONS_BYTES, OrderOptions, parse_options
from services.ingest_api.orders import Order
from services.ingest_api.problems import Problem
from wholecut.errors import Unavailable
from wholecut.media import images
from wholecut.recipe import Watermark
from wholecut.saga.parts import Parts

PARTS = ("video", "watermark", "options")


def accept(parts: Parts, owner: str, request: Request) -> Order:
    if request.mimetype == "multipart/form-data":
        return _from_form(parts, owner, request)
    if not request.is_json:
        raise Problem(415, "unsupported_media_type", "Send multipart/form-data with a `video` part, or JSON.")
    options = _read_options(iter(partial(request.stream.read, MAX_OPTIONS_BYTES), b""))
    return _create(parts, owner, options, {})


def _from_form(parts: Parts, owner: str, request: Request) -> Order:
    limit = parts.settings.max_upload_bytes
    if (request.content_length or 0) > limit + images.MAX_BYTES + 2 * MAX_OPTIONS_BYTES:
        raise too_large(limit, "video")
    options, files, seen = OrderOptions(), dict[str, tuple[str, int]](), set()
    try:
        for name, content in read_parts(request.stream, request.mimetype_params.get("boundary", "")):
            if name not in PARTS or name in seen:
                raise Problem(422, "unexpected_part", f"Send {', '.join(PARTS)} at most once each, not {name!r:.66}.")
            seen.add(name)
            if name == "options":
                options = _read_options(content)
            elif name == "video":
                files[name] = uploads.receive(parts, owner, at_most(limit, "video", content))
            else:
                image = b"".join(at_most(images.MAX_BYTES, "watermark", content))
                images.open_image(io.BytesIO(image))
                files[name] = uploads.receive(parts, owner, [image])
        return _create(parts, owner, options, files)
    except BaseException:
        for upload_id, _ in files.values():
            with suppress(Unavailable):  # it will expire instead
                uploads.discard(parts, upload_id)
        raise


def _read_options(content: Iterator[bytes]) -> OrderOptions:
    return parse_options(b"".join(at_most(MAX_OPTIONS_BYTES, "options", content)))


def _create(parts: Parts, owner: str, options: OrderOptions, files: dict[str, tuple[str, int]]) -> Order:
    upload_id, size = files.get("video", (options.upload_id, None))
    if not upload_id or (size is not None and options.upload_id):
        raise Problem(422, "one_source_needed", "Give the video once: as a `video` part, or as `upload_id`.")
    if size == 0:
        raise Problem(422, "empty_file", "The video is empty.")
    watermark = options.watermark
    if "watermark" in files:
        if watermark and watermark.upload_id:
            raise Problem(422, "invalid_options", "Send a `watermark` part or `watermark.upload_id`, not both.")
        watermark = (watermark or Watermark()).model_copy(update={"upload_id": files["watermark"][0]})
    if watermark and not (watermark.text or watermark.upload_id):
        raise Problem(422, "invalid_options", "watermark: give it `text`, an image or both.")
    with parts.database.transaction() as transaction:
        for file in files.values():
            uploads.mark_stored(transaction, *file)
        return orders.create(transaction, owner, options.model_copy(update={"watermark": watermark}), upload_id)
