"""Moves dead letters from the broker's queues into a table, and marks their orders as stalled."""

from contextlib import closing, suppress
from functools import partial

import structlog

from services.ingest_api import orders
from services.ingest_api.ids import new_id
from services.ingest_api.lifecycle import Stalled
from wholecut.bus.port import Delivery, LockLost, Subscription
from wholecut.db.columns import now
from wholecut.db.database import insert_if_absent
from wholecut.db.tables.dead_letters import dead_letters
from wholecut.saga.consumer import DEAD_LETTERS_CHANNEL
from wholecut.saga.parts import Parts
from wholecut.saga.topology import TOPIC

log = structlog.get_logger()

BATCH = 50
POLL_S = 30
"""Our own consumers wake the collector. The poll is for what the broker dead-letters by itself."""
WAIT_S = 0.2


def run(parts: Parts) -> None:
    with closing(parts.database.listen(DEAD_LETTERS_CHANNEL)) as listener:
        while not parts.lifetime.stopping:
            for subscription in TOPIC.subscriptions:  # one at a time, since each costs a connection
                parts.lifetime.patiently(partial(collect, parts, subscription))
            listener.wait(POLL_S)


def collect(parts: Parts, subscription: Subscription) -> None:
    with closing(parts.bus.receiver(subscription, dead_letters=True)) as receiver:
        while deliveries := receiver.receive(BATCH, WAIT_S):
            for delivery in deliveries:
                _file(parts, subscription, delivery)
                with suppress(LockLost):
                    receiver.complete(delivery)


def _file(parts: Parts, subscription: Subscription, delivery: Delivery) -> None:
    message = delivery.message
    stalled = Stalled(dead_letter_id=new_id(), step=subscription.name, since=now())
    with parts.database.transaction() as transaction:
        order = orders.find(transaction, message.session_id or "", lock=True)
        is_new = insert_if_absent(
            transaction,
            dead_letters,
            id=stalled.dead_letter_id,
            subscription=subscription.name,
            message_id=message.id,
            subject=message.subject,
            order_id=order and order.id,
            body=message.body,
            reason=delivery.dead_letter_reason or "Unknown",
            description=delivery.dead_letter_description or "",
            collected_at=stalled.since,
        )
        if is_new and order:
            orders.apply(transaction, order, stalled)
    log.warning("dead_letter_collected", order_id=message.session_id, subscription=subscription.name)
