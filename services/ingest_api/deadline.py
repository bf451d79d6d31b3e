"""An order's deadline, which runs only while the order is open and not stalled."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from services.ingest_api.lifecycle import OrderState
from wholecut.statuses import OPEN

CHANNEL = "deadlines"


@dataclass(frozen=True)
class Deadline:
    at: datetime | None = None
    """Set while it runs."""
    left_s: float | None = None
    """Set while it is paused."""

    def following(self, state: OrderState, changed_at: datetime) -> "Deadline":
        if state.status not in OPEN:
            return Deadline()
        if state.stalled and self.at:
            return Deadline(left_s=(self.at - changed_at).total_seconds())
        if not state.stalled and self.left_s is not None:
            return Deadline(at=changed_at + timedelta(seconds=self.left_s))
        return self
