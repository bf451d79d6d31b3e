"""Brings a database's schema up to date, or checks that it is."""

import fcntl
from pathlib import Path

import sqlalchemy as sa

from wholecut.db.database import Database
from wholecut.db.tables import all_tables
from wholecut.errors import Misconfigured

MIGRATIONS = Path(__file__).with_name("migrations")
# Revisions are numbered, so the newest is known without importing Alembic at every start.
REVISIONS = sorted(path.name.partition("_")[0] for path in MIGRATIONS.glob("versions/[0-9]*.py"))


def migrate(database: Database) -> None:
    from alembic import command, config

    with database.transaction() as transaction:
        if transaction.dialect.name == "postgresql":  # migrations started together take turns
            transaction.execute(sa.select(sa.func.pg_advisory_xact_lock(sa.func.hashtext("wholecut migrate"))))
        _refuse_newer(_revision(transaction))
        alembic = config.Config(attributes={"connection": transaction})
        alembic.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
        command.upgrade(alembic, "head")


def ensure_current(database: Database) -> None:
    """Migrate an embedded database. A shared one changes only when its operator says so."""
    if database.engine.dialect.name == "sqlite":
        with Path(f"{database.engine.url.database}-setup").open("w") as setup:
            fcntl.flock(setup, fcntl.LOCK_EX)  # SQLite fails, and does not wait, when two turn on WAL at once
            if not (_is_current(database) or _create_if_empty(database)):
                migrate(database)
    elif not _is_current(database):
        raise Misconfigured("The database's schema is out of date. Run `wholecut migrate`.")


def _create_if_empty(database: Database) -> bool:
    """What the migrations would make, as a test shows. Alembic would add to the start of each `process`."""
    with database.transaction() as transaction:
        if sa.inspect(transaction).get_table_names():
            return False
        all_tables().create_all(transaction)
        transaction.execute(sa.text("CREATE TABLE alembic_version (version_num VARCHAR(32) NOT NULL PRIMARY KEY)"))
        transaction.execute(sa.text("INSERT INTO alembic_version VALUES (:newest)"), {"newest": REVISIONS[-1]})
    return True


def _is_current(database: Database) -> bool:
    with database.reading() as connection:
        revision = _revision(connection)
    _refuse_newer(revision)
    return revision == REVISIONS[-1]


def _revision(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table("alembic_version"):
        return None
    return connection.execute(sa.text("SELECT version_num FROM alembic_version")).scalar()


def _refuse_newer(revision: str | None) -> None:
    if revision and revision not in REVISIONS:
        raise Misconfigured("A newer Wholecut has migrated this database. Upgrade this one.")
