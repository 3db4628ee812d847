"""One queue of cases in SQLite or PostgreSQL: opening it, its format, and its transactions."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import msgspec
import sqlalchemy as sa

from monitor.cases.moving import copy_queue
from monitor.cases.tables import queues
from monitor.cases.words import Actor
from monitor.errors import MonitorError, OutageError
from monitor.migrations.cases import FORMAT, VERSION_TABLE, upgrade
from monitor.settings.cases import CaseSettings

log = logging.getLogger(__name__)

_PATIENCE = 30  # Seconds that SQLite waits for another writer.
_UPGRADE_LOCK = 0x6361736573  # "cases"


class Store:
    def __init__(self, address: sa.URL, queue: str, create: bool = True, earlier: Path | None = None) -> None:
        """A new queue begins with the cases in the file `earlier`, if there is one."""
        self.queue = storable(queue)
        self.place = address.set(query={}).render_as_string(hide_password=True).removeprefix("sqlite:///")
        if not create and address.get_backend_name() == "sqlite" and not Path(self.place).is_file():
            raise self._absent([])
        self._engine = _engine(address)
        with self.reading() as db:
            current = self._format(db) == FORMAT
            known = db.scalars(sa.select(queues.c.queue)).all() if current else []
        if self.queue not in known:
            self._set_up(create, earlier)

    @classmethod
    def of_name(cls, name: str, settings: CaseSettings, create: bool = True) -> Self:
        """The cases of the workers of this name."""
        file = Path(f"{name}.cases.sqlite")
        if settings.database:
            return cls(address_in(settings), settings.queue or name, create, file)
        return cls.in_file(file, create)

    @classmethod
    def in_file(cls, path: Path, create: bool = True) -> Self:
        return cls(sa.URL.create("sqlite", database=str(path.resolve())), "default", create)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._engine.dispose()

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        with self._transaction(writes=False) as db:
            yield db

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """Writers of a queue take turns, so each sees all that was done before, and the log's ids are in order."""
        with self._transaction(writes=True) as db:
            self.update_queue(db, changes=queues.c.changes + 1)
            yield db

    def own(self, table: sa.Table) -> sa.ColumnElement[bool]:
        return table.c.queue == self.queue

    def state(self, db: sa.Connection | None = None) -> Any:
        """The queue's row."""
        if db is None:
            with self.reading() as db:
                return self.state(db)
        return db.execute(queues.select().where(self.own(queues))).one()

    def update_queue(self, db: sa.Connection, **values: Any) -> None:
        db.execute(queues.update().where(self.own(queues)).values(values))

    def entry(
        self, actor: Actor, action: str, case_id: str | None, agent: str, text: str | None = None, **details: Any
    ) -> dict[str, Any]:
        """A row for the log."""
        place = {"queue": self.queue, "case_id": case_id, "agent": agent, "time": time.time_ns()}
        return place | {
            "who": storable(actor.who),
            "via": actor.via,
            "action": action,
            "text": text,
            "details": details,
        }

    @contextmanager
    def _transaction(self, writes: bool) -> Iterator[sa.Connection]:
        try:
            with self._engine.begin() as db:
                if db.dialect.name == "sqlite":
                    db.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")
                else:  # Compiling a query over many cases takes longer than running it.
                    db.exec_driver_sql("SET LOCAL jit = off")
                yield db
        except (sa.exc.DBAPIError, self._engine.dialect.loaded_dbapi.Error) as error:  # COPY bypasses SQLAlchemy.
            cause = str(getattr(error, "orig", error)).partition("\n")[0]
            raise OutageError(f"the case store {self.place}: {cause}") from None

    def _format(self, db: sa.Connection) -> int:
        if not sa.inspect(db).has_table(VERSION_TABLE):
            return 0
        found = int(db.exec_driver_sql(f"SELECT version_num FROM {VERSION_TABLE}").scalar_one())
        if found > FORMAT:
            raise MonitorError(f"the case store {self.place} has format {found}, which needs a newer monitor")
        return found

    def _set_up(self, create: bool, earlier: Path | None) -> None:
        with self._transaction(writes=True) as db:
            if db.dialect.name == "postgresql":
                db.execute(sa.select(sa.func.pg_advisory_xact_lock(_UPGRADE_LOCK)))
            if self._format(db) < FORMAT:
                upgrade(db)
            if self.queue in (known := list(db.scalars(sa.select(queues.c.queue)))):
                return
            if earlier and earlier.is_file() and earlier.resolve() != Path(self.place).resolve():
                with Store.in_file(earlier) as file, file.reading() as source:
                    copy_queue(source, db, self.queue)
                log.warning("the cases in %s were copied to %s, and that file is no longer used", earlier, self.place)
            elif create:
                db.execute(
                    queues.insert().values(queue=self.queue, time_zone="UTC", changes=0, read_until=0, positions={})
                )
            else:
                raise self._absent(known)

    def _absent(self, known: list[str]) -> MonitorError:
        others = f"; its queues are {', '.join(sorted(known)[:10])}" if known else ""
        return MonitorError(
            f"{self.place} holds no such cases{others}. `monitor serve --topic` makes them: "
            "run this in the same folder, with the same settings"
        )


def address_in(settings: CaseSettings) -> sa.URL:
    """An error never quotes the address, which may hold a password."""
    example = "write postgresql://USER:PASSWORD@HOST/DATABASE or sqlite:///FILE"
    try:
        address = sa.make_url(settings.database.get_secret_value() if settings.database else "")
    except sa.exc.ArgumentError, ValueError:
        raise MonitorError(f"cases.database is not an address: {example}") from None
    if address.drivername in ("postgresql", "postgresql+psycopg"):
        if "@" in (address.host or ""):
            raise MonitorError("cases.database: write the @ in its password as %40")
        return address
    if address.drivername in ("sqlite", "sqlite+pysqlite") and address.database not in (None, "", ":memory:"):
        return address.set(drivername="sqlite")
    raise MonitorError(f"cases.database is neither PostgreSQL through psycopg nor an SQLite file: {example}")


def storable(text: str) -> str:
    """PostgreSQL refuses a NUL, and both databases refuse half of a surrogate pair."""
    return text.replace("\0", "␀").encode(errors="replace").decode()


def _engine(address: sa.URL) -> sa.Engine:
    # Python's sqlite3 would begin no transaction for a read or for a change of the schema, so `_transaction` does.
    sqlite = {"timeout": _PATIENCE, "isolation_level": None}
    postgresql: dict[str, Any] = {
        name: address.query.get(name, value) for name, value in (("connect_timeout", 10), ("tcp_user_timeout", 30_000))
    }
    # A prepared plan compares each row with each item of a long list, where a fresh plan hashes the list.
    postgresql |= {"prepare_threshold": None}
    return sa.create_engine(
        address,
        connect_args=sqlite if address.get_backend_name() == "sqlite" else postgresql,
        json_serializer=lambda value: msgspec.json.encode(value).decode(),
        json_deserializer=msgspec.json.decode,
        hide_parameters=True,
        pool_pre_ping=True,
    )
