"""The options that a caller sends with an order."""

import json
from typing import Annotated

from pydantic import AfterValidator, Field, JsonValue, ValidationError

from services.ingest_api.problems import Problem, invalid
from wholecut.recipe import Recipe

MAX_OPTIONS_BYTES = 65_536
MAX_METADATA_BYTES = 4096


def _small(metadata: dict[str, JsonValue]) -> dict[str, JsonValue]:
    if len(json.dumps(metadata, allow_nan=False, ensure_ascii=False).encode()) > MAX_METADATA_BYTES:
        raise ValueError(f"must be at most {MAX_METADATA_BYTES} bytes of JSON")
    return metadata


class OrderOptions(Recipe):
    upload_id: str | None = Field(None, description="The video, if it is not in the request.")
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
