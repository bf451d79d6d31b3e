"""The message bus: a port, and its implementations."""

from wholecut.bus.embedded import EmbeddedBus
from wholecut.bus.port import Bus, Topic
from wholecut.errors import Misconfigured
from wholecut.settings import Settings


def open_bus(settings: Settings, topic: Topic) -> Bus:
    if settings.bus_url:
        raise Misconfigured("WHOLECUT_BUS_URL: only the embedded bus is supported. Unset it.")
    return EmbeddedBus(settings.data_dir / "bus", topic, lock_s=settings.lease_s)
