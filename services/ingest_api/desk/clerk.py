"""The desk's own loop: it carries out confirmed actions, and keeps letters in step with their orders."""

from contextlib import closing
from time import monotonic

from services.ingest_api.desk import actions, letters
from wholecut.db.columns import now
from wholecut.db.database import Database
from wholecut.saga.parts import Parts

REVIEW_EVERY_S = 3
PRUNE_EVERY_S = 600
REST_S = 0.02
"""Between batches, so that other writers get their turn at SQLite's one lock."""


def run(parts: Parts) -> None:
    lifetime, database = parts.lifetime, parts.database
    review_at = prune_at = 0.0
    with closing(database.listen(actions.CHANNEL)) as listener:
        while not lifetime.stopping:
            if monotonic() >= prune_at:
                lifetime.patiently(lambda: prune(database))
                prune_at = monotonic() + PRUNE_EVERY_S
            if monotonic() >= review_at:
                lifetime.patiently(lambda: review(database))
                review_at = monotonic() + REVIEW_EVERY_S
            listener.wait(lifetime.patiently(lambda: work(database)))


def work(database: Database) -> float:
    """Give each running action a turn. Returns the seconds until one is next due."""
    with database.reading() as connection:
        due = [action.id for action in actions.running(connection) if action.next_at <= now()]
    for action_id in due:
        with database.transaction() as transaction:
            actions.advance(transaction, action_id)
    with database.reading() as connection:
        waits = [(action.next_at - now()).total_seconds() for action in actions.running(connection)]
    return max(REST_S, min([*waits, float(REVIEW_EVERY_S)]))


def review(database: Database) -> None:
    with database.reading() as connection:
        changed = letters.orders_to_review(connection)
    for order_id in changed:
        with database.transaction() as transaction:
            letters.review(transaction, order_id)


def prune(database: Database) -> None:
    with database.transaction() as transaction:
        actions.drop_lapsed_previews(transaction)
