"""The services, by name. `wholecut` imports none of them until one is to be run."""

import pkgutil
from collections.abc import Callable
from enum import StrEnum


class Service(StrEnum):
    INGEST_API = "ingest-api"
    OUTBOX_RELAY = "outbox-relay"
    TRANSCODER = "transcoder"
    ANALYZER = "analyzer"
    WATERMARKER = "watermarker"

    @property
    def is_step(self) -> bool:
        return self not in (Service.INGEST_API, Service.OUTBOX_RELAY)

    def load(self) -> Callable[..., None]:
        """The service's `main`, which takes the settings and returns when the service has stopped."""
        module = "outbox_relay.relay" if self is Service.OUTBOX_RELAY else f"services.{self.name.lower()}.service"
        main: Callable[..., None] = pkgutil.resolve_name(f"{module}:main")
        return main
