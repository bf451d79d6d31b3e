"""Signed links to outputs. A token opens one kind of output of one order, until it expires."""

import hmac
import math
import time
from dataclasses import dataclass

from services.ingest_api.problems import Problem

LIFETIME_S = 6 * 3600
WINDOW_S = 3600
"""Expiry is rounded up to this, so that all viewers share one URL and a cache can serve it."""


@dataclass(frozen=True)
class Grant:
    order_id: str
    kind: str
    expires: int


@dataclass(frozen=True)
class Links:
    secret: bytes

    def sign(self, grant: Grant) -> str:
        claim = f"{grant.order_id}.{grant.kind}.{grant.expires}"
        return f"{claim}.{self._signature(claim)}"

    def verify(self, token: str) -> Grant:
        claim, _, signature = token.rpartition(".")
        if not hmac.compare_digest(signature.encode(), self._signature(claim).encode()):
            raise Problem(403, "invalid_link", "The link is not valid.")
        order_id, kind, expires = claim.split(".")
        if int(expires) < time.time():
            raise Problem(403, "link_expired", "The link has expired. Get the order again for a new one.")
        return Grant(order_id, kind, int(expires))

    def _signature(self, claim: str) -> str:
        return hmac.digest(self.secret, claim.encode(), "sha256")[:16].hex()


def expiry(duration_s: float) -> int:
    """Late enough for someone who starts to watch at the last moment to finish."""
    return math.ceil((time.time() + duration_s + LIFETIME_S) / WINDOW_S) * WINDOW_S
