"""Connections and transactions, the same on SQLite and PostgreSQL."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from wholecut.doorbell import Doorbell, ring
from wholecut.errors import Misconfigured, Unavailable
from wholecut.settings import Settings

WAKE = "channels to wake"


class Listener(Protocol):
    def wait(self, timeout_s: float) -> None:
        """Return when the channel is woken, or has been since the last call, or after the timeout."""

    def close(self) -> None: ...


class Database:
    """Outages surface as `Unavailable`, with the transaction rolled back or its fate unknown."""

    def __init__(self, url: str) -> None:
        parsed = sa.make_url(url)
        if parsed.get_backend_name() != "sqlite" or not parsed.database:
            raise Misconfigured("WHOLECUT_DATABASE_URL must be a sqlite:/// URL.")
        self._bells = Path(f"{parsed.database}-bells")
        self._bells.parent.mkdir(parents=True, exist_ok=True)
        self.engine = sa.create_engine(parsed, connect_args={"timeout": 10}, max_overflow=-1, hide_parameters=True)
        sa.event.listen(self.engine, "connect", _prepare_sqlite)

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        """Commits when the block ends, and rolls back if it raises."""
        with _outages(), self.engine.begin() as connection:
            connection.info[WAKE] = channels = set[str]()
            # SQLite has no row locks: taking its one write lock up front stands in for FOR UPDATE.
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection
        for channel in channels:
            ring(self._bells / channel)

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        with _outages(), self.engine.connect() as connection:
            yield connection

    def listen(self, channel: str) -> Listener:
        return Doorbell(self._bells / channel)

    def check(self) -> None:
        with self.reading() as connection:
            connection.execute(sa.select(1))

    def close(self) -> None:
        self.engine.dispose()


def open_database(settings: Settings) -> Database:
    if settings.database_url:
        return Database(settings.database_url.get_secret_value())
    return Database(sa.URL.create("sqlite", database=str(settings.data_dir / "wholecut.db")).render_as_string())


def wake(transaction: sa.Connection, channel: str) -> None:
    """Wake the channel's listeners, in any process, when this transaction commits."""
    transaction.info[WAKE].add(channel)


def insert_if_absent(transaction: sa.Connection, table: sa.Table, **values: Any) -> bool:
    """Insert a row unless one with the same key exists. Returns whether it did."""
    insert = sqlite.insert if transaction.dialect.name == "sqlite" else postgresql.insert
    statement = insert(table).on_conflict_do_nothing().execution_options(preserve_rowcount=True)
    return transaction.execute(statement, values).rowcount == 1


def _prepare_sqlite(connection: Any, _record: object) -> None:
    connection.isolation_level = None
    connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON")


@contextmanager
def _outages() -> Iterator[None]:
    try:
        yield
    except (sa.exc.OperationalError, sa.exc.InterfaceError) as error:
        raise Unavailable(f"database: {error.orig}") from error
