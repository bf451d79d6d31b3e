"""A step's record of each order: who may work on it, how far it got and how it ended.

Every method is one transaction, and may be repeated when an outage leaves its fate unknown.
"""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any

import sqlalchemy as sa

from wholecut.db.columns import now
from wholecut.db.database import Database, insert_if_absent
from wholecut.db.tables.ledger import checkpoints, ledger
from wholecut.saga.envelope import emit
from wholecut.saga.events import Completed, Failed
from wholecut.saga.failure import WORKER_LOST, Failure, Poison
from wholecut.saga.topology import Step


class State(StrEnum):
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    UNDONE = "undone"


class Leased(Exception):
    """Another worker has the order."""


class Fenced(Exception):
    """The order has passed to another attempt, or has been undone."""


@dataclass(frozen=True)
class Lease:
    order_id: str
    fence: int
    """Only ever rises. It is part of every file's name, and the condition of every write."""
    failures: int
    checkpoints: dict[str, str]


@dataclass(frozen=True)
class Ledger:
    database: Database
    step: Step
    lease_s: float
    max_attempts: int

    # Work

    def claim(self, order_id: str, message_id: str, holder: str, *, take_over: bool) -> Lease | None:
        """Raise the fence and take the lease, or return None if the step has its outcome already.

        A lapsed lease is taken, and counted as a failure, only with `take_over`.
        Raises `Leased`, or `Poison` when no attempts are left.
        """
        with self.database.transaction() as transaction:
            row = self._lock(transaction, order_id)
            if row.state != State.RUNNING:
                return None
            if row.holder == holder:
                return self._lease(transaction, order_id, row.fence, row.failures)
            if row.holder and not (take_over and row.lease_until < now()):
                raise Leased
            failures, last = _failures(row, message_id)
            self._update(transaction, order_id, holder=None, **_tally(message_id, failures, last))
            if failures < self.max_attempts:
                fence = row.fence + 1
                self._update(transaction, order_id, fence=fence, holder=holder, lease_until=self._expiry())
                emit(transaction, self.step.started(order_id=order_id, attempt=fence, after=last and last.kind))
                return self._lease(transaction, order_id, fence, failures)
        raise Poison.after(last or WORKER_LOST)

    def check(self, lease: Lease) -> None:
        with self.database.reading() as connection:
            if not connection.scalar(sa.select(sa.exists().where(self._holds(lease)))):
                raise Fenced

    def renew(self, lease: Lease, progress: float | None = None) -> None:
        with self._fenced(lease, lease_until=self._expiry()) as transaction:
            if progress is not None:
                event = self.step.progressed(order_id=lease.order_id, attempt=lease.fence, progress=progress)
                emit(transaction, event)

    def checkpoint(self, lease: Lease, name: str, value: str) -> None:
        """Headway clears the failures, so a job that keeps advancing outlives any number of evictions."""
        with self._fenced(lease, lease_until=self._expiry(), failures=0) as transaction:
            key = {"step": self.step.name, "order_id": lease.order_id, "name": name}
            insert_if_absent(transaction, checkpoints, **key, value=value)

    def finish(self, lease: Lease, outcome: Completed | Failed) -> None:
        state = State.DONE if isinstance(outcome, Completed) else State.FAILED
        with self._fenced(lease, state=state, holder=None) as transaction:
            self._drop_checkpoints(transaction, lease.order_id)
            emit(transaction, outcome)

    def release(self, lease: Lease, failure: Failure | None = None) -> None:
        """End the attempt and keep its checkpoints."""
        with suppress(Fenced), self._fenced(lease) as transaction:
            self._release(transaction, lease.order_id, failure)

    # Undo and tidying. They need no lease, since doing them twice at once is harmless.

    def begin_cleanup(self, order_id: str, message_id: str, holder: str, *, undo: bool) -> int:
        """Note an attempt, so that a kill is counted. Returns the failures so far, or raises `Poison`.

        With `undo`, this fences a running attempt and stops a late one.
        """
        with self.database.transaction() as transaction:
            row = self._lock(transaction, order_id)
            if undo:
                self._update(transaction, order_id, state=State.UNDONE)
                self._drop_checkpoints(transaction, order_id)
            failures, last = _failures(row, message_id, holder)
            spent = failures >= self.max_attempts
            self._update(transaction, order_id, holder=None if spent else holder, **_tally(message_id, failures, last))
        if spent:
            raise Poison.after(last or WORKER_LOST)
        return failures

    def release_cleanup(self, order_id: str, failure: Failure | None = None) -> None:
        with self.database.transaction() as transaction:
            self._release(transaction, order_id, failure)

    def finish_undo(self, order_id: str) -> None:
        # An undo may be repeated, but it is one fact, so each repeat has the same event id.
        event_id = str(uuid.uuid5(uuid.NAMESPACE_URL, f"wholecut:{self.step.prefix(order_id)}compensated"))
        with self.database.transaction() as transaction:
            self._release(transaction, order_id, None)
            emit(transaction, self.step.compensated(id=event_id, order_id=order_id))

    @contextmanager
    def _fenced(self, lease: Lease, **changes: Any) -> Iterator[sa.Connection]:
        """A transaction that goes ahead only while `lease` is the current attempt."""
        with self.database.transaction() as transaction:
            update = sa.update(ledger).where(self._holds(lease)).values(fence=lease.fence, **changes)
            if not transaction.execute(update).rowcount:
                raise Fenced
            yield transaction

    def _holds(self, lease: Lease) -> sa.ColumnElement[bool]:
        return self._of(ledger, lease.order_id) & (ledger.c.fence == lease.fence) & (ledger.c.state == State.RUNNING)

    def _of(self, table: sa.Table, order_id: str) -> sa.ColumnElement[bool]:
        return (table.c.step == self.step.name) & (table.c.order_id == order_id)

    def _lock(self, transaction: sa.Connection, order_id: str) -> sa.Row[Any]:
        insert_if_absent(transaction, ledger, step=self.step.name, order_id=order_id, state=State.RUNNING)
        return transaction.execute(sa.select(ledger).where(self._of(ledger, order_id)).with_for_update()).one()

    def _update(self, transaction: sa.Connection, order_id: str, **changes: Any) -> None:
        transaction.execute(sa.update(ledger).where(self._of(ledger, order_id)), changes)

    def _release(self, transaction: sa.Connection, order_id: str, failure: Failure | None) -> None:
        counted = {"failures": ledger.c.failures + 1, "last_failure": failure.args} if failure else {}
        held = self._of(ledger, order_id) & ledger.c.holder.is_not(None)
        transaction.execute(sa.update(ledger).where(held).values(holder=None, **counted))

    def _lease(self, transaction: sa.Connection, order_id: str, fence: int, failures: int) -> Lease:
        saved = sa.select(checkpoints.c.name, checkpoints.c.value).where(self._of(checkpoints, order_id))
        return Lease(order_id, fence, failures, {row.name: row.value for row in transaction.execute(saved)})

    def _drop_checkpoints(self, transaction: sa.Connection, order_id: str) -> None:
        transaction.execute(sa.delete(checkpoints).where(self._of(checkpoints, order_id)))

    def _expiry(self) -> datetime:
        return now() + timedelta(seconds=self.lease_s)


def _failures(row: sa.Row[Any], message_id: str, holder: str | None = None) -> tuple[int, Failure | None]:
    """The count belongs to a message, so a replay, which has a new id, starts from zero."""
    if row.message_id != message_id:
        return 0, None
    if row.holder not in (None, holder):
        return row.failures + 1, WORKER_LOST
    return row.failures, row.last_failure and Failure(*row.last_failure)


def _tally(message_id: str, failures: int, last: Failure | None) -> dict[str, Any]:
    return {"message_id": message_id, "failures": failures, "last_failure": last and last.args}
