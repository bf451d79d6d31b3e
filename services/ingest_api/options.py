"""The options that a caller sends with an order."""

import json
from typing import Annotated

from pydantic import AfterValidator, Field, JsonValue, ValidationError

from services.ingest_api.problems import Problem, invalid
from wholecut.recipe import Recipe

MAX_OPTIONS_BYTES = 65_536
MAX_METADATA_BYTES = 4096
MAX_METADATA_DEPTH = 16
MAX_DEADLINE_S = 30 * 24 * 3600

Url = Annotated[
    str, Field(max_length=4096, json_schema_extra={"format": "uri", "pattern": "^[Hh][Tt][Tt][Pp][Ss]?://"})
]


def _small(metadata: dict[str, JsonValue]) -> dict[str, JsonValue]:
    if len(json.dumps(metadata, allow_nan=False, ensure_ascii=False).encode()) > MAX_METADATA_BYTES:
        raise ValueError(f"must be at most {MAX_METADATA_BYTES} bytes of JSON")
    if _depth(metadata) > MAX_METADATA_DEPTH:
        raise ValueError(f"must be nested at most {MAX_METADATA_DEPTH} deep")
    return metadata


def _depth(value: JsonValue) -> int:
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(map(_depth, value.values() if isinstance(value, dict) else value), default=0)


class OrderOptions(Recipe):
    upload_id: str | None = Field(None, description="The video, as a finished upload.")
    source_url: Url | None = Field(None, repr=False, description="The video, to download. It is never shown again.")
    webhook_url: Url | None = Field(None, repr=False, description="Called when the order ends, stalls or is deleted.")
    deadline_s: float | None = Field(
        None, gt=0, le=MAX_DEADLINE_S, description="Roll back unless published by then. Paused while stalled."
    )
    metadata: Annotated[dict[str, JsonValue], AfterValidator(_small)] = Field({}, description="Yours, echoed back.")

    def recipe(self) -> Recipe:
        """The part that the steps see."""
        return Recipe(**{name: getattr(self, name) for name in Recipe.model_fields})


def parse_options(body: bytes) -> OrderOptions:
    try:
        return OrderOptions.model_validate_json(body.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise Problem(422, "invalid_options", "The options must be JSON in UTF-8.") from None
    except ValidationError as error:
        raise invalid("invalid_options", error) from None
