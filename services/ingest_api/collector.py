"""Moves dead letters from the broker's queues to the desk."""

from contextlib import closing, suppress
from functools import partial

from services.ingest_api.desk import clerk, letters
from wholecut.bus.port import LockLost, Subscription
from wholecut.saga.consumer import DEAD_LETTERS_CHANNEL
from wholecut.saga.parts import Parts
from wholecut.saga.topology import TOPIC

BATCH = 50
POLL_S = 30
"""Our own consumers wake the collector. The poll is for what the broker dead-letters by itself."""
WAIT_S = 0.2


def run(parts: Parts) -> None:
    # On a thread of its own, so that an outage of the bus holds up no discard and no retry.
    parts.lifetime.start("clerk", partial(clerk.run, parts))
    with closing(parts.database.listen(DEAD_LETTERS_CHANNEL)) as listener:
        while not parts.lifetime.stopping:
            for subscription in TOPIC.subscriptions:  # one at a time, since each costs a connection
                parts.lifetime.patiently(partial(collect, parts, subscription))
            listener.wait(POLL_S)


def collect(parts: Parts, subscription: Subscription) -> None:
    """The broker keeps each letter until its row has committed."""
    with closing(parts.bus.receiver(subscription, dead_letters=True)) as receiver:
        while deliveries := receiver.receive(BATCH, WAIT_S):
            for delivery in deliveries:
                with parts.database.transaction() as transaction:
                    letters.file(transaction, subscription.name, delivery)
                with suppress(LockLost):
                    receiver.complete(delivery)
