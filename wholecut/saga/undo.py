"""A step's other half: undoing its work after a failure or an abort, and tidying after a publication."""

import posixpath
import uuid
from dataclasses import dataclass
from functools import partial

import structlog

from wholecut.lifetime import Stopping
from wholecut.saga.events import Event, OrderPublished
from wholecut.saga.failure import Failure, backoff_s
from wholecut.saga.ledger import Ledger
from wholecut.saga.parts import Parts

log = structlog.get_logger()


@dataclass(frozen=True)
class Undo:
    parts: Parts
    ledger: Ledger

    def handle(self, event: Event, message_id: str) -> None:
        """Fence, delete, confirm. A redelivery repeats all three, so a crash between them loses nothing."""
        order_id, patiently = event.order_id, self.parts.lifetime.patiently
        outputs = event.outputs.values() if isinstance(event, OrderPublished) else ()
        keep = [posixpath.dirname(key) + "/" for key in outputs]
        undo = not isinstance(event, OrderPublished)

        def begin(holder: str) -> int:
            outage_at = self.parts.lifetime.last_outage()
            return self.ledger.begin_cleanup(order_id, message_id, holder, undo=undo, outage_at=outage_at)

        while True:
            failures = patiently(partial(begin, uuid.uuid4().hex))
            try:
                patiently(partial(self.parts.storage.delete, self.ledger.step.prefix(order_id), keep))
                patiently(partial(self.ledger.finish_undo if undo else self.ledger.release_cleanup, order_id))
            except Stopping:
                patiently(partial(self.ledger.release_cleanup, order_id))  # one try, since we are stopping
                raise
            except Exception as error:
                log.warning("cleanup_failed", exc_info=True)
                patiently(partial(self.ledger.release_cleanup, order_id, Failure.of(error)))
                self.parts.lifetime.sleep(backoff_s(failures))
            else:
                log.info("step_undone" if undo else "step_tidied")
                return
